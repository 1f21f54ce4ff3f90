//! Opens and retires revisions as git changes.

use super::lifecycle::{advance, report};
use super::{App, Result};
use crate::config::Repo;
use crate::domain::audit::{AuditEntry, DAEMON};
use crate::domain::revision::{Hint, Revision, Source, Standing};
use crate::domain::run::{Cause, Failure, RunState};
use crate::domain::stack::Stack;
use crate::domain::transition::{Event, transition};
use crate::store::Tx;

/// The stack whose run fails when a commit's stacks cannot be told, so that the error has a page and a status.
const LAYOUT_STACK: &str = "settings";

/// Stores a webhook's hint and wakes the repository's sync. False for a repository that is not in the settings.
pub async fn accept_hint(app: &App, repo: &str, guid: &str, hint: &Hint) -> Result<bool> {
    let settings = app.settings();
    let Some(repo) = settings.repo(repo) else { return Ok(false) };
    let mut tx = app.store.write().await?;
    tx.add_delivery(&repo.name, guid, hint).await?;
    tx.commit().await?;
    app.nudge(&repo.name).notify_one();
    Ok(true)
}

/// Records every run that the commit is expected to have, before any of them starts.
pub async fn open(tx: &mut Tx, repo: &Repo, source: Source, stacks: Result<Vec<Stack>, String>) -> Result<()> {
    let revision = tx.add_revision(source).await?;
    tx.audit(AuditEntry::new(DAEMON, "see_commit").in_repo(&repo.name).saying(revision.source.commit.clone())).await?;
    for environment in &repo.environments {
        match &stacks {
            Ok(stacks) => {
                for stack in stacks.iter().filter(|stack| !stack.is_bootstrap() || environment.state.has_bootstrap()) {
                    tx.add_run(&revision, &environment.name, stack).await?;
                }
            }
            Err(problem) => {
                let stack = Stack::new(LAYOUT_STACK, ".");
                let run = tx.add_run(&revision, &environment.name, &stack).await?;
                let failure = Failure::new("plangate.toml cannot be used", problem).caused_by(Cause::Layout);
                advance(tx, run.id, Event::Fail(failure), DAEMON).await?;
            }
        }
    }
    Ok(report(tx, &revision.source).await?)
}

/// Ends the revision's runs that have not begun to apply. With no `successor`, its pull request has been closed.
pub async fn retire(tx: &mut Tx, revision: &Revision, successor: Option<&Source>) -> Result<()> {
    let (standing, event) = match successor {
        Some(source) => (Standing::Superseded, Event::Supersede { commit: source.commit.clone() }),
        None => {
            (Standing::Closed, Event::Cancel { by: DAEMON.into(), reason: Some("the pull request is closed".into()) })
        }
    };
    tx.set_standing(revision.id, standing).await?;
    if standing == Standing::Closed {
        let Source { repo, commit, .. } = &revision.source;
        tx.audit(AuditEntry::new(DAEMON, "leave_commit").in_repo(repo).saying(commit.clone())).await?;
    }
    for run in tx.runs_of_revision(revision.id).await? {
        // An approved plan goes ahead, unless it is held up and would then apply long after its time.
        let is_held_up = run.is_deferred() || tx.freeze(run.repo(), &run.environment).await?.is_some();
        if (run.state != RunState::Applying || is_held_up) && transition(&run, event.clone()).is_ok() {
            advance(tx, run.id, event.clone(), DAEMON).await?;
        }
    }
    Ok(report(tx, &revision.source).await?)
}
