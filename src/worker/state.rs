//! Decides which state a run is planned against, and makes sure that Terraform uses that one.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::job::Job;
use super::patience::in_time;
use super::{bootstrap, hindrance};
use crate::artifacts::log::StageLog;
use crate::config::StateSetting;
use crate::domain::backend::{Backend, StateLocation};
use crate::domain::run::{Cause, Failure};
use crate::domain::transition::Event;
use crate::process::Process;
use crate::service::bindings;
use crate::terraform::{Binary, Session, backend};
use crate::{azure, hcl};

/// All that is taken from a repository's own azurerm block when the apply identity is used: none of it can send that
/// identity to another host.
const HARMLESS_SETTINGS: &[&str] = &[
    "container_name",
    "environment",
    "key",
    "resource_group_name",
    "storage_account_name",
    "subscription_id",
    "use_aks_workload_identity",
    "use_azuread_auth",
    "use_msi",
    "use_oidc",
];

pub struct PreparedState {
    location: StateLocation,
    /// The daemon's own choice, to which the repository may add nothing.
    imposed: Option<Backend>,
    /// For `init -backend-config`.
    pub config_files: Vec<PathBuf>,
    pub notice: Option<String>,
}

/// Where the settings put a stack's state.
enum Target {
    Imposed(Backend),
    /// By the repository's own block.
    Declared(Backend, Vec<PathBuf>),
    /// In the data directory, until the bootstrap stack has made the container.
    FirstBootstrap,
    /// In a container that has not been made yet.
    Nowhere,
}

impl Target {
    /// The remote backend as the daemon itself may open it.
    fn for_the_daemon(&self) -> Option<Backend> {
        match self {
            Self::Imposed(backend) if !backend.is_local() => Some(backend.clone()),
            Self::Declared(backend, _) if backend.is_azure() => {
                let mut harmless = backend.clone();
                harmless.settings.retain(|name, _| HARMLESS_SETTINGS.contains(&name.as_str()));
                Some(harmless)
            }
            _ => None,
        }
    }
}

impl PreparedState {
    /// After `init`: a file in the repository can override the daemon's choice of backend.
    pub fn confirm(&self, dir: &Path) -> Result<()> {
        let in_use = backend::in_use(dir)?;
        let actual = in_use.location();
        if self.location == actual && self.imposed.as_ref().is_none_or(|imposed| in_use.adds_nothing_to(imposed)) {
            return Ok(());
        }
        let message = format!(
            "Terraform set up the backend {actual} with the repository's settings, but this stack's state is at {}. \
             Remove the override file that redirects it.",
            self.location
        );
        Err(Failure::new("The repository redirects the state", message).into())
    }
}

/// Makes the stack's directory ready for `init`.
pub async fn prepare(job: &Job, binary: &Binary, log: &StageLog) -> Result<PreparedState> {
    bootstrap::resume(job, &binary.path, log).await?;
    let target = target(job, binary).await?;
    if let Some(backend) = target.for_the_daemon() {
        let mut tx = job.app.store.write().await?;
        tx.save_document(job.run.id, &backend).await?;
        tx.commit().await?;
        // Terraform would retry for many minutes, and hold a worker.
        if job.run.is_deploy()
            && let Some(Event::Defer { cause, notice }) = hindrance::find(job).await
        {
            return Err(Failure::new("The state cannot be used for now", notice).caused_by(cause).into());
        }
    }
    let prepared = if job.run.is_deploy() {
        for_deploy(job, binary, target, log).await?
    } else {
        for_reading(job, target).await?
    };
    log.line(&prepared.notice.clone().unwrap_or_else(|| format!("State: {}", prepared.location)))?;
    Ok(prepared)
}

async fn target(job: &Job, binary: &Binary) -> Result<Target> {
    let slot = job.run.slot();
    Ok(match &job.environment()?.state {
        StateSetting::Local => Target::Imposed(local_backend(job)?),
        StateSetting::Backend(pattern) => Target::Imposed(StateSetting::backend_for(pattern, &slot)),
        StateSetting::Bootstrap(extra) => {
            let bootstrap = job.app.store.read().await?.bootstrap(&slot.repo, &slot.environment).await?;
            match bootstrap.filter(|bootstrap| bootstrap.moved) {
                Some(bootstrap) => Target::Imposed(StateSetting::backend_for(&bootstrap.container.with(extra), &slot)),
                None if job.run.stack.is_bootstrap() => Target::FirstBootstrap,
                None => Target::Nowhere,
            }
        }
        StateSetting::Repo { files } => {
            let locate = |file| {
                Some(job.stack_dir().join(file)).filter(|path| path.exists()).unwrap_or(job.workspace.tree().join(file))
            };
            let files: Vec<_> = files.iter().map(locate).collect();
            let declared = hcl::declared_backend(&job.stack_dir(), binary.flavor, &files)?;
            let declared =
                declared.context("`state` says to use the repository's backend, but this stack declares none")?;
            ensure!(
                !declared.is_local(),
                "this stack's own backend is local, so its state would be lost with the checkout"
            );
            Target::Declared(declared, files)
        }
    })
}

async fn for_deploy(job: &Job, binary: &Binary, target: Target, log: &StageLog) -> Result<PreparedState> {
    let backend = match &target {
        Target::FirstBootstrap => return impose(job, &local_backend(job)?, None),
        Target::Nowhere => anyhow::bail!(
            "`state` says that bootstrap/ makes the place for state, but this commit has no bootstrap/. Add it, or set \
             `state` to another backend."
        ),
        Target::Imposed(backend) | Target::Declared(backend, _) => backend,
    };
    let location = backend.location();
    let is_bound = bindings::check(&mut job.app.store.read().await?, &job.run, &location).await?;
    if !is_bound {
        // Opening a missing state creates it, which the planning identity may have no right to do.
        if let Some(backend) = target.for_the_daemon() {
            log.line(&format!("First deploy of this stack: opening {location}"))?;
            in_time(job, &job.files.state_processes(), open_apart(job, &binary.path, &backend, log)).await?;
        }
        bindings::bind(&job.app, &job.run, &location).await?;
    }
    use_as_is(job, target)
}

/// A plan that is never applied must leave no trace: it creates no state, and gets only a copy of a local one.
async fn for_reading(job: &Job, target: Target) -> Result<PreparedState> {
    let copy = job.workspace.throwaway_state();
    let exists = match &target {
        Target::Nowhere => false,
        Target::Imposed(backend) | Target::Declared(backend, _) if !backend.is_local() => {
            let is_bound = bindings::check(&mut job.app.store.read().await?, &job.run, &backend.location()).await?;
            let env = job.settings.plan_env(job.environment()?);
            let seen = match azure::inspect(backend, &env).await {
                Err(error) if error.is::<azure::Outage>() => {
                    let failure = Failure::new("The state cannot be used for now", format!("{error:#}"));
                    return Err(failure.caused_by(Cause::Outage).into());
                }
                seen => seen.context("cannot tell whether the state exists")?,
            };
            if seen.map_or(is_bound, |blob| blob.exists) {
                return use_as_is(job, target);
            }
            false
        }
        _ => {
            let original = job.app.data.local_state(&job.run.slot());
            original.exists() && fs::copy(original, &copy)? > 0
        }
    };
    let notice = (!exists).then(|| "This stack has no state yet, so it was planned against an empty one.".to_owned());
    impose(job, &Backend::local(&copy.to_string_lossy()), notice)
}

fn use_as_is(job: &Job, target: Target) -> Result<PreparedState> {
    match target {
        Target::Declared(backend, config_files) => {
            Ok(PreparedState { location: backend.location(), imposed: None, config_files, notice: None })
        }
        Target::Imposed(backend) => impose(job, &backend, None),
        Target::FirstBootstrap | Target::Nowhere => anyhow::bail!("the stack has no state"),
    }
}

fn impose(job: &Job, backend: &Backend, notice: Option<String>) -> Result<PreparedState> {
    backend::impose(&job.stack_dir(), backend)?;
    Ok(PreparedState { location: backend.location(), imposed: Some(backend.clone()), config_files: Vec::new(), notice })
}

fn local_backend(job: &Job) -> Result<Backend> {
    let path = job.app.data.local_state(&job.run.slot());
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(Backend::local(&path.to_string_lossy()))
}

/// The files that an apply must write, if its state is local. They are made here and granted one by one, since a right
/// to their directory would reach other stacks' states too.
pub fn open_local(job: &Job) -> Result<Vec<PathBuf>> {
    let in_use = backend::in_use(&job.stack_dir())?;
    if !in_use.is_local() {
        return Ok(Vec::new());
    }
    ensure!(
        in_use.location() == local_backend(job)?.location(),
        "this plan was made with another data_dir; give every worker the same path, and plan again"
    );
    let files = job.app.data.local_state_files(&job.run.slot());
    for file in &files {
        fs::File::options().create(true).append(true).open(file)?;
    }
    Ok(files.into())
}

/// Opens a state with the apply identity, in a directory that holds none of the repository's code. A cancel does
/// not stop the session, so use it [`in_time`].
pub async fn open_apart(job: &Job, binary: &Path, backend: &Backend, log: &StageLog) -> Result<Session> {
    // An earlier daemon's attempt may still be running.
    for process in Process::all_in(&job.files.state_processes()) {
        process.wait().await;
    }
    let workspace = job.files.state_workspace();
    workspace.reset()?;
    backend::impose(&workspace.tree(), backend)?;
    let session = Session {
        dir: workspace.tree(),
        workspace,
        processes: job.files.state_processes(),
        // Stopping between taking a lease and releasing it would leave the state locked.
        stop: CancellationToken::new(),
        ..job.applying_session(binary)?
    };
    session.init(&[], log).await?;
    Ok(session)
}
