//! Finds the rows that two bodies share from their trees alone, reading no leaf.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use cullet_store::Cid;

use crate::body::{Body, Extent};
use crate::error::Result;
use crate::io::Io;
use crate::tree::{Entry, Node};

/// Rows that have the same bytes on both sides.
#[derive(Clone, Copy)]
pub(crate) struct Shared {
    pub old: u64,
    pub new: u64,
    pub rows: u64,
}

struct Subtree {
    entry: Entry<Extent>,
    level: u8,
    start: u64,
}

impl Subtree {
    fn children(&self, io: Io<'_>) -> Result<Vec<Subtree>> {
        if self.entry.summary.bytes == 0 {
            return Ok(Vec::new());
        }
        let node = Node::beneath(io, &self.entry, self.level)?;
        let child = |(index, entry): (usize, &Entry<Extent>)| Subtree {
            entry: entry.clone(),
            level: self.level - 1,
            start: self.start + node.start_of(index),
        };
        Ok(node.children.iter().enumerate().map(child).collect())
    }

    /// Whether the first record that ends here may have begun before.
    fn may_start_mid_row(&self, io: Io<'_>) -> Result<bool> {
        let mut first = self.entry.clone();
        for level in (1..=self.level).rev() {
            first = Node::beneath(io, &first, level)?.children[0].clone();
        }
        Ok(first.summary.may_be_part_of_a_row())
    }
}

/// Pairs the subtrees of two sides as they arrive, so that only those without a twin are held.
#[derive(Default)]
struct Pairing {
    /// Each with its place in the order of arrival.
    unpaired: [HashMap<Cid, VecDeque<(u64, Subtree)>>; 2],
    arrivals: u64,
}

impl Pairing {
    /// The old and the new subtree, if the other side has the twin of this one.
    fn offer(&mut self, side: usize, subtree: Subtree) -> Option<[Subtree; 2]> {
        let cid = subtree.entry.cid;
        if let Some(twins) = self.unpaired[1 - side].get_mut(&cid)
            && let Some((_, twin)) = twins.pop_front_if(|(_, twin)| twin.entry == subtree.entry)
        {
            if twins.is_empty() {
                self.unpaired[1 - side].remove(&cid);
            }
            return Some(if side == 0 { [subtree, twin] } else { [twin, subtree] });
        }
        self.arrivals += 1;
        let alike = self.unpaired[side].entry(cid).or_insert_with(|| VecDeque::with_capacity(1));
        alike.push_back((self.arrivals, subtree));
        None
    }

    /// What is left of each side, in order.
    fn finish(self) -> [Vec<Subtree>; 2] {
        self.unpaired.map(|side| {
            let mut left: Vec<_> = side.into_values().flatten().collect();
            left.sort_unstable_by_key(|(arrival, _)| *arrival);
            left.into_iter().map(|(_, subtree)| subtree).collect()
        })
    }
}

/// Pairs equal subtrees, the highest first and each at most once.
pub(crate) fn shared_rows(io: Io<'_>, old: &Body, new: &Body, header: u64) -> Result<Vec<Shared>> {
    let root = |body: &Body| vec![Subtree { entry: body.own.clone(), level: body.level, start: 0 }];
    let mut sides = [root(old), root(new)];
    let mut shared: Vec<Shared> = Vec::new();
    let mut share = |[old, new]: [Subtree; 2]| {
        let skip = u64::from(old.start.min(new.start) < header || new.may_start_mid_row(io)?);
        let rows = new.entry.summary.records.saturating_sub(skip);
        if rows > 0 {
            let [old, new] = [old, new].map(|side| side.start + skip - header);
            match shared.last_mut() {
                Some(run) if (run.old + run.rows, run.new + run.rows) == (old, new) => {
                    run.rows += rows;
                }
                _ => shared.push(Shared { old, new, rows }),
            }
        }
        Ok::<_, crate::Error>(())
    };
    for level in (0..=old.level.max(new.level)).rev() {
        let mut pairing = Pairing::default();
        let mut waiting = sides.map(|side| side.into_iter().peekable());
        // The side that is behind goes next, so that twins mostly arrive close together.
        while let Some(side) = (0..2)
            .filter_map(|side| Some((waiting[side].peek()?.start, side)))
            .min()
            .map(|(_, side)| side)
            && let Some(subtree) = waiting[side].next()
        {
            let parts = if subtree.level > level { subtree.children(io)? } else { vec![subtree] };
            parts
                .into_iter()
                .filter_map(|part| pairing.offer(side, part))
                .try_for_each(&mut share)?;
        }
        sides = pairing.finish();
    }
    shared.sort_unstable_by_key(|shared| shared.new);
    Ok(shared)
}

/// The parts of `0..rows` that `covered` leaves out.
pub(crate) fn uncovered(mut covered: Vec<(u64, u64)>, rows: u64) -> Vec<Range<u64>> {
    covered.sort_unstable();
    let mut next = 0;
    let gap = |(start, count): (u64, u64)| std::mem::replace(&mut next, start + count)..start;
    covered.into_iter().chain([(rows, 0)]).map(gap).filter(|gap| !gap.is_empty()).collect()
}
