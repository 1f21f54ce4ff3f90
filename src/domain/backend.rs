//! Where a state is kept.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The settings, over Terraform's backends, that say where a state is and not how to reach it.
const LOCATING_SETTINGS: &[&str] = &[
    "address",
    "bucket",
    "container_name",
    "key",
    "namespace",
    "path",
    "prefix",
    "schema_name",
    "secret_suffix",
    "storage_account_name",
];

/// A Terraform backend and its settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    pub kind: String,
    pub settings: Map<String, Value>,
}

impl Backend {
    pub fn local(path: &str) -> Self {
        Self { kind: "local".into(), settings: Map::from_iter([("path".into(), path.into())]) }
    }

    pub fn with(mut self, settings: &Map<String, Value>) -> Self {
        self.settings.extend(settings.clone());
        self
    }

    pub fn is_local(&self) -> bool {
        self.kind == "local"
    }

    pub fn is_azure(&self) -> bool {
        self.kind == "azurerm"
    }

    pub fn text(&self, setting: &str) -> Option<&str> {
        self.settings.get(setting)?.as_str().filter(|text| !text.is_empty())
    }

    /// Whether every setting in use is one of `imposed`'s. A host, say, can move a state as surely as a key.
    pub fn adds_nothing_to(&self, imposed: &Self) -> bool {
        agree(&imposed.settings.clone().into(), &self.settings.clone().into())
    }

    pub fn location(&self) -> StateLocation {
        let parts = LOCATING_SETTINGS.iter().filter_map(|&name| Some((name.into(), self.text(name)?.into())));
        StateLocation { backend: self.kind.clone(), parts: parts.collect() }
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// Terraform converts between `"true"` and `true`, and fills an object's other attributes with null.
fn agree(given: &Value, in_use: &Value) -> bool {
    match (given, in_use) {
        (Value::Object(given), Value::Object(in_use)) => {
            in_use.iter().all(|(name, value)| given.get(name).map_or(is_unset(value), |ours| agree(ours, value)))
        }
        _ => given.to_string().trim_matches('"') == in_use.to_string().trim_matches('"'),
    }
}

/// The identity of one state: two backends with equal locations open the same state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateLocation {
    backend: String,
    parts: BTreeMap<String, String>,
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts.iter().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "{} ({})", self.backend, parts.join(", "))
    }
}
