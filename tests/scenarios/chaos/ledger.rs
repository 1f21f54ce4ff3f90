//! What Terraform really did, as told by Terraform's own processes and not by the daemon.

use crate::harness::*;

#[derive(Clone, Copy)]
pub struct Ledger<'a>(pub &'a Probe);

impl Ledger<'_> {
    /// Enters each start of an apply, and then becomes Terraform, so that signals reach it as they always do.
    pub fn wrapper(self) -> String {
        let enter =
            format!("for plan; do :; done; export ENTRY=\"$(sha256sum <\"$plan\")\"; {}", self.0.call("starts"));
        format!("#!/bin/sh\nif [ \"$1\" = apply ]; then {enter}; fi\nexec '{}' \"$@\"\n", tool("terraform").display())
    }

    /// A stack whose every plan has a mark of its own, `mark STACK CHANGE TIME`, which its apply enters.
    pub fn source(self, stack: &str, change: usize) -> String {
        format!(
            r#"resource "terraform_data" "step" {{
              triggers_replace = "mark {stack} {change} ${{plantimestamp()}}"
              provisioner "local-exec" {{
                command     = "{}; sleep 1"
                environment = {{ ENTRY = self.triggers_replace }}
              }}
            }}
            "#,
            self.0.call("marks")
        )
    }

    /// The digest of the plan file, for each start of `terraform apply`.
    pub fn starts(self) -> Vec<String> {
        self.entries("starts")
    }

    /// The plan's mark, for each start of a provisioner.
    pub fn marks(self) -> Vec<String> {
        self.entries("marks")
    }

    /// A caller that is killed halfway may send an empty entry.
    fn entries(self, point: &str) -> Vec<String> {
        let entry = |env: &String| env.lines().find_map(|line| line.strip_prefix("ENTRY=")).map(String::from);
        self.0.visits(point).iter().filter_map(entry).collect()
    }
}
