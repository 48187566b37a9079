//! Follows a path through DAG-CBOR, DAG-JSON and UnixFS directories.

use bytes::Bytes;
use cid::Cid;
use ipld_core::ipld::Ipld;

use super::unixfs::Node;
use super::value::decode;
use crate::codec::{DAG_CBOR, DAG_JSON};
use crate::{Blocks, Error, Result};

/// Where a path leads.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The blocks that it passed through, from its root on, without the last.
    pub proof: Vec<Cid>,
    /// The block in which it ends.
    pub cid: Cid,
    /// That block's bytes.
    pub block: Bytes,
    /// The value at its end, if that is inside the block and not the block itself.
    pub inner: Option<Ipld>,
}

impl Resolved {
    /// The empty path from a block that is at hand.
    pub fn root(cid: Cid, block: Bytes) -> Resolved {
        Resolved { proof: Vec::new(), cid, block, inner: None }
    }

    /// The value at the path's end.
    pub fn into_value(self) -> Result<Ipld> {
        self.inner.map_or_else(|| decode(self.cid.codec(), &self.block), Ok)
    }

    /// What the path's end is to UnixFS.
    pub fn node(&self) -> Result<Node> {
        Node::decode(self.cid.codec(), self.block.clone())
    }

    fn child(&mut self, segment: &str) -> Result<Option<Ipld>> {
        let parent = match (self.inner.take(), self.cid.codec()) {
            (Some(inner), _) => inner,
            (None, codec @ (DAG_CBOR | DAG_JSON)) => decode(codec, &self.block)?,
            (None, _) => {
                return match self.node()? {
                    Node::Directory(entries) => {
                        let entry = entries.into_iter().find(|entry| entry.name == segment);
                        Ok(entry.map(|entry| Ipld::Link(entry.cid)))
                    }
                    Node::Shard(_) => Err(Error::Sharded { cid: self.cid }),
                    Node::File { .. } | Node::Other => Ok(None),
                };
            }
        };
        Ok(match parent {
            Ipld::Map(mut map) => map.remove(segment),
            Ipld::List(list) => segment.parse().ok().and_then(|index| list.into_iter().nth(index)),
            _ => None,
        })
    }
}

/// Follows `segments`, which are map keys, list indexes and names in directories, from `root`.
pub fn resolve(blocks: &dyn Blocks, root: &Cid, segments: &[impl AsRef<str>]) -> Result<Resolved> {
    let mut at = Resolved::root(*root, blocks.get(root)?);
    for segment in segments.iter().map(AsRef::as_ref) {
        match at.child(segment)? {
            Some(Ipld::Link(cid)) => {
                at.proof.push(std::mem::replace(&mut at.cid, cid));
                at.block = blocks.get(&cid)?;
            }
            Some(value) => at.inner = Some(value),
            None => return Err(Error::NoSuchPath { cid: Box::new(at.cid), name: segment.into() }),
        }
    }
    Ok(at)
}
