//! Finds the rows in which two versions differ, and makes entries of them.

use std::ops::Range;

use bytes::Bytes;

use super::run::Keyed;
use crate::block::{Mention, VersionKind};
use crate::body;
use crate::error::{Error, Result};
use crate::index::indexer::{Job, guarded};
use crate::io::Io;
use crate::limits::MAX_SORT_KEY_BYTES;
use crate::table::{Base, Shared, Table, View, shared_rows, uncovered};

impl Job<'_> {
    /// The key of each of `rows`.
    pub(super) fn keys(self, rows: &[u8]) -> Result<Vec<Bytes>> {
        let (mut all, mut ends, mut row_ends) = (Vec::new(), Vec::new(), Vec::new());
        guarded(|| {
            self.indexer.sort_keys(self.spec(), rows, &mut |key| {
                all.extend_from_slice(key);
                ends.push(all.len());
            })
        })?;
        self.table.shape.layout.row_ends(rows, &mut row_ends);
        if ends.len() != row_ends.len() {
            return Err(Error::Refused("its indexer did not give each row one key".to_owned()));
        }
        let (all, mut start) = (Bytes::from(all), 0);
        Ok(ends.into_iter().map(|end| all.slice(std::mem::replace(&mut start, end)..end)).collect())
    }
}

/// Some rows of one table.
struct Side<'a> {
    table: &'a Table,
    positions: Vec<Range<u64>>,
    is_out: bool,
}

/// The rows to count out of an index and into it. A row may well be on both sides.
pub(super) struct Changed<'a>(Vec<Side<'a>>);

impl<'a> Changed<'a> {
    /// Every row of `table`, counted in.
    pub fn all(table: &'a Table) -> Self {
        let positions = uncovered(Vec::new(), table.tally.rows);
        Changed(vec![Side { table, positions, is_out: false }])
    }

    /// What turns the rows of `old` into those of the version of `view`, which has the same columns.
    pub fn between(io: Io<'_>, view: &'a View, old: &'a Base) -> Result<Self> {
        let (new, version) = (&*view.base.table, &view.base.version);
        let kept = if old.cid == view.base.cid {
            return Ok(Changed(Vec::new()));
        } else if matches!(version.kind, VersionKind::Compaction | VersionKind::Meta)
            && version.parents == [Mention(old.cid)]
        {
            unedited(io, &view.at(io, &old.cid, new.compacts)?)?
        } else {
            in_shared_subtrees(io, &old.table, new)?
        };
        let side = |table: &'a Table, start: fn(&Shared) -> u64, is_out| {
            let covered = kept.iter().map(|run| (start(run), run.rows)).collect();
            Side { table, positions: uncovered(covered, table.tally.rows), is_out }
        };
        Ok(Changed(vec![side(&old.table, |run| run.old, true), side(new, |run| run.new, false)]))
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().flat_map(|side| &side.positions).map(|run| run.end - run.start).sum()
    }

    /// Hands `each` their entries in batches, on all cores and in no order.
    pub fn entries(
        &self,
        job: Job<'_>,
        each: impl Fn(Vec<Keyed>) -> Result<()> + Sync,
    ) -> Result<()> {
        for &Side { table, ref positions, is_out } in &self.0 {
            let pieces: Vec<_> = positions.iter().map(|run| table.rows_at(run.clone())).collect();
            let locator = table.lineage.locator(job.io)?;
            body::scan(job.io, &table.shape.layout, &pieces, |chunk, _| {
                let (first, keys) =
                    (positions[chunk.piece].start + chunk.offset, job.keys(chunk.bytes)?);
                if let Some(at) = keys.iter().position(|key| key.len() > MAX_SORT_KEY_BYTES) {
                    return Err(Error::BadRow {
                        place: crate::table::row_place(first + at as u64),
                        reason: format!("its sort key is longer than {MAX_SORT_KEY_BYTES} bytes"),
                    });
                }
                let runs = locator.runs(first, keys.len() as u64)?;
                let ids = runs.into_iter().flat_map(|(id, count)| id..id + count);
                each(keys.into_iter().zip(ids).map(|(key, id)| Keyed { key, id, is_out }).collect())
            })?;
        }
        Ok(())
    }
}

/// The rows of the version of `view` that its pending fragments leave alone.
fn unedited(io: Io<'_>, view: &View) -> Result<Vec<Shared>> {
    let stored = view.table.tally;
    let (mut kept, mut old, mut new) = (Vec::new(), 0, 0);
    if view.tally().edits != stored.edits {
        for (place, _, row) in view.pending(io)?.edits(0..stored.rows) {
            kept.push(Shared { old, new, rows: place - old });
            new += place - old + u64::from(row.is_some());
            old = place + 1;
        }
    }
    kept.push(Shared { old, new, rows: stored.rows - old });
    kept.retain(|run| run.rows > 0);
    Ok(kept)
}

/// The rows that have the same bytes and ids in two tables, as far as their trees show.
fn in_shared_subtrees(io: Io<'_>, old: &Table, new: &Table) -> Result<Vec<Shared>> {
    let shared = shared_rows(io, &old.body, &new.body, new.shape.header_records())?;
    old.keep_same_ids(io, new, shared)
}
