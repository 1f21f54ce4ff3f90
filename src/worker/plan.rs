//! The stages up to a sealed plan: checkout, names, validate, plan.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Map;

use super::job::Job;
use super::names::{self, Rules};
use super::{blocking, bootstrap, fingerprint, hindrance, policies, state};
use crate::artifacts::bundle::{self, Manifest};
use crate::artifacts::log::StageLog;
use crate::artifacts::remove;
use crate::domain::audit::DAEMON;
use crate::domain::changes::Changes;
use crate::domain::fingerprint::Fingerprint;
use crate::domain::revision::short;
use crate::domain::run::{Cause, Failure, PlanSummary, RunKind, RunState};
use crate::domain::stage::{StageName, StageStatus};
use crate::domain::transition::Event;
use crate::git::{Conflict, Mirror};
use crate::guard::allow::Inspection;
use crate::names::Checked;
use crate::service::approvals::apply_if_approved;
use crate::service::lifecycle::{advance, load};
use crate::service::{carry, forks};
use crate::terraform::{Binary, Session, backend, sensitive};

pub async fn plan(job: &Job) -> Result<()> {
    if let Err(error) = stages(job).await {
        // A plan that was stopped has not failed: its run has ended already, or is planned again after the restart.
        if !job.stop.is_cancelled() {
            let unhindered = match job.failure("Planning failed", error) {
                // What was in the way has gone since.
                Failure { cause: Some(Cause::Locked | Cause::Outage), .. } => Event::Requeue,
                failure => Event::Fail(failure),
            };
            job.conclude(hindrance::find(job).await.unwrap_or(unhindered)).await?;
        }
    }
    job.leave_workspace().await
}

struct Plan {
    changes: Changes,
    fingerprint: Fingerprint,
    /// None if there is nothing to change.
    sealed: Option<PlanSummary>,
    /// From policies.
    warnings: Vec<String>,
}

async fn stages(job: &Job) -> Result<()> {
    if !forks::may_be_planned(&mut job.app.store.read().await?, &job.run).await? {
        let rules = stage(job, StageName::Checkout, |log| checkout(job, log)).await?;
        let flavor = Binary::presumed_flavor(&job.settings.terraform);
        stage(job, StageName::Names, |log| names::check(job, flavor, &rules, log)).await?;
        return Ok(forks::hold(&job.app, &job.run).await?);
    }
    let (binary, rules) = stage(job, StageName::Checkout, |log| checkout_for_terraform(job, log)).await?;
    let checked = stage(job, StageName::Names, |log| names::check(job, binary.flavor, &rules, log)).await?;
    let mut terraform = job.planning_session(&binary.path)?;
    let notice = stage(job, StageName::Validate, |log| validate(job, &binary, &mut terraform, log)).await?;
    let plan = stage(job, StageName::Plan, |log| make_plan(job, &binary, &mut terraform, &rules, checked, log)).await?;
    conclude(job, plan, notice).await
}

async fn conclude(job: &Job, plan: Plan, notice: Option<String>) -> Result<()> {
    let precedent = carry::find(&job.app, job.environment()?, &job.run, (&plan.fingerprint, &plan.changes)).await?;
    let mut tx = job.app.store.write().await?;
    tx.save_document(job.run.id, &plan.changes).await?;
    tx.save_document(job.run.id, &plan.fingerprint).await?;
    let notice = notice.into_iter().chain(plan.warnings).reduce(|all, next| format!("{all}\n{next}"));
    let event = match plan.sealed {
        Some(plan) => Event::FinishPlan { plan, notice },
        None => Event::FindNoChanges { notice },
    };
    let run = advance(&mut tx, job.run.id, event, DAEMON).await?;
    if let Some(precedent) = precedent {
        carry::record(&mut tx, &run, precedent).await?;
    }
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

async fn checkout_for_terraform(job: &Job, log: StageLog) -> Result<((Binary, Rules), String)> {
    let (rules, what) = checkout(job, log).await?;
    let binary = Binary::find(&job.settings.terraform).await;
    let binary = binary.map_err(|error| job.failure("Terraform cannot be run on the server", error))?;
    Ok(((binary, rules), what))
}

async fn checkout(job: &Job, log: StageLog) -> Result<(Rules, String)> {
    let source = job.run.source().clone();
    let what = match &source.base {
        Some(base) => format!("{} merged into {}", short(&source.commit), short(base)),
        None => short(&source.commit).to_owned(),
    };
    log.line(&format!("Checking out {what}"))?;
    let (mirror, workspace, dir) = (job.app.data.mirror(&source.repo), job.workspace.clone(), job.stack_dir());
    let checked_out = blocking(move || {
        workspace.reset()?;
        let (mirror, base) = (Mirror::open(&mirror)?, source.base.as_deref());
        let files = mirror.tree(&source.commit, base)?.check_out(&workspace.tree())?;
        backend::remove_stray_states(&dir)?;
        Ok((files, Rules::read(&workspace.tree(), &mirror, base)?))
    });
    let (files, rules) = checked_out.await.map_err(|error| match error.downcast::<Conflict>() {
        Ok(conflict) => Failure::new("It conflicts with the target branch", conflict.to_string()).into(),
        Err(error) => error,
    })?;
    job.record_history().await?;
    log.line(&format!("{files} files"))?;
    Ok((rules, what))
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
    inspect(job, binary, Inspection::before_init).await?;
    let state = state::prepare(job, binary, &log).await?;
    let initialized = terraform.init(&state.config_files, &log).await;
    // `init` may have failed on the very thing that is forbidden, and then the refusal says more.
    match inspect(job, binary, Inspection::after_init).await {
        Err(refusal) if refusal.is::<Failure>() => return Err(refusal),
        inspected => initialized.and(inspected)?,
    }
    state.confirm(&job.stack_dir())?;
    terraform.validate(&log).await?;
    log.line("The configuration is valid.")?;
    Ok((state.notice, binary.version.clone()))
}

async fn inspect(job: &Job, binary: &Binary, check: fn(&Inspection) -> Result<()>) -> Result<()> {
    let repo = job.settings.repo(job.run.repo()).context("the repository is no longer in the settings")?;
    let inspection = Inspection {
        allow: repo.allow.clone(),
        is_pull: job.run.source().run_kind() == RunKind::Pull,
        flavor: binary.flavor,
        root: job.workspace.tree(),
        dir: job.run.stack.dir.clone(),
    };
    blocking(move || check(&inspection)).await
}

async fn make_plan(
    job: &Job,
    binary: &Binary,
    terraform: &mut Session,
    rules: &Rules,
    mut checked: Checked,
    log: StageLog,
) -> Result<(Plan, String)> {
    let mut fingerprint =
        Fingerprint { inputs: fingerprint::of_inputs(job, &binary.version).await?, ..Default::default() };
    let variables = Map::from_iter([(rules.settings.variable.clone(), job.environment()?.prefix.clone().into())]);
    terraform.masker = terraform.masker.with(terraform.state_secrets(&log).await?);
    if !terraform.plan(&variables, &log).await? {
        if checked.has_unproven_names() {
            names::settle(job, &mut checked, &terraform.show(None, &log).await?, &log).await?;
        }
        // An earlier apply may have made everything, yet not got as far as moving the state.
        bootstrap::settle(job, &terraform.binary, &log).await?;
        return Ok((
            Plan { changes: Changes::default(), fingerprint, sealed: None, warnings: Vec::new() },
            "No changes".into(),
        ));
    }
    let json = policies::of(job).next().map(|_| job.files.plan_json());
    let mut reduced = terraform.show(json.as_deref(), &log).await?;
    // The server's own credentials stay out of the bundle.
    let found_earlier = terraform.masker.secrets().filter(|secret| !job.masker.is_secret(secret));
    reduced.secrets.extend(found_earlier.map(String::from));
    names::settle(job, &mut checked, &reduced, &log).await?;
    let warnings = policies::enforce(job, &job.masker.with(reduced.secrets.iter().cloned()), &log).await?;
    remove(&job.files.plan_json())?;
    for change in reduced.changes.resources.iter_mut().chain(&mut reduced.changes.drift) {
        change.file = checked.file_of(&change.address);
    }
    fingerprint.changes = fingerprint::of_changes(job, &reduced.digests)?;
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
    Ok((Plan { changes: reduced.changes, fingerprint, sealed: Some(plan), warnings }, summary))
}
