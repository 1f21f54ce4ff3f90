mod expressions;
mod files;
mod limits;

use std::fs;

use tempfile::TempDir;

use super::*;

const PREFIX: (&str, &str) = ("plans/variables.tf", "variable \"prefix\" {}\n");

fn account(label: &str, name: &str) -> String {
    format!("resource \"azurerm_storage_account\" \"{label}\" {{\n  name = {name}\n}}\n")
}

/// A repository whose stack is `plans/`.
struct Repo {
    dir: TempDir,
    flavor: Flavor,
    prefix: Option<&'static str>,
    settings: NameSettings,
}

impl Repo {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        for (path, text) in files {
            let path = dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self { dir, flavor: Flavor::Terraform, prefix: None, settings: NameSettings::default() }
    }

    fn report(&self) -> Report {
        let stack = Stack { name: "plans".into(), dir: "plans".into() };
        let Self { dir, flavor, prefix, settings } = self;
        check(&Request { root: dir.path(), stack: &stack, flavor: *flavor, prefix: *prefix, settings }).unwrap()
    }

    fn findings(&self) -> Vec<String> {
        let brief = |it: &crate::domain::names::Finding| format!("{}:{}:{} {}", it.file, it.line, it.column, it.rule);
        self.report().findings.iter().map(brief).collect()
    }
}

#[test]
fn the_text_report_quotes_each_name() {
    let main = [account("a", "\"logs\""), account("b", "\"st${var.prefix}\""), account("c", "data.x.y.z")].concat();
    let repo = Repo::with(&[
        ("plans/main.tf", &main),
        ("plans/modules.tf", "module \"far\" {\n  source = \"acme/far/azurerm\"\n}\n"),
        ("plans/terraform.tfvars", "password = \"hunter2\" oops\n"),
    ]);
    insta::assert_snapshot!(render_text(repo.dir.path(), &repo.report()));
}

#[test]
fn every_file_gets_a_verdict_and_the_report_can_be_stored() {
    let report = Repo::with(&[PREFIX, ("plans/main.tf", &account("a", "\"logs\""))]).report();
    let stored = serde_json::to_string_pretty(&report).unwrap();
    assert_eq!(serde_json::from_str::<Report>(&stored).unwrap(), report);
    insta::assert_snapshot!(stored);
}

#[test]
fn the_variable_can_have_another_name() {
    let main = format!("variable \"env\" {{}}\n{}{}", account("a", "var.env"), account("b", "var.prefix"));
    let mut repo = Repo::with(&[PREFIX, ("plans/main.tf", &main)]);
    repo.settings.variable = "env".into();
    assert_eq!(repo.findings(), ["plans/main.tf:6:3 unprefixed-name"]);
}

#[test]
fn a_stack_with_no_names_needs_no_variable() {
    assert!(Repo::with(&[("plans/main.tf", "resource \"terraform_data\" \"a\" {}")]).findings().is_empty());
}
