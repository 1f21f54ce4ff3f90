//! The audit log. Rows are only ever added.

use anyhow::Result;

use super::Tx;
use crate::domain::audit::AuditEntry;

impl Tx {
    pub async fn audit(&mut self, entry: AuditEntry) -> Result<()> {
        let sql = "INSERT INTO audit (id, at, actor, action, repo, run_id, digest, detail)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let query = sqlx::query(sql).bind(self.next_id("audit").await?).bind(self.now.as_millisecond());
        let query = query.bind(entry.actor).bind(entry.action).bind(entry.repo).bind(entry.run.map(|run| run.0));
        query.bind(entry.digest.map(|digest| digest.0)).bind(entry.detail).execute(self.link()).await?;
        Ok(())
    }
}
