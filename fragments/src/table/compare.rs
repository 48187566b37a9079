//! Matches the rows of two bodies, in bounded memory, without reading the subtrees that they share.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::{Shape, key_hash, scan_rows};
use crate::body::{Body, Extent, Piece};
use crate::error::Result;
use crate::io::Io;
use crate::sorter::Sorter;
use crate::tree::{Entry, Node};

/// Replaces its two buffers with what the row at a position is matched by, and with what it is compared by.
type Describe<'a> = dyn Fn(u64, &[u8], &mut Vec<u8>, &mut Vec<u8>) -> Result<()> + Sync + 'a;

pub(crate) struct Side<'a> {
    pub body: &'a Body,
    pub shape: &'a Shape,
    pub describe: &'a Describe<'a>,
}

/// Rows that have the same bytes on both sides.
#[derive(Clone, Copy)]
pub(crate) struct Shared {
    pub old: u64,
    pub new: u64,
    pub rows: u64,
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

struct Subtree {
    entry: Entry<Extent>,
    level: u8,
    start: u64,
}

/// Replaces each subtree of `level` with its children.
fn expand(io: Io<'_>, subtrees: Vec<Subtree>, level: u8) -> Result<Vec<Subtree>> {
    let mut expanded = Vec::new();
    for subtree in subtrees {
        if subtree.level != level {
            expanded.push(subtree);
        } else if subtree.entry.summary.bytes > 0 {
            let node = Node::beneath(io, &subtree.entry, level)?;
            expanded.extend(node.children.iter().enumerate().map(|(index, entry)| Subtree {
                entry: entry.clone(),
                level: level - 1,
                start: subtree.start + node.start_of(index),
            }));
        }
    }
    Ok(expanded)
}

/// Whether the first record that ends in `subtree` may have begun before it.
fn may_start_mid_row(io: Io<'_>, subtree: &Subtree) -> Result<bool> {
    let mut first = subtree.entry.clone();
    for level in (1..=subtree.level).rev() {
        first = Node::beneath(io, &first, level)?.children[0].clone();
    }
    Ok(first.summary.may_be_part_of_a_row())
}

/// Pairs equal subtrees, the highest first and each at most once.
pub(crate) fn shared_rows(io: Io<'_>, old: &Body, new: &Body, header: u64) -> Result<Vec<Shared>> {
    let root = |body: &Body| vec![Subtree { entry: body.own.clone(), level: body.level, start: 0 }];
    let (mut olds, mut news) = (root(old), root(new));
    let mut shared = Vec::new();
    for level in (0..=old.level.max(new.level)).rev() {
        let mut unpaired: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (index, subtree) in
            olds.iter().enumerate().filter(|(_, subtree)| subtree.level == level)
        {
            unpaired.entry(subtree.entry.cid).or_default().push_back(index);
        }
        let mut paired = vec![false; olds.len()];
        let mut unshared = Vec::new();
        for subtree in news {
            let twins = unpaired.get_mut(&subtree.entry.cid);
            let twin =
                twins.and_then(VecDeque::pop_front).filter(|at| olds[*at].entry == subtree.entry);
            let Some(twin) = twin else {
                unshared.push(subtree);
                continue;
            };
            paired[twin] = true;
            let (old, new) = (olds[twin].start, subtree.start);
            let skip = u64::from(old.min(new) < header || may_start_mid_row(io, &subtree)?);
            let rows = subtree.entry.summary.records.saturating_sub(skip);
            if rows > 0 {
                shared.push(Shared { old: old + skip - header, new: new + skip - header, rows });
            }
        }
        if level == 0 {
            break;
        }
        let left = olds.into_iter().zip(paired).filter(|(_, paired)| !paired);
        olds = expand(io, left.map(|(subtree, _)| subtree).collect(), level)?;
        news = expand(io, unshared, level)?;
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
