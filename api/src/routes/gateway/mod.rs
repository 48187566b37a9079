//! The trustless gateway.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_TYPE, ETAG};
use axum::response::{IntoResponse, Response};
use cullet_store::Cid;
use utoipa_axum::routes;

use super::Table;
use crate::app::App;
use crate::extract::{Path, parse_cid};
use crate::gate::Access;
use crate::problem::Result;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(get_root));
}

/// Read a block
#[utoipa::path(get, path = "/ipfs/{cid}", tag = "ipfs", params(("cid" = String, Path)),
    responses((status = 200, description = "Its bytes")))]
async fn get_root(
    State(app): State<App>,
    Path(cid): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    raw_block(&app, parse_cid(&cid)?, &headers).await
}

pub(super) async fn raw_block(app: &App, cid: Cid, _: &HeaderMap) -> Result<Response> {
    let block = app.block(cid).await?;
    let headers = [(CONTENT_TYPE, "application/vnd.ipld.raw")];
    Ok((headers, [(ETAG, format!("\"{cid}.raw\""))], block).into_response())
}
