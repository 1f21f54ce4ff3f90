//! Terraform's errors and warnings, without the source and values that they quote.

use std::fmt;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use crate::mask::Masker;

/// The file in which plangate passes its variables, whether or not a stack declares them.
const VARIABLES_FILE: &str = "plangate.tfvars.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub is_error: bool,
    pub summary: String,
    pub detail: String,
    /// Relative to the stack's directory.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Diagnostic {
    /// Lines for a log, ending in a newline.
    pub fn to_log(&self) -> String {
        let severity = if self.is_error { "Error" } else { "Warning" };
        let mut lines = vec![format!("{severity}: {}", self.summary)];
        lines.extend(self.place().map(|place| format!("  on {place}")));
        lines.extend(self.detail.lines().map(|line| format!("  {line}").trim_end().to_owned()));
        lines.join("\n") + "\n"
    }

    fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}

/// One line: `main.tf:3: Summary: detail`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place().unwrap_or_default();
        let parts =
            [&place, &self.summary, &self.detail].map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
        f.write_str(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }
}

/// A diagnostic as Terraform writes it. Its `snippet` is never read.
#[derive(Deserialize)]
pub struct Reported {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    range: Option<Range>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: u32,
}

impl Reported {
    /// `None` for a warning that plangate itself caused.
    pub fn masked(&self, masker: &Masker) -> Option<Diagnostic> {
        let is_error = self.severity == "error";
        let is_ours = self.summary == "Value for undeclared variable" && self.detail.contains(VARIABLES_FILE);
        (is_error || !is_ours).then(|| Diagnostic {
            is_error,
            summary: masker.mask_printable(&self.summary),
            detail: masker.mask_printable(&self.detail),
            file: self.range.as_ref().map(|range| masker.mask_printable(&range.filename)),
            line: self.range.as_ref().map(|range| range.start.line),
        })
    }
}

/// The errors and warnings of a `validate -json` document.
pub fn validation(json: &[u8], masker: &Masker) -> anyhow::Result<Vec<Diagnostic>> {
    #[derive(Deserialize)]
    struct Document {
        diagnostics: Vec<Reported>,
    }
    // The parser's own message can quote the document.
    let document: Document = serde_json::from_slice(json).map_err(|error| {
        anyhow!("`validate -json` did not print its report (unreadable at line {}); see the log", error.line())
    })?;
    Ok(document.diagnostics.iter().filter_map(|reported| reported.masked(masker)).collect())
}
