//! What waits for a person, and where each stack stands.

use super::access::{administers, visible_repos};
use super::{App, Result, decisions};
use crate::domain::approval::Freeze;
use crate::domain::identity::Identity;
use crate::domain::run::{Run, RunState};
pub use crate::store::Deployment;

pub struct Board {
    pub repo: String,
    pub is_administered: bool,
    pub environments: Vec<(String, Option<Freeze>)>,
    /// Each stack, with a place for each environment.
    pub stacks: Vec<(String, Vec<Option<Deployment>>)>,
}

/// The plans that the person can approve, the forks they can allow, and the interrupted applies that they can see to. Oldest first.
pub async fn waiting_for(app: &App, who: &Identity) -> Result<Vec<Run>> {
    let (runs, mut waiting) = (app.store.read().await?.unswept_runs().await?, Vec::new());
    let may_wait =
        |run: &Run| matches!(run.state, RunState::AwaitingApproval | RunState::Interrupted) || run.awaits_allowance();
    for run in runs.into_iter().filter(may_wait) {
        let choices = decisions::choices(app, who, &run).await?;
        if choices.approve
            || choices.allow
            || (run.state == RunState::Interrupted && (choices.replan || choices.check_lock))
        {
            waiting.push(run);
        }
    }
    Ok(waiting)
}

pub async fn boards(app: &App, who: &Identity) -> Result<Vec<Board>> {
    let (settings, mut db, mut boards) = (app.settings(), app.store.read().await?, Vec::new());
    for repo in visible_repos(&settings, who).into_iter().filter_map(|name| settings.repo(name)) {
        let mut environments = Vec::new();
        for environment in &repo.environments {
            environments.push((environment.name.clone(), db.freeze(&repo.name, &environment.name).await?));
        }
        let row = |of_stack: &[Deployment]| {
            let place = |name: &String| of_stack.iter().find(|it| it.latest.environment == *name).cloned();
            (of_stack[0].latest.stack.name.clone(), environments.iter().map(|(name, _)| place(name)).collect())
        };
        let deployments = db.deployments(&repo.name).await?;
        let stacks = deployments.chunk_by(|a, b| a.latest.stack.name == b.latest.stack.name).map(row).collect();
        let is_administered = administers(&settings, who, &repo.name);
        boards.push(Board { repo: repo.name.clone(), is_administered, environments, stacks });
    }
    Ok(boards)
}
