//! The set of blocks that collection must keep.

use std::collections::HashSet;

use bytes::Bytes;
use cid::Cid;

use crate::hash::Key;
use crate::walk::short_name;
use crate::{Blocks, Error, Pin, Result, codec};

/// Tells collection which blocks the roots refer to, since only their owner knows what they mean.
pub trait References {
    /// Marks every block that `roots` need: all the roots that are not pins, sorted by name. If
    /// roots move during a collection this is called again, with the same marks, the last time
    /// while no commit can happen. An error ends the collection.
    fn mark(&self, blocks: &dyn Blocks, roots: &[(String, Bytes)], marks: &mut Marks)
    -> Result<()>;
}

/// The ways in which a block with links was visited. Having kept a block says nothing of what it
/// links to, so each is remembered by itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Visit {
    Alone,
    WholeDag,
    PartialDag,
}

/// The blocks that collection must keep.
#[derive(Default)]
pub struct Marks {
    pub(super) keys: HashSet<Key>,
    visited: HashSet<([u8; 32], Visit)>,
}

impl Marks {
    /// Keeps one block, and returns whether that is news. For a block that can have links, only an
    /// earlier `keep` of the same CID counts, so a caller's own walk is never cut short.
    pub fn keep(&mut self, cid: &Cid) -> bool {
        self.visit(cid, Visit::Alone)
    }

    /// Keeps a block and all that its IPLD links lead to. Leaves are not read, and a DAG that was
    /// walked before is skipped. A missing or damaged block that may have links is an error.
    pub fn keep_dag(&mut self, blocks: &dyn Blocks, root: &Cid) -> Result<()> {
        self.walk(blocks, root, Visit::WholeDag)
    }

    /// Like [`Marks::keep_dag`], but passes over blocks that are missing or cannot be decoded.
    pub fn keep_partial_dag(&mut self, blocks: &dyn Blocks, root: &Cid) -> Result<()> {
        self.walk(blocks, root, Visit::PartialDag)
    }

    /// Whether the block is kept.
    pub fn contains(&self, cid: &Cid) -> bool {
        Key::of(cid).is_ok_and(|key| self.keys.contains(&key))
    }

    pub(super) fn keep_pinned(&mut self, blocks: &dyn Blocks, cid: &Cid, pin: Pin) -> Result<()> {
        self.keep(cid);
        match pin {
            Pin::Direct => Ok(()),
            Pin::Partial => self.keep_partial_dag(blocks, cid),
            Pin::Recursive => self.keep_dag(blocks, cid),
        }
    }

    fn visit(&mut self, cid: &Cid, how: Visit) -> bool {
        let new = Key::of(cid).is_ok_and(|key| self.keys.insert(key));
        if codec::is_leaf(cid.codec()) { new } else { self.visited.insert((short_name(cid), how)) }
    }

    fn walk(&mut self, blocks: &dyn Blocks, root: &Cid, how: Visit) -> Result<()> {
        let (mut stack, mut block) = (vec![*root], Vec::new());
        while let Some(cid) = stack.pop() {
            if !self.visit(&cid, how) || codec::is_leaf(cid.codec()) {
                continue;
            }
            block.clear();
            match blocks
                .read_into(&cid, &mut block)
                .and_then(|()| codec::links(cid.codec(), &block))
            {
                Ok(links) => stack.extend(links),
                Err(
                    Error::Missing { .. }
                    | Error::InvalidBlock { .. }
                    | Error::UnsupportedCodec { .. },
                ) if how == Visit::PartialDag => {
                    // It may have arrived by the time that this DAG is pinned again.
                    self.visited.remove(&(short_name(&cid), how));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
