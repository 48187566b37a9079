//! Routes that read rows.

use std::ops::Range;

use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, LINK, VARY};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use cullet_fragments::Error;
use cullet_fragments::rows::{Format, RowFormat};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Dataset, Table, etag, validators};
use crate::app::{App, Shared};
use crate::download::download;
use crate::extract::{Flag, Path, Query, Text, accepted, escaped, has_entity, header_value};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(get_rows));
    table.add(Access::Read, routes!(get_row));
}

#[derive(Deserialize, IntoParams)]
struct RowsQuery {
    /// The first row, counted from 0
    offset: Option<u64>,
    /// At most this many rows. If there are more, `Link` names the next page of the same state.
    limit: Option<u64>,
    /// Only the row with this key: once for each of its columns
    #[serde(default)]
    #[param(required = false)]
    key: Vec<String>,
    /// A format of `cullet export`; by default as `Accept` says, else the dataset's own
    #[param(value_type = Option<String>, example = "ndjson")]
    format: Option<Text<Format>>,
    /// Give Bloklinx records, as `apply` reads them
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    lineage: Flag,
}

impl RowsQuery {
    /// `None` is everything, which a dataset of opaque bytes also has.
    fn positions(&self, state: &cullet_fragments::State) -> Result<Option<Range<u64>>> {
        let is_page = self.offset.is_some() || self.limit.is_some();
        if self.key.is_empty() {
            let start = self.offset.unwrap_or(0);
            return Ok(is_page.then(|| start..start.saturating_add(self.limit.unwrap_or(u64::MAX))));
        }
        if is_page {
            return Err(Problem::bad_request("key picks one row, so it takes no offset or limit"));
        }
        Ok(Some(state.position_of(&self.key).map(|row| row..row + 1)?))
    }

    /// Names the state by its CID, so that later writes cannot shift the pages.
    fn next_page(&self, state: &cullet_fragments::State, format: Format) -> Option<HeaderValue> {
        let limit = self.limit.filter(|limit| *limit > 0)?;
        let offset = self.offset.unwrap_or(0).checked_add(limit).filter(|at| *at < state.rows())?;
        let name = state.name().map(|name| format!("{}@", escaped(name))).unwrap_or_default();
        let form = if self.lineage.0 { "lineage".to_owned() } else { format!("format={format}") };
        Some(header_value(format!(
            "</v1/datasets/{name}{}/rows?offset={offset}&limit={limit}&{form}>; rel=\"next\"",
            state.status().head
        )))
    }
}

fn content_type(format: Format) -> HeaderValue {
    match format.media_type() {
        text if text.starts_with("text/") => header_value(format!("{text}; charset=utf-8")),
        other => HeaderValue::from_static(other),
    }
}

/// Stream rows, all of them by default
#[utoipa::path(get, path = "/v1/datasets/{ref}/rows", tag = "datasets", params(Dataset, RowsQuery),
    responses((status = 200, description = "A whole file; ETag starts with the head that was read",
        content_type = "*/*")))]
async fn get_rows(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<RowsQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let find = move |app: &Shared| {
        let state = app.repository.state(&dataset.reference)?;
        Ok::<_, Problem>((query.positions(&state)?, state, query))
    };
    let (positions, state, query) = app.run(Lane::Quick, find).await?;
    let own = Format::from(state.layout().format);
    let wanted = || {
        let mut formats = accepted(&headers).into_iter().filter_map(Format::from_media_type);
        formats.find(|format| format.stored_as() != RowFormat::Bytes && own != Format::Bytes)
    };
    let format = match (query.lineage.0, &query.format) {
        (true, Some(_)) => return Err(Problem::bad_request("lineage takes no format")),
        (true, None) => Format::Ndjson,
        (false, Some(format)) => format.0,
        (false, None) => wanted().unwrap_or(own),
    };
    let etag = match format == own {
        true => etag(&state),
        false => format!("\"{}.{format}\"", state.status().head),
    };
    let mut response = HeaderMap::from_iter(validators(etag.clone()));
    response.insert(VARY, HeaderValue::from_static("accept"));
    if has_entity(&headers, &etag) {
        return Ok((StatusCode::NOT_MODIFIED, response).into_response());
    }
    response.insert(CONTENT_TYPE, content_type(format));
    response.extend(query.next_page(&state, format).map(|link| (LINK, link)));
    let body = download(&app, move |_, out| match positions {
        _ if query.lineage.0 => state.write_lineage(positions.unwrap_or(0..u64::MAX), out),
        // A Parquet file carries its notices in its metadata.
        positions => cullet_query::export(&state, positions, Some(format), out).map(drop),
    });
    Ok((response, body.await?).into_response())
}

/// Read one row as JSON
#[utoipa::path(get, path = "/v1/datasets/{ref}/rows/{n}", tag = "datasets",
    params(Dataset, ("n" = u64, Path, description = "The row's number, counted from 0")),
    responses((status = 200, description = "ETag is the head that was read", body = serde_json::Value)))]
async fn get_row(
    State(app): State<App>,
    Path((reference, position)): Path<(String, u64)>,
) -> Result<Response> {
    app.run(Lane::Quick, move |app| {
        let (state, mut json) = (app.repository.state(&reference)?, Vec::new());
        state.require_row(position)?;
        state.write_rows(position..position + 1, Some(Format::Ndjson), &mut json)?;
        let headers = (validators(etag(&state)), [(CONTENT_TYPE, "application/json")]);
        Ok::<_, Error>((headers.0, headers.1, json).into_response())
    })
    .await
}
