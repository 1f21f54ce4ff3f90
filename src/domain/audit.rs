//! Who did what to which plan.

use jiff::Timestamp;
use serde::Serialize;

use super::run::{Digest, Run, RunId};

/// The actor of whatever the daemon does by itself.
pub const DAEMON: &str = "plangate";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AuditRecord {
    pub id: i64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: AuditEntry,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct AuditEntry {
    pub actor: String,
    pub action: String,
    pub repo: Option<String>,
    pub run: Option<RunId>,
    pub digest: Option<Digest>,
    pub detail: Option<String>,
}

impl AuditEntry {
    pub fn new(actor: &str, action: &str) -> Self {
        Self { actor: actor.into(), action: action.into(), ..Self::default() }
    }

    pub fn on(self, run: &Run) -> Self {
        Self { repo: Some(run.repo().into()), run: Some(run.id), digest: run.digest().cloned(), ..self }
    }

    pub fn in_repo(self, repo: &str) -> Self {
        Self { repo: Some(repo.into()), ..self }
    }

    pub fn saying(self, detail: impl Into<Option<String>>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}
