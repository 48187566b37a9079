//! The content-defined tree that holds bodies, lineage and indexes.
//!
//! Where a node ends depends only on its own children's hashes, so the same leaves always give the
//! same tree, and an edit disturbs only its own path. Leaves are level 0 and all at one depth. Each
//! entry carries a summary of what lies beneath it, which is checked on the way down.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use cullet_store::Cid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::block::tag;
use crate::error::{Error, Result, require};
use crate::io::{Io, Out, decode};

const MIN_CHILDREN: usize = 16;
const MAX_CHILDREN: usize = 256;
/// From the minimum on, one child in this many ends its node: 64 children on average.
const END_ODDS: u32 = 48;
/// Sixteen children a node reach 2^64 leaves by this level.
const MAX_LEVEL: u8 = 16;
/// A walk that has entered this many nodes is passing through, and leaves no more in the cache.
const CACHED_PER_WALK: u32 = 64;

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

struct Frame<S> {
    node: Arc<Node<S>>,
    index: usize,
    start: u64,
}

/// Where a [`Walk`] stands.
pub(crate) struct Stop<'a, S> {
    pub entry: &'a Entry<S>,
    pub level: u8,
    /// The items beneath `entry`, numbered from the start of the tree.
    pub items: Range<u64>,
}

/// A depth-first cursor that may pass over whole subtrees.
pub(crate) struct Walk<S> {
    frames: Vec<Frame<S>>,
    /// How many nodes [`Walk::leaf`] has entered.
    entered: u32,
}

impl<S: Summary> Walk<S> {
    pub fn new(tree: &Tree<S>) -> Self {
        let mut frames = Vec::with_capacity(tree.level.into());
        frames.push(Frame { node: tree.clone(), index: 0, start: 0 });
        Walk { frames, entered: 0 }
    }

    /// Goes down to a leaf. `choose` gets each node and the count before it, and names a child; a
    /// number past the last child ends the walk.
    pub fn descend(
        io: Io<'_>,
        tree: &Tree<S>,
        mut choose: impl FnMut(&Node<S>, u64) -> usize,
    ) -> Result<Self> {
        let mut walk = Walk::new(tree);
        while let Some(frame) = walk.frames.last_mut() {
            frame.index = choose(&frame.node, frame.start);
            if frame.index >= frame.node.children.len() {
                walk.frames.clear();
            } else if frame.node.level == 1 {
                break;
            } else {
                walk.enter(io)?;
            }
        }
        Ok(walk)
    }

    /// Stands on the leaf in which `item` ends.
    pub fn seek(io: Io<'_>, tree: &Tree<S>, item: u64) -> Result<Self> {
        Self::descend(io, tree, |node, start| node.ends.partition_point(|end| start + end <= item))
    }

    /// Stands on the first leaf or subtree that holds any part of `item`. An item may span leaves,
    /// and is counted in the last of them.
    pub fn seek_start(io: Io<'_>, tree: &Tree<S>, item: u64) -> Result<Self> {
        let Some(before) = item.checked_sub(1) else { return Ok(Walk::new(tree)) };
        let mut walk = Self::seek(io, tree, before)?;
        if walk.stop().is_some_and(|stop| stop.items.end == item) {
            walk.pass();
        }
        Ok(walk)
    }

    pub fn stop(&self) -> Option<Stop<'_, S>> {
        let Frame { node, index, start } = self.frames.last()?;
        let entry = node.children.get(*index)?;
        let items = start + node.start_of(*index)..start + node.ends[*index];
        Some(Stop { entry, level: node.level - 1, items })
    }

    /// Moves past the present leaf or subtree.
    pub fn pass(&mut self) {
        while let Some(frame) = self.frames.last_mut() {
            frame.index += 1;
            if frame.index < frame.node.children.len() {
                return;
            }
            self.frames.pop();
        }
    }

    /// Moves to the first child of the present subtree.
    pub fn enter(&mut self, io: Io<'_>) -> Result<()> {
        if let Some(stop) = self.stop() {
            let node = Node::beneath(io, stop.entry, stop.level)?;
            self.frames.push(Frame { node, index: 0, start: stop.items.start });
        }
        Ok(())
    }

    /// Goes down to the first leaf of the present subtree, and stays on it.
    pub fn leaf(&mut self, io: Io<'_>) -> Result<Option<Stop<'_, S>>> {
        while let Some(Stop { entry, level, items }) = self.stop().filter(|stop| stop.level > 0) {
            let node = match level == 1 && self.entered >= CACHED_PER_WALK {
                true => Arc::new(S::read_node(io, S::node_cid(entry))?).standing_for(entry, level),
                false => Node::beneath(io, entry, level),
            }?;
            self.frames.push(Frame { node, index: 0, start: items.start });
            self.entered = self.entered.saturating_add(1);
        }
        Ok(self.stop())
    }
}

/// Builds a tree from left to right, holding one open node per level.
pub(crate) struct Builder<'a, S> {
    pub out: Out<'a>,
    /// `open[n]` holds entries of level `n`.
    open: Vec<Vec<Entry<S>>>,
}

impl<'a, S: Summary> Builder<'a, S> {
    pub fn new(out: Out<'a>) -> Self {
        Builder { out, open: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn push_leaf(&mut self, leaf: Entry<S>) -> Result<()> {
        self.push(0, leaf)
    }

    fn push(&mut self, level: usize, entry: Entry<S>) -> Result<()> {
        if self.open.len() <= level {
            self.open.resize_with(level + 1, Vec::new);
        }
        let digest = entry.cid.hash().digest().first_chunk().copied().unwrap_or_default();
        let open = &mut self.open[level];
        open.push(entry);
        let chosen = open.len() >= MIN_CHILDREN && u32::from_be_bytes(digest) % END_ODDS == 0;
        if chosen || open.len() == MAX_CHILDREN { self.close(level) } else { Ok(()) }
    }

    fn close(&mut self, level: usize) -> Result<()> {
        let children = mem::take(&mut self.open[level]);
        let node = S::write_node(self.out, level as u8 + 1, children)?;
        self.push(level + 1, node)
    }

    /// Whether a whole subtree of `level` would start a node of its own here, as it did before.
    fn is_aligned(&self, level: u8) -> bool {
        self.open.iter().take(level.into()).all(Vec::is_empty)
    }

    pub fn finish(self) -> Result<Tree<S>> {
        Node::open(self.out.io, S::node_cid(&self.into_root()?))
    }

    /// The root is the lowest node that spans every leaf; a tree with no leaves is an empty node.
    pub fn into_root(mut self) -> Result<Entry<S>> {
        let mut level = 0;
        Ok(loop {
            match self.open.get(level..).unwrap_or_default() {
                [] => break S::write_node(self.out, 1, Vec::new())?,
                [top] if level > 0 && top.len() == 1 => break top[0].clone(),
                [open, ..] if open.is_empty() => {}
                _ => self.close(level)?,
            }
            level += 1;
        })
    }
}

/// A writer that cuts items into leaves, and so can take over parts of older trees.
pub(crate) trait Splice<'a, S: Summary> {
    fn builder(&mut self) -> &mut Builder<'a, S>;

    /// Whether no item waits for its leaf to be cut.
    fn is_between_leaves(&self) -> bool;

    /// Writes again the `items` of `leaf`, numbered within it.
    fn copy_from_leaf(&mut self, leaf: &Entry<S>, items: Range<u64>) -> Result<()>;

    /// Adds `items` of `tree` as if each were written anew, but reuses every subtree that would
    /// come out the same.
    fn copy(&mut self, tree: &Tree<S>, items: Range<u64>) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let io = self.builder().out.io;
        let mut walk = Walk::seek_start(io, tree, items.start)?;
        while let Some(Stop { entry, level, items: held }) = walk.stop()
            && held.start < items.end
        {
            // The last item is never in a reused subtree: where its leaf and nodes end may depend
            // on what follows, or on nothing having followed.
            let inside = items.start <= held.start && held.end < items.end;
            if inside && self.is_between_leaves() && self.builder().is_aligned(level) {
                self.builder().push(level.into(), entry.clone())?;
            } else if level > 0 {
                walk.enter(io)?;
                continue;
            } else {
                let from = items.start.saturating_sub(held.start);
                self.copy_from_leaf(entry, from..items.end.min(held.end) - held.start)?;
            }
            walk.pass();
        }
        Ok(())
    }
}

/// A summary whose nodes are plain DAG-CBOR.
pub(crate) trait CborSummary:
    Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    fn items(&self) -> u64;

    /// The summary of `self` followed by `next`; `None` if they cannot follow one another.
    fn then(&self, next: &Self) -> Option<Self>;
}

tag!(NodeTag = "cullet/node/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CborNode<S> {
    #[serde(rename = "type")]
    tag: NodeTag,
    level: u8,
    children: Vec<(Cid, S)>,
}

impl<S: CborSummary> CborNode<S> {
    fn entry(&self, cid: Cid) -> Result<Entry<S>> {
        let sum = self.children.iter().try_fold(S::default(), |sum, (_, next)| sum.then(next));
        let summary = sum.ok_or_else(|| Error::invalid(&cid, "its children do not add up"))?;
        Ok(Entry { cid, summary })
    }
}

impl<S: CborSummary> Summary for S {
    fn count(&self) -> u64 {
        self.items()
    }

    fn write_node(out: Out<'_>, level: u8, children: Vec<Entry<S>>) -> Result<Entry<S>> {
        let children = children.into_iter().map(|child| (child.cid, child.summary)).collect();
        let node = CborNode { tag: NodeTag::V1, level, children };
        node.entry(out.save(&node)?)
    }

    fn read_node(io: Io<'_>, cid: &Cid) -> Result<Node<S>> {
        let node: CborNode<S> = decode(cid, &io.read(cid)?)?;
        let own = node.entry(*cid)?;
        let children = node.children.into_iter().map(|(cid, summary)| Entry { cid, summary });
        Node::new(node.level, own, children.collect())
    }
}
