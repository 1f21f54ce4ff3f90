//! Waiting for a remote or a storage account that is down.

use std::time::Duration;

use anyhow::{Context, Result};

use super::backoff;
use super::job::Job;
use crate::artifacts::log::StageLog;

const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Sits out an outage, until the run is stopped or its stage runs out of time.
pub async fn patiently<T, Attempt>(job: &Job, log: &StageLog, attempt: impl Fn() -> Attempt) -> Result<T>
where
    Attempt: Future<Output = Result<T>>,
{
    let attempts = async {
        let mut failures = 0;
        loop {
            match attempt().await {
                Ok(result) => return Ok(result),
                Err(error) => log.line(&job.masker.mask(&format!("Trying again: {error:#}")))?,
            }
            tokio::time::sleep(backoff(failures, LONGEST_RETRY)).await;
            failures += 1;
        }
    };
    job.stop.run_until_cancelled(attempts).await.context("the run was stopped")?
}
