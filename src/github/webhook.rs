//! Checks and reads a webhook delivery.

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use super::pulls::{Pull, Repository, User};
use crate::domain::revision::Hint;

/// GitHub sends nothing larger.
pub const MAX_BYTES: usize = 25 * 1024 * 1024;

/// Compares in constant time.
pub fn is_signed(secret: &str, body: &[u8], signature: &str) -> bool {
    let Some(Ok(given)) = signature.strip_prefix("sha256=").map(hex::decode) else { return false };
    Hmac::<Sha256>::new_from_slice(secret.as_bytes())
        .is_ok_and(|mac| mac.chain_update(body).verify_slice(&given).is_ok())
}

#[derive(Deserialize)]
struct Push {
    repository: Repository,
    #[serde(default)]
    after: String,
    sender: Option<User>,
    #[serde(default)]
    commits: Vec<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    author: Option<Author>,
}

#[derive(Deserialize)]
struct Author {
    username: Option<String>,
}

#[derive(Deserialize)]
struct PullEvent {
    repository: Repository,
    pull_request: Pull,
}

#[derive(Deserialize)]
struct Form {
    payload: String,
}

/// The repository that a delivery is about, and its hint. None for an event that plangate has no use for.
pub fn read(event: &str, body: &[u8]) -> Result<Option<(String, Hint)>> {
    Ok(match event {
        "push" => {
            let push: Push = payload(body)?;
            let authors = push.commits.into_iter().filter_map(|commit| commit.author?.username);
            let mut people: Vec<_> = push.sender.map(|sender| sender.login).into_iter().chain(authors).collect();
            people.sort();
            people.dedup();
            Some((push.repository.full_name, Hint::Push { commit: push.after, people }))
        }
        "pull_request" => {
            let PullEvent { repository, pull_request } = payload(body)?;
            let hint = Hint::Pull(pull_request.of(&repository.full_name));
            Some((repository.full_name, hint))
        }
        _ => None,
    })
}

/// Only the body is signed, so it, and not the content type, says whether this is a form.
fn payload<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T> {
    let payload = if body.starts_with(b"payload=") {
        serde_json::from_str(&serde_urlencoded::from_bytes::<Form>(body)?.payload)
    } else {
        serde_json::from_slice(body)
    };
    payload.context("the body is not the payload of that event")
}
