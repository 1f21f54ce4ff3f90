//! A root module's outputs, in clear.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::artifacts::remove;

const OVERRIDE: &str = "zzzz_plangate_inputs_override.tf.json";

pub type OutputValues = BTreeMap<String, OutputValue>;

#[derive(Deserialize)]
pub struct OutputValue {
    /// None until the apply.
    pub value: Option<Value>,
    pub sensitive: bool,
}

/// Makes these variables of the module in `dir` sensitive, whether or not it declares them so.
pub fn mark_sensitive(dir: &Path, variables: &[&String]) -> Result<()> {
    let blocks: Map<_, _> = variables.iter().map(|&name| (name.clone(), json!({ "sensitive": true }))).collect();
    remove(&dir.join(OVERRIDE))?;
    if !blocks.is_empty() {
        fs::write(dir.join(OVERRIDE), json!({ "variable": blocks }).to_string())?;
    }
    Ok(())
}
