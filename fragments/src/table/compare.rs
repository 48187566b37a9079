//! Matches the rows of two bodies, in bounded memory, without reading the subtrees that they share.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Shape, Shared, key_hash, scan_rows, uncovered};
use crate::body::{Body, Piece};
use crate::error::Result;
use crate::io::Io;
use crate::sorter::Sorter;

/// Replaces its two buffers with what the row at a position is matched by, and with what it is compared by.
type Describe<'a> = dyn Fn(u64, &[u8], &mut Vec<u8>, &mut Vec<u8>) -> Result<()> + Sync + 'a;

pub(crate) struct Side<'a> {
    pub body: &'a Body,
    pub shape: &'a Shape,
    pub describe: &'a Describe<'a>,
}

/// A row of the new side that lies outside every shared subtree.
pub(crate) struct Pair {
    pub new: u64,
    /// Its match, unless it was added.
    pub old: Option<u64>,
    pub changed: bool,
    pub key_hash: u64,
}

pub(crate) struct Matching {
    /// In the new side's order, as are `pairs`.
    pub shared: Vec<Shared>,
    pairs: Sorter<[u64; 4]>,
    removals: Sorter<u64>,
    pub added: u64,
    pub updated: u64,
    pub removed: u64,
    /// The earliest two positions on the new side that are matched by the same thing.
    pub repeat: Option<(u64, u64)>,
}

impl Matching {
    /// The pairs, and the old side's positions that were removed, both in order.
    pub fn into_rows(
        self,
    ) -> (impl Iterator<Item = Result<Pair>>, impl Iterator<Item = Result<u64>>) {
        let pair = |[new, old, changed, key_hash]: [u64; 4]| Pair {
            new,
            old: old.checked_sub(1),
            changed: changed == 1,
            key_hash,
        };
        (self.pairs.finish().map(move |record| record.map(pair)), self.removals.finish())
    }
}

/// Sorts after every position of the old side.
const NEW_SIDE: u64 = 1 << 63;

fn hash_words(bytes: &[u8]) -> [u64; 2] {
    let hash = blake3::hash(bytes);
    let (words, _) = hash.as_bytes().as_chunks();
    [u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1])]
}

/// Matches the rows outside `shared`. `on_added` hears of each added row's key hash and position, in
/// order of hash, when there are shared rows that it could clash with.
pub(crate) fn match_rows(
    io: Io<'_>,
    [old, new]: [Side<'_>; 2],
    shared: Vec<Shared>,
    mut on_added: impl FnMut(u64, u64) -> Result<()>,
) -> Result<Matching> {
    let described = Sorter::<[u64; 5]>::new();
    for (side, flag) in [(&old, 0), (&new, NEW_SIDE)] {
        let covered =
            shared.iter().map(|run| (if flag == 0 { run.old } else { run.new }, run.rows));
        let gaps = uncovered(covered.collect(), side.shape.rows_in(side.body));
        let header = side.shape.header_records();
        let piece = |gap: &Range<u64>| {
            Piece::Stored(side.body.clone(), gap.start + header..gap.end + header)
        };
        scan_rows(io, side.shape, &gaps.iter().map(piece).collect::<Vec<_>>(), |gap, rows, _| {
            let (mut key, mut content, mut records) = (Vec::new(), Vec::new(), Vec::new());
            for (number, row) in rows.iter() {
                let position = gaps[gap].start + number;
                (side.describe)(position, row, &mut key, &mut content)?;
                let [a, b] = hash_words(&key);
                let [c, d] = if content.is_empty() { [0, 0] } else { hash_words(&content) };
                // The index's hash leads, so that added rows come in the index's order.
                records.push([key_hash(&key) << 16 | a >> 48, b, flag | position, c, d]);
            }
            described.extend(&records)
        })?;
    }

    let mut matching = Matching {
        shared,
        pairs: Sorter::new(),
        removals: Sorter::new(),
        added: 0,
        updated: 0,
        removed: 0,
        repeat: None,
    };
    // Rows that are matched by the same thing arrive together, old ones first, and pair up in order.
    let (mut group, mut olds, mut first_new) = (None, VecDeque::new(), None);
    for record in described.finish().map(|record| record.map(Some)).chain([Ok(None)]) {
        let record = record?;
        let key = record.map(|[a, b, ..]| [a, b]);
        if key != group {
            matching.removed += olds.len() as u64;
            olds.drain(..).try_for_each(|(position, _)| matching.removals.push(position))?;
            (group, first_new) = (key, None);
        }
        let Some([lead, _, position, content @ ..]) = record else { break };
        if position < NEW_SIDE {
            olds.push_back((position, content));
            continue;
        }
        let (position, key_hash) = (position - NEW_SIDE, lead >> 16);
        let first = *first_new.get_or_insert(position);
        if first != position && matching.repeat.is_none_or(|(_, second)| position < second) {
            matching.repeat = Some((first, position));
        }
        let twin = olds.pop_front();
        let changed = twin.is_some_and(|(_, before)| before != content);
        matching.updated += u64::from(changed);
        matching.added += u64::from(twin.is_none());
        if twin.is_none() && !matching.shared.is_empty() {
            on_added(key_hash, position)?;
        }
        matching.pairs.push([
            position,
            twin.map_or(0, |(old, _)| old + 1),
            changed.into(),
            key_hash,
        ])?;
    }
    Ok(matching)
}
