//! Messages to the outside. They are written in the transaction that causes them, and sent afterwards.

use anyhow::Result;
use jiff::Timestamp;

use super::row::Columns;
use super::{Db, Tx};
use crate::domain::status::CommitStatus;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Channel {
    Status,
}

#[derive(Debug)]
pub struct Message {
    subject: String,
    pub repo: String,
    pub body: String,
    pub attempts: u32,
    pub due_at: Timestamp,
}

impl Db {
    /// Of the messages that are due, an urgent one and then the oldest; if none is, the one due soonest.
    pub async fn next_message(&mut self, channel: Channel) -> Result<Option<Message>> {
        let sql = "SELECT * FROM outbox WHERE channel = $1 AND sent = 0
                   ORDER BY CASE WHEN due_at <= $2 THEN urgent ELSE -1 END DESC, due_at, subject LIMIT 1";
        let query = sqlx::query(sql).bind(channel.to_string()).bind(Timestamp::now().as_millisecond());
        let Some(row) = query.fetch_optional(self.link()).await? else { return Ok(None) };
        Ok(Some(Message {
            subject: row.text("subject")?,
            repo: row.text("repo")?,
            body: row.text("body")?,
            attempts: row.number("attempts")?.try_into()?,
            due_at: row.time("due_at")?,
        }))
    }
}

impl Tx {
    pub async fn enqueue_status(&mut self, repo: &str, status: &CommitStatus) -> Result<()> {
        let subject = format!("{repo} {} {}", status.commit, status.context);
        self.enqueue(Channel::Status, repo, &subject, &serde_json::to_string(status)?, status.is_urgent()).await
    }

    async fn enqueue(&mut self, channel: Channel, repo: &str, subject: &str, body: &str, urgent: bool) -> Result<()> {
        let sql = "INSERT INTO outbox (subject, repo, channel, body, urgent, sent, attempts, due_at)
                   VALUES ($1, $2, $3, $4, $5, 0, 0, $6)
                   ON CONFLICT (subject) DO UPDATE
                   SET body = excluded.body, urgent = excluded.urgent, sent = 0, attempts = 0, due_at = excluded.due_at
                   WHERE outbox.body <> excluded.body";
        let query = sqlx::query(sql).bind(format!("{channel} {subject}")).bind(repo).bind(channel.to_string());
        query.bind(body).bind(i64::from(urgent)).bind(self.now.as_millisecond()).execute(self.link()).await?;
        Ok(())
    }

    /// Leaves the row unsent if a newer message has replaced this one meanwhile.
    pub async fn mark_sent(&mut self, message: &Message) -> Result<()> {
        let query = sqlx::query("UPDATE outbox SET sent = 1 WHERE subject = $1 AND body = $2");
        query.bind(&message.subject).bind(&message.body).execute(self.link()).await?;
        Ok(())
    }

    pub async fn postpone(&mut self, message: &Message, until: Timestamp) -> Result<()> {
        let query = sqlx::query("UPDATE outbox SET attempts = attempts + 1, due_at = $2 WHERE subject = $1");
        query.bind(&message.subject).bind(until.as_millisecond()).execute(self.link()).await?;
        Ok(())
    }
}
