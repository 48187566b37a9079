//! The IPLD codecs whose links the store can follow.

use std::fmt::Display;

use bytes::Bytes;
use cid::Cid;
use ipld_core::codec::Links;
use ipld_core::ipld::Ipld;
use ipld_dagpb::PbNode;
use serde_ipld_dagcbor::codec::DagCborCodec;
use serde_ipld_dagjson::codec::DagJsonCodec;

use crate::{Error, Result};

/// Plain bytes, with no links.
pub const RAW: u64 = 0x55;
/// Protocol buffer nodes, as UnixFS uses.
pub const DAG_PB: u64 = 0x70;
/// Canonical CBOR with links.
pub const DAG_CBOR: u64 = 0x71;
/// Canonical JSON with links.
pub const DAG_JSON: u64 = 0x0129;

const PLAIN_CBOR: u64 = 0x51;
const PLAIN_JSON: u64 = 0x0200;

/// The codec called `name`: raw, dag-pb, dag-cbor or dag-json.
pub fn from_name(name: &str) -> Result<u64> {
    let known = [("raw", RAW), ("dag-pb", DAG_PB), ("dag-cbor", DAG_CBOR), ("dag-json", DAG_JSON)];
    let unknown =
        || Error::InvalidName { given: name.into(), expected: "raw, dag-pb, dag-cbor or dag-json" };
    known.into_iter().find(|(known, _)| *known == name).map(|(_, codec)| codec).ok_or_else(unknown)
}

/// Whether blocks of this codec are known to hold no links.
pub fn is_leaf(codec: u64) -> bool {
    matches!(codec, RAW | PLAIN_CBOR | PLAIN_JSON)
}

/// The links of `block`, in their encoded order.
pub fn links(codec: u64, block: &[u8]) -> Result<Vec<Cid>> {
    match codec {
        _ if is_leaf(codec) => Ok(Vec::new()),
        DAG_PB => {
            let mut links = Vec::new();
            ipld_dagpb::links(block, &mut links).map_err(invalid("dag-pb"))?;
            Ok(links)
        }
        DAG_CBOR => Ok(DagCborCodec::links(block).map_err(invalid("dag-cbor"))?.collect()),
        DAG_JSON => Ok(DagJsonCodec::links(block).map_err(invalid("dag-json"))?.collect()),
        _ => Err(Error::UnsupportedCodec { codec }),
    }
}

/// Refuses a block unless all of it is one value of its codec. [`links`] reads only what it needs.
pub fn check(codec: u64, block: &[u8]) -> Result<()> {
    match codec {
        _ if is_leaf(codec) => Ok(()),
        DAG_PB => {
            let node =
                PbNode::from_bytes(Bytes::copy_from_slice(block)).map_err(invalid("dag-pb"))?;
            // The decoder passes over unknown and repeated fields, which the encoder then leaves out.
            let is_all = node.into_bytes().len() == block.len();
            is_all
                .then_some(())
                .ok_or_else(|| invalid("dag-pb")("it holds more than links and data"))
        }
        DAG_CBOR => (serde_ipld_dagcbor::from_slice::<Ipld>(block).map(drop))
            .map_err(|_| invalid("dag-cbor")("it is not exactly one well-formed value")),
        DAG_JSON => {
            serde_ipld_dagjson::from_slice::<Ipld>(block).map(drop).map_err(invalid("dag-json"))
        }
        _ => Err(Error::UnsupportedCodec { codec }),
    }
}

pub(crate) fn invalid<E: Display>(codec: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::InvalidBlock { codec, reason: cause.to_string() }
}
