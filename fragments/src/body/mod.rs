//! A body: canonical rows as a UnixFS file, with the offset index that mirrors it node for node.
//!
//! A *record* is a row or the CSV header. Opaque bytes have no rows, and count one record a leaf.

mod cut;
mod join;
mod read;
mod write;

use cullet_store::dag::unixfs;
use cullet_store::{Cid, codec};
use serde::{Deserialize, Serialize};

pub(crate) use cut::{Cutter, Leaf};
pub(crate) use join::join;
pub(crate) use read::{Piece, PieceReader, RecordReader, scan};
pub(crate) use write::{BodyWriter, ParallelWriter};

use crate::block::{Mention, tag};
use crate::error::{Error, Result, require};
use crate::io::{Io, Out, decode};
use crate::tree::{Entry, Node, Summary, Tree};

pub(crate) type Body = Tree<Extent>;

/// What lies beneath one link of a body.
#[derive(Clone, PartialEq, Debug)]
pub(crate) struct Extent {
    /// Records that end here.
    pub records: u64,
    pub bytes: u64,
    /// The size of every block beneath, which UnixFS links carry.
    dag_bytes: u64,
    /// The matching node of the offset index; a leaf has none.
    offsets: Option<Box<Cid>>,
}

impl Extent {
    pub fn leaf(cid: Cid, records: u64, bytes: usize) -> Entry<Extent> {
        let bytes = bytes as u64;
        Entry { cid, summary: Extent { records, bytes, dag_bytes: bytes, offsets: None } }
    }

    /// Whether this leaf may be a part of a row that spans several.
    pub fn may_be_part_of_a_row(&self) -> bool {
        self.records <= 1 && self.bytes >= cut::LONG_ROW as u64
    }

    /// The entry for a node whose UnixFS block is `file`, `length` bytes long.
    fn node(
        file: Cid,
        length: usize,
        offsets: Cid,
        children: &[Entry<Extent>],
    ) -> Result<Entry<Extent>> {
        let sum = |start: usize, field: fn(&Extent) -> u64| {
            let add = |sum: u64, child: &Entry<Extent>| sum.checked_add(field(&child.summary));
            let sum = children.iter().try_fold(start as u64, add);
            sum.ok_or_else(|| Error::invalid(&offsets, "its sizes overflow"))
        };
        let summary = Extent {
            records: sum(0, |extent| extent.records)?,
            bytes: sum(0, |extent| extent.bytes)?,
            dag_bytes: sum(length, |extent| extent.dag_bytes)?,
            offsets: Some(Box::new(offsets)),
        };
        Ok(Entry { cid: file, summary })
    }
}

/// The root of a body's offset index, from which the body itself is opened.
pub(crate) fn offsets_root(body: &Body) -> Cid {
    *Extent::node_cid(&body.own)
}

/// Opens the body `file` through its offset index.
pub(crate) fn open(io: Io<'_>, file: &Cid, offsets: &Cid) -> Result<Body> {
    let body = Node::<Extent>::open(io, offsets)?;
    require(body.own.cid == *file, offsets, "the offset index belongs to another body")?;
    Ok(body)
}

tag!(OffsetsTag = "cullet/offsets/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OffsetsNode {
    #[serde(rename = "type")]
    tag: OffsetsTag,
    level: u8,
    /// The UnixFS node whose links `records` counts.
    body: Mention,
    records: Vec<u64>,
    /// Empty just above the leaves.
    children: Vec<Cid>,
}

/// The body's node that `block` mirrors, if it is a node of an offset index.
pub(crate) fn mirrored_node(cid: &Cid, block: &[u8]) -> Option<Cid> {
    let is_cbor = cid.codec() == codec::DAG_CBOR;
    let node = is_cbor.then(|| serde_ipld_dagcbor::from_slice::<OffsetsNode>(block).ok())??;
    Some(node.body.0)
}

impl Summary for Extent {
    fn count(&self) -> u64 {
        self.records
    }

    fn node_cid(entry: &Entry<Self>) -> &Cid {
        entry.summary.offsets.as_deref().unwrap_or(&entry.cid)
    }

    fn write_node(out: Out<'_>, level: u8, children: Vec<Entry<Self>>) -> Result<Entry<Self>> {
        let link = |Entry { cid, summary }: &Entry<Self>| unixfs::Link {
            cid: *cid,
            bytes: summary.bytes,
            dag_bytes: summary.dag_bytes,
        };
        let block = unixfs::encode(&children.iter().map(link).collect::<Vec<_>>());
        let file = out.put(codec::DAG_PB, &block)?;
        let offsets = out.save(&OffsetsNode {
            tag: OffsetsTag::V1,
            level,
            body: Mention(file),
            records: children.iter().map(|child| child.summary.records).collect(),
            children: children
                .iter()
                .filter_map(|c| c.summary.offsets.as_deref().copied())
                .collect(),
        })?;
        Extent::node(file, block.len(), offsets, &children)
    }

    fn read_node(io: Io<'_>, cid: &Cid) -> Result<Node<Self>> {
        let node: OffsetsNode = decode(cid, &io.read(cid)?)?;
        let file = node.body.0;
        let block = io.read(&file)?;
        let length = block.len();
        let links = unixfs::decode(&block).filter(|_| file.codec() == codec::DAG_PB);
        let links = links.ok_or_else(|| Error::invalid(&file, "it is not a UnixFS file node"))?;
        let (subtrees, codec) =
            if node.level > 1 { (links.len(), codec::DAG_PB) } else { (0, codec::RAW) };
        let mirrors = node.records.len() == links.len()
            && node.children.len() == subtrees
            && links.iter().all(|link| link.cid.codec() == codec);
        require(mirrors, cid, "the offset index does not mirror the body")?;
        let mut subtrees = node.children.into_iter().map(Box::new);
        let child = |(link, records): (unixfs::Link, u64)| {
            let unixfs::Link { cid, bytes, dag_bytes } = link;
            Entry { cid, summary: Extent { records, bytes, dag_bytes, offsets: subtrees.next() } }
        };
        let children: Vec<_> = links.into_iter().zip(node.records).map(child).collect();
        Node::new(node.level, Extent::node(file, length, *cid, &children)?, children)
    }
}
