//! Commands that decide what is kept.

use axum::extract::State;
use cullet_store::{Blocks, Cid, Pin};
use serde::Deserialize;
use serde_json::{Map, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Arguments, Reply, Table, objects};
use crate::app::{App, Shared};
use crate::extract::{Flag, Query};
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::work::Lane;

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Write, routes!(pin_add));
    table.add(Access::Write, routes!(pin_rm));
    table.add(Access::Read, routes!(pin_ls));
    table.add(Access::Write, routes!(block_rm));
}

/// A pin on a DAG that may be incomplete promises a Kubo client no more than a direct one.
fn kind(pin: Pin) -> &'static str {
    if pin == Pin::Recursive { "recursive" } else { "direct" }
}

fn pins(cids: &[Cid]) -> Reply {
    objects([json!({ "Pins": cids.iter().map(Cid::to_string).collect::<Vec<_>>() })])
}

#[derive(Deserialize, IntoParams)]
struct Depth {
    /// The whole DAG (the default), or the block alone
    #[param(value_type = Option<bool>)]
    recursive: Option<Flag>,
}

impl Depth {
    fn pin(&self) -> Pin {
        if self.recursive.is_none_or(|it| it.0) { Pin::Recursive } else { Pin::Direct }
    }
}

/// Pin what the store already holds
#[utoipa::path(post, path = "/api/v0/pin/add", tag = "kubo", params(Arguments, Depth),
    responses((status = 200, description = "Pins", body = Object)))]
async fn pin_add(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(depth): Query<Depth>,
) -> Reply {
    let cids = arguments.some_cids(&app).await?;
    let pin = move |app: &Shared| {
        app.store().commit_pinned(&app.store().stage(), &cids, depth.pin()).map(|()| cids)
    };
    pins(&app.run(Lane::Bulk, pin).await?)
}

/// Remove pins
#[utoipa::path(post, path = "/api/v0/pin/rm", tag = "kubo", params(Arguments, Depth),
    responses((status = 200, description = "Pins", body = Object)))]
async fn pin_rm(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(depth): Query<Depth>,
) -> Reply {
    let cids = arguments.some_cids(&app).await?;
    let unpin = move |app: &Shared| {
        for cid in &cids {
            match app.store().pinned(cid)? {
                None => return Err(Problem::not_found("not pinned or pinned indirectly")),
                Some(Pin::Recursive) if depth.pin() == Pin::Direct => {
                    return Err(Problem::bad_request(format_args!("{cid} is pinned recursively")));
                }
                Some(_) => {}
            }
        }
        cids.iter().try_for_each(|cid| app.store().unpin(cid).map(drop))?;
        Ok(cids)
    };
    pins(&app.run(Lane::Write, unpin).await?)
}

#[derive(Deserialize, IntoParams)]
struct Listing {
    /// all (the default), recursive or direct. Blocks beneath a pin are not listed.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// A line for each pin
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    stream: Flag,
}

/// List pins, or check those that are named
#[utoipa::path(post, path = "/api/v0/pin/ls", tag = "kubo", params(Arguments, Listing),
    responses((status = 200, description = "Keys, or lines of Cid and Type",
        content_type = "application/json")))]
async fn pin_ls(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(listing): Query<Listing>,
) -> Reply {
    let only = listing.kind.filter(|kind| kind != "all");
    if only.as_ref().is_some_and(|kind| kind != "recursive" && kind != "direct") {
        return Err(Problem::bad_request("type must be all, recursive or direct").into());
    }
    let cids = arguments.cids(&app).await?;
    let list = move |app: &Shared| -> Result<Vec<(Cid, Pin)>> {
        let is_wanted = |pin: &Pin| only.as_ref().is_none_or(|only| only == kind(*pin));
        if cids.is_empty() {
            return Ok(app.store().pins()?.into_iter().filter(|(_, pin)| is_wanted(pin)).collect());
        }
        let check = |cid: Cid| match app.store().pinned(&cid)?.filter(is_wanted) {
            Some(pin) => Ok((cid, pin)),
            None => Err(Problem::not_found(format_args!("path '{cid}' is not pinned"))),
        };
        cids.into_iter().map(check).collect()
    };
    let found = app.run(Lane::Quick, list).await?.into_iter();
    let found = found.map(|(cid, pin)| (cid.to_string(), kind(pin)));
    if listing.stream.0 {
        return objects(found.map(|(cid, kind)| json!({ "Cid": cid, "Type": kind })));
    }
    let keys: Map<_, _> =
        found.map(|(cid, kind)| (cid, json!({ "Type": kind, "Name": "" }))).collect();
    objects([json!({ "Keys": keys })])
}

#[derive(Deserialize, IntoParams)]
struct Removal {
    /// Say nothing of blocks that are not held
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    force: Flag,
}

/// Say why each block stays. Only collection frees blocks, since a dataset may need any of them.
#[utoipa::path(post, path = "/api/v0/block/rm", tag = "kubo", params(Arguments, Removal),
    responses((status = 200, description = "Hash and Error, a line for each block",
        content_type = "application/json")))]
async fn block_rm(
    State(app): State<App>,
    Query(arguments): Query<Arguments>,
    Query(removal): Query<Removal>,
) -> Reply {
    let cids = arguments.some_cids(&app).await?;
    let explain = move |app: &Shared| {
        let line = |cid: &Cid| {
            let error = match (app.store().pinned(cid)?, app.store().has(cid)?) {
                (Some(pin), _) => format!("pinned: {}", kind(pin)),
                (None, true) => {
                    "blocks are freed only by `cullet gc`, once nothing needs them".into()
                }
                (None, false) if removal.force.0 => String::new(),
                (None, false) => format!("ipld: could not find {cid}"),
            };
            Ok(json!({ "Hash": cid.to_string(), "Error": error }))
        };
        cids.iter().map(line).collect::<Result<Vec<_>>>()
    };
    objects(app.run(Lane::Quick, explain).await?)
}
