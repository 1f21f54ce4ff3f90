//! A stack: one root module with one state.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::generator::Generator;

/// The reserved name, and the directory, of the stack that creates the state storage.
pub const BOOTSTRAP: &str = "bootstrap";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    pub name: String,
    /// Relative to the repository's root, with `/` between parts; `.` for the root itself.
    pub dir: String,
    pub generator: Option<Generator>,
    /// The stacks that are applied first, those of `inputs` among them.
    pub depends_on: BTreeSet<String>,
    /// By variable.
    pub inputs: BTreeMap<String, OutputName>,
    /// The outputs that other stacks take as inputs. None if no stack depends on this one.
    pub exports: Option<BTreeSet<String>>,
    /// By environment, relative to the repository's root. Those of `*` come first in every environment.
    pub var_files: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputName {
    pub stack: String,
    pub output: String,
}

impl Stack {
    pub fn new(name: &str, dir: &str) -> Self {
        Self { name: name.into(), dir: dir.into(), ..Self::default() }
    }

    pub fn var_files_in(&self, environment: &str) -> impl Iterator<Item = &String> {
        ["*", environment].map(|key| self.var_files.get(key)).into_iter().flatten().flatten()
    }

    /// Where Terraform runs: `dir`, except for a stack of a CDK app.
    pub fn root_module(&self) -> &str {
        self.generator.as_ref().and_then(Generator::part).map_or(&self.dir, |part| &part.dir)
    }

    pub fn is_bootstrap(&self) -> bool {
        self.name == BOOTSTRAP
    }
}

/// Which program reads the stack. They differ in the files they read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flavor {
    #[default]
    Terraform,
    OpenTofu,
}

/// Whether `name` may name a stack or an environment. Both end up in paths and state keys.
pub fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}
