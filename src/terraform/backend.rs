//! Chooses a directory's backend, and reads back the one that `init` really set up.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::artifacts::remove;
use crate::domain::backend::Backend;

/// The last override in lexical order wins. A repository can still come after this, hence [`in_use`].
const OVERRIDE: &str = "zzzz_plangate_override.tf.json";

/// Replaces the backend of the module in `dir`, or gives it one.
pub fn impose(dir: &Path, backend: &Backend) -> Result<()> {
    remove(&dir.join(OVERRIDE))?;
    let block = json!({ "terraform": { "backend": { &backend.kind: backend.settings } } });
    Ok(fs::write(dir.join(OVERRIDE), serde_json::to_vec_pretty(&block)?)?)
}

/// `init` would offer to move a committed state into the backend, and a committed `errored.tfstate` would pass for
/// the apply's own.
pub fn remove_stray_states(dir: &Path) -> Result<()> {
    let strays = ["terraform.tfstate", "terraform.tfstate.backup", "terraform.tfstate.d", super::state::ERRORED];
    Ok(strays.iter().try_for_each(|name| remove(&dir.join(name)))?)
}

pub fn in_use(dir: &Path) -> Result<Backend> {
    let record = fs::read(dir.join(".terraform/terraform.tfstate")).context("init set up no backend")?;
    let record: Value = serde_json::from_slice(&record)?;
    let kind = record["backend"]["type"].as_str().context("init set up no backend")?;
    Ok(Backend { kind: kind.into(), settings: record["backend"]["config"].as_object().cloned().unwrap_or_default() })
}
