//! Taking a backup beside a running daemon, and starting from one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::App;
use super::lifecycle::{advance, report};
use crate::artifacts::{DataDir, remove};
use crate::config::Settings;
use crate::domain::approval::Freeze;
use crate::domain::audit::{AuditEntry, DAEMON};
use crate::domain::revision::Standing;
use crate::domain::run::{Cause, Run, RunState};
use crate::domain::transition::Event;
use crate::store::Tx;

/// `target` appears only once it is complete. A PostgreSQL database is not part of it.
pub async fn take(settings: &Settings, target: &Path) -> Result<()> {
    let source = &settings.data_dir;
    ensure!(source.join("daemon.lock").exists(), "no daemon has used {}; check data_dir", source.display());
    let target = std::path::absolute(target)?;
    ensure!(!target.exists(), "{} exists; name a new directory", target.display());
    let parent = target.parent().and_then(|parent| parent.canonicalize().ok());
    let parent = parent.with_context(|| format!("the directory above {} does not exist", target.display()))?;
    ensure!(!parent.starts_with(source.canonicalize()?), "a backup inside data_dir would be lost with it");

    let staging = tempfile::TempDir::with_prefix_in(".plangate-backup-", parent)?;
    let (data, copy) = (DataDir::open(source)?, DataDir::open(staging.path())?);
    fs::write(copy.backup_mark(), format!("{:.0}\n", Timestamp::now()))?;
    // States are copied on both sides of the database: none is older than it, and none that it counts on is missing.
    data.copy_states(&copy)?;
    if settings.database.is_none() {
        let store = App::open_store(settings, &data).await?;
        store.read().await?.copy_to(&copy.database()).await.context("cannot copy the database")?;
    }
    data.copy_states(&copy)?;
    data.copy_records(&copy)?;
    copy.flush()?;
    Ok(fs::rename(staging.path(), target)?)
}

/// Before any work, if the data directory is a backup. Anything may have been applied since it was taken, so no plan or
/// approval in it is used, and nothing is applied until an admin has looked at the states.
pub async fn take_up(app: &App) -> Result<()> {
    let mark = app.data.backup_mark();
    if !mark.try_exists()? {
        return Ok(());
    }
    let taken = fs::read_to_string(&mark)?.trim().to_owned();
    let mut tx = app.store.write().await?;
    tx.audit(AuditEntry::new(DAEMON, "restore").saying(format!("from a backup of {taken}"))).await?;
    let reason = format!("Restored from a backup of {taken}. Check that each state is up to date, then unfreeze");
    let freeze = Freeze { by: DAEMON.into(), reason, at: tx.now };
    for repo in &app.settings().repos {
        for environment in &repo.environments {
            if tx.freeze(&repo.name, &environment.name).await?.is_none() {
                tx.set_freeze(&repo.name, &environment.name, Some(&freeze)).await?;
            }
        }
    }
    tx.remove_pull_approvals().await?;
    for run in tx.unswept_runs().await? {
        disarm(app, &mut tx, &run).await?;
    }
    tx.commit().await?;
    tracing::warn!("this is a backup of {taken}; every environment is frozen until an admin has checked its states");
    Ok(remove(&mark)?)
}

async fn disarm(app: &App, tx: &mut Tx, run: &Run) -> Result<()> {
    if run.remedy.is_some() {
        let notice = "That was asked for before the backup, and is not done again.".into();
        advance(tx, run.id, Event::FinishRemedy { worked: false, notice }, DAEMON).await?;
    }
    match run.state {
        RunState::Applying => {
            let message = "This plan was approved when the backup was taken, and how its apply went is not in the \
                           backup. Check that the state is up to date, then plan again.";
            let cause = app.data.files(run.id).errored_state().exists().then_some(Cause::ErroredState);
            advance(tx, run.id, Event::Interrupt { message: message.into(), cause }, DAEMON).await?;
        }
        RunState::AwaitingApproval => {
            advance(tx, run.id, Event::Supersede { commit: run.source().commit.clone() }, DAEMON).await?;
            if run.revision.standing == Standing::Current {
                tx.add_run(&run.revision, &run.environment, &run.stack).await?;
                report(tx, run.source()).await?;
            }
        }
        _ => {}
    }
    Ok(())
}
