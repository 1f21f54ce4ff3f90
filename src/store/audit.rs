//! The audit log. Rows are only ever added.

use anyhow::Result;
use serde::Deserialize;
use sqlx::any::AnyRow;

use super::listing::Listing;
use super::row::{Columns, storable};
use super::{Db, Tx};
use crate::domain::audit::{AuditEntry, AuditRecord};
use crate::domain::run::{Digest, RunId};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuditFilter {
    pub repo: Option<String>,
    pub actor: Option<String>,
    pub action: Option<String>,
    pub run: Option<RunId>,
    /// Only records older than this one.
    pub before: Option<i64>,
}

fn record(row: &AnyRow) -> Result<AuditRecord> {
    let entry = AuditEntry {
        actor: row.text("actor")?,
        action: row.text("action")?,
        repo: row.maybe_text("repo")?,
        run: row.maybe_number("run_id")?.map(RunId),
        digest: row.maybe_text("digest")?.map(Digest),
        detail: row.maybe_text("detail")?,
    };
    Ok(AuditRecord { id: row.number("id")?, at: row.time("at")?, entry })
}

impl Db {
    /// Newest first. With `repos`, only the records about those.
    pub async fn find_audit(
        &mut self,
        repos: Option<&[&str]>,
        filter: &AuditFilter,
        limit: usize,
    ) -> Result<Vec<AuditRecord>> {
        let mut listing = Listing::new("SELECT * FROM audit", "id")
            .with_number("run_id", filter.run.map(|run| run.0))
            .then()
            .with("actor =", filter.actor.as_deref().map(str::to_lowercase))
            .then()
            .with("action =", filter.action.as_ref())
            .then()
            .with("repo =", filter.repo.as_deref().map(str::to_lowercase));
        if let Some(repos) = repos {
            listing = listing.in_repos(repos);
        }
        listing.fetch(self, filter.before, limit).await?.iter().map(record).collect()
    }
}

impl Tx {
    pub async fn audit(&mut self, entry: AuditEntry) -> Result<()> {
        let sql = "INSERT INTO audit (id, at, actor, action, repo, run_id, digest, detail)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let query = sqlx::query(sql).bind(self.next_id("audit").await?).bind(self.now.as_millisecond());
        let query = query.bind(entry.actor).bind(entry.action).bind(entry.repo).bind(entry.run.map(|run| run.0));
        query.bind(entry.digest.map(|digest| digest.0)).bind(entry.detail.map(storable)).execute(self.link()).await?;
        Ok(())
    }
}
