//! What people ask for on GitHub: by a comment, or by the button on a check.

use super::{App, Error, Result, decisions, forks, people, rehearsals};
use crate::config::Repo;
use crate::domain::identity::Identity;
use crate::domain::revision::{Command, Hint, Standing, Verb};
use crate::domain::run::{Run, RunKind, latest};
use crate::domain::status::SUMMARY;

/// Fails only if it is worth trying again. Anyone can comment, so a refusal is just logged.
pub async fn obey(app: &App, repo: &Repo, hint: &Hint) -> Result<()> {
    match hint {
        Hint::Comment(command) => comment(app, repo, command).await,
        Hint::Rerun { commit, check, by } => rerun(app, repo, commit, check.as_deref(), by).await,
        Hint::Push { .. } | Hint::Pull(_) | Hint::Queue => Ok(()),
    }
}

async fn comment(app: &App, repo: &Repo, command: &Command) -> Result<()> {
    let mut db = app.store.read().await?;
    let revisions = db.revisions_of_pull(&repo.name, command.pull).await?;
    let Some(revision) = revisions.last().filter(|it| it.standing == Standing::Current) else { return Ok(()) };
    let runs = db.runs_of_commit(&repo.name, &revision.source.commit).await?;
    drop(db);
    let first =
        revisions.iter().rev().take_while(|it| it.source.commit == revision.source.commit).last().unwrap_or(revision);
    let since_then =
        runs.iter().filter(|run| run.revision.id >= first.id && run.source().line() == revision.source.line());
    let seen = since_then.map(|run| run.created_at).min();
    if !seen.is_some_and(|seen| command.is_meant_for(&revision.source.commit, seen)) {
        tracing::info!(by = command.by, pull = command.pull, "ignored a comment about another commit");
        return Ok(());
    }
    let who = people::identify(app, &command.by).await;
    for run in latest(runs.iter().filter(|run| run.revision.id == revision.id)) {
        let is_trusted = forks::may_be_planned(&mut app.store.read().await?, run).await?;
        let outcome = match command.verb {
            Verb::Rehearse => return excuse(rehearsals::obey(app, command, run).await, &who),
            Verb::Plan if !is_trusted => forks::allow(app, &who, run.id).await,
            // A comment that is delivered again has had its plan.
            Verb::Plan if run.created_at.as_second() > command.at.as_second() || run.state.is_under_way() => continue,
            Verb::Plan => decisions::replan(app, &who, run.id).await,
        };
        excuse(outcome, &who)?;
    }
    Ok(())
}

async fn rerun(app: &App, repo: &Repo, commit: &str, check: Option<&str>, by: &str) -> Result<()> {
    let who = people::identify(app, by).await;
    let runs = app.store.read().await?.runs_of_commit(&repo.name, commit).await?;
    let is_named = |run: &&Run| {
        check.is_none_or(|name| name == SUMMARY || name == format!("{SUMMARY}/{}/{}", run.environment, run.stack.name))
    };
    for run in latest(runs.iter().filter(|run| run.revision.standing == Standing::Current)).into_iter().filter(is_named)
    {
        // GitHub shows the button to those who may push, and a push would plan a pull request too.
        let outcome = match run.kind {
            RunKind::Pull => decisions::replan_for(app, &who.login, run.id).await,
            _ if run.state.is_final() => decisions::replan(app, &who, run.id).await,
            _ => continue,
        };
        excuse(outcome, &who)?;
    }
    Ok(())
}

fn excuse<T>(outcome: Result<T>, who: &Identity) -> Result<()> {
    match outcome {
        Err(error @ Error::Internal(_)) => return Err(error),
        Err(refusal) => tracing::info!(by = who.login, "ignored a request from GitHub: {refusal}"),
        Ok(_) => {}
    }
    Ok(())
}
