//! The one function that moves a run on. Workers, the API and the pages' buttons all ask it.

use super::approval::Quorum;
use super::revision::short;
use super::run::{Cause, Digest, Failure, PlanSummary, Run, RunState};

#[derive(Debug, Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Wait {
        reason: String,
    },
    StartPlanning,
    /// A fork's names pass, and that is as far as it goes by itself.
    Hold,
    Allow,
    /// The daemon stopped while planning. Plans change nothing, so it is simply made again.
    Requeue,
    FinishPlan {
        plan: PlanSummary,
        notice: Option<String>,
    },
    FindNoChanges {
        notice: Option<String>,
    },
    /// One person's approval. The run moves on only with a [`Quorum`].
    Approve {
        digest: Digest,
    },
    StartApply(Quorum),
    UsePlan,
    FinishApply,
    Fail(Failure),
    /// The apply's outcome is unknown.
    Interrupt {
        message: String,
    },
    /// A person has looked at an interrupted apply and lets the stack go on.
    Resolve,
    Reject {
        by: String,
        reason: Option<String>,
    },
    Cancel {
        by: String,
        reason: Option<String>,
    },
    /// The apply ended early because it was asked to.
    Stop,
    Supersede {
        commit: String,
    },
    Expire,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("that cannot be done now: the run is {}", .0.label())]
    WrongState(RunState),
    #[error("that is not the digest of this run's plan; read the plan again, and approve the digest it shows")]
    WrongDigest,
    #[error("this plan has been used; plan again")]
    PlanUsed,
    #[error("the apply has already been asked to stop")]
    AlreadyStopping,
}

pub fn transition(run: &Run, event: Event) -> Result<Run, Refusal> {
    use RunState::*;
    let to = |state| Run { state, notice: if run.state == Waiting { None } else { run.notice.clone() }, ..run.clone() };
    let ended = |state, outcome: String, reason: Option<String>| {
        let error = reason.map_or_else(|| outcome.clone(), |reason| format!("{outcome}: {reason}"));
        Run { error: Some(error), outcome: Some(outcome), ..to(state) }
    };
    let names_plan = |digest: &Digest| if run.digest() == Some(digest) { Ok(()) } else { Err(Refusal::WrongDigest) };

    Ok(match (run.state, event) {
        (Waiting, Event::Allow) if run.awaits_allowance() => Run { cause: None, ..to(Queued) },
        (Waiting, Event::Wait { .. } | Event::StartPlanning) if run.awaits_allowance() => {
            return Err(Refusal::WrongState(Waiting));
        }
        (Planning, Event::Hold) => {
            let notice = "Names pass. An approver must allow this commit from a fork before it is planned".into();
            Run { notice: Some(notice), cause: Some(Cause::Fork), ..to(Waiting) }
        }
        (Queued | Waiting, Event::Wait { reason }) => Run { notice: Some(reason), ..to(Waiting) },
        (Queued | Waiting, Event::StartPlanning) => to(Planning),
        (Planning, Event::Requeue) => to(Queued),
        (Planning, Event::FinishPlan { plan, notice }) => {
            Run { plan: Some(plan), notice, ..to(if run.is_deploy() { AwaitingApproval } else { Planned }) }
        }
        (Planning, Event::FindNoChanges { notice }) => Run { notice, ..to(NoChanges) },
        (AwaitingApproval | Planned, Event::Approve { digest }) => names_plan(&digest).map(|()| run.clone())?,
        (AwaitingApproval, Event::StartApply(quorum)) => names_plan(quorum.digest()).map(|()| to(Applying))?,
        (AwaitingApproval, Event::Reject { by, reason }) => ended(Rejected, format!("Rejected by {by}"), reason),
        (AwaitingApproval, Event::Expire) => ended(Expired, "Expired before it was approved".into(), None),
        (Applying, Event::UsePlan) if run.plan_used => return Err(Refusal::PlanUsed),
        (Applying, Event::UsePlan) => Run { plan_used: true, ..run.clone() },
        (Applying, Event::FinishApply) if run.plan_used => Run { error: None, outcome: None, ..to(Applied) },
        (Applying, Event::Cancel { .. }) if run.stop_requested => return Err(Refusal::AlreadyStopping),
        (Applying, Event::Cancel { by, reason }) if run.plan_used => {
            Run { stop_requested: true, ..ended(Applying, format!("Cancelled by {by} during the apply"), reason) }
        }
        (Applying, Event::Stop) if run.stop_requested => to(Cancelled),
        (Applying, Event::Interrupt { message }) => {
            Run { error: Some(message), outcome: Some("The apply needs a person".into()), ..to(Interrupted) }
        }
        (Interrupted, Event::Resolve) => Run { outcome: Some("The apply was interrupted".into()), ..to(Failed) },
        (Queued | Waiting | Planning | AwaitingApproval, Event::Supersede { commit }) => {
            let newer = if commit == run.source().commit { "a newer plan" } else { short(&commit) };
            ended(Superseded, format!("Superseded by {newer}"), None)
        }
        (state, Event::Cancel { by, reason }) if state.is_under_way() => {
            ended(Cancelled, format!("Cancelled by {by}"), reason)
        }
        (state, Event::Fail(Failure { message, cause, public })) if state.is_under_way() => {
            Run { error: Some(message), cause, outcome: Some(public), ..to(Failed) }
        }
        (state, _) => return Err(Refusal::WrongState(state)),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::domain::approval::Rule;
    use crate::domain::run::{RunKind, sample};

    fn events() -> Vec<Event> {
        let mut events = vec![
            Event::Wait { reason: "busy".into() },
            Event::StartPlanning,
            Event::Requeue,
            Event::Hold,
            Event::Allow,
            Event::FindNoChanges { notice: None },
            Event::UsePlan,
            Event::FinishApply,
            Event::Fail(Failure::new("Failed", "broken")),
            Event::Interrupt { message: "lost".into() },
            Event::Resolve,
            Event::Reject { by: "bob".into(), reason: None },
            Event::Cancel { by: "bob".into(), reason: None },
            Event::Stop,
            Event::Expire,
            Event::Supersede { commit: "fedcba9876".into() },
        ];
        for digest in [Digest("a".into()), Digest("b".into())] {
            let quorum = Rule { approvals: 0, self_approval: true }.quorum(&digest, &[], &Default::default()).unwrap();
            let plan = PlanSummary { digest: digest.clone(), counts: Default::default() };
            events.extend([
                Event::FinishPlan { plan, notice: None },
                Event::Approve { digest },
                Event::StartApply(quorum),
            ]);
        }
        events
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_order_of_events_breaks_a_promise(
            kind in prop::sample::select(vec![RunKind::Deploy, RunKind::Pull]),
            start in prop::sample::select(vec![RunState::Queued, RunState::Planning]),
            events in prop::collection::vec(prop::sample::select(events()), 0..60),
        ) {
            let mut run = sample(1, kind, "plans", start);
            let (mut approved, mut applies) = (None, 0);
            for event in events {
                let Ok(next) = transition(&run, event.clone()) else { continue };
                prop_assert!(!run.state.is_final() || next == run, "a final run moved on");
                prop_assert!(run.plan.is_none() || next.plan == run.plan, "the plan was swapped");
                match event {
                    Event::StartApply(quorum) => approved = Some(quorum.digest().clone()),
                    Event::UsePlan => {
                        applies += 1;
                        prop_assert!(run.is_deploy() && approved.is_some() && approved.as_ref() == run.digest());
                    }
                    _ => {}
                }
                prop_assert!(applies <= 1, "applied twice");
                prop_assert!(!(next.plan_used && next.state == RunState::Superseded));
                prop_assert!(next.state != RunState::Applied || applies == 1);
                run = next;
            }
        }
    }
}
