//! Routes that take events and give them back, singly and as a feed.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cullet_pipeline::{MAX_WIRE_EVENT, Page, WireEvent, WirePage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Table;
use crate::app::{App, Shared};
use crate::download::download;
use crate::extract::{Path, Query, parse_cid};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::upload::Upload;
use crate::work::Lane;

const USUAL_PAGE: usize = 100;
/// A page may have fewer events than were asked for, so a larger limit is cut to this.
pub(super) const LONGEST_PAGE: usize = 10_000;

pub(super) fn add_to(table: &mut Table, app: &App) {
    let writers = if app.config.open_events { Access::Invited } else { Access::Write };
    table.add(writers, routes!(post_event));
    table.add(Access::Read, routes!(get_event));
    table.add(Access::Read, routes!(feed));
    table.add(Access::Read, routes!(resume_token));
}

/// The JSON of a page of events. It can be tens of megabytes, so it counts as a download.
pub(super) async fn page<T: Serialize>(
    app: &App,
    read: impl FnOnce(&Shared) -> cullet_pipeline::Result<T> + Send + 'static,
) -> Result<Response> {
    let body = download(app, move |app, out| {
        serde_json::to_writer(out, &read(app)?).map_err(Problem::bad_request)
    });
    Ok(([(CONTENT_TYPE, "application/json")], body.await?).into_response())
}

pub(super) fn spelled(page: Page) -> Vec<WireEvent> {
    page.events.into_iter().map(|(cid, car)| WireEvent::new(&cid, car.as_deref())).collect()
}

/// An event to write.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the body")]
struct NewEvent {
    /// Its CAR, in multibase.
    data: String,
}

/// Write an event; its stream and the tables show it once this is answered
#[utoipa::path(post, path = "/ceramic/events", tag = "ceramic", request_body = NewEvent,
    responses((status = 204, description = "It is durable, or was already known")))]
async fn post_event(State(app): State<App>, request: Request) -> Result<StatusCode> {
    let body = Upload::of(request, &app, MAX_WIRE_EVENT as u64).await?;
    let submit = app.run(Lane::Write, move |app| {
        let car = WireEvent::car_in(&body.into_bytes()?).map_err(Problem::bad_request)?;
        Ok::<_, Problem>(app.events.submit(car)?)
    });
    submit.await?;
    app.changed.notify_waiters();
    Ok(StatusCode::NO_CONTENT)
}

/// An event that has been admitted
#[utoipa::path(get, path = "/ceramic/events/{cid}", tag = "ceramic",
    params(("cid" = String, Path)),
    responses((status = 200, description = "id, and its CAR as data", body = Object)))]
async fn get_event(State(app): State<App>, Path(cid): Path<String>) -> Result<Json<WireEvent>> {
    let cid = parse_cid(&cid)?;
    let car = app.run(Lane::Quick, move |app| app.events.event(&cid)).await?;
    let car = car.ok_or_else(|| Problem::not_found(format_args!("event {cid} is not here")))?;
    Ok(Json(WireEvent::new(&cid, Some(&car))))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum IncludeData {
    #[default]
    None,
    Full,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct FeedQuery {
    /// The `resumeToken` of the page before; by default the first event
    resume_at: Option<u64>,
    /// The most events in the page; by default 100
    limit: Option<usize>,
    /// Whether each event comes with its CAR
    #[serde(default)]
    #[param(inline)]
    include_data: IncludeData,
}

/// A page of all admitted events, parents first
#[utoipa::path(get, path = "/ceramic/feed/events", tag = "ceramic", params(FeedQuery),
    responses((status = 200, description = "events and resumeToken", body = Object)))]
async fn feed(State(app): State<App>, Query(query): Query<FeedQuery>) -> Result<Response> {
    let (limit, with_data) =
        (query.limit.unwrap_or(USUAL_PAGE), query.include_data == IncludeData::Full);
    if with_data && limit > LONGEST_PAGE {
        let detail = format!("with includeData=full, limit is at most {LONGEST_PAGE}");
        return Err(Problem::bad_request(detail));
    }
    page(&app, move |app| {
        let page =
            app.events.feed(query.resume_at.unwrap_or(0), limit.min(LONGEST_PAGE), with_data)?;
        Ok(WirePage { resume_token: page.resume.to_string(), events: spelled(page) })
    })
    .await
}

/// The token from which the feed has only events that are yet to come
#[utoipa::path(get, path = "/ceramic/feed/resumeToken", tag = "ceramic",
    responses((status = 200, description = "resumeToken", body = Object)))]
async fn resume_token(State(app): State<App>) -> Result<Json<Value>> {
    let token = app.run(Lane::Quick, |app| app.events.resume_token()).await?;
    Ok(Json(json!({ "resumeToken": token.to_string() })))
}
