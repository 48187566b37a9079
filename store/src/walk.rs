//! Walks a DAG by its IPLD links.

use std::collections::HashSet;

use cid::Cid;

use crate::{Blocks, Result, codec};

/// The CIDs of a DAG in depth-first order, each once. Leaves are not read.
pub(crate) struct Walk<'a> {
    blocks: &'a dyn Blocks,
    stack: Vec<Cid>,
    seen: HashSet<[u8; 32]>,
    repeats: bool,
    block: Vec<u8>,
}

impl<'a> Walk<'a> {
    pub fn new(blocks: &'a dyn Blocks, roots: &[Cid]) -> Walk<'a> {
        let stack = roots.iter().rev().copied().collect();
        Walk { blocks, stack, seen: HashSet::new(), repeats: false, block: Vec::new() }
    }

    /// With `repeats`, a block comes each time that it is reached.
    pub fn with_repeats(self, repeats: bool) -> Walk<'a> {
        Walk { repeats, ..self }
    }

    /// The next CID with its block, which is read even if it is a leaf.
    pub fn next_block(&mut self) -> Result<Option<(Cid, &[u8])>> {
        let Some(cid) = self.next()? else { return Ok(None) };
        if codec::is_leaf(cid.codec()) {
            self.block.clear();
            self.blocks.read_into(&cid, &mut self.block)?;
        }
        Ok(Some((cid, &self.block)))
    }

    pub fn next(&mut self) -> Result<Option<Cid>> {
        while let Some(cid) = self.stack.pop() {
            if !self.repeats && !self.seen.insert(short_name(&cid)) {
                continue;
            }
            if !codec::is_leaf(cid.codec()) {
                self.block.clear();
                self.blocks.read_into(&cid, &mut self.block)?;
                self.stack.extend(codec::links(cid.codec(), &self.block)?.into_iter().rev());
            }
            return Ok(Some(cid));
        }
        Ok(None)
    }
}

/// Stands for a CID in a set, in a third of the room.
pub(crate) fn short_name(cid: &Cid) -> [u8; 32] {
    blake3::hash(&cid.to_bytes()).into()
}
