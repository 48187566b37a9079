//! Puts Flight SQL behind the gate and within the limits of SQL over HTTP.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use bytes::Bytes;
use cullet_query::flight::{self, MAX_REQUEST_BYTES, Service, Status};
use cullet_query::sql::SqlError;
use futures_util::TryStreamExt;
use hyper::body::Frame;
use tokio::sync::mpsc;
use tower_service::Service as _;

use crate::app::App;
use crate::gate::{self, Access, Gate};
use crate::problem::{Problem, Result};
use crate::upload;
use crate::work::Lane;

const FRAMES_IN_FLIGHT: usize = 2;

pub(crate) fn router(app: &App, address: SocketAddr) -> Router {
    let service = flight::service(app.sql.clone(), |error| match error {
        SqlError::Time(_) => Status::deadline_exceeded(error.to_string()),
        SqlError::Memory(_) => Status::resource_exhausted(error.to_string()),
        _ => status(error.into()),
    });
    let (access, metrics) = (Access::Restricted, app.metrics.route("Flight SQL"));
    let gate = Arc::new(Gate { app: app.clone(), address, access, parameters: None, metrics });
    let app = app.clone();
    Router::new()
        .fallback(async move |request| answer(app, service, request).await)
        .layer(from_fn_with_state(gate, gate::pass))
        .layer(map_response(async |mut response: Response| {
            match response.extensions_mut().remove::<Problem>() {
                Some(problem) => status(problem).into_http(),
                None => response,
            }
        }))
}

fn status(problem: Problem) -> Status {
    flight::status(problem.status, problem.detail)
}

async fn answer(app: App, mut service: Service, request: Request) -> Result<Response> {
    // Every call's request is small. Taking it whole first, a slow client holds no place.
    let (head, body) = request.into_parts();
    let body = upload::chunks(&app, Request::from_parts(head.clone(), body), MAX_REQUEST_BYTES)?;
    let body = body.try_collect::<Vec<Bytes>>().await?.concat();
    let mut place = app.lanes.enter(Lane::Sql).await?;
    let response: Result<_, Infallible> =
        service.call(Request::from_parts(head, Body::from(body))).await;
    let Ok(response) = response;
    let (head, mut body) = response.into_parts();
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, Body::empty()));
    }
    let is_feed = head.extensions.get::<flight::Feed>().is_some();
    if is_feed {
        place = app.lanes.enter(Lane::Feed).await?;
    }
    // A client that stops reading is never polled again, so only a task can take its place back.
    let (frames, received) = mpsc::channel(FRAMES_IN_FLIGHT);
    tokio::spawn(async move {
        let (_place, patience) = (place, app.config.limits.patience);
        let pass_on = async {
            while let Some(Ok(frame)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
                if frames.send_timeout(frame, patience).await.is_err() {
                    app.metrics.aborted.inc();
                    return;
                }
            }
        };
        tokio::select! {
            () = pass_on => {}
            () = frames.closed() => {}
            () = app.stopped(), if is_feed => {}
        }
    });
    Ok(Response::from_parts(head, Body::new(Frames(received))))
}

/// An answer that is whole only if it reaches its trailers, which hold its status.
struct Frames(mpsc::Receiver<Frame<Bytes>>);

impl HttpBody for Frames {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(Some(ready!(self.0.poll_recv(context)).ok_or("the answer was cut short")))
    }
}
