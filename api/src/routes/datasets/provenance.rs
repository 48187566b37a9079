//! Routes that show who wrote a dataset, and that it is what it claims to be.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cullet_fragments::{Did, Expected, Verified};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Dataset, Table, reports, validators};
use crate::app::App;
use crate::extract::{Flag, Path, Query, Text, WhichRow, parse_cid};
use crate::gate::Access;
use crate::problem::Result;
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Restricted, routes!(verify));
    table.add(Access::Read, routes!(proof));
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Known {
    /// An owner's key, from which the present owners must derive.
    #[param(value_type = Option<String>)]
    trust: Option<Text<Did>>,
    /// A head that was verified before, or an authority entry. Only what is new is checked.
    #[serde(default)]
    since: Vec<String>,
    /// Also runs a derived dataset's queries again, and verifies the states that they read.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    recursive: Flag,
}

/// Check hashes, signatures, authority, indexes and every step of history
#[utoipa::path(get, path = "/v1/datasets/{ref}/verify", tag = "datasets", params(Dataset, Known),
    responses(
        (status = 200, description = "Everything passed", body = reports::Verified),
        (status = 409, description = "Another owner than `trust`, or a rollback or fork of `since`")))]
async fn verify(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(known): Query<Known>,
) -> Result<Json<Verified>> {
    let since = known.since.iter().map(|text| parse_cid(text)).collect::<Result<_>>()?;
    let expected = Expected { trust: known.trust.map(|did| did.0), since };
    app.verify(dataset.reference, expected, known.recursive.0).await.map(Json)
}

/// Prove one row, or the absence of a key
#[utoipa::path(get, path = "/v1/datasets/{ref}/proof", tag = "datasets", params(Dataset, WhichRow),
    responses((status = 200, description = "A file for `cullet verify --file`",
        content_type = "application/vnd.ipld.car")))]
async fn proof(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(which): Query<WhichRow>,
) -> Result<Response> {
    let question = which.question()?;
    let prove =
        app.run(Lane::Quick, move |app| app.repository.state(&dataset.reference)?.prove(&question));
    let proof = prove.await?;
    let etag = format!("\"{}.{}\"", proof.proven.status.head, proof.proven.standing.authority);
    let media_type = [(CONTENT_TYPE, "application/vnd.ipld.car; version=1")];
    Ok((validators(etag), media_type, proof.file).into_response())
}
