//! What the prefix rule found in a stack.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// `[names]` in a repository's `plangate.toml`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NameSettings {
    /// The root module's variable that holds the prefix.
    pub variable: String,
}

impl Default for NameSettings {
    fn default() -> Self {
        Self { variable: "prefix".into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    UnprefixedName,
    PrefixNotFirst,
    UnprovenName,
    PrefixVariable,
    UnreadableFile,
}

impl Rule {
    pub fn severity(self) -> Severity {
        match self {
            Self::UnprovenName => Severity::Warning,
            Self::UnprefixedName | Self::PrefixNotFirst | Self::PrefixVariable | Self::UnreadableFile => {
                Severity::Error
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// Relative to the repository's root, with `/` between parts.
    pub file: String,
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// Such as `module.logs.azurerm_storage_account.main`. Empty for a finding about a whole file.
    pub address: String,
    /// Empty for a finding about a whole file.
    pub argument: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVerdict {
    pub file: String,
    pub errors: usize,
    pub warnings: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Every file that was checked, those that pass too.
    pub files: Vec<FileVerdict>,
    pub findings: Vec<Finding>,
}

impl Report {
    /// Puts the findings in reading order, drops repeats, and counts them by file.
    pub fn new(checked: impl IntoIterator<Item = String>, mut findings: Vec<Finding>) -> Self {
        findings.sort_by(|a, b| {
            (&a.file, a.line, a.column, &a.address, a.rule).cmp(&(&b.file, b.line, b.column, &b.address, b.rule))
        });
        findings.dedup();
        let mut counts: BTreeMap<String, (usize, usize)> = checked.into_iter().map(|file| (file, (0, 0))).collect();
        for finding in &findings {
            let (errors, warnings) = counts.entry(finding.file.clone()).or_default();
            match finding.severity {
                Severity::Error => *errors += 1,
                Severity::Warning => *warnings += 1,
            }
        }
        let files = counts.into_iter().map(|(file, (errors, warnings))| FileVerdict { file, errors, warnings });
        Self { files: files.collect(), findings }
    }

    pub fn error_count(&self) -> usize {
        self.files.iter().map(|file| file.errors).sum()
    }

    pub fn warning_count(&self) -> usize {
        self.files.iter().map(|file| file.warnings).sum()
    }
}
