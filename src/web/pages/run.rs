//! The run page: the verdict, then the changes, then the log.

use std::io::SeekFrom;

use askama::Template;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::{Frame, Page, format, render};
use crate::domain::backend::Backend;
use crate::domain::changes::Changes;
use crate::domain::names::Report;
use crate::domain::run::{Run, RunId, RunState};
use crate::domain::stage::{Stage, StageStatus};
use crate::service::review::{self, Review};
use crate::service::runs;
use crate::web::auth::Visitor;
use crate::web::{Shared, api};

/// How much of the end of each stage's log the page holds.
const LOG_TAIL: u64 = 64 * 1024;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    frame: Frame,
    run: Run,
    review: Review,
    changes: Option<Changes>,
    names: Option<Report>,
    stages: Vec<(Stage, String)>,
    pin: Option<String>,
}

pub async fn show(State(app): Shared, visitor: Visitor, id: Result<Path<RunId>, PathRejection>) -> Page {
    let run = runs::get(&app, &visitor.who, id?.0).await?;
    let mut stages = Vec::new();
    for (stage, path) in runs::logs(&app, &run).await? {
        stages.push((stage, if let Some(path) = path { tail(&path).await? } else { String::new() }));
    }
    render(&RunPage {
        frame: Frame::of(&visitor, run.state.is_under_way() && run.state != RunState::AwaitingApproval),
        review: review::of(&app, &visitor.who, &run).await?,
        changes: runs::document(&app, &run).await?,
        names: runs::document(&app, &run).await?,
        pin: runs::state_to_pin(&app, &run).await?.filter(|_| run.stack.is_bootstrap()).as_ref().map(state_setting),
        stages,
        run,
    })
}

pub async fn log(State(app): Shared, visitor: Visitor, id: Result<Path<RunId>, PathRejection>) -> Page {
    Ok(api::whole_log(&app, &runs::get(&app, &visitor.who, id?.0).await?).await?)
}

async fn tail(path: &std::path::Path) -> anyhow::Result<String> {
    let mut file = tokio::fs::File::open(path).await?;
    let skipped = file.seek(SeekFrom::Start(file.metadata().await?.len().saturating_sub(LOG_TAIL))).await?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL).read_to_end(&mut bytes).await?;
    Ok(format!("{}{}", if skipped > 0 { "…" } else { "" }, String::from_utf8_lossy(&bytes)))
}

/// A line for the server's settings. JSON's strings and booleans are TOML's too.
fn state_setting(backend: &Backend) -> String {
    let settings: Vec<_> = backend.settings.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    format!("state = {{ backend = \"{}\", {} }}", backend.kind, settings.join(", "))
}
