//! Starts and stops the work on runs. The database says what should be going on; this makes it so, after a restart too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::job::Job;
use super::{apply, blocking, plan};
use crate::config::{Environment, Settings, StateSetting};
use crate::domain::audit::DAEMON;
use crate::domain::gate::{Gate, gate};
use crate::domain::run::{Run, RunId, RunState, Slot, latest};
use crate::domain::transition::Event;
use crate::process::Process;
use crate::service::lifecycle::record;
use crate::service::{self, App, approvals};

const RETRY: Duration = Duration::from_secs(5);

struct Task {
    id: task::Id,
    /// The workspace that a deploy occupies until its task has ended, even if the run has ended first.
    slot: Option<Slot>,
    is_apply: bool,
    stop: CancellationToken,
}

pub struct Dispatcher {
    app: Arc<App>,
    tasks: HashMap<RunId, Task>,
    running: JoinSet<()>,
}

impl Dispatcher {
    /// Ends the plans that an earlier daemon left running. Its applies are followed instead.
    pub async fn recover(app: Arc<App>) -> Result<Self> {
        let runs = app.store.read().await?.unswept_runs().await?;
        let planning = runs.iter().filter(|run| !run.plan_used);
        let processes: Vec<_> = planning.flat_map(|run| Process::all_in(&app.data.files(run.id).processes())).collect();
        futures_util::future::try_join_all(processes.iter().map(Process::end)).await?;
        Ok(Self { app, tasks: HashMap::new(), running: JoinSet::new() })
    }

    /// On `shutdown`, stops the plans and returns once the applies have ended too.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<()> {
        let (mut commits, mut settings) = (self.app.store.subscribe(), self.app.watch_settings());
        let mut rules_in_use = None;
        while !shutdown.is_cancelled() {
            let outcome = self.turn(&mut rules_in_use).await;
            let pause = outcome.as_ref().map_or(Some(RETRY), |next_expiry| *next_expiry);
            self.app.set_problem(
                None,
                "dispatch",
                outcome.err().map(|error| format!("cannot dispatch runs: {error:#}")),
            );
            tokio::select! {
                _ = commits.changed() => {}
                _ = settings.changed() => {}
                () = shutdown.cancelled() => {}
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                Some(ended) = self.running.join_next_with_id() => {
                    let id = ended.map_or_else(|panic| panic.id(), |(id, ())| id);
                    self.tasks.retain(|_, task| task.id != id);
                }
            }
        }
        self.tasks.values().filter(|task| !task.is_apply).for_each(|task| task.stop.cancel());
        while self.running.join_next().await.is_some() {}
        Ok(())
    }

    /// Gives the time until the next waiting plan expires.
    async fn turn(&mut self, rules_in_use: &mut Option<Arc<Settings>>) -> Result<Option<Duration>> {
        let settings = self.app.settings();
        if !rules_in_use.as_ref().is_some_and(|in_use| Arc::ptr_eq(in_use, &settings)) {
            let mut tx = self.app.store.write().await?;
            approvals::reconsider_waiting(&mut tx, &settings).await?;
            tx.commit().await?;
            *rules_in_use = Some(settings.clone());
        }
        let runs = self.app.store.read().await?.unswept_runs().await?;
        let next_expiry = approvals::expire_overdue(&self.app, &runs).await?;
        self.pass(runs, settings).await.map(|()| next_expiry)
    }

    async fn pass(&mut self, runs: Vec<Run>, settings: Arc<Settings>) -> Result<()> {
        let (ended, unfinished): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.state.is_final());
        // An approved plan goes first: a person is watching it.
        let (applying, others): (Vec<_>, Vec<_>) = unfinished.iter().partition(|run| run.state == RunState::Applying);
        for run in applying.into_iter().chain(others).chain(&ended) {
            match self.tasks.get(&run.id) {
                Some(task) if run.stop_requested || run.state.is_final() => task.stop.cancel(),
                Some(_) => {}
                None => match self.attend(run, &unfinished, &settings).await {
                    // The run has moved on since it was read, and that has caused another pass.
                    Ok(()) | Err(service::Error::Conflict(_)) => {}
                    Err(error) => return Err(error.into()),
                },
            }
        }
        Ok(())
    }

    /// Does the next thing for a run that has no task.
    async fn attend(&mut self, run: &Run, unfinished: &[Run], settings: &Arc<Settings>) -> service::Result<()> {
        let environment = settings.environment(run.repo(), &run.environment);
        let has_room = self.tasks.len() < settings.workers;
        let event = match (run.state, environment) {
            (state, _) if state.is_final() => return Ok(self.sweep(run).await?),
            (RunState::Interrupted, _) | (RunState::AwaitingApproval, Some(_)) => return Ok(()),
            (RunState::Applying, _)
                if run.plan_used || (has_room && environment.is_some() && !self.is_frozen(run).await?) =>
            {
                self.spawn(run.clone(), settings);
                return Ok(());
            }
            (_, None) => {
                Event::Cancel { by: DAEMON.into(), reason: Some("its environment is no longer in the settings".into()) }
            }
            (RunState::Applying, _) => return Ok(()),
            _ if run.awaits_allowance() => return Ok(()),
            (RunState::Planning, _) => Event::Requeue,
            (_, Some(environment)) => {
                let upstream = self.upstream(run, environment).await?;
                match gate(run, unfinished, &upstream.iter().collect::<Vec<_>>()) {
                    Gate::Open if has_room && !self.is_occupied(run) => Event::StartPlanning,
                    Gate::Wait(reason) if run.notice.as_ref() != Some(&reason) => Event::Wait { reason },
                    Gate::Blocked(failure) => Event::Fail(failure),
                    Gate::Open | Gate::Wait(_) => return Ok(()),
                }
            }
        };
        let run = record(&self.app, run.id, event).await?;
        if run.state == RunState::Planning {
            self.spawn(run, settings);
        }
        Ok(())
    }

    /// The runs of the same commit that must succeed first: a first bootstrap, and the environment named by `after`.
    async fn upstream(&self, run: &Run, environment: &Environment) -> Result<Vec<Run>> {
        let mut db = self.app.store.read().await?;
        let needs_container = matches!(environment.state, StateSetting::Bootstrap(_))
            && !run.stack.is_bootstrap()
            && !db.bootstrap(run.repo(), &run.environment).await?.is_some_and(|bootstrap| bootstrap.moved);
        if !needs_container && environment.after.is_none() {
            return Ok(Vec::new());
        }
        let comes_first = |other: &&Run| {
            environment.after.as_ref() == Some(&other.environment)
                || (needs_container && other.environment == run.environment && other.stack.is_bootstrap())
        };
        Ok(latest(&db.runs_of_revision(run.revision.id).await?).into_iter().filter(comes_first).cloned().collect())
    }

    async fn is_frozen(&self, run: &Run) -> Result<bool> {
        Ok(self.app.store.read().await?.freeze(run.repo(), &run.environment).await?.is_some())
    }

    fn is_occupied(&self, run: &Run) -> bool {
        let slot = run.is_deploy().then(|| run.slot());
        slot.is_some() && self.tasks.values().any(|task| task.slot == slot)
    }

    fn spawn(&mut self, run: Run, settings: &Arc<Settings>) {
        let (id, slot, is_apply) = (run.id, run.is_deploy().then(|| run.slot()), run.state == RunState::Applying);
        let job = Job::new(self.app.clone(), settings.clone(), run);
        let stop = job.stop.clone();
        let work = async move {
            let outcome = if is_apply { apply::apply(&job).await } else { plan::plan(&job).await };
            if let Err(error) = outcome {
                // Nothing could be recorded, so the run is picked up again; but not at once.
                tracing::error!("{}", job.masker.mask(&format!("{error:#}")));
                tokio::time::sleep(RETRY).await;
            }
        };
        let task = self.running.spawn(work.instrument(tracing::info_span!("run", run = id.0)));
        self.tasks.insert(id, Task { id: task.id(), slot, is_apply, stop });
    }

    async fn sweep(&self, run: &Run) -> Result<()> {
        let files = self.app.data.files(run.id);
        if let Err(error) = blocking(move || Ok(files.sweep()?)).await {
            tracing::error!(run = run.id.0, "cannot remove the run's bundle and working files: {error:#}");
        }
        let mut tx = self.app.store.write().await?;
        tx.mark_swept(run.id).await?;
        tx.commit().await
    }
}
