//! The list of runs.

use askama::Template;
use axum::extract::{RawQuery, State};

use super::{Frame, Page, format, render};
use crate::domain::run::{Run, RunState};
use crate::service::runs;
use crate::web::auth::Visitor;
use crate::web::{Shared, api};

#[derive(Template)]
#[template(path = "list.html")]
struct ListPage {
    frame: Frame,
    problems: Vec<String>,
    runs: Vec<Run>,
    is_filtered: bool,
    /// The query of the next page.
    older: Option<String>,
}

pub async fn show(State(app): Shared, visitor: Visitor, RawQuery(query): RawQuery) -> Page {
    let page = runs::list(&app, &visitor.who, &api::filter(RawQuery(query.clone()))?).await?;
    let kept: Vec<_> =
        query.iter().flat_map(|query| query.split('&')).filter(|pair| !pair.starts_with("before=")).collect();
    let is_busy =
        page.runs.iter().any(|run| matches!(run.state, RunState::Queued | RunState::Planning | RunState::Applying));
    render(&ListPage {
        frame: Frame::of(&visitor, is_busy || page.runs.is_empty()),
        problems: runs::problems(&app, &visitor.who),
        is_filtered: !kept.is_empty(),
        older: page.next.map(|next| [vec![format!("before={next}").as_str()], kept].concat().join("&")),
        runs: page.runs,
    })
}
