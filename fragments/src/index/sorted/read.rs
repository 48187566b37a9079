//! Reads a state's rows in the order of a sorted index.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::Changed;
use super::open_runs;
use super::run::{Cursor, Keyed, Run, net, rank_of};
use crate::error::{Error, Result};
use crate::index::chunks::Source;
use crate::index::indexer::Job;
use crate::index::{Chunks, Index, Kind};
use crate::sorter::Merge;
use crate::table::{Lookup, Pending};

/// The keys of rows that an index has not seen are sorted in memory. Past about this many bytes
/// of such rows, a scan is the better way.
const MAX_UNSEEN_BYTES: u64 = 64 << 20;

type Entries = Box<dyn Iterator<Item = Result<Keyed>> + Send>;

struct Layers {
    index: Index,
    runs: Vec<Run>,
    /// In order: what turns the index's version into the state's.
    lag: Vec<Keyed>,
    /// The ids of the version's rows that pending fragments have changed or removed.
    hidden: HashSet<u64>,
    /// In order: the live rows that pending fragments have written.
    pending: Vec<Keyed>,
}

/// A sorted index, laid over with all that has happened since it was built. A range is the keys
/// from `from` up to but not including `to`, compared as bytes.
#[derive(Clone)]
pub struct Sorted(Arc<Layers>);

impl Index {
    /// Opens a sorted index. `None` if it cannot serve this state: it is of other columns, or too
    /// many rows have changed. The caller sees to it that its [`settings`](Self::settings) fit.
    pub fn sorted(&self) -> Result<Option<Sorted>> {
        match self.state().explain(self.layers()) {
            Err(Error::Conflict(_)) => Ok(None),
            layers => Ok(layers?.map(|layers| Sorted(Arc::new(layers)))),
        }
    }

    fn layers(&self) -> Result<Option<Layers>> {
        let (state, stored) = (self.state(), self.stored());
        let (io, view, table) = (state.io(), &state.view, &*state.view.table);
        let is_fit = stored.definition.kind == Kind::Sorted && stored.fits(table)?;
        let indexer = state.repository.indexers.get(Kind::Sorted).filter(|_| is_fit);
        let Some((indexer, base)) = indexer.zip(stored.base(io, view)?) else { return Ok(None) };
        let (job, changed) = (stored.job(io, table, indexer), Changed::between(io, view, &base)?);
        let row_bytes = state.size_hint() / state.rows().max(1);
        let rows = changed.rows() + (view.tally().ids - table.tally.ids);
        let unseen = rows.saturating_mul(row_bytes + size_of::<Keyed>() as u64);
        if unseen.max(view.pending_bytes()) > MAX_UNSEEN_BYTES {
            return Ok(None);
        }
        let lag = Mutex::new(Vec::new());
        let gathered = changed.entries(job, |entries| {
            lag.lock().extend(entries);
            Ok(())
        });
        // A key that is too long to store is why the index is behind.
        if let Err(Error::BadRow { .. }) = gathered {
            return Ok(None);
        }
        let (mut lag, overlay) = (gathered.map(|()| lag.into_inner())?, view.pending(io)?);
        lag.sort_unstable();
        Ok(Some(Layers {
            index: self.clone(),
            runs: open_runs(io, stored)?,
            lag: net(lag.into_iter().map(Ok)).collect::<Result<_>>()?,
            hidden: overlay.edits(0..table.tally.rows).map(|(_, id, _)| id).collect(),
            pending: pending_entries(job, &overlay)?,
        }))
    }
}

fn pending_entries(job: Job<'_>, pending: &Pending) -> Result<Vec<Keyed>> {
    let stored = job.table.tally;
    let (mut ids, mut pieces, mut replaced) = (Vec::new(), Vec::new(), Vec::new());
    for (_, id, row) in pending.edits(0..stored.rows) {
        ids.extend(row.map(|_| id));
        replaced.extend_from_slice(row.map_or(&[], |row| row));
    }
    pieces.push(crate::body::Piece::Loose(replaced.into()));
    let first_added = pending.tally.rows - pending.live_added(job.table).count() as u64;
    ids.extend(pending.live_added(job.table));
    pieces.extend(pending.pieces(job.table, first_added..pending.tally.rows));

    let mut chunks = Chunks::new(Source::Borrowed(job.io), &job.table.shape, pieces);
    let (mut ids, mut entries) = (ids.into_iter(), Vec::new());
    while let Some(rows) = chunks.next_rows()? {
        let keyed = job.keys(rows)?.into_iter().zip(&mut ids);
        entries.extend(keyed.map(|(key, id)| Keyed { key, id, is_out: false }));
    }
    entries.sort_unstable();
    Ok(entries)
}

fn within<'a>(entries: &'a [Keyed], from: &[u8], to: Option<&[u8]>) -> &'a [Keyed] {
    let end = entries.partition_point(|entry| to.is_none_or(|to| entry.key < to));
    &entries[entries[..end].partition_point(|entry| entry.key < from)..end]
}

fn in_order(sources: Vec<Entries>, descending: bool) -> Entries {
    if !descending {
        return Box::new(Merge::new(sources));
    }
    let reversed = sources.into_iter().map(|source| source.map(|entry| entry.map(Reverse)));
    Box::new(Merge::new(reversed.collect()).map(|entry| entry.map(|Reverse(entry)| entry)))
}

impl Sorted {
    /// For each run, the ranks of its entries in a range.
    fn ranks(&self, from: &[u8], to: Option<&[u8]>) -> Result<Vec<Range<u64>>> {
        let io = self.0.index.state().io();
        let ranks = |run: &Run| {
            let end = to.map_or(Ok(run.count()), |to| rank_of(io, run, to))?;
            Ok(rank_of(io, run, from)?.min(end)..end)
        };
        self.0.index.state().explain(self.0.runs.iter().map(ranks).collect())
    }

    /// At least as many rows as a range has, and seldom many more. It reads a few blocks.
    pub fn estimate(&self, from: &[u8], to: Option<&[u8]>) -> Result<u64> {
        let loose = within(&self.0.lag, from, to).len() + within(&self.0.pending, from, to).len();
        let stored = self.ranks(from, to)?.into_iter().map(|ranks| ranks.end - ranks.start);
        Ok(stored.fold(loose as u64, u64::saturating_add))
    }

    /// The rows in a range, by key and then in order of arrival, or the other way round.
    pub fn scan(&self, from: &[u8], to: Option<&[u8]>, descending: bool) -> Result<SortedRows> {
        let layers = self.0.clone();
        let loose = |entries: &[Keyed]| -> Entries {
            let entries = within(entries, from, to).to_owned().into_iter().map(Ok);
            if descending { Box::new(entries.rev()) } else { Box::new(entries) }
        };
        let source = Source::Owned(layers.index.state().repository.clone());
        let mut version = vec![loose(&layers.lag)];
        for (run, ranks) in layers.runs.iter().zip(self.ranks(from, to)?) {
            version.push(Box::new(Cursor::new(source.clone(), run, ranks, descending)));
        }
        let unedited = net(in_order(version, descending)).filter(move |entry| {
            !entry.as_ref().is_ok_and(|entry| layers.hidden.contains(&entry.id))
        });
        let entries = in_order(vec![Box::new(unedited), loose(&self.0.pending)], descending);
        Ok(SortedRows { index: self.0.index.clone(), entries })
    }
}

/// The rows of a range of a [`Sorted`] index, read as they are asked for.
pub struct SortedRows {
    index: Index,
    entries: Entries,
}

impl SortedRows {
    /// The next rows, canonical and end to end: at least one, and at most `at_most`.
    pub fn next_rows(&mut self, at_most: usize) -> Result<Option<Vec<u8>>> {
        let rows =
            self.next_by(at_most, |lookup, id| Ok(lookup.by_id(id)?.map(|live| live.row)))?;
        Ok(rows.map(|rows| rows.concat()))
    }

    /// As [`next_rows`](Self::next_rows), but gives their numbers in the state and reads none.
    pub fn next_positions(&mut self, at_most: usize) -> Result<Option<Vec<u64>>> {
        self.next_by(at_most, |lookup, id| lookup.position_of_id(id))
    }

    fn next_by<T: Clone + Default>(
        &mut self,
        at_most: usize,
        find: impl Fn(&mut Lookup<'_>, u64) -> Result<Option<T>>,
    ) -> Result<Option<Vec<T>>> {
        let entries = self.entries.by_ref().take(at_most.max(1)).collect::<Result<Vec<_>>>();
        let mut wanted: Vec<_> =
            self.index.state().explain(entries)?.into_iter().zip(0..).collect();
        // Rows that arrived together share leaves, each of which is then read once.
        wanted.sort_unstable_by_key(|(entry, _)| entry.id);
        let state = self.index.state();
        let mut lookup = state.view.lookup(state.io())?;
        let mut found = vec![T::default(); wanted.len()];
        for (entry, rank) in wanted {
            let absent = || Error::invalid(&self.index.stored().cid, "it lists a row that is gone");
            found[rank] =
                find(&mut lookup, entry.id)?.filter(|_| !entry.is_out).ok_or_else(absent)?;
        }
        Ok((!found.is_empty()).then_some(found))
    }
}
