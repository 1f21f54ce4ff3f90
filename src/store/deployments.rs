//! Where each stack stands in each environment, without a search through its runs.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::row::Columns;
use super::{Db, Tx};
use crate::domain::run::{Cause, Run, RunId, Slot};

#[derive(Debug, Clone)]
pub struct Deployment {
    pub latest: Run,
    /// The newest deploy that was applied, or found nothing to change.
    pub settled: Option<Run>,
}

impl Db {
    pub async fn deployment(&mut self, slot: &Slot) -> Result<Option<Deployment>> {
        let query = sqlx::query("SELECT * FROM deployments WHERE repo = $1 AND environment = $2 AND stack = $3");
        let query = query.bind(&slot.repo).bind(&slot.environment).bind(&slot.stack);
        let Some(row) = query.fetch_optional(self.link()).await? else { return Ok(None) };
        let latest = self.run(RunId(row.number("latest")?)).await?.context("a deployment's run is missing")?;
        let settled = self.run(RunId(row.maybe_number("settled")?.unwrap_or_default())).await?;
        Ok(Some(Deployment { latest, settled }))
    }

    /// The newest deploy whose apply began.
    pub async fn last_attempt(&mut self, slot: &Slot) -> Result<Option<RunId>> {
        let query =
            sqlx::query("SELECT attempted FROM deployments WHERE repo = $1 AND environment = $2 AND stack = $3");
        let row = query.bind(&slot.repo).bind(&slot.environment).bind(&slot.stack).fetch_optional(self.link()).await?;
        Ok(row.map(|row| row.maybe_number("attempted")).transpose()?.flatten().map(RunId))
    }

    /// By stack, then environment.
    pub async fn deployments(&mut self, repo: &str) -> Result<Vec<Deployment>> {
        let query = sqlx::query("SELECT * FROM deployments WHERE repo = $1 ORDER BY stack, environment").bind(repo);
        let rows = query.fetch_all(self.link()).await?;
        let runs: HashMap<_, _> = self.deployed_runs(repo).await?.into_iter().map(|run| (run.id.0, run)).collect();
        let mut all = Vec::new();
        for row in rows {
            // A run that was replaced between the two queries is missing; the next look has its successor.
            let run = |column| anyhow::Ok(row.maybe_number(column)?.and_then(|id| runs.get(&id).cloned()));
            let settled = run("settled")?;
            all.extend(run("latest")?.map(|latest| Deployment { latest, settled }));
        }
        Ok(all)
    }
}

impl Tx {
    pub(super) async fn note_deploy(&mut self, run: &Run) -> Result<()> {
        // A commit whose stacks cannot be told has a run, but of no stack.
        if run.cause == Some(Cause::Layout) {
            let query =
                sqlx::query("DELETE FROM deployments WHERE latest = $1 AND settled IS NULL AND attempted IS NULL");
            return Ok(query.bind(run.id.0).execute(self.link()).await.map(drop)?);
        }
        if !run.is_deploy() {
            return Ok(());
        }
        let sql = "INSERT INTO deployments (repo, environment, stack, latest) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (repo, environment, stack) DO UPDATE SET
                   latest = CASE WHEN deployments.latest < $4 THEN $4 ELSE deployments.latest END,
                   settled = CASE WHEN $5 = 1 THEN $4 ELSE deployments.settled END,
                   attempted = CASE WHEN $6 = 1 THEN $4 ELSE deployments.attempted END";
        let query = sqlx::query(sql).bind(run.repo()).bind(&run.environment).bind(&run.stack.name).bind(run.id.0);
        query.bind(i64::from(run.state.is_success())).bind(i64::from(run.plan_used)).execute(self.link()).await?;
        Ok(())
    }
}
