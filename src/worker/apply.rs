//! Applies an approved bundle, once. Run again after a crash, it follows the apply that was started and starts none.

use std::fs;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::job::Job;
use super::{blocking, bootstrap, state};
use crate::artifacts::bundle::{self, Manifest};
use crate::artifacts::log::StageLog;
use crate::domain::run::Failure;
use crate::domain::stage::StageName;
use crate::domain::transition::Event;
use crate::process::{Exit, Process};
use crate::service::lifecycle::{load, record};
use crate::service::{self};
use crate::terraform::state::ERRORED;
use crate::terraform::{Finished, Session, leftovers};

pub async fn apply(job: &Job) -> Result<()> {
    apply_bundle(job).await?;
    job.leave_workspace().await
}

async fn apply_bundle(job: &Job) -> Result<()> {
    let log = StageLog::create(&job.files, StageName::Apply)?;
    let terraform = match open(job).await {
        Ok(terraform) => terraform,
        Err(error) if job.run.plan_used => {
            // The bundle is damaged, yet Terraform may still be at work in the workspace.
            join_all(Process::all_in(&job.files.processes()).iter().map(Process::wait)).await;
            keep_errored_state(job)?;
            return job.conclude(Event::Interrupt { message: format!("{error:#}") }).await;
        }
        Err(error) => return job.conclude(Event::Fail(job.failure("Nothing was applied", error))).await,
    };
    if !job.run.plan_used {
        match record(&job.app, job.run.id, Event::UsePlan).await {
            Ok(_) => {}
            Err(service::Error::Conflict(_)) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if let Err(error) = terraform.start_apply() {
            return job.conclude(Event::Fail(job.failure("Nothing was applied", error))).await;
        }
    }
    let finished = terraform.follow_apply(&log).await?;
    job.conclude(judge(job, &terraform, finished, &log).await?).await
}

/// Checks the bundle against the approved digest and, unless it is being applied already, unpacks it.
async fn open(job: &Job) -> Result<Session> {
    let digest = job.run.digest().context("the run has no plan")?.clone();
    let (files, workspace, providers, is_started) =
        (job.files.clone(), job.workspace.clone(), job.providers_dir(), job.run.plan_used);
    let Manifest { binary, secrets, .. } = blocking(move || {
        let mut bundle = bundle::verify(&files.bundle(), &digest)?;
        if !is_started {
            bundle.unpack(&workspace)?;
            if files.providers().exists() {
                std::os::unix::fs::symlink(files.providers(), providers)?;
            }
        }
        Ok(bundle.manifest)
    })
    .await?;
    let masker = job.masker.with(secrets);
    if is_started {
        return Ok(Session { masker, ..job.session(&binary) });
    }
    let (session, state) = (job.applying_session(&binary)?, state::open_local(job)?);
    Ok(Session { masker, sandbox: session.sandbox.map(|it| it.writing(state)), ..session })
}

fn keep_errored_state(job: &Job) -> Result<()> {
    let errored = job.stack_dir().join(ERRORED);
    if leftovers::is_plain(&errored) && errored.is_file() {
        fs::rename(errored, job.files.errored_state())?;
    }
    Ok(())
}

async fn judge(job: &Job, terraform: &Session, finished: Finished, log: &StageLog) -> Result<Event> {
    keep_errored_state(job)?;
    let kept = job.files.errored_state();
    let problem = finished.problem();
    if kept.exists() {
        let message = format!(
            "Terraform could not save the state, so the backend's copy is out of date. The true state is kept at {}; \
             push it with `terraform state push` before planning again.\n{problem}",
            kept.display()
        );
        return Ok(Event::Interrupt { message });
    }
    Ok(match finished.exit {
        Exit::Code(0) => match bootstrap::settle(job, &terraform.binary, log).await {
            Ok(()) => Event::FinishApply,
            Err(error) => Event::Fail(job.failure("The apply's state could not be moved", error)),
        },
        Exit::Code(1) if load(&mut job.app.store.read().await?, job.run.id).await?.stop_requested => Event::Stop,
        Exit::Code(1 | 127) => Event::Fail(Failure::new("The apply failed", problem)),
        // A crash, like a kill, leaves no word of what was saved.
        _ => Event::Interrupt {
            message: format!(
                "{problem}. Changes may have been made that the state does not record, and the state may still be \
                 locked. Compare the log with what exists, then plan again."
            ),
        },
    })
}
