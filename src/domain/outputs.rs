//! What passes from a stack to those that depend on it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stack::Stack;

/// A run's outputs: as planned, and then as applied.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outputs(pub BTreeMap<String, Output>);

/// The inputs that a run was planned with, by variable.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Inputs(pub BTreeMap<String, Output>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    /// Keyed. None until the apply has made the value known.
    pub digest: Option<String>,
    /// Only for an output that some stack takes as an input.
    pub encrypted: Option<String>,
    pub sensitive: bool,
}

impl Outputs {
    pub fn are_known(&self) -> bool {
        self.0.values().all(|output| output.digest.is_some())
    }

    /// Whether `dependent` sees a change in these outputs of `upstream`. With no inputs, it may read any of them.
    pub fn differ_for(&self, earlier: &Self, upstream: &str, dependent: &Stack) -> bool {
        let differs = |name| match (self.0.get(name), earlier.0.get(name)) {
            (Some(now), Some(then)) => now.digest.is_none() || now.digest != then.digest,
            _ => true,
        };
        let mut taken = dependent.inputs.values().filter(|source| source.stack == upstream).peekable();
        match taken.peek() {
            Some(_) => taken.any(|source| differs(&source.output)),
            None => self.0.keys().chain(earlier.0.keys()).any(differs),
        }
    }
}
