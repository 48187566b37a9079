//! A sorted set of fixed-size records, kept as a few immutable runs that merge by tiers.
//!
//! A thousand scattered records added to one big tree would rewrite a thousand leaves. Here they
//! make one small run, and each record is rewritten only as often as its run doubles.

use std::sync::Arc;

use cullet_store::{Cid, parallel};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::io::{Io, Out};
use crate::sorter::Merge;
use crate::tree::{Builder, CborSummary, Entry, Node, Tree, Walk};

const LEAF_BYTES: usize = 8 << 10;
const LEAVES_PER_WRITE: usize = 64;
/// Every record starts with this many bytes that the tree routes by.
const LEAD: usize = 6;
/// Numbers in records are this many bytes, big-endian, so that they sort as numbers.
pub(crate) const MAX_NUMBER: u64 = (1 << (8 * LEAD)) - 1;

pub(crate) fn number_bytes(number: u64) -> [u8; LEAD] {
    let [_, _, bytes @ ..] = number.to_be_bytes();
    bytes
}

/// The number in the first six of `bytes`.
#[inline]
pub(crate) fn number_at(bytes: &[u8]) -> u64 {
    let [a, b, c, d, e, f] = bytes.first_chunk().copied().unwrap_or_default();
    u64::from_be_bytes([0, 0, a, b, c, d, e, f])
}

/// Joins `parts` into one record.
pub(crate) fn record<const W: usize>(parts: &[&[u8]]) -> [u8; W] {
    let mut record = [0; W];
    let mut at = 0;
    for part in parts {
        record[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    record
}

/// How many records lie beneath, and the lead of the last.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Span(u64, u64);

impl CborSummary for Span {
    fn items(&self) -> u64 {
        self.0
    }

    fn then(&self, next: &Self) -> Option<Self> {
        (self.1 <= next.1 && next.0 > 0).then_some(Span(self.0.checked_add(next.0)?, next.1))
    }
}

/// The roots of the runs, oldest first. Records are `W` bytes, of which the first `K` identify
/// one: a newer run's record replaces an older one's.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Runs<const W: usize, const K: usize>(Vec<Cid>);

impl<const W: usize, const K: usize> Runs<W, K> {
    /// Adds `count` sorted records. Older records that get rewritten are dropped unless `keep` holds.
    pub fn add(
        &mut self,
        out: Out<'_>,
        count: u64,
        records: impl Iterator<Item = Result<[u8; W]>> + Send,
        keep: impl Fn(&[u8; W]) -> bool + Sync,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let mut absorbed = Vec::new();
        let mut total = count;
        while let Some(root) = self.0.last() {
            let tree = Node::<Span>::open(out.io, root)?;
            if tree.count() > total.saturating_mul(2) {
                break;
            }
            total = total.saturating_add(tree.count());
            absorbed.push(
                Cursor::<W>::at(out.io, &tree, 0)?.filter(|r| r.as_ref().map_or(true, &keep)),
            );
            self.0.pop();
        }
        let root = if absorbed.is_empty() {
            write_run(out, records)?
        } else {
            let mut sources: Vec<Box<dyn Iterator<Item = _> + Send>> = vec![Box::new(records)];
            sources.extend(absorbed.into_iter().map(|run| Box::new(run) as _));
            write_run(out, newest_only::<W, K>(sources))?
        };
        self.0.push(root);
        Ok(())
    }

    /// As [`Runs::add`], for records that are few enough to be in memory.
    pub fn add_all(&mut self, out: Out<'_>, mut records: Vec<[u8; W]>) -> Result<()> {
        records.sort_unstable();
        self.add(out, records.len() as u64, records.into_iter().map(Ok), |_| true)
    }

    /// Every record, in order.
    pub fn iter<'a>(
        &self,
        io: Io<'a>,
    ) -> Result<impl Iterator<Item = Result<[u8; W]>> + use<'a, W, K>> {
        let open = |root| Cursor::<W>::at(io, &Node::open(io, root)?, 0);
        Ok(newest_only::<W, K>(self.0.iter().rev().map(open).collect::<Result<_>>()?))
    }

    pub fn reader<'a>(&self, io: Io<'a>) -> Result<Reader<'a, W>> {
        let open = |root| Ok((Node::open(io, root)?, None));
        Ok(Reader { io, runs: self.0.iter().rev().map(open).collect::<Result<_>>()? })
    }
}

/// A record that compares by its identifying bytes alone.
struct Keyed<const W: usize, const K: usize>([u8; W]);

impl<const W: usize, const K: usize> Ord for Keyed<W, K> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let leads = number_at(&self.0).cmp(&number_at(&other.0));
        leads.then_with(|| self.0[..K].cmp(&other.0[..K]))
    }
}

impl<const W: usize, const K: usize> PartialOrd for Keyed<W, K> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<const W: usize, const K: usize> PartialEq for Keyed<W, K> {
    fn eq(&self, other: &Self) -> bool {
        self.0[..K] == other.0[..K]
    }
}

impl<const W: usize, const K: usize> Eq for Keyed<W, K> {}

/// Merges runs given newest first, keeping the newest record of each identity.
fn newest_only<const W: usize, const K: usize>(
    sources: Vec<impl Iterator<Item = Result<[u8; W]>>>,
) -> impl Iterator<Item = Result<[u8; W]>> {
    let keyed = sources.into_iter().map(|source| source.map(|record| record.map(Keyed::<W, K>)));
    let mut last: Option<[u8; W]> = None;
    Merge::new(keyed.collect()).map(|record| record.map(|keyed| keyed.0)).filter(move |record| {
        let Ok(record) = record else { return true };
        last.replace(*record).is_none_or(|last| last[..K] != record[..K])
    })
}

fn write_run<const W: usize>(
    out: Out<'_>,
    mut records: impl Iterator<Item = Result<[u8; W]>> + Send,
) -> Result<Cid> {
    let per_leaf = LEAF_BYTES / W;
    let builder = Mutex::new(Builder::new(out));
    let next = |waiting: &mut Vec<[u8; W]>| {
        waiting.clear();
        for record in records.by_ref().take(per_leaf * LEAVES_PER_WRITE) {
            waiting.push(record?);
        }
        Ok((!waiting.is_empty()).then_some(()))
    };
    parallel::run(next, |waiting, (), turn| {
        let leaves: Vec<&[u8]> = waiting.chunks(per_leaf).map(<[_]>::as_flattened).collect();
        let cids = out.put_leaves(&leaves)?;
        turn.in_order(&builder, |builder| {
            cids.into_iter().zip(leaves).try_for_each(|(cid, leaf)| {
                let summary = Span((leaf.len() / W) as u64, number_at(&leaf[leaf.len() - W..]));
                builder.push_leaf(Entry { cid, summary })
            })
        })
    })?;
    Ok(builder.into_inner().finish()?.own.cid)
}

/// The bytes of one leaf, known to agree with its summary.
struct Leaf(Vec<u8>);

impl Leaf {
    fn read<const W: usize>(io: Io<'_>, entry: &Entry<Span>) -> Result<Arc<Leaf>> {
        let leaf = io.cached(&entry.cid, || {
            let bytes = io.read(&entry.cid)?;
            let memory = bytes.len();
            Ok((Leaf(bytes), memory))
        })?;
        let (records, rest) = leaf.0.as_chunks::<W>();
        let found = records.last().map(|last| Span(records.len() as u64, number_at(last)));
        let agrees = rest.is_empty() && found.as_ref() == Some(&entry.summary);
        require(agrees, &entry.cid, "the index leaf is not what its parent says of it")?;
        Ok(leaf)
    }

    fn records<const W: usize>(&self) -> &[[u8; W]] {
        self.0.as_chunks().0
    }

    /// The first record whose lead is at least `lead`.
    fn lower_bound<const W: usize>(&self, lead: u64) -> usize {
        self.records::<W>().partition_point(|record| number_at(record) < lead)
    }
}

/// The records of one run, from some lead on.
struct Cursor<'a, const W: usize> {
    io: Io<'a>,
    walk: Walk<Span>,
    leaf: Option<Arc<Leaf>>,
    next: usize,
}

impl<'a, const W: usize> Cursor<'a, W> {
    fn at(io: Io<'a>, tree: &Tree<Span>, lead: u64) -> Result<Self> {
        let choose = |node: &Node<Span>, _| node.children.partition_point(|c| c.summary.1 < lead);
        let mut cursor = Cursor { io, walk: Walk::descend(io, tree, choose)?, leaf: None, next: 0 };
        cursor.load()?;
        cursor.next = cursor.leaf.as_ref().map_or(0, |leaf| leaf.lower_bound::<W>(lead));
        Ok(cursor)
    }

    fn load(&mut self) -> Result<()> {
        self.leaf = None;
        if let Some(stop) = self.walk.leaf(self.io)? {
            self.leaf = Some(Leaf::read::<W>(self.io, stop.entry)?);
            self.next = 0;
        }
        Ok(())
    }

    /// Moves to `lead` if its first record can only be in the present leaf.
    fn move_within_leaf(&mut self, lead: u64) -> bool {
        let Some(leaf) = &self.leaf else { return false };
        self.next = leaf.lower_bound::<W>(lead);
        (1..leaf.records::<W>().len()).contains(&self.next)
    }
}

impl<const W: usize> Iterator for Cursor<'_, W> {
    type Item = Result<[u8; W]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.leaf.as_ref()?.records().get(self.next) {
                self.next += 1;
                return Some(Ok(*record));
            }
            self.walk.pass();
            if let Err(error) = self.load() {
                return Some(Err(error));
            }
        }
    }
}

/// Looks records up. It remembers its place in each run, so that nearby look-ups are cheap.
pub(crate) struct Reader<'a, const W: usize> {
    io: Io<'a>,
    /// Newest first.
    runs: Vec<(Tree<Span>, Option<Cursor<'a, W>>)>,
}

impl<const W: usize> Reader<'_, W> {
    /// Offers `visit` each run's records from `lead` on, newest run first, until it returns false
    /// for that run.
    pub fn scan_from(&mut self, lead: u64, mut visit: impl FnMut(&[u8; W]) -> bool) -> Result<()> {
        for (tree, place) in &mut self.runs {
            if !place.as_mut().is_some_and(|cursor| cursor.move_within_leaf(lead)) {
                *place = Some(Cursor::at(self.io, tree, lead)?);
            }
            for record in place.iter_mut().flatten() {
                if !visit(&record?) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The newest record that starts with `key`.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<[u8; W]>> {
        let lead = number_at(key);
        let mut found = None;
        self.scan_from(lead, |record| {
            if found.is_none() && record.starts_with(key) {
                found = Some(*record);
            }
            found.is_none() && number_at(record) == lead
        })?;
        Ok(found)
    }
}
