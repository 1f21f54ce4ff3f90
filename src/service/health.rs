//! How this node and the installation are doing, for probes and monitoring. Nothing here names a repository or a person.

use std::collections::BTreeMap;
use std::time::Duration;

use super::App;
use crate::github::RateLimit;
use crate::store::Figures;

/// A prober should get an answer, not a timeout of its own.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Health {
    /// None while the database does not answer.
    pub figures: Option<Figures>,
    /// How many of the dashboard's problems each topic has.
    pub problems: BTreeMap<&'static str, i64>,
    pub rate_limit: Option<RateLimit>,
    pub free_space: Option<u64>,
}

pub async fn measure(app: &App) -> Health {
    let mut problems = BTreeMap::new();
    for subject in app.problems().keys() {
        *problems.entry(subject.topic).or_default() += 1;
    }
    Health {
        figures: in_time(async { app.store.read().await?.figures().await }).await,
        problems,
        rate_limit: app.github().map(|github| github.rate_limit()),
        free_space: app.data.free_space().ok(),
    }
}

/// Why requests should go to another node, if so. An outage of GitHub, git or Azure is no reason: webhooks are still
/// stored, and the pages are where people learn of it.
pub async fn unready(app: &App) -> Option<&'static str> {
    if app.shutdown.is_cancelled() {
        return Some("this node is stopping");
    }
    if app.store.is_stuck() {
        return Some("a write to the database hangs");
    }
    let written = in_time(async { app.store.read().await?.try_writing().await }).await;
    written.is_none().then_some("the database does not take writes")
}

async fn in_time<T>(query: impl Future<Output = anyhow::Result<T>>) -> Option<T> {
    let outcome = tokio::time::timeout(PATIENCE, query).await.unwrap_or_else(|late| Err(late.into()));
    outcome.inspect_err(|error| tracing::warn!("the database failed a probe: {error:#}")).ok()
}
