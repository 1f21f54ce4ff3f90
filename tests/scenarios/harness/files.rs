//! What a commit changes, and small Terraform sources that need no provider.

use std::collections::BTreeMap;
use std::path::Path;

use super::scratch::write_file;
use super::state_account;
use crate::offline_azure::EXAMPLE_STATE_CONTAINER;

const PREFIX_VARIABLE: &str = "variable \"prefix\" {\n  type = string\n}\n";

#[derive(Default)]
pub struct Files(BTreeMap<String, String>);

impl Files {
    pub fn one(path: &str, text: &str) -> Self {
        Self::default().with(path, text)
    }

    pub fn stack(dir: &str, main: &str) -> Self {
        Self::one(&format!("{dir}/variables.tf"), PREFIX_VARIABLE).with(&format!("{dir}/main.tf"), main)
    }

    /// A directory of `examples/`.
    pub fn example(name: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
        let files = walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let read = |path: &Path| {
            (path.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(path).unwrap())
        };
        Self(files.map(|entry| read(entry.path())).collect())
    }

    pub fn with(mut self, path: &str, text: &str) -> Self {
        self.0.insert(path.into(), text.into());
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn write_to(&self, dir: &Path) {
        for (path, text) in &self.0 {
            write_file(&dir.join(path), text);
        }
    }
}

/// The stack `plans/`, with this as its `main.tf`.
pub fn plans(main: &str) -> Files {
    Files::stack("plans", main)
}

/// `terraform_data.NAME`, whose input is the prefixed name.
pub fn resource(name: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = \"${{var.prefix}}-{name}\"\n}}\n")
}

/// A `bootstrap/` that names the state container but leaves making it to the test.
pub fn bootstrap(main: &str) -> Files {
    let outputs = [
        ("resource_group_name", "state"),
        ("storage_account_name", &state_account()),
        ("container_name", EXAMPLE_STATE_CONTAINER),
    ]
    .map(|(name, value)| format!("output \"{name}\" {{\n  value = \"{value}\"\n}}\n"));
    Files::stack("bootstrap", main).with("bootstrap/outputs.tf", &outputs.concat())
}

/// The provider, and `azurerm_resource_group.main`, named `PREFIX-main`, with more in its block.
pub fn resource_group(more: &str) -> String {
    let required = "terraform {\n  required_providers {\n    azurerm = { source = \"hashicorp/azurerm\" }\n  }\n}\n";
    let group = format!("  name = \"${{var.prefix}}-main\"\n  location = \"westeurope\"\n{more}\n");
    let provider = include_str!("../../offline_azure/offline_override.tf");
    format!("{required}{provider}resource \"azurerm_resource_group\" \"main\" {{\n{group}}}\n")
}
