//! Routes that write.

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::header::{ETAG, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use cullet_fragments::rows::{Format, Input};
use cullet_fragments::schema::{ColumnType, Schema};
use cullet_fragments::{
    CreateOptions, Error, Meta, Repository, SnapshotOptions, WriteOptions, Written,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use self::options::{CommitQuery, Conditions, ReadQuery, Retry, Rows};
use super::{Dataset, Table, reports};
use crate::app::App;
use crate::extract::{Flag, Path, Query, escaped, header_value, parse_cid};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::upload::Upload;
use crate::work::Lane;

mod options;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Write, routes!(create));
    table.add(Access::Write, routes!(append));
    table.add(Access::Write, routes!(upsert));
    table.add(Access::Write, routes!(redact));
    table.add(Access::Write, routes!(snapshot));
    table.add(Access::Write, routes!(apply));
    table.add(Access::Write, routes!(compact));
}

/// Tells the job, the feeds and the client of a durable write.
fn announce(app: &App, name: &str, written: Written) -> Response {
    if written.committed {
        app.compactor.after_write(name);
        app.changed.notify_waiters();
    }
    let etag = header_value(format!("\"{}\"", written.status.head));
    ([(ETAG, etag)], Json(written)).into_response()
}

async fn commit(
    app: &App,
    lane: Lane,
    name: String,
    write: impl FnOnce(&Repository, &str) -> Result<Written> + Send + 'static,
) -> Result<Response> {
    let written = app.run(lane, move |app| write(&app.repository, &name).map(|it| (name, it)));
    written.await.map(|(name, written)| announce(app, &name, written))
}

/// A request that writes the rows in its body.
struct Edit {
    options: WriteOptions,
    upload: Upload,
}

impl FromRequest<App> for Edit {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Edit> {
        let options = options::of(&request)?;
        Ok(Edit { options, upload: Upload::from_request(request, app).await? })
    }
}

type Write = fn(&Repository, &str, Input<'_>, &WriteOptions) -> cullet_fragments::Result<Written>;

impl Edit {
    async fn run(self, app: &App, dataset: Dataset, write: Write) -> Result<Response> {
        commit(app, self.upload.lane(), dataset.reference, move |repository, name| {
            Ok(write(repository, name, self.upload.input()?, &self.options)?)
        })
        .await
    }

    /// For writes that cannot keep the promise of a retry id.
    fn refuse_retry(&self) -> Result<()> {
        match self.options.id {
            Some(_) => Err(Problem::bad_request("this route takes no Idempotency-Key")),
            None => Ok(()),
        }
    }
}

#[derive(Deserialize, IntoParams)]
struct CreateQuery {
    /// The columns whose values tell rows apart, with commas between them
    #[serde(default)]
    #[param(required = false)]
    key: Vec<String>,
    /// COLUMN=TYPE, where TYPE is string, integer, number, boolean, date or timestamp
    #[serde(default, rename = "type")]
    #[param(required = false)]
    types: Vec<String>,
    /// A JSON Schema that every row must conform to
    schema: Option<String>,
    /// A JSON object that describes the dataset: title, description, keywords, license
    meta: Option<String>,
}

impl CreateQuery {
    fn into_options(self, write: WriteOptions) -> Result<CreateOptions> {
        let typed = |text: &String| ColumnType::declared(text).map_err(Problem::bad_request);
        let schema = self.schema.map(|schema| Schema::parse(schema.as_ref()));
        let meta = self.meta.map(|meta| Meta::from_json(meta.as_ref()));
        Ok(CreateOptions {
            write,
            key: options::names(&self.key)?,
            types: self.types.iter().map(typed).collect::<Result<_>>()?,
            schema: schema.transpose().map_err(Error::from)?,
            meta: meta.transpose()?.unwrap_or_default(),
        })
    }
}

/// Import the body as the first version of a dataset
#[utoipa::path(put, path = "/v1/datasets/{ref}", tag = "datasets",
    params(Dataset, CreateQuery, ReadQuery, CommitQuery),
    request_body(content((Rows = "text/csv"), ("application/octet-stream"))),
    responses((status = 201, description = "It is durable", body = reports::Written)))]
async fn create(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<CreateQuery>,
    headers: axum::http::HeaderMap,
    mut edit: Edit,
) -> Result<Response> {
    edit.refuse_retry()?;
    if edit.options.expect.is_some() {
        return Err(Problem::bad_request("PUT only creates; POST to /snapshot replaces the rows"));
    }
    let format = &mut edit.options.read.format;
    *format = format.or(options::content_type(&headers).and_then(Format::from_media_type));
    if format.is_none() {
        let detail = "say what the body is, with a Content-Type such as text/csv or with format=";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    let location = header_value(format!("/v1/datasets/{}", escaped(&dataset.reference)));
    let written = commit(&app, edit.upload.lane(), dataset.reference, move |repository, name| {
        Ok(repository.create(name, edit.upload.input()?, &query.into_options(edit.options)?)?)
    });
    Ok((StatusCode::CREATED, [(LOCATION, location)], written.await?).into_response())
}

/// Add rows
#[utoipa::path(post, path = "/v1/datasets/{ref}/rows", tag = "datasets",
    params(Dataset, ReadQuery, CommitQuery, Conditions, Retry),
    request_body(content((Rows = "text/csv"), ("application/octet-stream"))),
    responses((status = 200, description = "They are durable", body = reports::Written)))]
async fn append(State(app): State<App>, Path(to): Path<Dataset>, edit: Edit) -> Result<Response> {
    let written = app.commit_once(edit.upload.size, move |app| {
        Ok((app.repository.append(&to.reference, edit.upload.input()?, &edit.options)?, to))
    });
    written.await.map(|(written, to)| announce(&app, &to.reference, written))
}

/// Add or replace rows by key
#[utoipa::path(post, path = "/v1/datasets/{ref}/upsert", tag = "datasets",
    params(Dataset, ReadQuery, CommitQuery, Conditions, Retry),
    request_body(content((Rows = "text/csv"), ("application/octet-stream"))),
    responses((status = 200, description = "They are durable", body = reports::Written)))]
async fn upsert(State(app): State<App>, Path(to): Path<Dataset>, edit: Edit) -> Result<Response> {
    edit.run(&app, to, Repository::upsert).await
}

/// Remove the rows that the body quotes in full
#[utoipa::path(post, path = "/v1/datasets/{ref}/redact", tag = "datasets",
    params(Dataset, ReadQuery, CommitQuery, Conditions, Retry),
    request_body(content((Rows = "text/csv"), ("application/octet-stream"))),
    responses((status = 200, description = "They are removed", body = reports::Written)))]
async fn redact(State(app): State<App>, Path(to): Path<Dataset>, edit: Edit) -> Result<Response> {
    edit.run(&app, to, Repository::redact).await
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct SnapshotQuery {
    /// Count the changes and commit nothing
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    dry_run: Flag,
    /// Let it remove more than half the rows. Unlike other switches, it needs its value
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    allow_mass_removal: bool,
}

/// Make the body the whole new state
#[utoipa::path(post, path = "/v1/datasets/{ref}/snapshot", tag = "datasets",
    params(Dataset, SnapshotQuery, ReadQuery, CommitQuery, Conditions),
    request_body(content((Rows = "text/csv"), ("application/octet-stream"))),
    responses((status = 200, description = "It is durable", body = reports::Written)))]
async fn snapshot(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<SnapshotQuery>,
    edit: Edit,
) -> Result<Response> {
    edit.refuse_retry()?;
    let options = SnapshotOptions {
        write: edit.options,
        dry_run: query.dry_run.0,
        allow_mass_removal: query.allow_mass_removal,
    };
    commit(&app, Lane::Bulk, dataset.reference, move |repository, name| {
        Ok(repository.snapshot(name, edit.upload.input()?, &options)?)
    })
    .await
}

#[derive(Deserialize, IntoParams)]
struct ApplyQuery {
    /// For size-prefixed FlatBuffers: the CID of a stored block that holds their compiled schema
    bfbs: Option<String>,
}

/// Apply Bloklinx records, all or none
#[utoipa::path(post, path = "/v1/datasets/{ref}/apply", tag = "datasets",
    params(Dataset, ApplyQuery, CommitQuery, Conditions, Retry),
    request_body(content(("application/octet-stream"))),
    responses((status = 200, description = "They are durable", body = reports::Written)))]
async fn apply(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(query): Query<ApplyQuery>,
    mut edit: Edit,
) -> Result<Response> {
    // Clients call a body of JSON Lines `application/json` too.
    edit.options.read.format = None;
    let bfbs = match query.bfbs {
        Some(cid) => Some(app.block(parse_cid(&cid)?).await?),
        None => None,
    };
    commit(&app, edit.upload.lane(), dataset.reference, move |repository, name| {
        Ok(repository.apply(name, edit.upload.input()?, bfbs.as_deref(), &edit.options)?)
    })
    .await
}

/// Fold pending fragments into a new version now
#[utoipa::path(post, path = "/v1/datasets/{ref}/compact", tag = "datasets", params(Dataset, Conditions),
    responses((status = 200, description = "It is durable", body = reports::Written)))]
async fn compact(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    headers: HeaderMap,
) -> Result<Response> {
    let Conditions { expect } = Conditions::of(&headers)?;
    commit(&app, Lane::Bulk, dataset.reference, move |repository, name| {
        repository.state(name)?.expect_head(expect)?;
        Ok(repository.compact(name)?)
    })
    .await
}
