//! Divides a state into stretches that threads can read apart.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::chunks::Source;
use super::{Chunks, Grain, Section};
use crate::error::Result;
use crate::repository::Repository;
use crate::state::State;
use crate::table::{Pending, Table};

const ADDED_BYTES_PER_STRETCH: u64 = 1 << 20;

struct Scanned {
    repository: Repository,
    table: Arc<Table>,
    pending: Arc<Pending>,
}

/// Consecutive live rows of a state: what is left of one section, or rows that were added since.
#[derive(Clone)]
pub struct Stretch {
    of: Arc<Scanned>,
    section: Option<Section>,
    edits: Vec<(u64, Option<Bytes>)>,
    positions: Range<u64>,
    bytes: u64,
}

impl std::fmt::Debug for Stretch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rows {:?}", self.positions)
    }
}

impl Stretch {
    /// `None` for rows that pending fragments added.
    pub fn section(&self) -> Option<&Section> {
        self.section.as_ref()
    }

    /// What pending fragments did to the section, by ascending offset in it: the new row, or
    /// `None` for a removal. Without edits, a part of the section describes the stretch as it is.
    pub fn edits(&self) -> &[(u64, Option<Bytes>)] {
        &self.edits
    }

    /// The numbers that its live rows have in the state.
    pub fn positions(&self) -> Range<u64> {
        self.positions.clone()
    }

    /// About how many bytes its rows take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its live rows.
    pub fn read(&self) -> Chunks<'static> {
        self.read_range(self.positions())
    }

    /// Those of its live rows whose numbers in the state are among `positions`.
    pub fn read_range(&self, positions: Range<u64>) -> Chunks<'static> {
        let Scanned { repository, table, pending } = &*self.of;
        let own = positions.start.max(self.positions.start)..positions.end.min(self.positions.end);
        Chunks::new(Source::Owned(repository.clone()), &table.shape, pending.pieces(table, own))
    }
}

impl State {
    /// The rows with these numbers, in the order given. Neighbours that share a leaf read it once.
    pub fn read_rows(&self, positions: &[u64]) -> Result<Chunks<'static>> {
        let (table, pending) = (&self.view.table, self.view.pending(self.io())?);
        let mut pieces = Vec::new();
        for run in positions.chunk_by(|one, next| one.checked_add(1) == Some(*next)) {
            let last = run[run.len() - 1];
            self.require_row(last)?;
            pieces.extend(pending.pieces(table, run[0]..last + 1));
        }
        Ok(Chunks::new(Source::Owned(self.repository.clone()), &table.shape, pieces))
    }

    /// All its rows in order: a stretch for each of [`sections`](Self::sections), even one whose
    /// rows are all removed, and then the added rows in stretches of about 1 MB.
    pub fn scan_plan(&self, grain: Grain) -> Result<Vec<Stretch>> {
        let sections = self.sections(grain)?;
        let of = Arc::new(Scanned {
            repository: self.repository.clone(),
            table: self.view.table.clone(),
            pending: self.view.pending(self.io())?,
        });
        let (mut plan, mut next) = (Vec::with_capacity(sections.len() + 1), 0);
        for section in sections {
            let Range { start, end } = section.rows;
            let edits = of.pending.edits(start..end);
            let edits: Vec<_> =
                edits.map(|(place, _, row)| (place - start, row.cloned())).collect();
            let removed = edits.iter().filter(|(_, row)| row.is_none()).count() as u64;
            let (positions, bytes) = (next..next + (end - start - removed), section.bytes);
            next = positions.end;
            plan.push(Stretch { of: of.clone(), section: Some(section), edits, positions, bytes });
        }
        let row_bytes = self.view.pending_bytes().div_ceil((self.rows() - next).max(1)).max(1);
        while next < self.rows() {
            let rows = ADDED_BYTES_PER_STRETCH.div_ceil(row_bytes).min(self.rows() - next);
            let (positions, bytes) = (next..next + rows, rows * row_bytes);
            next = positions.end;
            plan.push(Stretch { of: of.clone(), section: None, edits: vec![], positions, bytes });
        }
        Ok(plan)
    }
}
