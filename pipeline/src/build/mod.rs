//! Makes events as a Ceramic client would, for tests, benchmarks and examples.
//!
//! The same arguments always give the same bytes. Nothing is checked, so invalid events can be
//! made too.
//!
//! ```
//! use cullet_pipeline::build::{Signer, list_model};
//! use cullet_pipeline::{Verifier, patched};
//! use serde_json::json;
//!
//! let alice = Signer::ed25519([7; 32]);
//! let model = alice.model(&list_model("Note", json!({})));
//! let note = alice.init(model.stream, b"first", &json!({"title": "Nile"}));
//! let edit = alice.data(&note, &json!([{"op": "add", "path": "/km", "value": 6650}]));
//!
//! let verifier = Verifier::default();
//! let first = patched(None, &verifier.read(note.car)?);
//! let second = patched(Some(&first), &verifier.read(edit.car)?);
//! assert!(second.data.unwrap().ends_with(br#""content":{"km":6650,"title":"Nile"}}"#));
//! # Ok::<(), cullet_pipeline::Refusal>(())
//! ```

mod mock;
mod signer;

use bytes::Bytes;
use cid::Cid;
use cid::multihash::Multihash;
use cullet_store::Hash;
use cullet_store::codec::DAG_CBOR;
use ipld_core::ipld;
use ipld_core::ipld::Ipld;
use serde::Serialize;
use serde_json::{Value, json};
use sha3::{Digest, Keccak256};

pub use self::mock::MockChain;
pub use self::signer::{Grant, Signer};
use crate::chain::TRANSACTION_TYPE;
use crate::event::archive::{self, Block};
use crate::{Anchor, StreamId};

const ETHEREUM_TRANSACTION: u64 = 0x93;
const KECCAK_256: u64 = 0x1b;

/// An event, ready to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Built {
    /// The event's CID.
    pub cid: Cid,
    /// Its stream.
    pub stream: StreamId,
    /// Its CAR.
    pub car: Bytes,
}

/// A block of this codec that holds `value` as CBOR, with its CID. It is empty if CBOR cannot.
pub fn block(codec: u64, value: &impl Serialize) -> (Cid, Vec<u8>) {
    let bytes = serde_ipld_dagcbor::to_vec(value).unwrap_or_default();
    (Hash::Sha2_256.cid(codec, &bytes), bytes)
}

/// A CAR of any blocks.
pub fn car(root: Cid, blocks: &[(Cid, Vec<u8>)]) -> Bytes {
    // Writing to memory cannot fail.
    archive::write(root, blocks).unwrap_or_default()
}

/// The definition of a model of which an account may have any number of documents.
pub fn list_model(name: &str, schema: Value) -> Value {
    json!({
        "version": "2.0",
        "name": name,
        "interface": false,
        "implements": [],
        "accountRelation": { "type": "list" },
        "schema": schema,
    })
}

/// Puts `events` under one Merkle root. Gives the transaction that must publish it, which differs
/// for each `salt`, and a time event for each event.
pub fn anchor(chain: &str, events: &[&Built], salt: u64) -> (Anchor, Vec<Built>) {
    let mut tops: Vec<Cid> = events.iter().map(|event| event.cid).collect();
    let mut levels: Vec<Vec<Block>> = Vec::new();
    while tops.len() > 1 || levels.is_empty() {
        let node = |pair: &[Cid]| block(DAG_CBOR, &vec![pair.first(), pair.get(1)]);
        let level: Vec<_> = tops.chunks(2).map(node).collect();
        tops = level.iter().map(|(cid, _)| *cid).collect();
        levels.push(level);
    }
    let root = tops.first().copied().unwrap_or_default();
    let transaction: [u8; 32] = Keccak256::digest(format!("{root} {salt}")).into();
    let hash = Multihash::wrap(KECCAK_256, &transaction).unwrap_or_default();
    let hash = Cid::new_v1(ETHEREUM_TRANSACTION, hash);
    let proof =
        ipld!({ "root": root, "txHash": hash, "txType": TRANSACTION_TYPE, "chainId": chain });
    let proof = block(DAG_CBOR, &proof);

    let time_event = |(place, event): (usize, &&Built)| {
        let heights = (0..levels.len()).rev();
        let path: Vec<_> = heights.clone().map(|up| (place >> up & 1).to_string()).collect();
        let (id, prev, path) = (event.stream.cid, event.cid, path.join("/"));
        let own =
            block(DAG_CBOR, &ipld!({ "id": id, "prev": prev, "proof": proof.0, "path": path }));
        let cid = own.0;
        let nodes = heights.map(|up| levels[up][place >> (up + 1)].clone());
        let blocks: Vec<_> = [own, proof.clone()].into_iter().chain(nodes).collect();
        Built { cid, stream: event.stream, car: car(cid, &blocks) }
    };
    let times = events.iter().enumerate().map(time_event).collect();
    (Anchor { chain: chain.to_owned(), transaction, root }, times)
}

fn to_ipld(value: &Value) -> Ipld {
    match value {
        Value::Null => Ipld::Null,
        Value::Bool(value) => Ipld::Bool(*value),
        Value::Number(number) => (number.as_i128().map(Ipld::Integer))
            .unwrap_or_else(|| Ipld::Float(number.as_f64().unwrap_or_default())),
        Value::String(text) => Ipld::String(text.clone()),
        Value::Array(items) => Ipld::List(items.iter().map(to_ipld).collect()),
        Value::Object(all) => Ipld::Map(all.iter().map(|(k, v)| (k.clone(), to_ipld(v))).collect()),
    }
}
