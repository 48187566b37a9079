//! What a dataset says of its private data. The server never opens a vault.

use axum::Json;
use axum::extract::State;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Dataset, Table};
use crate::app::App;
use crate::extract::Path;
use crate::gate::Access;
use crate::problem::Result;
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(commitments));
}

/// A signed commitment to data that is kept elsewhere.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Commitment {
    label: String,
    /// The salted Merkle root, in hex.
    root: String,
    /// The signed fragment that holds the root.
    fragment: String,
    /// The version that it is bound to.
    version: String,
    author: String,
    created: String,
    message: Option<String>,
    /// Whether all of the data is erased.
    erased: bool,
    erasures: Vec<Erasure>,
}

/// A signed note that private data was destroyed.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Erasure {
    fragment: String,
    /// The numbers of the rows; null for all of the data.
    rows: Option<Vec<u64>>,
    author: String,
    created: String,
    message: Option<String>,
}

/// List the commitments to private data; the data itself is never served
#[utoipa::path(get, path = "/v1/datasets/{ref}/private", tag = "datasets", params(Dataset),
    responses((status = 200, description = "Oldest first", body = [Commitment])))]
async fn commitments(
    State(app): State<App>,
    Path(dataset): Path<Dataset>,
) -> Result<Json<Vec<cullet_fragments::private::Commitment>>> {
    app.run(Lane::Quick, move |app| app.repository.state(&dataset.reference)?.commitments())
        .await
        .map(Json)
}
