//! A stack is planned again when the outputs that it depends on change.

use super::Result;
use super::lifecycle::report;
use super::revisions::{add_run, supersede_unapproved};
use crate::domain::outputs::Outputs;
use crate::domain::run::{Run, RunState, Slot, latest};
use crate::store::Tx;

/// Comes just before the success of `run`, in the same transaction, so that its commit is never green too early.
pub async fn wake(tx: &mut Tx, run: &Run) -> Result<()> {
    if run.stack.exports.is_none() || !run.reports() {
        return Ok(());
    }
    let revision = if run.is_deploy() { tx.deployed_revision(run.repo()).await? } else { Some(run.revision.clone()) };
    let (Some(revision), outputs) = (revision, tx.document::<Outputs>(run.id).await?) else { return Ok(()) };
    let settled = tx.deployment(&run.slot()).await?.and_then(|it| it.settled);
    let earlier =
        if let Some(it) = settled { tx.document(it.id).await?.unwrap_or_default() } else { Outputs::default() };
    let siblings = tx.runs_of_revision(revision.id).await?;

    for stack in tx.stacks_of(revision.id).await?.iter().flatten().filter(|stack| stack.needs(&run.stack)) {
        // Only an input can show a pull request's outputs to another stack.
        let can_see = run.is_deploy() || stack.inputs.values().any(|source| source.stack == run.stack.name);
        // A run that could not be planned has no outputs, and neither will those behind it.
        if !can_see || outputs.as_ref().is_some_and(|it| !it.differ_for(&earlier, &run.stack.name, stack)) {
            continue;
        }
        let slot = Slot { stack: stack.name.clone(), ..run.slot() };
        let last = match run.is_deploy() {
            true => tx.deployment(&slot).await?.map(|it| it.latest),
            false => latest(&siblings).into_iter().find(|other| other.slot() == slot).cloned(),
        };
        match last {
            Some(last) if matches!(last.state, RunState::Queued | RunState::Waiting) => continue,
            Some(last) => supersede_unapproved(tx, &last, &revision.source.commit).await?,
            None => {}
        }
        add_run(tx, run.kind, &revision, &run.environment, stack).await?;
    }
    Ok(report(tx, &revision.source).await?)
}
