//! Frozen environments.

use anyhow::Result;

use super::row::{Columns, storable};
use super::{Db, Tx};
use crate::domain::approval::Freeze;

impl Db {
    pub async fn freeze(&mut self, repo: &str, environment: &str) -> Result<Option<Freeze>> {
        let query = sqlx::query("SELECT * FROM freezes WHERE repo = $1 AND environment = $2");
        let Some(row) = query.bind(repo).bind(environment).fetch_optional(self.link()).await? else { return Ok(None) };
        Ok(Some(Freeze { by: row.text("login")?, reason: row.text("reason")?, at: row.time("at")? }))
    }
}

impl Tx {
    pub async fn set_freeze(&mut self, repo: &str, environment: &str, freeze: Option<&Freeze>) -> Result<()> {
        let query = sqlx::query("DELETE FROM freezes WHERE repo = $1 AND environment = $2");
        query.bind(repo).bind(environment).execute(self.link()).await?;
        let Some(Freeze { by, reason, at }) = freeze else { return Ok(()) };
        let query =
            sqlx::query("INSERT INTO freezes (repo, environment, login, reason, at) VALUES ($1, $2, $3, $4, $5)");
        query
            .bind(repo)
            .bind(environment)
            .bind(by)
            .bind(storable(reason))
            .bind(at.as_millisecond())
            .execute(self.link())
            .await?;
        Ok(())
    }
}
