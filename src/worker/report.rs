//! Sends the outbox's statuses to GitHub: one at a time, paced, and again until they arrive.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::backoff;
use crate::github::ApiError;
use crate::service::App;
use crate::store::{Channel, Message};

/// GitHub allows 80 writes a minute.
const BURST: u32 = 20;
const REFILL: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

/// A token bucket, kept as the time at which it will be full again.
struct Pace {
    full_at: Instant,
}

impl Pace {
    async fn ready(&self) {
        if let Some(at) = self.full_at.checked_sub(REFILL * (BURST - 1)) {
            sleep_until(at).await;
        }
    }

    fn spend(&mut self) {
        self.full_at = self.full_at.max(Instant::now()) + REFILL;
    }
}

pub async fn run(app: Arc<App>) -> Result<()> {
    let mut commits = app.store.subscribe();
    let mut pace = Pace { full_at: Instant::now() };
    loop {
        // Before choosing, so that what is sent is the newest there is.
        pace.ready().await;
        commits.mark_unchanged();
        let next = app.store.read().await?.next_message(Channel::Status).await?;
        let Some(message) = next else {
            commits.changed().await?;
            continue;
        };
        match Duration::try_from(message.due_at.duration_since(Timestamp::now())) {
            Ok(early) => drop(tokio::time::timeout(early, commits.changed()).await),
            Err(_) => send(&app, &message, &mut pace).await?,
        }
    }
}

async fn send(app: &App, message: &Message, pace: &mut Pace) -> Result<()> {
    let outcome = match app.github() {
        Some(github) => {
            pace.spend();
            github.post_status(&message.repo, &serde_json::from_str(&message.body)?, &app.public_url()).await
        }
        None => Ok(()),
    };
    app.set_problem(
        Some(&message.repo),
        "statuses",
        outcome.as_ref().err().map(|error| format!("cannot post a status: {error}")),
    );
    if let Err(ApiError::RateLimited(pause)) = outcome {
        sleep(pause).await;
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    match outcome {
        // GitHub will never take it: the commit is gone, say.
        Ok(()) | Err(ApiError::Refused(StatusCode::UNPROCESSABLE_ENTITY, _)) => tx.mark_sent(message).await?,
        Err(ApiError::Refused(status, _))
            if status.is_client_error() && app.settings().repo(&message.repo).is_none() =>
        {
            tx.mark_sent(message).await?;
        }
        Err(_) => tx.postpone(message, Timestamp::now() + backoff(message.attempts, LONGEST_RETRY)).await?,
    }
    tx.commit().await
}
