//! A stack: one root module with one state.

use serde::{Deserialize, Serialize};

/// The reserved name, and the directory, of the stack that creates the state storage.
pub const BOOTSTRAP: &str = "bootstrap";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub name: String,
    /// Relative to the repository's root, with `/` between parts; `.` for the root itself.
    pub dir: String,
}

impl Stack {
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
