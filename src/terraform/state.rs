//! The little that the daemon reads from a state.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// Where Terraform leaves a state that the backend would not take.
pub const ERRORED: &str = "errored.tfstate";

#[derive(Deserialize)]
pub struct StateFile {
    pub lineage: String,
    pub serial: u64,
    #[serde(default)]
    outputs: BTreeMap<String, Output>,
    #[serde(default)]
    resources: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Output {
    value: Value,
}

impl StateFile {
    /// None for a missing or empty file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(bytes) if bytes.trim_ascii().is_empty() => Ok(None),
            bytes => {
                serde_json::from_slice(&bytes?).map(Some).with_context(|| format!("{} is not a state", path.display()))
            }
        }
    }

    /// Whether this is `other`, or follows from it.
    pub fn holds(&self, other: &Self) -> bool {
        self.lineage == other.lineage && self.serial >= other.serial
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty()
    }

    pub fn text_output(&self, name: &str) -> Option<&str> {
        self.outputs.get(name)?.value.as_str()
    }
}
