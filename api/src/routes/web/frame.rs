//! What every page shares: the document around it, its headers, and the look of a problem.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    WWW_AUTHENTICATE,
};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use serde::de::DeserializeOwned;

use super::sign_in;
use super::text::{line, passage};
use crate::app::App;
use crate::browser::Visit;
use crate::extract::Query;
use crate::problem::{Problem, Result};
use crate::upload::Upload;

/// Nothing runs, and nothing is fetched from or sent to another origin.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_TYPE, "text/html; charset=utf-8"),
    (CONTENT_SECURITY_POLICY, POLICY),
    // Under `no-referrer`, a form's `Origin` would be null.
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-store"),
];

/// The part of a document that is its own.
#[derive(Clone)]
pub(super) struct Page {
    pub title: String,
    pub content: Markup,
    pub status: StatusCode,
}

impl Page {
    pub fn new(title: impl Into<String>, content: Markup) -> Page {
        Page { title: title.into(), content, status: StatusCode::OK }
    }

    /// Shows a problem below the form that led to it, so that it can be tried again.
    pub fn with_outcome(self, outcome: Result<Markup>) -> Page {
        let status = outcome.as_ref().map_or_else(Problem::status_code, |_| self.status);
        let outcome = outcome.unwrap_or_else(|problem| alert(&problem));
        Page { content: html! { (self.content) (outcome) }, status, ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

pub(super) fn alert(problem: &Problem) -> Markup {
    html! { p.alert role="alert" { (passage(&problem.detail)) } }
}

/// The fields of a form that was sent with `POST`, in at most `limit` bytes.
pub(super) async fn form<T: DeserializeOwned>(
    app: &App,
    request: Request,
    limit: u64,
) -> Result<T> {
    let upload = Upload::of(request, app, limit).await?;
    let body = tokio::task::spawn_blocking(|| upload.into_bytes()).await??;
    Query::parse(Some(&String::from_utf8_lossy(&body)))
}

fn document(page: &Page, path: &str, is_signed_in: bool) -> Markup {
    let here = |start: &str| path.starts_with(start).then_some("true");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (line(&page.title)) " · Cullet" }
                link rel="stylesheet" href="/ui/style.css";
                link rel="icon" href="/ui/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.site {
                    a.brand href="/" { img src="/ui/icon.svg" alt="" width="22" height="22"; "Cullet" }
                    nav aria-label="Site" {
                        a href="/" aria-current=[here("/ui/datasets").or((path == "/").then_some("page"))] { "Datasets" }
                        a href="/ui/sql" aria-current=[here("/ui/sql")] { "SQL" }
                        a href="/ui/streams" aria-current=[here("/ui/streams")] { "Streams" }
                    }
                    @if is_signed_in {
                        form method="post" action="/ui/sign-out" { button.quiet { "Sign out" } }
                    }
                }
                main #main { (page.content) }
            }
        }
    }
}

/// Stands outside the gate, so that a refusal is a page too.
pub(in crate::routes) async fn frame(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Response {
    let (is_signed_in, uri) = (app.sessions.admits(request.headers()), request.uri().clone());
    request.extensions_mut().insert(Visit { is_signed_in });
    let (mut head, body) = next.run(request).await.into_parts();
    let page = match (head.extensions.remove::<Page>(), head.extensions.remove::<Problem>()) {
        (Some(page), _) => page,
        (None, Some(_)) if head.status == StatusCode::UNAUTHORIZED => {
            sign_in::prompt(uri.path_and_query().map_or("/", |target| target.as_str()))
        }
        (None, Some(problem)) => {
            Page::new(problem.title, html! { h1 { (problem.title) } (alert(&problem)) })
        }
        (None, None) => return Response::from_parts(head, body),
    };
    if head.status == StatusCode::UNAUTHORIZED {
        head.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let text = document(&page, uri.path(), is_signed_in).into_string();
    for (name, value) in HEADERS {
        head.headers.insert(name, HeaderValue::from_static(value));
    }
    head.headers.insert(CONTENT_LENGTH, text.len().into());
    Response::from_parts(head, Body::from(text))
}
