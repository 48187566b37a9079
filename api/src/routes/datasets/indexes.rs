//! Routes that add, list and drop a dataset's named indexes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use cullet_fragments::index::{Definition, Kind, Listed};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Dataset, Table, reports};
use crate::app::App;
use crate::extract::Path;
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::upload::BlockUpload;
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(list_indexes));
    table.add(Access::Write, routes!(add_index));
    table.add(Access::Write, routes!(drop_index));
}

/// The index to build.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewIndex {
    /// `sorted`, `column`, `text`, `view` or `statistics`.
    #[schema(value_type = String, example = "column")]
    kind: Kind,
    /// By default all, except for `sorted`.
    #[serde(default)]
    columns: Vec<String>,
    /// For a view: the SQL condition that its rows meet.
    #[serde(rename = "where")]
    filter: Option<String>,
    /// A view needs one. The default is the kind and columns.
    name: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct OneIndex {
    /// A dataset's name.
    #[serde(rename = "ref")]
    #[param(example = "oil")]
    dataset: String,
    /// The index's name.
    #[param(example = "column")]
    index: String,
}

/// List the named indexes
#[utoipa::path(get, path = "/v1/datasets/{ref}/indexes", tag = "datasets", params(Dataset),
    responses((status = 200, description = "By name", body = [reports::Index])))]
async fn list_indexes(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
) -> Result<Json<Vec<Listed>>> {
    let list =
        app.run(Lane::Quick, move |app| app.repository.state(&dataset.reference)?.list_indexes());
    list.await.map(Json)
}

/// Build an index; no CID of the dataset changes
#[utoipa::path(post, path = "/v1/datasets/{ref}/indexes", tag = "datasets", params(Dataset),
    request_body = NewIndex,
    responses(
        (status = 200, description = "It is durable", body = reports::Index),
        (status = 409, description = "Another index has that name")))]
async fn add_index(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    BlockUpload(body): BlockUpload,
) -> Result<Json<Listed>> {
    let add = app.run(Lane::Bulk, move |app| {
        let NewIndex { kind, columns, filter, name } = serde_json::from_slice(&body.into_bytes()?)
            .map_err(|error| {
                Problem::bad_request(format_args!("the body describes no index: {error}"))
            })?;
        let definition = Definition { kind, columns, filter };
        Ok::<_, Problem>(app.repository.add_index(
            &dataset.reference,
            name.as_deref(),
            definition,
        )?)
    });
    add.await.map(Json)
}

/// Drop an index
#[utoipa::path(delete, path = "/v1/datasets/{ref}/indexes/{index}", tag = "datasets",
    params(OneIndex), responses((status = 204, description = "It is gone")))]
async fn drop_index(State(app): State<App>, Path(one): Path<OneIndex>) -> Result<StatusCode> {
    app.run(Lane::Write, move |app| app.repository.drop_index(&one.dataset, &one.index)).await?;
    Ok(StatusCode::NO_CONTENT)
}
