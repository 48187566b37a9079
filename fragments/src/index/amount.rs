//! The tree that holds an index's files, pages and runs: leaves that are addressed by a count.

use std::ops::Range;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::io::Io;
use crate::tree::{CborSummary, Entry, Node, Tree, Walk};

/// How many items lie beneath, and how many bytes they take.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Amount(pub u64, pub u64);

impl CborSummary for Amount {
    fn items(&self) -> u64 {
        self.0
    }

    fn then(&self, next: &Self) -> Option<Self> {
        let sum = Amount(self.0.checked_add(next.0)?, self.1.checked_add(next.1)?);
        (next.0 > 0).then_some(sum)
    }
}

pub(super) fn open(io: Io<'_>, root: &Cid) -> Result<Tree<Amount>> {
    Node::open(io, root)
}

/// The leaf that holds `item`, and the numbers of all its items.
pub(super) fn leaf_at(
    io: Io<'_>,
    tree: &Tree<Amount>,
    item: u64,
) -> Result<(Entry<Amount>, Range<u64>)> {
    let walk = Walk::seek(io, tree, item)?;
    let stop = walk.stop().ok_or_else(|| Error::invalid(&tree.own.cid, "the tree is too short"))?;
    Ok((stop.entry.clone(), stop.items))
}
