//! The findings that a repository had when it took up the rule.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Finding, Rule};

/// By the stack's directory, then by address, so that moving a block within its stack changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    stacks: BTreeMap<String, BTreeMap<String, BTreeSet<Accepted>>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accepted {
    rule: Rule,
    argument: String,
}

/// The missing variable is the stack's own fault, whichever name it is reported at.
fn key(rule: Rule, address: &str, argument: &str) -> (String, Accepted) {
    let (address, argument) = if rule == Rule::PrefixVariable { ("(stack)", "") } else { (address, argument) };
    (address.into(), Accepted { rule, argument: argument.into() })
}

impl Baseline {
    pub fn accepts(&self, dir: &str, rule: Rule, address: &str, argument: &str) -> bool {
        let (address, accepted) = key(rule, address, argument);
        self.stacks.get(dir).and_then(|stack| stack.get(&address)).is_some_and(|all| all.contains(&accepted))
    }

    /// Replaces all that was accepted in one stack, and says how many findings it took.
    pub fn accept(&mut self, dir: &str, findings: &[Finding]) -> usize {
        self.stacks.remove(dir);
        let acceptable: Vec<_> = findings.iter().filter(|finding| finding.rule.can_be_excused()).collect();
        for finding in &acceptable {
            let (address, accepted) = key(finding.rule, &finding.address, &finding.argument);
            self.stacks.entry(dir.into()).or_default().entry(address).or_default().insert(accepted);
        }
        acceptable.len()
    }
}
