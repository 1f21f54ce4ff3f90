//! When a plan has been approved enough.

use jiff::Timestamp;

use super::run::Digest;

#[derive(Debug, Clone, PartialEq)]
pub struct Approval {
    pub login: String,
    pub digest: Digest,
    pub at: Timestamp,
}

/// An environment's approval rule.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub approvals: usize,
    pub self_approval: bool,
}

/// Proof that a plan met its rule. Only [`Rule::quorum`] makes one, and no apply starts without it.
#[derive(Debug, Clone)]
pub struct Quorum(Digest);

impl Quorum {
    pub fn digest(&self) -> &Digest {
        &self.0
    }
}

impl Rule {
    /// How many people must approve, given who pushed or wrote the change. When that is not known, one of any two
    /// approvers is surely someone else than the pusher.
    pub fn required(self, involved: &[String]) -> usize {
        if self.approvals == 1 && !self.self_approval && involved.is_empty() { 2 } else { self.approvals }
    }

    pub fn bars(self, login: &str, involved: &[String]) -> bool {
        !self.self_approval && involved.iter().any(|person| person.eq_ignore_ascii_case(login))
    }

    /// `approvals` holds at most one for each person.
    pub fn quorum(self, digest: &Digest, approvals: &[Approval], involved: &[String]) -> Option<Quorum> {
        let valid = approvals.iter().filter(|given| given.digest == *digest && !self.bars(&given.login, involved));
        (valid.count() >= self.required(involved)).then(|| Quorum(digest.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn met(rule: Rule, given: &[(&str, &str)], involved: &[&str]) -> bool {
        let approval = |&(login, digest): &(&str, &str)| Approval {
            login: login.into(),
            digest: Digest(digest.into()),
            at: Timestamp::UNIX_EPOCH,
        };
        let involved: Vec<_> = involved.iter().map(ToString::to_string).collect();
        rule.quorum(&Digest("plan".into()), &given.iter().map(approval).collect::<Vec<_>>(), &involved).is_some()
    }

    #[test]
    fn only_approvals_of_this_digest_count() {
        let two = Rule { approvals: 2, self_approval: true };
        assert!(!met(two, &[("alice", "plan"), ("bob", "other")], &[]));
        assert!(met(two, &[("alice", "plan"), ("bob", "plan")], &[]));
    }

    #[test]
    fn without_self_approval_the_pusher_does_not_count_and_an_unknown_pusher_needs_two() {
        let rule = Rule { approvals: 1, self_approval: false };
        assert!(!met(rule, &[("alice", "plan")], &["Alice"]));
        assert!(met(rule, &[("bob", "plan")], &["Alice"]));
        assert!(!met(rule, &[("bob", "plan")], &[]));
        assert!(met(rule, &[("alice", "plan"), ("bob", "plan")], &[]));
    }
}
