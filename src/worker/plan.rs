//! The stages up to a sealed plan: checkout, names, validate, plan.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::Map;

use super::job::Job;
use super::names::{self, Rules};
use super::{blocking, bootstrap, state};
use crate::artifacts::bundle::{self, Manifest};
use crate::artifacts::log::StageLog;
use crate::artifacts::remove;
use crate::config::baseline;
use crate::config::layout::Layout;
use crate::domain::audit::DAEMON;
use crate::domain::changes::Changes;
use crate::domain::revision::short;
use crate::domain::run::{Failure, PlanSummary, RunState};
use crate::domain::stage::{StageName, StageStatus};
use crate::domain::transition::Event;
use crate::git::{Conflict, Mirror};
use crate::names::Checked;
use crate::service::decisions::apply_if_approved;
use crate::service::lifecycle::{advance, load};
use crate::terraform::{Binary, Session, backend, sensitive};

pub async fn plan(job: &Job) -> Result<()> {
    if let Err(error) = stages(job).await {
        // A plan that was stopped has not failed: its run has ended already, or is planned again after the restart.
        if !job.stop.is_cancelled() {
            job.conclude(Event::Fail(job.failure("Planning failed", error))).await?;
        }
    }
    job.leave_workspace().await
}

async fn stages(job: &Job) -> Result<()> {
    let (binary, rules) = stage(job, StageName::Checkout, |log| checkout(job, log)).await?;
    let checked = stage(job, StageName::Names, |log| names::check(job, binary.flavor, &rules, log)).await?;
    let mut terraform = Session { env: job.settings.plan_env(job.environment()?), ..job.session(&binary.path) };
    let notice = stage(job, StageName::Validate, |log| validate(job, &binary, &mut terraform, log)).await?;
    let (changes, plan) =
        stage(job, StageName::Plan, |log| make_plan(job, &mut terraform, &rules, checked, log)).await?;

    let mut tx = job.app.store.write().await?;
    tx.save_document(job.run.id, &changes).await?;
    let event = match plan {
        Some(plan) => Event::FinishPlan { plan, notice },
        None => Event::FindNoChanges { notice },
    };
    let run = advance(&mut tx, job.run.id, event, DAEMON).await?;
    apply_if_approved(&mut tx, &job.app.settings(), run).await?;
    tx.commit().await
}

/// Times and logs one stage. `work` gives its result and a line that sums it up.
async fn stage<T, Work>(job: &Job, name: StageName, work: impl FnOnce(StageLog) -> Work) -> Result<T>
where
    Work: Future<Output = Result<(T, String)>>,
{
    let log = StageLog::create(&job.files, name)?;
    let mut tx = job.app.store.write().await?;
    ensure!(load(&mut tx, job.run.id).await?.state == RunState::Planning, "the run has ended");
    tx.start_stage(job.run.id, name).await?;
    tx.commit().await?;

    let (result, summary) = work(log).await.map_err(|error| job.failure(&format!("The {name} stage failed"), error))?;
    let mut tx = job.app.store.write().await?;
    tx.finish_stage(job.run.id, StageStatus::Passed, Some(&summary)).await?;
    tx.commit().await?;
    Ok(result)
}

async fn checkout(job: &Job, log: StageLog) -> Result<((Binary, Rules), String)> {
    let source = job.run.source().clone();
    let what = match &source.base {
        Some(base) => format!("{} merged into {}", short(&source.commit), short(base)),
        None => short(&source.commit).to_owned(),
    };
    log.line(&format!("Checking out {what}"))?;
    let (mirror, workspace, dir) = (job.app.data.mirror(&source.repo), job.workspace.clone(), job.stack_dir());
    let checked_out = blocking(move || {
        workspace.reset()?;
        let files =
            Mirror::open(&mirror)?.tree(&source.commit, source.base.as_deref())?.check_out(&workspace.tree())?;
        backend::remove_stray_states(&dir)?;
        Ok((
            files,
            Rules { settings: Layout::read(&workspace.tree())?.names, baseline: baseline::read(&workspace.tree())? },
        ))
    });
    let (files, rules) = checked_out.await.map_err(|error| match error.downcast::<Conflict>() {
        Ok(conflict) => Failure::new("It conflicts with the target branch", conflict.to_string()).into(),
        Err(error) => error,
    })?;
    let binary = Binary::find(&job.settings.terraform).await;
    let binary = binary.map_err(|error| job.failure("Terraform cannot be run on the server", error))?;
    log.line(&format!("{files} files, to be planned by {}", binary.version))?;
    Ok(((binary, rules), what))
}

/// Gives the notice that the plan's readers need about its state, if any.
async fn validate(
    job: &Job,
    binary: &Binary,
    terraform: &mut Session,
    log: StageLog,
) -> Result<(Option<String>, String)> {
    let (root, dir, flavor, env) =
        (job.workspace.tree(), job.run.stack.dir.clone(), binary.flavor, terraform.env.clone());
    let secrets = blocking(move || sensitive::in_variables(&root, &dir, flavor, &env)).await?;
    terraform.masker = terraform.masker.with(secrets);
    let state = state::prepare(job, binary, &log).await?;
    terraform.init(&state.config_files, &log).await?;
    state.confirm(&job.stack_dir())?;
    terraform.validate(&log).await?;
    log.line("The configuration is valid.")?;
    Ok((state.notice, binary.version.clone()))
}

async fn make_plan(
    job: &Job,
    terraform: &mut Session,
    rules: &Rules,
    mut checked: Checked,
    log: StageLog,
) -> Result<((Changes, Option<PlanSummary>), String)> {
    let variables = Map::from_iter([(rules.settings.variable.clone(), job.environment()?.prefix.clone().into())]);
    terraform.masker = terraform.masker.with(terraform.state_secrets(&log).await?);
    if !terraform.plan(&variables, &log).await? {
        if checked.has_unproven_names() {
            names::settle(job, &mut checked, &terraform.show(&log).await?, &log).await?;
        }
        // An earlier apply may have made everything, yet not got as far as moving the state.
        bootstrap::settle(job, &terraform.binary, &log).await?;
        return Ok(((Changes::default(), None), "No changes".into()));
    }
    let mut reduced = terraform.show(&log).await?;
    // The server's own credentials stay out of the bundle.
    let found_earlier = terraform.masker.secrets().filter(|secret| !job.masker.is_secret(secret));
    reduced.secrets.extend(found_earlier.map(String::from));
    names::settle(job, &mut checked, &reduced, &log).await?;
    for change in reduced.changes.resources.iter_mut().chain(&mut reduced.changes.drift) {
        change.file = checked.file_of(&change.address);
    }
    let manifest = Manifest { run: job.run.id, binary: terraform.binary.clone(), secrets: reduced.secrets };
    let (workspace, files, providers) = (job.workspace.clone(), job.files.clone(), job.providers_dir());
    let digest = blocking(move || {
        remove(&files.providers())?;
        if providers.exists() {
            fs::rename(providers, files.providers())?;
        }
        bundle::seal(&workspace, &manifest, &files.bundle())
    });
    let plan = PlanSummary { digest: digest.await?, counts: reduced.changes.counts() };
    log.line(&format!("Sealed as {}", plan.digest))?;
    let summary = plan.counts.to_string();
    Ok(((reduced.changes, Some(plan)), summary))
}
