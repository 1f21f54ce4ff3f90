//! Tokens for the API, and one-time links that start a browser session.

use anyhow::{Result, ensure};
use jiff::SignedDuration;

use crate::domain::audit::AuditEntry;
use crate::domain::identity::Identity;
use crate::store::{CredentialKind, Store, Tx};

const LINK_LIFE: SignedDuration = SignedDuration::from_hours(1);
pub const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(12);

pub async fn create_token(store: &Store, who: &Identity) -> Result<String> {
    create(store, who, CredentialKind::Token, None).await
}

/// The link's path and query, to follow the public URL.
pub async fn create_link(store: &Store, who: &Identity) -> Result<String> {
    Ok(format!("/login?code={}", create(store, who, CredentialKind::Link, Some(LINK_LIFE)).await?))
}

/// Spends a link's code, and returns the new session's secret. None if the code is unknown, used or expired.
pub async fn redeem_link(store: &Store, code: &str) -> Result<Option<String>> {
    // Anyone can ask, so a wrong code must not cost a write.
    if store.read().await?.credential_owner(CredentialKind::Link, code).await?.is_none() {
        return Ok(None);
    }
    let mut tx = store.write().await?;
    let Some(login) = tx.credential_owner(CredentialKind::Link, code).await? else { return Ok(None) };
    tx.remove_credential(code).await?;
    let session = issue(&mut tx, &Identity::new(&login), CredentialKind::Session, Some(SESSION_LIFE)).await?;
    tx.commit().await?;
    Ok(Some(session))
}

pub async fn end_session(store: &Store, session: &str) -> Result<()> {
    let mut tx = store.write().await?;
    tx.remove_credential(session).await?;
    tx.commit().await
}

pub async fn identify(store: &Store, kind: CredentialKind, secret: &str) -> Result<Option<Identity>> {
    Ok(store.read().await?.credential_owner(kind, secret).await?.as_deref().map(Identity::new))
}

async fn create(store: &Store, who: &Identity, kind: CredentialKind, life: Option<SignedDuration>) -> Result<String> {
    let is_login = !who.login.is_empty() && !who.login.starts_with('@') && !who.login.contains(char::is_whitespace);
    ensure!(is_login, "{:?} is not a user's name; give one as `approvers` or `admins` lists it", who.login);
    let mut tx = store.write().await?;
    let secret = issue(&mut tx, who, kind, life).await?;
    tx.commit().await?;
    Ok(secret)
}

async fn issue(tx: &mut Tx, who: &Identity, kind: CredentialKind, life: Option<SignedDuration>) -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    let secret = format!("plangate_{}", hex::encode(random));
    let expires_at = life.map(|life| tx.now + life);
    tx.add_credential(kind, &secret, &who.login, expires_at).await?;
    tx.audit(AuditEntry::new(&who.login, &format!("create_{kind}"))).await?;
    Ok(secret)
}
