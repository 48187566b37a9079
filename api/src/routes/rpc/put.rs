//! Commands that store blocks, values and archives.

use axum::extract::{Request, State};
use cullet_store::{Cid, Hash, MAX_BLOCK, Pin, car, codec, dag};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::uploads::{Parts, stage_each};
use super::{Reply, Table, objects};
use crate::app::{App, Shared};
use crate::extract::{Flag, Query, Text};
use crate::gate::Access;
use crate::problem::Problem;
use crate::work::Lane;

/// DAG-JSON spells bytes and links at greater length than the block that it becomes.
const MAX_VALUE: u64 = 2 * MAX_BLOCK as u64;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Write, routes!(block_put));
    table.add(Access::Write, routes!(dag_put));
    table.add(Access::Write, routes!(dag_import));
}

/// The default is Kubo's and not the store's, so that a client gets the CID that it expects.
pub(super) fn hash_or_default(hash: Option<Text<Hash>>) -> Hash {
    hash.map_or(Hash::Sha2_256, |hash| hash.0)
}

fn codec_or(name: Option<String>, default: u64) -> cullet_store::Result<u64> {
    name.as_deref().map_or(Ok(default), codec::from_name)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct BlockPut {
    /// raw (the default), dag-pb, dag-cbor or dag-json
    cid_codec: Option<String>,
    /// sha2-256 (the default) or blake3
    #[param(value_type = Option<String>)]
    mhtype: Option<Text<Hash>>,
    /// Only the full length: -1 or 32
    mhlen: Option<i64>,
    /// Not supported: use cid-codec
    format: Option<String>,
    /// Keep the blocks from collection
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    pin: Flag,
}

/// Store each part as a block
#[utoipa::path(post, path = "/api/v0/block/put", tag = "kubo", params(BlockPut),
    request_body(content = Parts, content_type = "multipart/form-data"),
    responses((status = 200, description = "Key and Size, a line for each part",
        content_type = "application/json")))]
async fn block_put(
    State(app): State<App>,
    Query(options): Query<BlockPut>,
    request: Request,
) -> Reply {
    if options.mhlen.is_some_and(|length| length != -1 && length != 32) {
        return Err(Problem::bad_request("only digests of 32 bytes are supported").into());
    }
    if options.format.is_some_and(|format| !format.is_empty()) {
        return Err(Problem::bad_request("format is not supported; use cid-codec").into());
    }
    let (codec, hash) = (codec_or(options.cid_codec, codec::RAW)?, hash_or_default(options.mhtype));
    let (staged, blocks) = stage_each(&app, request, MAX_BLOCK as u64, move |stage, _, block| {
        let block = block.into_bytes()?;
        codec::check(codec, &block)?;
        Ok((stage.put(hash, codec, &block)?, block.len()))
    })
    .await?;
    staged
        .commit(&app, blocks.iter().map(|(cid, _)| *cid).filter(|_| options.pin.0).collect())
        .await?;
    objects(blocks.iter().map(|(cid, size)| json!({ "Key": cid.to_string(), "Size": size })))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct DagPut {
    /// The codec of the parts: dag-json by default
    input_codec: Option<String>,
    /// The codec of the blocks: dag-cbor by default
    store_codec: Option<String>,
    /// sha2-256 (the default) or blake3
    #[param(value_type = Option<String>)]
    hash: Option<Text<Hash>>,
    /// Keep the DAGs from collection
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    pin: Flag,
}

fn link(cid: &Cid) -> serde_json::Value {
    json!({ "/": cid.to_string() })
}

/// Store the value of each part as a block
#[utoipa::path(post, path = "/api/v0/dag/put", tag = "kubo", params(DagPut),
    request_body(content = Parts, content_type = "multipart/form-data"),
    responses((status = 200, description = "Cid, a line for each part",
        content_type = "application/json")))]
async fn dag_put(State(app): State<App>, Query(options): Query<DagPut>, request: Request) -> Reply {
    let from = codec_or(options.input_codec, codec::DAG_JSON)?;
    let (to, hash) =
        (codec_or(options.store_codec, codec::DAG_CBOR)?, hash_or_default(options.hash));
    let (staged, cids) = stage_each(&app, request, MAX_VALUE, move |stage, _, value| {
        Ok(stage.put(hash, to, &dag::encode(to, &dag::decode(from, &value.into_bytes()?)?)?)?)
    })
    .await?;
    staged.commit(&app, if options.pin.0 { cids.clone() } else { Vec::new() }).await?;
    objects(cids.iter().map(|cid| json!({ "Cid": link(cid) })))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct DagImport {
    /// Pin the roots, as is done by default
    #[param(value_type = Option<bool>)]
    pin_roots: Option<Flag>,
    /// End with the counts
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    stats: Flag,
}

/// Store the blocks of CAR archives
#[utoipa::path(post, path = "/api/v0/dag/import", tag = "kubo", params(DagImport),
    request_body(content = Parts, content_type = "multipart/form-data"),
    responses((status = 200, description = "A Root line for each pin, then Stats",
        content_type = "application/json")))]
async fn dag_import(
    State(app): State<App>,
    Query(options): Query<DagImport>,
    request: Request,
) -> Reply {
    let (staged, archives) = stage_each(&app, request, u64::MAX, |stage, _, archive| {
        Ok(car::import(stage, archive.reader()?)?)
    })
    .await?;
    let roots = archives.iter().flat_map(|archive| archive.roots.iter().copied());
    let roots: Vec<_> = roots.filter(|_| options.pin_roots.is_none_or(|pin| pin.0)).collect();
    let pin_each = move |app: &Shared| {
        let mut lines = Vec::new();
        for root in roots {
            // As in Kubo, a root that cannot be pinned is reported, and the blocks are kept.
            let failure = match app.store().commit_pinned(&staged.0, &[root], Pin::Recursive) {
                Ok(()) => String::new(),
                Err(error) => match Problem::from(error) {
                    problem if problem.status < 500 => problem.detail,
                    problem => return Err(problem),
                },
            };
            lines.push(json!({ "Root": { "Cid": link(&root), "PinErrorMsg": failure } }));
        }
        app.store().commit_pinned(&staged.0, &[], Pin::Recursive)?;
        Ok(lines)
    };
    let mut lines = app.run(Lane::Bulk, pin_each).await?;
    let total = |of: fn(&car::Imported) -> u64| archives.iter().map(of).sum::<u64>();
    let counts =
        json!({ "BlockCount": total(|it| it.blocks), "BlockBytesCount": total(|it| it.bytes) });
    lines.extend(options.stats.0.then(|| json!({ "Stats": counts })));
    objects(lines)
}
