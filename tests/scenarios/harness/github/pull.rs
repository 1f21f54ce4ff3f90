//! A pull request, as GitHub describes it.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::Commit;

#[derive(Debug, Clone)]
pub struct Pull {
    pub number: usize,
    pub branch: String,
    pub head: Commit,
    pub from_fork: bool,
    pub open: bool,
    pub draft: bool,
    pub base: String,
    pub merged_as: Option<String>,
    pub updated_at: Timestamp,
}

impl Pull {
    pub fn to_json(&self) -> Value {
        let head_repo = if self.from_fork { "outsider/fork" } else { &self.head.repo };
        json!({
            "number": self.number,
            "state": if self.open { "open" } else { "closed" },
            "title": format!("Merge {}", self.branch),
            "draft": self.draft,
            "merged": self.merged_as.is_some(),
            "merge_commit_sha": self.merged_as,
            // GitHub's times have whole seconds, so two events can carry the same one.
            "updated_at": format!("{:.0}", self.updated_at),
            "user": { "login": "author" },
            "head": { "sha": self.head.sha, "ref": self.branch, "repo": { "full_name": head_repo } },
            "base": { "ref": self.base, "repo": { "full_name": self.head.repo } },
        })
    }
}
