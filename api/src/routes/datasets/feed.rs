//! The change feed, as server-sent events. A feed holds no thread while it waits.

use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use cullet_fragments::Cursor;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Dataset, Table};
use crate::app::{App, Shared};
use crate::extract::{Path, Query};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::work::Lane;

const BATCH: usize = 2048;
/// Often enough that proxies keep the connection, and that a client that has gone is noticed.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Under a stream of writes, a feed wakes this often and not for each.
const GATHER: Duration = Duration::from_millis(10);

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(events));
}

#[derive(Deserialize, IntoParams)]
struct EventsQuery {
    /// The id of the last event that was seen. The `Last-Event-ID` header overrides it.
    after: Option<String>,
}

struct Feed {
    app: App,
    name: String,
    seen: Cursor,
    _place: OwnedSemaphorePermit,
}

impl Feed {
    /// The events that are ready, which may be none.
    async fn ready(&mut self) -> Result<String> {
        let (name, mut seen) = (self.name.clone(), self.seen);
        let read = move |app: &Shared| {
            let mut text = String::new();
            for (cursor, commit) in app.repository.state(&name)?.commits_after(seen, BATCH)? {
                // JSON has no line break, so no message can end the event.
                text += &format!("id: {cursor}\ndata: {}\n\n", serde_json::json!(commit));
                seen = cursor;
            }
            Ok::<_, Problem>((text, seen))
        };
        let (text, seen) = self.app.run(Lane::Quick, read).await?;
        self.seen = seen;
        Ok(text)
    }

    /// The next text to send, or `None` when the server stops.
    async fn next(&mut self) -> Result<Option<String>> {
        let (app, heartbeat) = (self.app.clone(), Instant::now() + HEARTBEAT);
        while !*app.stopping.borrow() {
            let mut changed = pin!(app.changed.notified());
            changed.as_mut().enable();
            match self.ready().await? {
                text if !text.is_empty() => return Ok(Some(text)),
                _ if Instant::now() >= heartbeat => return Ok(Some(":\n\n".to_owned())),
                _ => {}
            }
            tokio::select! {
                () = changed => sleep(GATHER).await,
                () = sleep(app.config.limits.poll) => {}
                () = app.stopped() => {}
            }
        }
        Ok(None)
    }
}

/// Follow the commits that come after this state, oldest first
#[utoipa::path(get, path = "/v1/datasets/{ref}/events", tag = "datasets",
    params(Dataset, EventsQuery, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, description = "Each event's data is a commit, as in the log",
        content_type = "text/event-stream")))]
async fn events(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<EventsQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let resumed = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()));
    let resumed = resumed.as_deref().or(query.after.as_deref()).map(str::parse).transpose()?;
    let place = app.lanes.enter(Lane::Feed).await?;
    let state = dataset.state(&app).await?;
    let name = state.name().ok_or_else(|| Problem::not_found("no dataset here has this state"))?;
    let seen = resumed.unwrap_or(state.cursor());
    let mut feed = Feed { app, name: name.to_owned(), seen, _place: place };
    // An id with no data lets a client resume even if it is cut off before the first event.
    let opening = format!("id: {seen}\n\n{}", feed.ready().await?);
    let rest = stream::try_unfold(feed, async |mut feed| {
        Ok::<_, Problem>(feed.next().await?.map(|text| (text, feed)))
    });
    let body = Body::from_stream(stream::iter([Ok(opening)]).chain(rest));
    Ok(([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-store")], body).into_response())
}
