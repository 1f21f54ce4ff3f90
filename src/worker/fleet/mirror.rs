//! Only the leader follows git, so another worker fetches a commit when it is about to plan it.

use anyhow::{Result, ensure};

use super::patiently;
use crate::artifacts::log::StageLog;
use crate::domain::revision::short;
use crate::git::Mirror;
use crate::worker::job::Job;
use crate::worker::{blocking, checkout};

pub async fn obtain(job: &Job, log: &StageLog) -> Result<()> {
    if job.app.fleet.is_none() || missing(job).await?.is_empty() {
        return Ok(());
    }
    patiently(job, log, || fetch(job, log)).await?;
    let lost = missing(job).await?;
    let lost = lost.first().map(|commit| short(commit));
    ensure!(lost.is_none(), "the repository no longer has commit {}; push it again", lost.unwrap_or_default());
    Ok(())
}

async fn missing(job: &Job) -> Result<Vec<String>> {
    let (source, path) = (job.run.source().clone(), job.app.data.mirror(job.run.repo()));
    blocking(move || {
        // It is not made here, since two runs could be making it at once.
        let mirror = path.join("HEAD").exists().then(|| Mirror::open(&path).ok()).flatten();
        let lacks = |commit: &String| mirror.as_ref().is_none_or(|mirror| !mirror.has(commit));
        Ok(source.base.into_iter().chain([source.commit]).filter(lacks).collect())
    })
    .await
}

async fn fetch(job: &Job, log: &StageLog) -> Result<()> {
    let (url, path) = (job.repo()?.url.clone(), job.app.data.mirror(job.run.repo()));
    let (token, commits) = (checkout::token(&job.app, &url, log).await, missing(job).await?);
    let pulls: Vec<_> = job.run.source().pull.into_iter().collect();
    let fetched = blocking(move || {
        let fetch = |mirror: &Mirror| {
            // Another run may have fetched them while this one waited its turn.
            if !commits.iter().all(|commit| mirror.has(commit)) {
                mirror.fetch(&url, &pulls, token.as_ref())?;
            }
            commits.iter().for_each(|commit| mirror.try_fetch_by_id(&url, commit, token.as_ref()));
            Ok(())
        };
        Mirror::update(&path, false, fetch).map(drop)
    });
    let fetched = fetched.await;
    if let (Err(_), Some(github)) = (&fetched, job.app.github()) {
        github.forget_git_token(&job.repo()?.url).await;
    }
    fetched
}
