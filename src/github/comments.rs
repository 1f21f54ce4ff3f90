//! plangate's one comment on a pull request.

use http::{Method, StatusCode};
use serde_json::json;

use super::{ApiError, GitHub, id_of};
use crate::domain::published::comment::MARKER;

const PAGE_SIZE: usize = 100;
/// GitHub closes a thread to comments at 2,500.
const MAX_PAGES: usize = 25;

impl GitHub {
    /// Anyone can copy the marker, so the author counts too.
    pub async fn find_comment(&self, repo: &str, pull: i64) -> Result<Option<i64>, ApiError> {
        for page in 1..=MAX_PAGES {
            let path = format!("/repos/{repo}/issues/{pull}/comments?per_page={PAGE_SIZE}&page={page}");
            let listed = self.call(Method::GET, &path, None).await?;
            let listed = listed.as_array().map_or(&[][..], Vec::as_slice);
            let marked: Vec<_> =
                listed.iter().filter(|each| each["body"].as_str().is_some_and(|it| it.starts_with(MARKER))).collect();
            if !marked.is_empty()
                && let Some(login) = self.own_login(repo).await?
                && let Some(ours) = marked.iter().find(|each| each["user"]["login"] == login)
            {
                return id_of(ours).map(Some);
            }
            if listed.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(None)
    }

    pub async fn create_comment(&self, repo: &str, pull: i64, text: &str) -> Result<i64, ApiError> {
        let path = format!("/repos/{repo}/issues/{pull}/comments");
        id_of(&self.call(Method::POST, &path, Some(&json!({ "body": text }))).await?)
    }

    /// False if the comment is gone.
    pub async fn edit_comment(&self, repo: &str, id: i64, text: &str) -> Result<bool, ApiError> {
        let path = format!("/repos/{repo}/issues/comments/{id}");
        match self.call(Method::PATCH, &path, Some(&json!({ "body": text }))).await {
            Err(ApiError::Refused(StatusCode::NOT_FOUND, _)) => Ok(false),
            edited => edited.map(|_| true),
        }
    }
}
