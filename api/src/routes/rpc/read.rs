//! Commands that read blocks, values, DAGs and files.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use cullet_store::codec;
use cullet_store::dag::{self, File, Resolved, Scope};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Arguments, Reply, Table, objects};
use crate::app::App;
use crate::download::download;
use crate::extract::Query;
use crate::gate::Access;
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(block_get));
    table.add(Access::Read, routes!(block_stat));
    table.add(Access::Read, routes!(dag_get));
    table.add(Access::Read, routes!(dag_export));
    table.add(Access::Read, routes!(cat));
}

/// A block's bytes
#[utoipa::path(post, path = "/api/v0/block/get", tag = "kubo", params(Arguments),
    responses((status = 200, description = "The block", content_type = "application/vnd.ipld.raw")))]
async fn block_get(State(app): State<App>, Query(arguments): Query<Arguments>) -> Reply {
    let end = arguments.only()?.resolve(&app).await?;
    Ok(([(CONTENT_TYPE, "application/vnd.ipld.raw")], end.block).into_response())
}

/// A block's size
#[utoipa::path(post, path = "/api/v0/block/stat", tag = "kubo", params(Arguments),
    responses((status = 200, description = "Key and Size", body = Object)))]
async fn block_stat(State(app): State<App>, Query(arguments): Query<Arguments>) -> Reply {
    let end = arguments.only()?.resolve(&app).await?;
    objects([json!({ "Key": end.cid.to_string(), "Size": end.block.len() })])
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct DagGet {
    /// dag-json (the default), dag-cbor, dag-pb or raw
    output_codec: Option<String>,
}

/// The value at a path, in any codec that can hold it
#[utoipa::path(post, path = "/api/v0/dag/get", tag = "kubo", params(Arguments, DagGet),
    responses((status = 200, description = "The encoded value", content_type = "text/plain")))]
async fn dag_get(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(options): Query<DagGet>,
) -> Reply {
    let codec = options.output_codec.as_deref().map_or(Ok(codec::DAG_JSON), codec::from_name)?;
    let end = arguments.only()?.resolve(&app).await?;
    let encoded = app.run(Lane::Quick, move |_| dag::encode(codec, &end.into_value()?)).await?;
    Ok(([(CONTENT_TYPE, "text/plain")], encoded).into_response())
}

/// A whole DAG as a CARv1
#[utoipa::path(post, path = "/api/v0/dag/export", tag = "kubo", params(Arguments),
    responses((status = 200, description = "The archive", content_type = "application/vnd.ipld.car")))]
async fn dag_export(State(app): State<App>, Query(arguments): Query<Arguments>) -> Reply {
    let end = arguments.only()?.resolve(&app).await?;
    let root = Resolved::root(end.cid, end.block);
    let body =
        download(&app, move |app, out| dag::export(app.store(), &root, Scope::All, false, out));
    Ok(([(CONTENT_TYPE, "application/vnd.ipld.car")], body.await?).into_response())
}

#[derive(Deserialize, IntoParams)]
struct Cat {
    /// The first byte
    offset: Option<u64>,
    /// At most this many bytes
    length: Option<u64>,
}

/// The bytes of UnixFS files, one after another
#[utoipa::path(post, path = "/api/v0/cat", tag = "kubo", params(Arguments, Cat),
    responses((status = 200, description = "The bytes", content_type = "text/plain")))]
async fn cat(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(options): Query<Cat>,
) -> Reply {
    let cids = arguments.some_cids(&app).await?;
    let mut start = options.offset.unwrap_or(0);
    let mut end = start.saturating_add(options.length.unwrap_or(u64::MAX));
    let body = download(&app, move |app, out| {
        cids.iter().try_for_each(|cid| {
            let file = File::open(&dag::resolve(app.store(), cid, &[""; 0])?)?;
            let range = start..end;
            (start, end) = (start.saturating_sub(file.size()), end.saturating_sub(file.size()));
            file.read(app.store(), range, out)
        })
    });
    Ok(([(CONTENT_TYPE, "text/plain")], body.await?).into_response())
}
