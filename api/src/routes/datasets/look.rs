//! Routes that look around.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cullet_fragments::{Description, Error};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Dataset, Table, etag, reports, validators};
use crate::app::App;
use crate::download::download;
use crate::extract::{Flag, Path, Query, WhichRow};
use crate::gate::Access;
use crate::problem::Result;
use crate::work::Lane;

const JSON: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "application/json")];

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(list));
    table.add(Access::Read, routes!(show));
    table.add(Access::Read, routes!(log));
    table.add(Access::Read, routes!(diff));
    table.add(Access::Read, routes!(history));
}

/// List the datasets
#[utoipa::path(get, path = "/v1/datasets", tag = "datasets",
    responses((status = 200, description = "In order of name", body = [reports::Description])))]
async fn list(State(app): State<App>) -> Result<Json<Vec<Description>>> {
    app.run(Lane::Quick, |app| {
        let mut datasets = Vec::new();
        for (name, described) in app.repository.datasets("")? {
            match described {
                Ok(description) => datasets.push(description),
                // Its own route reports it.
                Err(error) => tracing::error!(dataset = name, "left out of the list: {error}"),
            }
        }
        Ok::<_, Error>(Json(datasets))
    })
    .await
}

/// Describe a state
#[utoipa::path(get, path = "/v1/datasets/{ref}", tag = "datasets", params(Dataset),
    responses((status = 200, description = "ETag is its head", body = reports::Description)))]
async fn show(State(app): State<App>, Path(dataset): Path<Dataset>) -> Result<Response> {
    app.run(Lane::Quick, move |app| {
        let state = app.repository.state(&dataset.reference)?;
        Ok::<_, Error>((validators(etag(&state)), Json(state.describe()?)).into_response())
    })
    .await
}

#[derive(Deserialize, IntoParams)]
struct LogQuery {
    /// List at most this many. For the next page, ask for the log of the last one's CID.
    limit: Option<usize>,
    /// Leave out the fragments
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    versions: Flag,
}

/// List versions and fragments, newest first
#[utoipa::path(get, path = "/v1/datasets/{ref}/log", tag = "datasets", params(Dataset, LogQuery),
    responses((status = 200, description = "The commits", body = [reports::Commit])))]
async fn log(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    let state = dataset.state(&app).await?;
    let headers = validators(etag(&state));
    let longest_run = if query.versions.0 { 0 } else { usize::MAX };
    let limit = query.limit.unwrap_or(usize::MAX);
    let body = download(&app, move |_, out| state.write_log(longest_run, limit, out));
    Ok((headers, JSON, body.await?).into_response())
}

#[derive(Deserialize, IntoParams)]
struct DiffQuery {
    /// The older state, as any reference
    #[param(example = "oil@1")]
    from: String,
    /// Show at most this many rows; 0 gives the counts alone
    limit: Option<usize>,
}

/// Compare an older state with this one
#[utoipa::path(get, path = "/v1/datasets/{ref}/diff", tag = "datasets", params(Dataset, DiffQuery),
    responses((status = 200, description = "Counts, then rows", body = Object)))]
async fn diff(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<DiffQuery>,
) -> Result<Response> {
    let newer = dataset.state(&app).await?;
    let headers = validators(etag(&newer));
    let body = download(&app, move |app, out| {
        let older = app.repository.state(&query.from)?;
        older.write_diff(&newer, query.limit.unwrap_or(usize::MAX), out)
    });
    Ok((headers, JSON, body.await?).into_response())
}

/// Show every change of one row
#[utoipa::path(get, path = "/v1/datasets/{ref}/history", tag = "datasets",
    params(Dataset, WhichRow),
    responses((status = 200, description = "The row's changes", body = [Object])))]
async fn history(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(which): Query<WhichRow>,
) -> Result<Response> {
    let row = which.question()?;
    let events = app.run(Lane::Download, move |app| {
        app.repository.state(&dataset.reference)?.history(&row, usize::MAX)
    });
    Ok(Json(events.await?).into_response())
}
