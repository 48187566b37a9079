//! One run of a sorted index: entries in order, in raw leaves that are addressed by rank.

use std::ops::Range;

use bytes::Bytes;
use cullet_store::parallel;
use parking_lot::Mutex;
use unsigned_varint::{decode, encode};

use crate::error::{Error, Result};
use crate::index::amount::{Amount, leaf_at};
use crate::index::chunks::Source;
use crate::io::{Io, Out};
use crate::runs::{number_at, number_bytes};
use crate::tree::{Builder, Entry, Tree};

const LEAF_BYTES: usize = 16 << 10;
const LEAVES_PER_WRITE: usize = 16;

pub(in crate::index) type Run = Tree<Amount>;

/// A row's key and id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Keyed {
    pub key: Bytes,
    pub id: u64,
    /// Whether it cancels the same key and id in an older run.
    pub is_out: bool,
}

impl Keyed {
    pub fn memory(&self) -> usize {
        size_of::<Keyed>() + self.key.len()
    }

    fn write(&self, leaf: &mut Vec<u8>) {
        leaf.extend_from_slice(encode::usize(self.key.len(), &mut encode::usize_buffer()));
        leaf.extend_from_slice(&self.key);
        leaf.extend_from_slice(&number_bytes(self.id));
        leaf.push(self.is_out.into());
    }

    /// Takes the first entry off `rest`, which is the end of `leaf`.
    fn read(leaf: &Bytes, rest: &mut &[u8]) -> Option<Self> {
        let (length, after) = decode::usize(rest).ok()?;
        let (key, after) = after.split_at_checked(length)?;
        let (tail, after) = after.split_first_chunk::<7>()?;
        *rest = after;
        let is_out = [false, true].get(usize::from(tail[6]))?;
        Some(Keyed { key: leaf.slice_ref(key), id: number_at(tail), is_out: *is_out })
    }
}

/// Adds up neighbours that have the same key and id, and leaves out those that come to nothing.
pub(super) fn net(
    entries: impl Iterator<Item = Result<Keyed>>,
) -> impl Iterator<Item = Result<Keyed>> {
    let mut entries = entries.peekable();
    std::iter::from_fn(move || {
        loop {
            let first = match entries.next()? {
                Ok(first) => first,
                failed => return Some(failed),
            };
            let is_twin = |next: &Result<Keyed>| {
                next.as_ref().is_ok_and(|next| next.id == first.id && next.key == first.key)
            };
            let weight = |entry: &Keyed| if entry.is_out { -1 } else { 1 };
            let mut sum = weight(&first);
            while let Some(Ok(twin)) = entries.next_if(is_twin) {
                sum += weight(&twin);
            }
            if sum != 0 {
                return Some(Ok(Keyed { is_out: sum < 0, ..first }));
            }
        }
    })
}

pub(in crate::index) fn write_run(
    out: Out<'_>,
    mut entries: impl Iterator<Item = Result<Keyed>> + Send,
) -> Result<Run> {
    let builder = Mutex::new(Builder::new(out));
    let next = |(): &mut ()| {
        let mut leaves = Vec::new();
        while leaves.len() < LEAVES_PER_WRITE {
            let (mut leaf, mut count) = (Vec::with_capacity(LEAF_BYTES + 256), 0);
            while leaf.len() < LEAF_BYTES
                && let Some(entry) = entries.next()
            {
                entry?.write(&mut leaf);
                count += 1;
            }
            if count == 0 {
                break;
            }
            leaves.push((Amount(count, leaf.len() as u64), leaf));
        }
        Ok::<_, Error>((!leaves.is_empty()).then_some(leaves))
    };
    parallel::run(next, |(), leaves, turn| {
        let cids = out.put_leaves(&leaves.iter().map(|(_, leaf)| &leaf[..]).collect::<Vec<_>>())?;
        let mut entries =
            cids.into_iter().zip(leaves).map(|(cid, (summary, _))| Entry { cid, summary });
        turn.in_order(&builder, |builder| entries.try_for_each(|entry| builder.push_leaf(entry)))
    })?;
    builder.into_inner().finish()
}

/// The entries of the leaf that holds the one at `rank`, and their ranks.
fn read_leaf(io: Io<'_>, run: &Run, rank: u64) -> Result<(Vec<Keyed>, Range<u64>)> {
    let (Entry { cid, summary }, ranks) = leaf_at(io, run, rank)?;
    let leaf = Bytes::from(io.read(&cid)?);
    let mut rest = &leaf[..];
    let entries = std::iter::from_fn(|| (!rest.is_empty()).then(|| Keyed::read(&leaf, &mut rest)));
    let entries = entries.collect::<Option<Vec<_>>>();
    match entries.filter(|entries| Amount(entries.len() as u64, leaf.len() as u64) == summary) {
        Some(entries) => Ok((entries, ranks)),
        None => Err(Error::invalid(&cid, "the index leaf is not what its parent says of it")),
    }
}

/// How many entries have a key below `key`. Nodes hold no keys, which may be long, so this
/// searches among the leaves.
pub(super) fn rank_of(io: Io<'_>, run: &Run, key: &[u8]) -> Result<u64> {
    let (mut low, mut high) = (0, if key.is_empty() { 0 } else { run.count() });
    while low < high {
        let (entries, ranks) = read_leaf(io, run, low.midpoint(high))?;
        match entries.partition_point(|entry| entry.key < key) {
            0 => high = ranks.start,
            below if below == entries.len() => low = ranks.end,
            below => return Ok(ranks.start + below as u64),
        }
    }
    Ok(low)
}

/// The entries of a run at some ranks, forwards or backwards.
pub(in crate::index) struct Cursor<'a> {
    source: Source<'a>,
    run: Run,
    unread: Range<u64>,
    descending: bool,
    /// The next entry is last.
    ready: Vec<Keyed>,
}

impl<'a> Cursor<'a> {
    pub fn new(source: Source<'a>, run: &Run, ranks: Range<u64>, descending: bool) -> Self {
        Cursor { source, run: run.clone(), unread: ranks, descending, ready: Vec::new() }
    }

    fn refill(&mut self) -> Result<()> {
        let Range { start, end } = std::mem::take(&mut self.unread);
        let next = if self.descending { end - 1 } else { start };
        let (entries, ranks) = read_leaf(self.source.io(), &self.run, next)?;
        self.ready = entries;
        self.ready.truncate((end.min(ranks.end) - ranks.start) as usize);
        self.ready.drain(..start.saturating_sub(ranks.start) as usize);
        self.unread = if self.descending { start..ranks.start } else { ranks.end..end };
        if !self.descending {
            self.ready.reverse();
        }
        Ok(())
    }
}

impl Iterator for Cursor<'_> {
    type Item = Result<Keyed>;

    #[inline]
    fn next(&mut self) -> Option<Result<Keyed>> {
        if self.ready.is_empty()
            && !self.unread.is_empty()
            && let Err(error) = self.refill()
        {
            return Some(Err(error));
        }
        self.ready.pop().map(Ok)
    }
}
