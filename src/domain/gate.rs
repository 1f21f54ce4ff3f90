//! Whether a run may start planning, or must wait for another.

use super::run::{Cause, Failure, Run, RunState};

#[derive(Debug, PartialEq)]
pub enum Gate {
    Open,
    Wait(String),
    /// What it waits for will never happen.
    Blocked(Failure),
}

/// `holder` is the oldest deploy of its stack that is not final; `upstream`, the runs that must succeed before this one.
pub fn gate(run: &Run, holder: Option<&Run>, upstream: &[&Run]) -> Gate {
    let done = if run.is_deploy() { "applied" } else { "planned" };
    let name = |other: &Run| format!("{}/{} (run {})", other.environment, other.stack.name, other.id);
    if let Some(other) = upstream.iter().find(|other| other.state.is_final() && !other.state.is_success()) {
        let message = format!("{} must be {done} first, and it ended as {}", name(other), other.state.label());
        return Gate::Blocked(Failure::new(message.clone(), message).caused_by(Cause::Upstream));
    }
    if let Some(other) = upstream.iter().find(|other| !other.state.is_final()) {
        return Gate::Wait(format!("Waiting for {} to be {done}", name(other)));
    }
    match holder.filter(|other| run.is_deploy() && other.id < run.id) {
        Some(other) if other.state == RunState::Interrupted => {
            Gate::Wait(format!("Held: the apply of run {} was interrupted and needs a person", other.id))
        }
        Some(other) => Gate::Wait(format!("Waiting for run {} to finish", other.id)),
        None => Gate::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::run::RunKind::{Deploy, Pull};
    use crate::domain::run::sample;

    #[test]
    fn a_deploy_waits_for_its_stack_and_a_pull_request_for_nothing() {
        for state in [RunState::Applying, RunState::Interrupted] {
            let busy = sample(1, Deploy, "plans", state);
            assert!(matches!(gate(&sample(2, Deploy, "plans", RunState::Queued), Some(&busy), &[]), Gate::Wait(_)));
            assert_eq!(gate(&sample(2, Pull, "plans", RunState::Queued), Some(&busy), &[]), Gate::Open);
        }
    }

    #[test]
    fn a_run_follows_the_fate_of_its_upstream() {
        let run = sample(2, Deploy, "plans", RunState::Queued);
        let behind = |state| gate(&run, None, &[&sample(1, Deploy, "bootstrap", state)]);
        assert!(matches!(behind(RunState::AwaitingApproval), Gate::Wait(_)));
        assert!(matches!(behind(RunState::Rejected), Gate::Blocked(_)));
        assert_eq!(behind(RunState::Applied), Gate::Open);
    }
}
