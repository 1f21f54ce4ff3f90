//! The project's own `plans/` and `bootstrap/`, made ready for the offline Azure.

use std::fs;
use std::path::Path;

use super::project_dir;

pub const EXAMPLE_STATE_CONTAINER: &str = "tfstate";

/// The storage accounts that the example creates. The first holds the state.
pub fn example_accounts(prefix: &str) -> Vec<String> {
    vec![format!("{prefix}tfstate"), format!("{prefix}releases")]
}

/// Creates `plans/` and `bootstrap/` in `into`.
pub fn copy_example(into: &Path) {
    for stack in ["bootstrap", "plans"] {
        copy_stack(&project_dir().join(stack), &into.join(stack)).expect("copying the example");
    }
}

/// Takes the plan files alone: a lock file or state left by someone's own Terraform is no part of the example.
fn copy_stack(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "tf") {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    fs::write(to.join("offline_override.tf"), include_str!("offline_override.tf"))
}
