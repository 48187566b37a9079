//! Who each row is. A row gets an id on arrival, the next of a counter, and keeps it for life.
//!
//! Rows that were never edited are stored as runs of ids, and their identity is worked out from the
//! id and the row. So a dataset that only grows has one run, however it grew.

mod identity;
mod order;

use std::time::Duration;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

pub(crate) use identity::{Event, IDENTITY_BYTES, Identity, Mark, default_session, etag, session};
pub(crate) use order::{Order, OrderWriter, Span};

use crate::block::{Alteration, Retry, Time, tag};
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::runs::{Reader, Runs, number_at, number_bytes, record};
use crate::tree::Node;

/// How long a retry id is remembered, at least.
pub const RETRY_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);

tag!(LineageTag = "cullet/lineage/1");

/// The names that today's columns had for the rows whose ids are below `below`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Epoch {
    pub below: u64,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lineage {
    #[serde(rename = "type")]
    tag: LineageTag,
    /// The ids in row order, one slot for each id ever given. An id's slot is the id itself unless
    /// `moved` says otherwise.
    pub order: Cid,
    /// Last id, first id and first slot of each run that a snapshot moved.
    pub moved: Runs<18, 6>,
    /// By id, for rows that were edited, removed or named by their writer.
    pub identities: Runs<IDENTITY_BYTES, 6>,
    /// The provenances of those rows, none of which may be asserted again.
    pub provenances: Runs<32, 32>,
    /// Hash of the id, hash of the rows, and time in seconds.
    retries: Runs<38, 16>,
    /// Oldest first.
    pub epochs: Vec<Epoch>,
    /// Each column's permanent id; empty while those are 0, 1, 2 and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<u64>,
    /// The height of the latest revert, which a row's history must step over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted: Option<u64>,
}

impl Lineage {
    /// The lineage of `rows` rows that have just been imported.
    pub fn fresh(out: Out<'_>, rows: u64) -> Result<Self> {
        let mut order = OrderWriter::new(out);
        order.push(Span(Some(0), rows))?;
        Ok(Lineage {
            tag: LineageTag::V1,
            order: order.finish()?,
            moved: Runs::default(),
            identities: Runs::default(),
            provenances: Runs::default(),
            retries: Runs::default(),
            epochs: Vec::new(),
            columns: Vec::new(),
            reverted: None,
        })
    }

    pub fn order(&self, io: Io<'_>) -> Result<Order> {
        Node::open(io, &self.order)
    }

    pub fn locator<'a>(&self, io: Io<'a>) -> Result<Locator<'a>> {
        Ok(Locator { io, order: self.order(io)?, moved: self.moved.reader(io)? })
    }

    pub fn column_ids(&self, count: usize) -> Vec<u64> {
        (0..count).map(|at| self.columns.get(at).copied().unwrap_or(at as u64)).collect()
    }

    /// Follows a schema version at `height`, which numbers the columns that it adds.
    pub fn rearrange_columns(&mut self, count: usize, columns_from: &Alteration, height: u64) {
        let old = self.column_ids(count);
        let id = |(from, at): (&Option<u32>, u64)| {
            from.and_then(|from| old.get(from as usize).copied()).unwrap_or(height << 16 | at)
        };
        self.columns = columns_from.iter().zip(0..).map(id).collect();
        if self.columns.iter().copied().eq(0..self.columns.len() as u64) {
            self.columns.clear();
        }
    }

    pub fn moved_record(first_id: u64, count: u64, slot: u64) -> [u8; 18] {
        record(&[&number_bytes(first_id + count - 1), &number_bytes(first_id), &number_bytes(slot)])
    }

    /// The hash of the rows that were written under a retry id.
    pub fn retried(&self, io: Io<'_>, id: &[u8; 16]) -> Result<Option<[u8; 16]>> {
        let found = self.retries.reader(io)?.get(id)?;
        Ok(found.and_then(|record| record[16..].first_chunk().copied()))
    }

    /// Adds retry ids, and forgets those that are both too old and in the way.
    pub fn add_retries(&mut self, out: Out<'_>, retries: &[(Retry, Time)]) -> Result<()> {
        let as_record = |(Retry(id, rows), time): &(Retry, Time)| {
            record(&[&id[..], &rows[..], &number_bytes(time.seconds())])
        };
        let mut records: Vec<[u8; 38]> = retries.iter().map(as_record).collect();
        records.sort_unstable();
        let horizon = retries.last().map_or(0, |(_, time)| time.minus(RETRY_WINDOW).seconds());
        let is_recent = |record: &[u8; 38]| number_at(&record[32..]) >= horizon;
        self.retries.add(out, records.len() as u64, records.into_iter().map(Ok), is_recent)
    }

    /// Takes over what must outlive a revert from the lineage that it replaces.
    pub fn inherit_retries(&mut self, replaced: &Lineage) {
        self.retries = replaced.retries.clone();
    }
}

/// Where a live row stands in a version.
pub(crate) struct Location {
    pub slot: u64,
    pub position: u64,
}

/// Turns ids into positions and back.
pub(crate) struct Locator<'a> {
    io: Io<'a>,
    order: Order,
    moved: Reader<'a, 18>,
}

impl Locator<'_> {
    /// `None` if the row is gone.
    pub fn locate(&mut self, id: u64) -> Result<Option<Location>> {
        let mut slot = id;
        self.moved.scan_from(id, |run| {
            if let Some(offset) = id.checked_sub(number_at(&run[6..])) {
                slot = number_at(&run[12..]) + offset;
            }
            false
        })?;
        let found = order::at_slot(self.io, &self.order, slot)?;
        Ok(found.filter(|(held, _)| *held == id).map(|(_, position)| Location { slot, position }))
    }

    /// The id at `position`, and how many rows from there on have consecutive ids, at least.
    pub fn run_at(&self, position: u64) -> Result<(u64, u64)> {
        let missing = || Error::invalid(&self.order.own.cid, format!("it lacks row {position}"));
        order::at_position(self.io, &self.order, position)?.ok_or_else(missing)
    }

    /// The ids of `count` rows from `position` on, as the fewest runs.
    pub fn runs(&self, mut position: u64, count: u64) -> Result<Vec<(u64, u64)>> {
        let end = position + count;
        let mut runs: Vec<(u64, u64)> = Vec::new();
        while position < end {
            let (id, length) = self.run_at(position)?;
            let count = length.min(end - position);
            match runs.last_mut() {
                Some((first, before)) if *first + *before == id => *before += count,
                _ => runs.push((id, count)),
            }
            position += length;
        }
        Ok(runs)
    }
}
