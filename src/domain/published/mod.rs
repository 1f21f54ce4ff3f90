//! What GitHub is shown beyond a status: addresses, actions, counts and places in files, and never a value.

pub mod check;
pub mod comment;
pub mod markdown;

use self::markdown::{Page, code};
use super::changes::Changes;

/// One line for each change, those that destroy first, so that cutting the list hides the least.
fn list_changes(page: &mut Page, changes: &Changes, room: usize) {
    use super::changes::Action::{Delete, Replace};
    let mut resources: Vec<_> = changes.resources.iter().collect();
    resources.sort_by_key(|change| (!change.loses_data(), !matches!(change.action, Delete | Replace)));
    let resources = resources.into_iter().map(|change| {
        let stress = if matches!(change.action, Delete | Replace) { "**" } else { "" };
        let warning = if change.loses_data() { " (may lose data)" } else { "" };
        format!("- {stress}{}{stress} {}{warning}", change.action, code(&change.address))
    });
    let outputs = changes.outputs.iter().map(|output| format!("- {} output {}", output.action, code(&output.name)));
    page.list(resources.chain(outputs), changes.resources.len() + changes.outputs.len(), room);
}
