//! The JSON API.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::io::ReaderStream;

use super::Shared;
use super::auth::Caller;
use super::error::WebError;
use crate::domain::changes::Changes;
use crate::domain::run::{Digest, PlanSummary, Run, RunId, RunKind, RunState};
use crate::domain::stage::Stage;
use crate::service::runs::{self, RunFilter};
use crate::service::{App, bindings, decisions};

type Id = Result<Path<RunId>, PathRejection>;
type Reply<T> = Result<Json<T>, WebError>;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/runs", get(list))
        .route("/runs/{id}", get(show))
        .route("/runs/{id}/plan", get(plan))
        .route("/runs/{id}/log", get(log))
        .route("/runs/{id}/approve", post(approve))
        .route("/runs/{id}/reject", post(reject))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/replan", post(replan))
        .route("/runs/{id}/release-state", post(release_state))
        .fallback(async |_: Caller| WebError::new(StatusCode::NOT_FOUND, "there is no such route"))
}

#[derive(Serialize)]
struct RunJson {
    id: RunId,
    repo: String,
    stack: String,
    environment: String,
    kind: RunKind,
    commit: String,
    pull: Option<i64>,
    title: String,
    state: RunState,
    error: Option<String>,
    notice: Option<String>,
    plan: Option<PlanSummary>,
    approvals: Vec<String>,
    stages: Vec<Stage>,
    url: String,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Serialize)]
struct RunList {
    runs: Vec<RunJson>,
    next: Option<RunId>,
}

#[derive(Deserialize)]
struct Approve {
    digest: Digest,
}

#[derive(Deserialize)]
struct Reason {
    reason: Option<String>,
}

async fn describe(app: &App, run: Run) -> Reply<RunJson> {
    Ok(Json(RunJson {
        approvals: runs::approvals(app, &run).await?.into_iter().map(|approval| approval.login).collect(),
        stages: runs::stages(app, &run).await?,
        url: format!("{}{}", app.public_url(), run.path()),
        id: run.id,
        repo: run.revision.source.repo,
        stack: run.stack.name,
        environment: run.environment,
        kind: run.kind,
        commit: run.revision.source.commit,
        pull: run.revision.source.pull,
        title: run.revision.source.title,
        state: run.state,
        error: run.error,
        notice: run.notice,
        plan: run.plan,
        created_at: run.created_at,
        updated_at: run.updated_at,
    }))
}

/// Whatever the content type says, and an empty body as `{}`: so plain `curl -d` and `curl -X POST` work.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, WebError> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| WebError::new(StatusCode::BAD_REQUEST, format!("the body is not the JSON expected: {error}")))
}

/// A parameter left empty, as a form sends it, does not filter.
pub(super) fn filter(RawQuery(query): RawQuery) -> Result<RunFilter, WebError> {
    let given: Vec<_> = query.iter().flat_map(|query| query.split('&')).filter(|pair| !pair.ends_with('=')).collect();
    let uri = format!("/?{}", given.join("&")).parse().map_err(anyhow::Error::from)?;
    let parsed: Result<_, QueryRejection> = Query::try_from_uri(&uri);
    Ok(parsed?.0)
}

async fn list(State(app): Shared, Caller(who): Caller, query: RawQuery) -> Reply<RunList> {
    let page = runs::list(&app, &who, &filter(query)?).await?;
    let mut runs = Vec::new();
    for run in page.runs {
        runs.push(describe(&app, run).await?.0);
    }
    Ok(Json(RunList { runs, next: page.next }))
}

async fn show(State(app): Shared, Caller(who): Caller, id: Id) -> Reply<RunJson> {
    describe(&app, runs::get(&app, &who, id?.0).await?).await
}

async fn plan(State(app): Shared, Caller(who): Caller, id: Id) -> Reply<Changes> {
    let run = runs::get(&app, &who, id?.0).await?;
    let missing = || WebError::new(StatusCode::NOT_FOUND, format!("this run has no plan: it is {}", run.state.label()));
    runs::document(&app, &run).await?.map(Json).ok_or_else(missing)
}

async fn log(State(app): Shared, Caller(who): Caller, id: Id) -> Result<Response, WebError> {
    whole_log(&app, &runs::get(&app, &who, id?.0).await?).await
}

/// Every stage's log under its name, streamed from the files.
pub(super) async fn whole_log(app: &App, run: &Run) -> Result<Response, WebError> {
    let line = |text: String| stream::iter([Ok(Bytes::from(text))]).boxed();
    let mut parts = Vec::new();
    for (stage, path) in runs::logs(app, run).await? {
        let Some(path) = path else { continue };
        parts.push(line(format!("== {} ==\n", stage.name)));
        parts.push(ReaderStream::new(tokio::fs::File::open(path).await.map_err(anyhow::Error::from)?).boxed());
    }
    parts.extend(run.error.as_ref().map(|error| line(format!("== {} ==\n{error}\n", run.state.label()))));
    let body = Body::from_stream(stream::iter(parts).flatten());
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

async fn approve(State(app): Shared, Caller(who): Caller, id: Id, body: Bytes) -> Reply<RunJson> {
    describe(&app, decisions::approve(&app, &who, id?.0, parse::<Approve>(&body)?.digest).await?).await
}

async fn reject(State(app): Shared, Caller(who): Caller, id: Id, body: Bytes) -> Reply<RunJson> {
    describe(&app, decisions::reject(&app, &who, id?.0, parse::<Reason>(&body)?.reason).await?).await
}

async fn cancel(State(app): Shared, Caller(who): Caller, id: Id, body: Bytes) -> Reply<RunJson> {
    describe(&app, decisions::cancel(&app, &who, id?.0, parse::<Reason>(&body)?.reason).await?).await
}

async fn replan(State(app): Shared, Caller(who): Caller, id: Id) -> Reply<RunJson> {
    describe(&app, decisions::replan(&app, &who, id?.0).await?).await
}

async fn release_state(State(app): Shared, Caller(who): Caller, id: Id) -> Reply<RunJson> {
    describe(&app, bindings::release(&app, &who, id?.0).await?).await
}
