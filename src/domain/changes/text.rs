//! The changes as plain text.

use std::fmt;

use super::Changes;

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resources.iter().try_for_each(|change| writeln!(f, "{} {}", change.action, change.address))?;
        writeln!(f, "Plan: {}.", self.counts())
    }
}
