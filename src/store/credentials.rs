//! API tokens, login links and browser sessions. Only their hashes are stored.

use anyhow::Result;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{Db, Tx};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum CredentialKind {
    Token,
    Link,
    Session,
}

/// The secrets are long and random, so a plain hash cannot be reversed by guessing.
fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Db {
    /// Whose credential this is, unless it has expired.
    pub async fn credential_owner(&mut self, kind: CredentialKind, secret: &str) -> Result<Option<String>> {
        let sql =
            "SELECT login FROM credentials WHERE hash = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)";
        let query = sqlx::query_scalar(sql).bind(hash(secret)).bind(kind.to_string());
        Ok(query.bind(Timestamp::now().as_millisecond()).fetch_optional(self.link()).await?)
    }
}

impl Tx {
    pub async fn add_credential(
        &mut self,
        kind: CredentialKind,
        secret: &str,
        login: &str,
        expires_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql =
            "INSERT INTO credentials (id, hash, kind, login, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6)";
        let query = sqlx::query(sql).bind(self.next_id("credentials").await?).bind(hash(secret));
        let query = query.bind(kind.to_string()).bind(login).bind(self.now.as_millisecond());
        query.bind(expires_at.map(Timestamp::as_millisecond)).execute(self.link()).await?;
        Ok(())
    }

    pub async fn remove_credential(&mut self, secret: &str) -> Result<()> {
        sqlx::query("DELETE FROM credentials WHERE hash = $1").bind(hash(secret)).execute(self.link()).await?;
        Ok(())
    }
}
