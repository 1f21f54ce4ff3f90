//! GitHub's REST routes, with the limits that the real ones enforce.

use axum::body::{Body, to_bytes};
use axum::extract::{Path, Query, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::header::{AUTHORIZATION, HOST, LINK};
use http::{HeaderMap, StatusCode, Uri};
use serde::Deserialize;
use serde_json::json;

use super::{Call, Pull, RepoModel, SharedModel, Status, TOKEN, people};

pub fn routes(model: SharedModel) -> Router {
    Router::new()
        .route("/repos/{owner}/{repo}/statuses/{sha}", post(create_status))
        .route("/repos/{owner}/{repo}/pulls", get(list_pulls))
        .route("/repos/{owner}/{repo}/pulls/{number}", get(get_pull))
        .route("/orgs/{org}/teams/{team}/memberships/{login}", get(people::membership))
        .fallback(async || not_found())
        .layer(from_fn_with_state(model.clone(), admit_and_record))
        .merge(people::login_routes())
        .with_state(model)
}

async fn admit_and_record(State(model): State<SharedModel>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (method, uri) = (head.method.clone(), head.uri.to_string());
    let token = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split(' ').nth(1));
    let down = model.lock().unwrap().down;
    let response = if down {
        (StatusCode::BAD_GATEWAY, "<html>Bad gateway</html>").into_response()
    } else if token != Some(TOKEN) {
        refusal(StatusCode::UNAUTHORIZED, "Bad credentials")
    } else {
        next.run(Request::from_parts(head, Body::from(body.clone()))).await
    };
    let call = Call { method, uri, body: String::from_utf8_lossy(&body).into(), answer: response.status() };
    model.lock().unwrap().calls.push(call);
    response
}

async fn create_status(
    State(model): State<SharedModel>,
    Path((owner, name, sha)): Path<(String, String, String)>,
    Json(status): Json<Status>,
) -> Response {
    in_repo(&model, &owner, &name, |repo| {
        if let Some(fault) = fault_of(&status, &sha, repo) {
            return refusal(StatusCode::UNPROCESSABLE_ENTITY, fault);
        }
        repo.statuses.entry(sha).or_default().push(status.clone());
        (StatusCode::CREATED, Json(status)).into_response()
    })
}

fn fault_of(status: &Status, sha: &str, repo: &RepoModel) -> Option<&'static str> {
    let description = status.description.as_deref().unwrap_or_default();
    let remote = git2::Repository::open(&repo.remote).unwrap();
    [
        (remote.revparse_single(&format!("{sha}^{{commit}}")).is_err(), "No commit found for SHA"),
        (!["error", "failure", "pending", "success"].contains(&&*status.state), "state is not in the list"),
        (description.chars().count() > 140, "description is too long (maximum is 140 characters)"),
        (description.chars().any(|c| c.len_utf8() == 4), "description doesn't accept 4-byte Unicode"),
        (status.context.chars().count() > 255, "context is too long (maximum is 255 characters)"),
        (repo.history(sha, &status.context).len() >= 1000, "This SHA and context has too many statuses"),
    ]
    .into_iter()
    .find_map(|(broken, fault)| broken.then_some(fault))
}

#[derive(Deserialize)]
struct Listing {
    state: Option<String>,
    page: Option<usize>,
    per_page: Option<usize>,
}

async fn list_pulls(
    State(model): State<SharedModel>,
    Path((owner, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
    headers: HeaderMap,
    uri: Uri,
) -> Response {
    let state = listing.state.as_deref().unwrap_or("open");
    let (page, size) = (listing.page.unwrap_or(1).max(1), listing.per_page.unwrap_or(30).min(100));
    in_repo(&model, &owner, &name, |repo| {
        let pulls = repo.pulls.values().rev().map(Pull::to_json);
        let pulls: Vec<_> = pulls.filter(|pull| state == "all" || pull["state"] == state).collect();
        let link = (pulls.len() > page * size).then(|| {
            let (host, path, next) = (headers[HOST].to_str().unwrap(), uri.path(), page + 1);
            (LINK, format!("<http://{host}{path}?state={state}&per_page={size}&page={next}>; rel=\"next\""))
        });
        (AppendHeaders(link), Json(pulls.chunks(size).nth(page - 1).unwrap_or_default())).into_response()
    })
}

async fn get_pull(
    State(model): State<SharedModel>,
    Path((owner, name, number)): Path<(String, String, usize)>,
) -> Response {
    in_repo(&model, &owner, &name, |repo| {
        repo.pulls.get(&number).map_or_else(not_found, |pull| Json(pull.to_json()).into_response())
    })
}

fn in_repo(model: &SharedModel, owner: &str, name: &str, answer: impl FnOnce(&mut RepoModel) -> Response) -> Response {
    model.lock().unwrap().repos.get_mut(&format!("{owner}/{name}")).map_or_else(not_found, answer)
}

pub fn not_found() -> Response {
    refusal(StatusCode::NOT_FOUND, "Not Found")
}

fn refusal(code: StatusCode, message: &str) -> Response {
    (code, Json(json!({ "message": message }))).into_response()
}
