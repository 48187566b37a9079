//! `add`: files in, with the CIDs that Kubo would give them.

use axum::extract::{Request, State};
use cullet_store::Hash;
use cullet_store::dag::{self, AddOptions};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::put::hash_or_default;
use super::uploads::{Parts, stage_each};
use super::{Reply, Table, objects};
use crate::app::App;
use crate::extract::{Flag, Query, Text};
use crate::gate::Access;
use crate::problem::{Problem, Result};

/// Ignoring one of these would give another CID than Kubo's, or break a promise.
const UNSUPPORTED: [&str; 13] = [
    "wrap-with-directory",
    "w",
    "trickle",
    "t",
    "inline",
    "nocopy",
    "max-file-links",
    "preserve-mode",
    "preserve-mtime",
    "mode",
    "mtime",
    "to-files",
    "pin-name",
];

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Write, routes!(add));
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
struct Add {
    /// 0 (the default with sha2-256) or 1
    cid_version: Option<u8>,
    /// sha2-256 (the default) or blake3
    #[param(value_type = Option<String>)]
    hash: Option<Text<Hash>>,
    /// size-N; by default size-262144
    chunker: Option<String>,
    /// Store leaves as raw blocks, as is done by default with CID version 1
    #[param(value_type = Option<bool>)]
    raw_leaves: Option<Flag>,
    /// Keep the files from collection, as is done by default
    #[param(value_type = Option<bool>)]
    pin: Option<Flag>,
    /// Give the CIDs and store nothing
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    only_hash: Flag,
}

impl Add {
    fn layout(&mut self) -> Result<AddOptions> {
        let hash = hash_or_default(self.hash.take());
        let cid_v0 = match self.cid_version {
            None => hash == Hash::Sha2_256,
            Some(version @ 0..=1) => version == 0,
            Some(_) => return Err(Problem::bad_request("cid-version must be 0 or 1")),
        };
        let chunk_size = match self.chunker.as_deref() {
            None | Some("" | "default") => Some(AddOptions::default().chunk_size),
            Some(chunker) => chunker.strip_prefix("size-").and_then(|size| size.parse().ok()),
        };
        let chunk_size = chunk_size
            .ok_or_else(|| Problem::bad_request("only the chunker size-N is supported"))?;
        let raw_leaves = self.raw_leaves.map_or(!cid_v0, |raw| raw.0);
        Ok(AddOptions { cid_v0, hash, chunk_size, raw_leaves })
    }
}

/// Store each part as a UnixFS file
#[utoipa::path(post, path = "/api/v0/add", tag = "kubo", params(Add),
    request_body(content = Parts, content_type = "multipart/form-data"),
    responses((status = 200, description = "Name, Hash and Size, a line for each part",
        content_type = "application/json")))]
async fn add(State(app): State<App>, Query(mut options): Query<Add>, request: Request) -> Reply {
    let mut given = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if let Some((name, _)) =
        given.find(|(name, value)| UNSUPPORTED.contains(&&**name) && value != "false")
    {
        return Err(Problem::bad_request(format_args!("the option {name} is not supported")).into());
    }
    let layout = options.layout()?;
    let (staged, files) = stage_each(&app, request, u64::MAX, move |stage, name, file| {
        Ok((name, dag::add(stage, file.reader()?, layout)?))
    })
    .await?;
    if !options.only_hash.0 {
        let roots = files.iter().map(|(_, root)| root.cid);
        staged
            .commit(&app, roots.filter(|_| options.pin.is_none_or(|pin| pin.0)).collect())
            .await?;
    }
    objects(files.into_iter().map(|(name, root)| {
        let cid = root.cid.to_string();
        let name = if name.is_empty() { &cid } else { &name };
        json!({ "Name": name, "Hash": cid, "Size": root.dag_bytes.to_string() })
    }))
}
