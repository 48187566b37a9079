//! Makes a tree from leaves, and from parts of older trees.

use std::mem;
use std::ops::Range;

use super::walk::{Stop, Walk};
use super::{Entry, MAX_CHILDREN, Node, Summary, Tree};
use crate::error::Result;
use crate::io::Out;

const MIN_CHILDREN: usize = 16;
/// From the minimum on, one child in this many ends its node: 64 children on average.
const END_ODDS: u32 = 48;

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
