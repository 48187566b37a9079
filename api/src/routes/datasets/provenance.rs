//! Routes that show who wrote a dataset, and that it is what it claims to be.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cullet_fragments::{Derivations, Did, Error, Expected, Question, Verified};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Dataset, Table, reports, validators};
use crate::app::App;
use crate::extract::{Flag, Path, Query, Text, parse_cid};
use crate::gate::Access;
use crate::problem::{Problem, Result};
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
    let check = app.run(Lane::Bulk, move |app| {
        let (repository, reference) = (&app.repository, &dataset.reference);
        #[cfg(feature = "sql")]
        let engine = &app.sql;
        #[cfg(not(feature = "sql"))]
        let engine = &cullet_query::query_engine(repository);
        let verified = match known.recursive.0 {
            true => repository.verify_recursively(reference, &expected, &[&Derivations(engine)]),
            false => repository.verify(reference, &expected),
        };
        match verified {
            Err(error @ Error::Untrusted(_)) => Err(Problem::new(StatusCode::CONFLICT, error)),
            verified => Ok(Json(verified?)),
        }
    });
    check.await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// A row's number, from 0.
    row: Option<u64>,
    /// A key, one value for each of its columns. If no row has it, the proof shows that.
    #[serde(default)]
    key: Vec<String>,
}

/// Prove one row, or the absence of a key
#[utoipa::path(get, path = "/v1/datasets/{ref}/proof", tag = "datasets", params(Dataset, Which),
    responses((status = 200, description = "A file for `cullet verify --file`",
        content_type = "application/vnd.ipld.car")))]
async fn proof(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
    Query(which): Query<Which>,
) -> Result<Response> {
    let question = match (which.row, which.key.is_empty()) {
        (Some(row), true) => Question::Row(row),
        (None, false) => Question::Key(which.key),
        _ => return Err(Problem::bad_request("give either key or row")),
    };
    let prove =
        app.run(Lane::Quick, move |app| app.repository.state(&dataset.reference)?.prove(&question));
    let proof = prove.await?;
    let etag = format!("\"{}.{}\"", proof.proven.status.head, proof.proven.standing.authority);
    let media_type = [(CONTENT_TYPE, "application/vnd.ipld.car; version=1")];
    Ok((validators(etag), media_type, proof.file).into_response())
}
