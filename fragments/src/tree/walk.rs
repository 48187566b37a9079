//! Reads a tree in order, from any place.

use std::ops::Range;
use std::sync::Arc;

use super::{Entry, Node, Summary, Tree};
use crate::error::Result;
use crate::io::Io;

/// A walk that has entered this many nodes is passing through, and leaves no more in the cache.
const CACHED_PER_WALK: u32 = 64;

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
    /// How many nodes it has entered.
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
        if let Some(Stop { entry, level, items }) = self.stop() {
            let node = match level == 1 && self.entered >= CACHED_PER_WALK {
                true => Arc::new(S::read_node(io, S::node_cid(entry))?).standing_for(entry, level),
                false => Node::beneath(io, entry, level),
            }?;
            self.frames.push(Frame { node, index: 0, start: items.start });
            self.entered = self.entered.saturating_add(1);
        }
        Ok(())
    }

    /// Goes down to the first leaf of the present subtree, and stays on it.
    pub fn leaf(&mut self, io: Io<'_>) -> Result<Option<Stop<'_, S>>> {
        while self.stop().is_some_and(|stop| stop.level > 0) {
            self.enter(io)?;
        }
        Ok(self.stop())
    }
}
