//! Check runs, which only an App can make.

use http::Method;
use serde_json::{Value, json};

use super::{ApiError, GitHub, id_of};
use crate::domain::names::Severity;
use crate::domain::published::check::{Annotation, Check};
use crate::domain::published::markdown::cut;
use crate::domain::status::{CommitStatus, StatusState};

/// How many one request may append.
pub const ANNOTATIONS_AT_ONCE: usize = 50;
const MAX_TITLE: usize = 255;
/// In characters, for a limit of 64 KB.
const MAX_MESSAGE: usize = 16_000;

/// One write to a check run.
pub struct CheckUpdate<'a> {
    pub status: &'a CommitStatus,
    pub check: &'a Check,
    pub annotations: &'a [Annotation],
    pub public_url: &'a str,
}

impl GitHub {
    /// The check run that was made for the run whose page `status` links to.
    pub async fn find_check(&self, repo: &str, status: &CommitStatus) -> Result<Option<i64>, ApiError> {
        let query = serde_urlencoded::to_string([("check_name", &status.context)]).unwrap_or_default();
        let path = format!("/repos/{repo}/commits/{}/check-runs?{query}", status.commit);
        let listed = self.call(Method::GET, &path, None).await?;
        let mut checks = listed["check_runs"].as_array().into_iter().flatten();
        checks.find(|check| check["external_id"] == status.path).map(id_of).transpose()
    }

    /// Updates the check run `id`, or else makes one. Gives its id.
    pub async fn save_check(&self, repo: &str, id: Option<i64>, update: &CheckUpdate<'_>) -> Result<i64, ApiError> {
        let mut body = update.body();
        let reply = if let Some(id) = id {
            self.call(Method::PATCH, &format!("/repos/{repo}/check-runs/{id}"), Some(&body)).await?
        } else {
            body["head_sha"] = json!(update.status.commit);
            self.call(Method::POST, &format!("/repos/{repo}/check-runs"), Some(&body)).await?
        };
        id_of(&reply)
    }
}

impl CheckUpdate<'_> {
    fn body(&self) -> Value {
        let Self { status, check, annotations, public_url } = self;
        let mut body = json!({
            "name": status.context,
            "details_url": format!("{public_url}{}", status.path),
            "external_id": status.path,
            "status": "in_progress",
            "output": {
                "title": super::status::fit(&status.description),
                "summary": check.summary,
                "annotations": annotations.iter().map(annotation).collect::<Vec<_>>(),
            },
        });
        let conclusion = match status.state {
            StatusState::Pending => return body,
            StatusState::Success => "success",
            StatusState::Failure => "failure",
            // Branch protection would take `neutral` or `skipped` for a pass.
            StatusState::Error => "cancelled",
        };
        body["status"] = json!("completed");
        body["conclusion"] = json!(conclusion);
        body["actions"] =
            json!([{ "label": "Plan again", "description": "Plan this stack again", "identifier": "replan" }]);
        body
    }
}

fn annotation(annotation: &Annotation) -> Value {
    json!({
        "path": annotation.file,
        "start_line": annotation.line.max(1),
        "end_line": annotation.line.max(1),
        "annotation_level": if annotation.severity == Severity::Error { "failure" } else { "warning" },
        "title": cut(&annotation.title, MAX_TITLE),
        "message": cut(&annotation.message, MAX_MESSAGE),
    })
}
