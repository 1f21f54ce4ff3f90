//! Logging in by a one-time link, and out.

use askama::Template;
use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum_extra::extract::CookieJar;
use serde::Deserialize;

use super::actions::Fields;
use super::{Frame, Page, render};
use crate::service::login;
use crate::web::Shared;
use crate::web::auth::{Visitor, session_cookie};

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    frame: Frame,
    link_refused: bool,
}

#[derive(Deserialize)]
pub struct Link {
    code: Option<String>,
}

pub async fn login(State(app): Shared, cookies: CookieJar, link: Result<Query<Link>, QueryRejection>) -> Page {
    let Some(code) = link?.0.code else { return render(&LoginPage { frame: Frame::default(), link_refused: false }) };
    Ok(match login::redeem_link(&app.store, &code).await? {
        Some(session) => (cookies.add(session_cookie(&app, session)), Redirect::to("/")).into_response(),
        None => (StatusCode::UNAUTHORIZED, render(&LoginPage { frame: Frame::default(), link_refused: true })?)
            .into_response(),
    })
}

pub async fn logout(
    State(app): Shared,
    visitor: Visitor,
    cookies: CookieJar,
    form: Result<Form<Fields>, FormRejection>,
) -> Page {
    visitor.check_csrf(&form?.csrf)?;
    login::end_session(&app.store, &visitor.session).await?;
    Ok((cookies.remove(session_cookie(&app, String::new())), Redirect::to("/login")).into_response())
}
