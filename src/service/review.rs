//! What a person needs to know, beside the plan, to decide on a run.

use super::decisions::{self, Choices};
use super::runs::{self, RunFilter};
use super::{App, Result};
use crate::domain::approval::Approval;
use crate::domain::identity::Identity;
use crate::domain::run::{Run, RunKind, RunState};

pub struct Review {
    pub choices: Choices,
    pub approvals: Vec<Approval>,
    /// An earlier run deployed this stack to this environment.
    pub applied_before: bool,
}

pub async fn of(app: &App, who: &Identity, run: &Run) -> Result<Review> {
    let earlier_applies = RunFilter {
        kind: Some(RunKind::Deploy),
        state: Some(RunState::Applied),
        stack: Some(run.stack.name.clone()),
        environment: Some(run.environment.clone()),
        before: Some(run.id),
        ..RunFilter::default()
    };
    let applied_before = !app.store.read().await?.find_runs(&[run.repo()], &earlier_applies, 1).await?.is_empty();
    Ok(Review {
        choices: decisions::choices(app, who, run).await?,
        approvals: runs::approvals(app, run).await?,
        applied_before,
    })
}
