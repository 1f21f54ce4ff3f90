//! The little that the daemon reads from a state.

use std::collections::BTreeMap;
use std::io::{BufRead, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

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

/// The state in an apply's `-json` output. Other lines are passed over unread, however long they are.
pub(super) fn printed_in(mut output: impl BufRead) -> Result<Option<String>> {
    const START: &[u8] = br#"{"@level":"info","@message":"Emergency state dump""#;
    #[derive(Deserialize)]
    struct Dump {
        state: Box<RawValue>,
    }
    loop {
        let mut line = Vec::new();
        if output.by_ref().take(START.len() as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line == START {
            output.read_until(b'\n', &mut line)?;
            return Ok(serde_json::from_slice::<Dump>(&line).ok().map(|dump| dump.state.get().into()));
        }
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n')?;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_printed_state_is_found_among_other_lines() {
        let dump = r#"{"@level":"info","@message":"Emergency state dump","state":{"serial":3},"type":"log"}"#;
        let output = format!("short\n{}\n{dump}\n", "long".repeat(100));
        assert_eq!(super::printed_in(output.as_bytes()).unwrap().unwrap(), r#"{"serial":3}"#);
    }
}
