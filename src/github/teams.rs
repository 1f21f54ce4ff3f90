//! Who is in a team.

use http::{Method, StatusCode};

use super::{ApiError, GitHub};

impl GitHub {
    /// An invitation that is still pending does not count. A team that the credentials cannot see has no members.
    pub async fn is_member(&self, org: &str, team: &str, login: &str) -> Result<bool, ApiError> {
        match self.call(Method::GET, &format!("/orgs/{org}/teams/{team}/memberships/{login}"), None).await {
            Err(ApiError::Refused(StatusCode::NOT_FOUND, _)) => Ok(false),
            membership => Ok(membership?["state"] == "active"),
        }
    }
}
