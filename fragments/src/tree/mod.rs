//! The content-defined tree that holds bodies, lineage and indexes.
//!
//! Where a node ends depends only on its own children's hashes, so the same leaves always give the
//! same tree, and an edit disturbs only its own path. Leaves are level 0 and all at one depth. Each
//! entry carries a summary of what lies beneath it, which is checked on the way down.

mod build;
mod cbor;
mod walk;

use std::sync::Arc;

use cullet_store::Cid;

pub(crate) use self::build::{Builder, Splice};
pub(crate) use self::cbor::CborSummary;
pub(crate) use self::walk::Walk;
use crate::error::{Result, require};
use crate::io::{Io, Out};

const MAX_CHILDREN: usize = 256;
/// Sixteen children a node reach 2^64 leaves by this level.
const MAX_LEVEL: u8 = 16;

/// What one kind of tree knows of each subtree, and how it spells its nodes.
pub(crate) trait Summary: Clone + PartialEq + Send + Sync + 'static {
    /// How many items lie beneath: the measure by which the tree is addressed.
    fn count(&self) -> u64;

    /// The block that [`Summary::read_node`] starts from.
    fn node_cid(entry: &Entry<Self>) -> &Cid {
        &entry.cid
    }

    fn write_node(out: Out<'_>, level: u8, children: Vec<Entry<Self>>) -> Result<Entry<Self>>;

    fn read_node(io: Io<'_>, cid: &Cid) -> Result<Node<Self>>;
}

/// A leaf or a subtree.
#[derive(Clone, PartialEq, Debug)]
pub(crate) struct Entry<S> {
    pub cid: Cid,
    pub summary: S,
}

pub(crate) struct Node<S> {
    pub level: u8,
    /// This node as its parent must describe it.
    pub own: Entry<S>,
    pub children: Vec<Entry<S>>,
    /// The count up to and including each child.
    ends: Vec<u64>,
}

impl<S: Summary> Node<S> {
    /// `own` is the sum of `children`, which the caller has checked for overflow.
    pub fn new(level: u8, own: Entry<S>, children: Vec<Entry<S>>) -> Result<Self> {
        let fits = (1..=MAX_LEVEL).contains(&level) && children.len() <= MAX_CHILDREN;
        require(fits, S::node_cid(&own), "the tree node is too high or too wide")?;
        let running = |total: &mut u64, child: &Entry<S>| {
            *total += child.summary.count();
            Some(*total)
        };
        let ends = children.iter().scan(0, running).collect();
        Ok(Node { level, own, children, ends })
    }

    /// The root of a tree is an ordinary node, so this opens a whole tree.
    pub fn open(io: Io<'_>, cid: &Cid) -> Result<Arc<Self>> {
        io.cached(cid, || {
            let node = S::read_node(io, cid)?;
            let memory = (size_of::<Entry<S>>() + 8) * node.children.len();
            Ok((node, memory))
        })
    }

    pub fn count(&self) -> u64 {
        self.own.summary.count()
    }

    /// The node that `entry`, at `level`, stands for.
    pub fn beneath(io: Io<'_>, entry: &Entry<S>, level: u8) -> Result<Arc<Self>> {
        Self::open(io, S::node_cid(entry))?.standing_for(entry, level)
    }

    fn standing_for(self: Arc<Self>, entry: &Entry<S>, level: u8) -> Result<Arc<Self>> {
        let agrees = self.level == level && self.own == *entry && !self.children.is_empty();
        require(agrees, S::node_cid(entry), "the tree node is not what its parent says of it")?;
        Ok(self)
    }

    /// The count that lies before child `index`.
    pub fn start_of(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

/// A whole tree: its root node.
pub(crate) type Tree<S> = Arc<Node<S>>;
