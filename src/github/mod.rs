//! GitHub: its API through octocrab, and its webhooks.

pub mod oauth;
mod pulls;
mod status;
mod teams;
pub mod webhook;

use std::time::Duration;

use anyhow::{Result, anyhow};
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use secrecy::SecretString;
use serde_json::Value;

use crate::config::GitHubSettings;

const TIMEOUT: Duration = Duration::from_secs(15);

pub struct GitHub {
    api: Octocrab,
    token: SecretString,
    web_url: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("GitHub's rate limit is reached; waiting {} s", .0.as_secs())]
    RateLimited(Duration),
    #[error("GitHub answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("GitHub cannot be reached: {0:#}")]
    Unreachable(anyhow::Error),
}

impl GitHub {
    pub fn new(settings: &GitHubSettings) -> Result<Self> {
        let token: SecretString = settings.token.as_ref().map_or("", |token| token.expose()).into();
        let api = Octocrab::builder()
            .base_uri(settings.api_url.as_str())?
            .personal_token(token.clone())
            // By default a failed POST is sent again at once; the outbox does the retrying.
            .add_retry_config(RetryConfig::None)
            .set_connect_timeout(Some(TIMEOUT))
            .set_read_timeout(Some(TIMEOUT))
            .set_write_timeout(Some(TIMEOUT))
            .build()?;
        Ok(Self { api, token, web_url: settings.web_url() })
    }

    /// The token for fetching `url`, unless that is on another host than GitHub.
    pub fn git_token(&self, url: &str) -> Option<SecretString> {
        url.starts_with(&format!("{}/", self.web_url)).then(|| self.token.clone())
    }

    /// Goes below octocrab's typed calls, whose errors leave out the headers that say how long to wait.
    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        let exchange = async {
            let request = self.api.build_request(http::Request::builder().method(method).uri(path), body)?;
            let response = self.api.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok((status, headers, self.api.body_to_string(response).await?))
        };
        let (status, headers, text) = exchange.await.map_err(unreachable)?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        if status.is_success() {
            return Ok(reply);
        }
        let message = reply["message"].as_str().unwrap_or_default();
        Err(rate_limit(status, &headers, message)
            .map_or_else(|| ApiError::Refused(status, message.into()), ApiError::RateLimited))
    }
}

/// octocrab's own text includes a backtrace; the innermost cause is the useful part.
fn unreachable(error: octocrab::Error) -> ApiError {
    ApiError::Unreachable(anyhow!("{}", anyhow::Error::new(error).root_cause()))
}

fn rate_limit(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let exhausted = number("x-ratelimit-remaining") == Some(0);
    let until_reset = number("x-ratelimit-reset").filter(|_| exhausted).map(|at| at - Timestamp::now().as_second());
    let is_limit = status == StatusCode::TOO_MANY_REQUESTS || message.to_lowercase().contains("rate limit");
    let seconds = number("retry-after").or(until_reset).or(is_limit.then_some(60))?;
    Some(Duration::from_secs(seconds.clamp(1, 3600).unsigned_abs()))
}
