//! What a person decides about a run: approve, reject, cancel, plan again.

use super::access::{Right, require};
use super::lifecycle::{advance, load, report};
use super::{App, Error, Result};
use crate::config::Settings;
use crate::domain::approval::Approval;
use crate::domain::audit::{AuditEntry, DAEMON};
use crate::domain::identity::Identity;
use crate::domain::revision::{Hint, Standing};
use crate::domain::run::{Cause, Digest, Run, RunId, RunState, latest};
use crate::domain::transition::{Event, transition};
use crate::store::{Db, Tx};

const MAX_REASON: usize = 1000;

/// The decisions that are open to one person on one run; the pages show a button for each.
#[derive(Debug, Default)]
pub struct Choices {
    pub approve: bool,
    pub reject: bool,
    pub cancel: bool,
    pub replan: bool,
    pub release_state: bool,
}

pub async fn choices(app: &App, who: &Identity, run: &Run) -> Result<Choices> {
    let (settings, mut db) = (app.settings(), app.store.read().await?);
    let has = |right| require(&settings, who, right, run).is_ok();
    let may_operate = |event| has(Right::Operate) && transition(run, event).is_ok();
    let approve = match run.digest() {
        Some(digest) => check_approval(&mut db, &settings, who, run, digest).await.is_ok(),
        None => false,
    };
    Ok(Choices {
        approve,
        reject: may_operate(Event::Reject { by: who.login.clone(), reason: None }),
        cancel: may_operate(Event::Cancel { by: who.login.clone(), reason: None }),
        replan: has(Right::Operate) && check_replan(&mut db, run).await.is_ok(),
        release_state: has(Right::Administer) && run.cause == Some(Cause::Binding),
    })
}

pub async fn approve(app: &App, who: &Identity, id: RunId, digest: Digest) -> Result<Run> {
    let (settings, mut tx) = (app.settings(), app.store.write().await?);
    let run = load(&mut tx, id).await?;
    check_approval(&mut tx, &settings, who, &run, &digest).await?;
    let approval = Approval { login: who.login.clone(), digest: digest.clone(), at: tx.now };
    tx.add_approval(id, &approval).await?;
    let run = advance(&mut tx, id, Event::Approve { digest }, &who.login).await?;
    let run = apply_if_approved(&mut tx, &settings, run).await?;
    tx.commit().await?;
    Ok(run)
}

async fn check_approval(db: &mut Db, settings: &Settings, who: &Identity, run: &Run, digest: &Digest) -> Result<()> {
    require(settings, who, Right::Approve, run)?;
    transition(run, Event::Approve { digest: digest.clone() })?;
    let involved = involved(db, run).await?;
    let environment = settings.environment(run.repo(), &run.environment);
    if environment.is_some_and(|environment| environment.rule().bars(&who.login, &involved)) {
        return Err(Error::Forbidden(format!(
            "{} pushed or wrote this change, so someone else must approve it",
            who.login
        )));
    }
    if db.approvals(run.id).await?.iter().any(|approval| approval.login == who.login) {
        return Err(Error::Conflict(format!(
            "{} has already approved this plan; it needs someone else too",
            who.login
        )));
    }
    Ok(())
}

/// Moves a waiting plan on to its apply if its environment's rule is met.
pub async fn apply_if_approved(tx: &mut Tx, settings: &Settings, run: Run) -> Result<Run> {
    let environment = settings.environment(run.repo(), &run.environment);
    let (RunState::AwaitingApproval, Some(environment), Some(digest)) = (run.state, environment, run.digest()) else {
        return Ok(run);
    };
    let (approvals, involved) = (tx.approvals(run.id).await?, involved(tx, &run).await?);
    match environment.rule().quorum(digest, &approvals, &involved) {
        Some(quorum) => advance(tx, run.id, Event::StartApply(quorum), DAEMON).await,
        None => Ok(run),
    }
}

/// The logins that GitHub named as having pushed or written the run's commit.
async fn involved(db: &mut Db, run: &Run) -> Result<Vec<String>> {
    let people = |hint| match hint {
        Hint::Push { people, .. } => people,
        Hint::Pull(pull) => vec![pull.author],
    };
    Ok(db.hints_about(run.repo(), &run.source().commit).await?.into_iter().flat_map(people).collect())
}

pub async fn reject(app: &App, who: &Identity, id: RunId, reason: Option<String>) -> Result<Run> {
    operate(app, who, id, Event::Reject { by: who.login.clone(), reason: tidy(reason)? }).await
}

pub async fn cancel(app: &App, who: &Identity, id: RunId, reason: Option<String>) -> Result<Run> {
    operate(app, who, id, Event::Cancel { by: who.login.clone(), reason: tidy(reason)? }).await
}

fn tidy(reason: Option<String>) -> Result<Option<String>> {
    match reason.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(reason) if reason.chars().count() > MAX_REASON => {
            Err(Error::Invalid(format!("a reason has at most {MAX_REASON} characters")))
        }
        Some(reason) => Ok(Some(reason.into())),
    }
}

async fn operate(app: &App, who: &Identity, id: RunId, event: Event) -> Result<Run> {
    let mut tx = app.store.write().await?;
    require(&app.settings(), who, Right::Operate, &load(&mut tx, id).await?)?;
    let run = advance(&mut tx, id, event, &who.login).await?;
    tx.commit().await?;
    Ok(run)
}

/// Plans the run's stack again and returns the new run. After an interrupted apply, this is what frees the stack.
pub async fn replan(app: &App, who: &Identity, id: RunId) -> Result<Run> {
    let mut tx = app.store.write().await?;
    let old = load(&mut tx, id).await?;
    require(&app.settings(), who, Right::Operate, &old)?;
    check_replan(&mut tx, &old).await?;
    let ended = match old.state {
        RunState::Interrupted => advance(&mut tx, id, Event::Resolve, &who.login).await?,
        RunState::AwaitingApproval => {
            advance(&mut tx, id, Event::Supersede { commit: old.source().commit.clone() }, &who.login).await?
        }
        _ => old.clone(),
    };
    if old.revision.standing != Standing::Current {
        // The newer commit's run has been waiting for this stack, and now goes ahead.
        tx.commit().await?;
        return Ok(ended);
    }
    let siblings = tx.runs_of_revision(old.revision.id).await?;
    let new = tx.add_run(&old.revision, &old.environment, &old.stack).await?;
    for stranded in latest(&siblings).into_iter().filter(|run| run.id != id && run.cause == Some(Cause::Upstream)) {
        tx.add_run(&old.revision, &stranded.environment, &stranded.stack).await?;
    }
    tx.audit(AuditEntry::new(&who.login, "replan").on(&old).saying(format!("as run {}", new.id))).await?;
    report(&mut tx, old.source()).await?;
    tx.commit().await?;
    Ok(new)
}

async fn check_replan(db: &mut Db, run: &Run) -> Result<()> {
    let refusal = match run.state {
        RunState::Interrupted => return Ok(()),
        state if state.is_under_way() && state != RunState::AwaitingApproval => "it is still under way",
        _ if run.revision.standing != Standing::Current => "its commit is no longer the newest",
        _ if run.cause == Some(Cause::Layout) => "plangate.toml must be mended first",
        _ if !latest(&db.runs_of_revision(run.revision.id).await?).contains(&run) => {
            "it has been planned again already"
        }
        _ => return Ok(()),
    };
    Err(Error::Conflict(format!("run {} cannot be planned again: {refusal}", run.id)))
}
