//! The pages around the runs, and the buttons that decide on one.

mod actions;
mod list;
mod login;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::{Frame, Page, format, render};
use crate::service::App;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(list::show))
        .route("/runs/{id}/{action}", post(actions::act))
        .route("/login", get(login::login))
        .route("/logout", post(login::logout))
}
