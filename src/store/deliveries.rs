//! Webhook deliveries, and what they and the API said about pull requests.

use anyhow::Result;

use super::row::Columns;
use super::{Db, Tx};
use crate::domain::revision::{Hint, PullRequest};

impl Db {
    /// With their ids, oldest first.
    pub async fn unhandled_hints(&mut self, repo: &str) -> Result<Vec<(i64, Hint)>> {
        let sql = "SELECT id, hint FROM deliveries WHERE repo = $1 AND handled = 0 ORDER BY id";
        let rows = sqlx::query(sql).bind(repo).fetch_all(self.link()).await?;
        rows.iter().map(|row| Ok((row.number("id")?, row.json("hint")?))).collect()
    }

    pub async fn hints_about(&mut self, repo: &str, commit: &str) -> Result<Vec<Hint>> {
        let sql = "SELECT hint FROM deliveries WHERE commit_sha = $1 AND repo = $2";
        let rows = sqlx::query(sql).bind(commit).bind(repo).fetch_all(self.link()).await?;
        rows.iter().map(|row| row.json("hint")).collect()
    }

    pub async fn open_pulls(&mut self, repo: &str) -> Result<Vec<PullRequest>> {
        let sql = "SELECT body FROM pulls WHERE repo = $1 AND is_open = 1 ORDER BY number";
        sqlx::query(sql).bind(repo).fetch_all(self.link()).await?.iter().map(|row| row.json("body")).collect()
    }

    pub async fn pull_merged_as(&mut self, repo: &str, commit: &str) -> Result<Option<PullRequest>> {
        let query = sqlx::query("SELECT body FROM pulls WHERE merge_sha = $1 AND repo = $2").bind(commit).bind(repo);
        query.fetch_optional(self.link()).await?.map(|row| row.json("body")).transpose()
    }

    pub async fn pull(&mut self, repo: &str, number: i64) -> Result<Option<PullRequest>> {
        let query = sqlx::query("SELECT body FROM pulls WHERE repo = $1 AND number = $2").bind(repo).bind(number);
        query.fetch_optional(self.link()).await?.map(|row| row.json("body")).transpose()
    }
}

impl Tx {
    pub async fn add_delivery(&mut self, repo: &str, guid: &str, hint: &Hint) -> Result<()> {
        let sql =
            "INSERT INTO deliveries (id, repo, guid, commit_sha, hint, received_at) VALUES ($1, $2, $3, $4, $5, $6)";
        let query = sqlx::query(sql).bind(self.next_id("deliveries").await?).bind(repo).bind(guid).bind(hint.commit());
        query.bind(serde_json::to_string(hint)?).bind(self.now.as_millisecond()).execute(self.link()).await?;
        Ok(())
    }

    pub async fn mark_hints_handled(&mut self, repo: &str, through: i64) -> Result<()> {
        let sql = "UPDATE deliveries SET handled = 1 WHERE repo = $1 AND handled = 0 AND id <= $2";
        sqlx::query(sql).bind(repo).bind(through).execute(self.link()).await?;
        Ok(())
    }

    pub async fn save_pull(&mut self, repo: &str, pull: &PullRequest) -> Result<()> {
        let sql = "INSERT INTO pulls (repo, number, is_open, body, merge_sha) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (repo, number) DO UPDATE
                   SET is_open = excluded.is_open, body = excluded.body, merge_sha = excluded.merge_sha";
        let query = sqlx::query(sql).bind(repo).bind(pull.number).bind(i64::from(pull.open));
        query.bind(serde_json::to_string(pull)?).bind(pull.merge_commit.as_deref()).execute(self.link()).await?;
        Ok(())
    }
}
