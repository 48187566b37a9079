//! Single blocks, in and out.

use axum::Json;
use axum::extract::State;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use cullet_store::{Cid, Hash, codec};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Table, gateway};
use crate::app::App;
use crate::extract::{Path, Query, Text, header_value, parse_cid};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::upload::BlockUpload;
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Write, routes!(post_block));
    table.add(Access::Write, routes!(put_block));
    table.add(Access::Read, routes!(get_block));
    table.add(Access::Write, routes!(unpin_block));
}

#[derive(Deserialize, IntoParams)]
struct Naming {
    /// raw (the default), dag-pb, dag-cbor or dag-json
    #[param(example = "raw")]
    codec: Option<String>,
    /// blake3 or sha2-256; by default the store's
    #[param(value_type = Option<String>, example = "blake3")]
    hash: Option<Text<Hash>>,
}

#[derive(Serialize, ToSchema)]
struct Stored {
    cid: String,
}

fn created(cid: Cid) -> Response {
    let cid = cid.to_string();
    let location = header_value(format!("/v1/blocks/{cid}"));
    (StatusCode::CREATED, [(LOCATION, location)], Json(Stored { cid })).into_response()
}

/// Store and pin a block of at most 2 MiB
#[utoipa::path(post, path = "/v1/blocks", tag = "blocks", params(Naming),
    request_body(content(("application/octet-stream"))),
    responses((status = 201, description = "It is durable", body = Stored)))]
async fn post_block(
    State(app): State<App>,
    Query(naming): Query<Naming>,
    BlockUpload(block): BlockUpload,
) -> Result<Response> {
    let codec = naming.codec.as_deref().map_or(Ok(codec::RAW), codec::from_name)?;
    let hash = naming.hash.map_or(app.store().options().hash, |hash| hash.0);
    app.commit_once(block.size, move |app| -> Result<Cid> {
        Ok(app.store().put_pinned(hash, codec, &block.into_bytes()?)?)
    })
    .await
    .map(created)
}

/// Store and pin a block, if it matches its CID
#[utoipa::path(put, path = "/v1/blocks/{cid}", tag = "blocks", params(("cid" = String, Path)),
    request_body(content(("application/octet-stream"))),
    responses((status = 201, description = "It is durable", body = Stored)))]
async fn put_block(
    State(app): State<App>,
    Path(cid): Path<String>,
    BlockUpload(block): BlockUpload,
) -> Result<Response> {
    let cid = parse_cid(&cid)?;
    app.commit_once(block.size, move |app| {
        let (hash, block) = (Hash::of(&cid)?, block.into_bytes()?);
        if hash.cid(cid.codec(), &block).hash() != cid.hash() {
            return Err(cullet_store::Error::Mismatch { cid }.into());
        }
        Ok::<_, Problem>(app.store().put_pinned(hash, cid.codec(), &block)?)
    })
    .await?;
    Ok(created(cid))
}

/// Read a block, checked against its CID
#[utoipa::path(get, path = "/v1/blocks/{cid}", tag = "blocks", params(("cid" = String, Path)),
    responses((status = 200, description = "Its bytes", content_type = "application/vnd.ipld.raw")))]
async fn get_block(
    State(app): State<App>,
    Path(cid): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    gateway::raw_block(&app, parse_cid(&cid)?, &headers).await
}

/// Unpin a block, which stays until it is collected
#[utoipa::path(delete, path = "/v1/blocks/{cid}", tag = "blocks", params(("cid" = String, Path)),
    responses((status = 204, description = "It is no longer pinned")))]
async fn unpin_block(State(app): State<App>, Path(cid): Path<String>) -> Result<StatusCode> {
    let cid = parse_cid(&cid)?;
    match app.run(Lane::Write, move |app| app.store().unpin(&cid)).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::not_found(format_args!("block {cid} is not pinned"))),
    }
}
