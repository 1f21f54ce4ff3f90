//! When a plan has been approved enough.

use jiff::Timestamp;

use super::run::{Digest, RunId};

#[derive(Debug, Clone, PartialEq)]
pub struct Approval {
    pub login: String,
    /// The entry of `approvers` that gave the right: the login again, or a team.
    pub listed_as: String,
    pub digest: Digest,
    pub at: Timestamp,
    /// The run whose equal plan the person approved, if it was not this one.
    pub carried_from: Option<RunId>,
}

/// An admin's stop on all applies in one environment.
#[derive(Debug, Clone, PartialEq)]
pub struct Freeze {
    pub by: String,
    pub reason: String,
    pub at: Timestamp,
}

/// An environment's approval rule.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub approvals: usize,
    pub self_approval: bool,
}

/// For each push that a plan would apply, who pushed or wrote it. A list is empty where that is not known.
#[derive(Debug, Clone, Default)]
pub struct Authors(pub Vec<Vec<String>>);

/// Proof that a plan met its rule. Only [`Rule::quorum`] makes one, and no apply starts without it.
#[derive(Debug, Clone)]
pub struct Quorum(Digest);

impl Quorum {
    pub fn digest(&self) -> &Digest {
        &self.0
    }
}

fn wrote(push: &[String], login: &str) -> bool {
    push.iter().any(|person| person.eq_ignore_ascii_case(login))
}

impl Rule {
    /// Whether the person's approval would count for none of the pushes.
    pub fn bars(self, login: &str, authors: &Authors) -> bool {
        !self.self_approval && !authors.0.is_empty() && authors.0.iter().all(|push| wrote(push, login))
    }

    /// How many more people must approve. Without self-approval every push needs people other than its own, so two
    /// authors can approve for each other; and where a push's people are unknown, one of any two is someone else.
    pub fn lacking(self, digest: &Digest, approvals: &[Approval], authors: &Authors) -> usize {
        let lacking_for = |push: &[String]| {
            let is_unknown = !self.self_approval && push.is_empty();
            let required = if is_unknown && self.approvals == 1 { 2 } else { self.approvals };
            let counts =
                |given: &&Approval| given.digest == *digest && (self.self_approval || !wrote(push, &given.login));
            required.saturating_sub(approvals.iter().filter(counts).count())
        };
        authors.0.iter().map(|push| lacking_for(push)).max().unwrap_or_else(|| lacking_for(&[]))
    }

    /// `approvals` holds at most one for each person.
    pub fn quorum(self, digest: &Digest, approvals: &[Approval], authors: &Authors) -> Option<Quorum> {
        (self.lacking(digest, approvals, authors) == 0).then(|| Quorum(digest.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOT_SELF: Rule = Rule { approvals: 1, self_approval: false };

    fn met(rule: Rule, given: &[(&str, &str)], pushes: &[&[&str]]) -> bool {
        let approval = |&(login, digest): &(&str, &str)| Approval {
            login: login.into(),
            listed_as: login.into(),
            digest: Digest(digest.into()),
            at: Timestamp::UNIX_EPOCH,
            carried_from: None,
        };
        let authors = Authors(pushes.iter().map(|push| push.iter().map(ToString::to_string).collect()).collect());
        rule.quorum(&Digest("plan".into()), &given.iter().map(approval).collect::<Vec<_>>(), &authors).is_some()
    }

    #[test]
    fn only_approvals_of_this_digest_count() {
        let two = Rule { approvals: 2, self_approval: true };
        assert!(!met(two, &[("alice", "plan"), ("bob", "other")], &[]));
        assert!(met(two, &[("alice", "plan"), ("bob", "plan")], &[]));
    }

    #[test]
    fn without_self_approval_the_pusher_does_not_count_and_an_unknown_pusher_needs_two() {
        assert!(!met(NOT_SELF, &[("alice", "plan")], &[&["Alice"]]));
        assert!(met(NOT_SELF, &[("bob", "plan")], &[&["Alice"]]));
        assert!(!met(NOT_SELF, &[("bob", "plan")], &[&[]]));
        assert!(met(NOT_SELF, &[("alice", "plan"), ("bob", "plan")], &[]));
    }

    #[test]
    fn a_later_push_does_not_let_someone_approve_their_earlier_one() {
        let pushes: &[&[&str]] = &[&["bob"], &["alice"]];
        assert!(!met(NOT_SELF, &[("alice", "plan")], pushes));
        assert!(met(NOT_SELF, &[("alice", "plan"), ("bob", "plan")], pushes));
        assert!(met(NOT_SELF, &[("carol", "plan")], pushes));
    }
}
