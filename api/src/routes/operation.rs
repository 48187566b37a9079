//! Routes for the people and programs that run the server.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::Table;
use crate::app::App;
use crate::gate::Access;
use crate::problem::{Problem, Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Open, routes!(health));
    table.add(Access::Restricted, routes!(metrics));
}

/// Whether the server is answering
#[utoipa::path(get, path = "/healthz", tag = "operation",
    responses((status = 200, description = "It is", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operation",
    responses((status = 200, description = "The metrics", content_type = OPEN_METRICS)))]
async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let text = app.metrics.to_text().map_err(|error| Problem::internal(error, None))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
