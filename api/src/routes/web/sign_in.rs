//! Trades the token for a session. The token travels once, in a form's body, and never in a URL.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;

use super::frame::{Page, form};
use crate::app::App;
use crate::browser::refuse_other_sites;
use crate::problem::{Problem, Result};

const MAX_FORM_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
struct Fields {
    token: String,
    #[serde(default)]
    then: String,
}

/// `then` is the page to go on to.
pub(super) fn prompt(then: &str) -> Page {
    let content = html! {
        form.card.narrow method="post" action="/ui/sign-in" {
            h1 { "Sign in" }
            p { "This page needs the server's token, which " code { "cullet token" } " prints." }
            input type="hidden" name="then" value=(then);
            .fields {
                label.wide { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button { "Sign in" }
            }
            p.note { "This browser can then read and query for 12 hours. It cannot write." }
        }
    };
    Page::new("Sign in", content)
}

pub(super) async fn page() -> Page {
    prompt("/")
}

pub(super) async fn start(State(app): State<App>, request: Request) -> Result<Response> {
    refuse_other_sites(&request)?;
    // A proxy may be the one that speaks TLS.
    let is_over_tls = app.config.tls.is_some()
        || request.headers().get(ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let Fields { token, then } = form(&app, request, MAX_FORM_BYTES).await?;
    let is_ours = then.starts_with("/ui/") && then.bytes().all(|byte| byte.is_ascii_graphic());
    let then = if is_ours { &then } else { "/" };
    if !app.config.token.matches(token.trim().as_bytes()) {
        let wrong = Problem::new(StatusCode::UNAUTHORIZED, "that is not this server's token");
        return Ok(prompt(then).with_outcome(Err(wrong)).into_response());
    }
    Ok(([(SET_COOKIE, app.sessions.start(is_over_tls)?)], Redirect::to(then)).into_response())
}

pub(super) async fn end(State(app): State<App>, request: Request) -> Result<Redirect> {
    refuse_other_sites(&request)?;
    app.sessions.end(request.headers());
    Ok(Redirect::to("/"))
}
