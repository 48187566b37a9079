//! The tree of slots that lists a version's row ids in order.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::block::tag;
use crate::error::{Result, require};
use crate::io::{Io, Out};
use crate::runs::MAX_NUMBER;
use crate::tree::{Builder, CborSummary, Entry, Node, Splice, Tree, Walk};

const MIN_SPANS: usize = 32;
const MAX_SPANS: usize = 512;
const END_ODDS: u64 = 64;

pub(crate) type Order = Tree<Slots>;

/// Consecutive slots: rows with consecutive ids from the one given, or a gap where rows once were.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span(pub Option<u64>, pub u64);

impl Span {
    fn slots(self) -> Slots {
        Slots(self.1, if self.0.is_some() { self.1 } else { 0 })
    }

    /// The id that would continue this span.
    fn end(self) -> Option<u64> {
        self.0.map(|id| id.saturating_add(self.1))
    }
}

/// How many slots lie beneath, and how many of them hold rows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slots(u64, u64);

impl Slots {
    pub fn rows(&self) -> u64 {
        self.1
    }
}

impl CborSummary for Slots {
    fn items(&self) -> u64 {
        self.0
    }

    fn then(&self, next: &Self) -> Option<Self> {
        let slots = self.0.checked_add(next.0).filter(|slots| *slots <= MAX_NUMBER)?;
        (next.0 > 0 && next.1 <= next.0).then(|| Slots(slots, self.1 + next.1))
    }
}

tag!(OrderTag = "cullet/order/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OrderLeaf {
    #[serde(rename = "type")]
    tag: OrderTag,
    spans: Vec<Span>,
}

impl OrderLeaf {
    fn summary(&self) -> Option<Slots> {
        self.spans.iter().try_fold(Slots::default(), |sum, span| {
            span.end().is_none_or(|end| end <= MAX_NUMBER).then(|| sum.then(&span.slots()))?
        })
    }

    fn read(io: Io<'_>, entry: &Entry<Slots>) -> Result<Arc<Self>> {
        let leaf = io.load::<Self>(&entry.cid)?;
        let agrees = leaf.summary().as_ref() == Some(&entry.summary);
        require(agrees, &entry.cid, "the lineage leaf is not what its parent says of it")?;
        Ok(leaf)
    }
}

/// The span that holds `target` by `measure`, how far into it that is, and the rows before it.
fn find(
    io: Io<'_>,
    order: &Order,
    mut target: u64,
    measure: fn(&Slots) -> u64,
) -> Result<Option<(Span, u64, u64)>> {
    let mut rows_before = 0;
    let mut holds = |slots: &Slots| {
        let Some(left) = target.checked_sub(measure(slots)) else { return true };
        target = left;
        rows_before += slots.rows();
        false
    };
    let choose = |node: &Node<Slots>, _| {
        node.children.iter().position(|child| holds(&child.summary)).unwrap_or(usize::MAX)
    };
    let walk = Walk::descend(io, order, choose)?;
    let Some(stop) = walk.stop() else { return Ok(None) };
    let span =
        OrderLeaf::read(io, stop.entry)?.spans.iter().copied().find(|span| holds(&span.slots()));
    Ok(span.map(|span| (span, target, rows_before)))
}

/// The id and position of the row in `slot`.
pub(super) fn at_slot(io: Io<'_>, order: &Order, slot: u64) -> Result<Option<(u64, u64)>> {
    let found = find(io, order, slot, Slots::items)?;
    Ok(found.and_then(|(span, offset, before)| Some((span.0? + offset, before + offset))))
}

/// The id of the row at `position`, and how many rows its span has from there on.
pub(super) fn at_position(io: Io<'_>, order: &Order, position: u64) -> Result<Option<(u64, u64)>> {
    let found = find(io, order, position, Slots::rows)?;
    Ok(found.and_then(|(span, offset, _)| Some((span.0? + offset, span.1 - offset))))
}

pub(crate) struct OrderWriter<'a> {
    builder: Builder<'a, Slots>,
    open: Vec<Span>,
}

impl<'a> OrderWriter<'a> {
    pub fn new(out: Out<'a>) -> Self {
        OrderWriter { builder: Builder::new(out), open: Vec::new() }
    }

    pub fn push(&mut self, span: Span) -> Result<()> {
        match self.open.last_mut() {
            _ if span.1 == 0 => return Ok(()),
            Some(last) if last.end() == span.0 => last.1 += span.1,
            _ => self.open.push(span),
        }
        let chosen =
            span.end().is_some_and(|end| xxh3_64(&end.to_be_bytes()).is_multiple_of(END_ODDS));
        if (chosen && self.open.len() >= MIN_SPANS) || self.open.len() == MAX_SPANS {
            self.cut()?;
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        let leaf = OrderLeaf { tag: OrderTag::V1, spans: mem::take(&mut self.open) };
        let summary = leaf.summary().unwrap_or_default();
        self.builder.push_leaf(Entry { cid: self.builder.out.save(&leaf)?, summary })
    }

    pub fn finish(mut self) -> Result<Cid> {
        self.cut()?;
        Ok(self.builder.finish()?.own.cid)
    }
}

impl<'a> Splice<'a, Slots> for OrderWriter<'a> {
    fn builder(&mut self) -> &mut Builder<'a, Slots> {
        &mut self.builder
    }

    fn is_between_leaves(&self) -> bool {
        self.open.is_empty()
    }

    fn copy_from_leaf(&mut self, leaf: &Entry<Slots>, slots: Range<u64>) -> Result<()> {
        let mut start = 0;
        for Span(id, count) in &OrderLeaf::read(self.builder.out.io, leaf)?.spans {
            let (from, to) = (slots.start.max(start), slots.end.min(start + count));
            if from < to {
                self.push(Span(id.map(|id| id + from - start), to - from))?;
            }
            start += count;
        }
        Ok(())
    }
}
