//! The change fragments after a version, laid over it so that reads need no compaction.
//!
//! A row's *place* is where it would stand if nothing pending had been removed: the version's rows
//! come first, then the added ones in order of id.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cullet_store::Cid;

use super::{Edit, Link, Payload, Rows, Shape, Table, key_entry, key_hash};
use crate::block::{Digest, FragmentKind, Retry, Tally, Time, mentioned};
use crate::body::Piece;
use crate::error::{Error, Result, require};
use crate::io::Io;
use crate::lineage::{Event, Identity};

/// Loose rows are joined into pieces of about this size.
const JOINED_BYTES: usize = 256 << 10;

/// Rows that arrived together.
#[derive(Clone)]
pub(super) struct Added {
    pub first_id: u64,
    pub count: u64,
    pub payload: Payload,
    /// Of inline rows.
    ends: Arc<[u32]>,
}

impl Added {
    fn piece(&self, rows: Range<u64>) -> Piece {
        let start =
            |row: u64| row.checked_sub(1).map_or(0, |before| self.ends[before as usize] as usize);
        match &self.payload {
            Payload::Inline(bytes) => Piece::Loose(bytes.slice(start(rows.start)..start(rows.end))),
            Payload::Stored { body, .. } => Piece::Stored(body.clone(), rows),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Pending {
    /// The end of the chain, which is the table's own when nothing is pending.
    pub tip: Option<Cid>,
    pub tally: Tally,
    pub(super) added: Vec<Added>,
    /// By place: the id, and the new row unless it was removed.
    pub(super) replaced: BTreeMap<u64, (u64, Option<Bytes>)>,
    /// For each removed place in order, the position of the live row after it.
    removals: Vec<u64>,
    pub(super) identities: HashMap<u64, Identity>,
    pub(super) provenances: HashSet<Digest>,
    /// Index entries of inline and edited rows, if the table has an index.
    pub(super) keys: BTreeSet<u128>,
    /// Which of `added` are bodies of their own.
    pub(super) stored: Vec<usize>,
    pub(super) retries: Vec<(Retry, Time)>,
}

impl Pending {
    pub fn none(table: &Table) -> Self {
        Pending {
            tip: table.compacts,
            tally: table.tally,
            added: Vec::new(),
            replaced: BTreeMap::new(),
            removals: Vec::new(),
            identities: HashMap::new(),
            provenances: HashSet::new(),
            keys: BTreeSet::new(),
            stored: Vec::new(),
            retries: Vec::new(),
        }
    }

    /// Lays the next fragment of the chain on top.
    pub fn push(&mut self, io: Io<'_>, table: &Table, Link { cid, fragment }: &Link) -> Result<()> {
        require(
            mentioned(fragment.prev) == self.tip,
            cid,
            "it does not follow the fragment before it",
        )?;
        let payload = Payload::of(io, cid, fragment)?;
        self.tally.bytes = self.tally.bytes.saturating_add(payload.bytes());
        let blame = |reason| Error::invalid(cid, reason);
        match fragment.kind {
            FragmentKind::Append => self.add(table, payload).map_err(blame)?,
            FragmentKind::Change => {
                require(!table.shape.is_opaque(), cid, "it edits rows of opaque bytes")?;
                let mut locator = table.lineage.locator(io)?;
                for edit in payload.edits(io, cid)? {
                    let place = match edit {
                        Edit::Assert { .. } => Some(0),
                        Edit::Put { id, .. } | Edit::Redact { id, .. } => {
                            self.place_of(table, &mut locator, id)?
                        }
                    };
                    let place =
                        place.ok_or_else(|| blame("it edits a row that is not there".into()))?;
                    self.edit(table, edit, place).map_err(blame)?;
                }
                let removed = self.replaced.iter().filter(|(_, (_, row))| row.is_none());
                self.removals =
                    removed.zip(0..).map(|((place, _), before)| place - before).collect();
            }
        }
        self.tally.number += 1;
        require(self.tally == fragment.tally, cid, "its counts are not those of its rows")?;
        self.retries.extend(fragment.retry.map(|retry| (retry, fragment.created)));
        self.tip = Some(*cid);
        Ok(())
    }

    fn add(&mut self, table: &Table, payload: Payload) -> Result<(), String> {
        let first_id = self.tally.ids;
        let mut ends = Vec::new();
        let count = match &payload {
            _ if table.shape.is_opaque() => 0,
            Payload::Inline(bytes) => {
                table.shape.layout.check(bytes, &mut ends).map_err(|fault| fault.to_string())?;
                for (id, row) in (Rows { first: first_id, bytes, ends: &ends }).iter() {
                    self.index(table, id, row)?;
                }
                ends.len() as u64
            }
            Payload::Stored { body, .. } => {
                self.stored.push(self.added.len());
                body.count()
            }
        };
        self.tally.ids = first_id
            .checked_add(count)
            .filter(|ids| *ids <= crate::runs::MAX_NUMBER)
            .ok_or("it adds too many rows")?;
        self.tally.rows += count;
        self.added.push(Added { first_id, count, payload, ends: ends.into() });
        Ok(())
    }

    fn index(&mut self, table: &Table, id: u64, row: &[u8]) -> Result<(), String> {
        if table.keys.is_some() {
            let mut key = Vec::new();
            table.shape.key_of(row, &mut key)?;
            self.keys.insert(key_entry(key_hash(&key), id));
        }
        Ok(())
    }

    /// Applies one edit of the next fragment to the live row at `place`. Ids see it at once, and
    /// positions only when [`Pending::push`] has taken the whole fragment.
    pub(super) fn edit(&mut self, table: &Table, edit: Edit, place: u64) -> Result<(), String> {
        let event = Event::Fragment(self.tally.number + 1);
        let (id, identity) = match edit {
            Edit::Assert { row, mark } => {
                require_one_row(&table.shape, &row)?;
                self.add(table, Payload::Inline(row))?;
                (self.tally.ids - 1, mark.map(|mark| Identity { mark, event: Event::Arrival }))
            }
            Edit::Put { id, row, mark, .. } => {
                require_one_row(&table.shape, &row)?;
                self.index(table, id, &row)?;
                self.replaced.insert(place, (id, Some(row)));
                self.tally.edits += 1;
                (id, Some(Identity { mark, event }))
            }
            Edit::Redact { id, mark } => {
                self.replaced.insert(place, (id, None));
                self.tally.edits += 1;
                self.tally.rows =
                    self.tally.rows.checked_sub(1).ok_or("it removes too many rows")?;
                (id, Some(Identity { mark, event }))
            }
        };
        if let Some(identity) = identity {
            self.provenances.insert(identity.mark.provenance);
            self.identities.insert(id, identity);
        }
        Ok(())
    }

    /// The place of the row `id`, if it is live.
    pub(super) fn place_of(
        &self,
        table: &Table,
        locator: &mut crate::lineage::Locator<'_>,
        id: u64,
    ) -> Result<Option<u64>> {
        let place = match id.checked_sub(table.tally.ids) {
            Some(arrival) => (id < self.tally.ids).then(|| table.tally.rows + arrival),
            None => locator.locate(id)?.map(|at| at.position).filter(|at| *at < table.tally.rows),
        };
        Ok(place.filter(|place| !matches!(self.replaced.get(place), Some((_, None)))))
    }

    pub(super) fn place_at(&self, position: u64) -> u64 {
        position + self.removals.partition_point(|after| *after <= position) as u64
    }

    pub(super) fn position_of(&self, place: u64) -> u64 {
        // The removal at each index was of the place `removals[index] + index`.
        let (mut before, mut end) = (0, self.removals.len());
        while before < end {
            let index = before.midpoint(end);
            if self.removals[index] + (index as u64) < place {
                before = index + 1;
            } else {
                end = index;
            }
        }
        place - before as u64
    }

    /// The edited rows among `places`, in order: the place, the id, and the row unless it is gone.
    pub fn edits(&self, places: Range<u64>) -> impl Iterator<Item = (u64, u64, Option<&Bytes>)> {
        self.replaced.range(places).map(|(place, (id, row))| (*place, *id, row.as_ref()))
    }

    /// The ids of the added rows that are live. They are the last rows, in this order.
    pub fn live_added(&self, table: &Table) -> impl Iterator<Item = u64> {
        let Tally { rows, ids, .. } = table.tally;
        (ids..self.tally.ids)
            .filter(move |id| !matches!(self.replaced.get(&(rows + id - ids)), Some((_, None))))
    }

    /// The hash of the rows that a pending fragment wrote under a retry id.
    pub fn retried(&self, id: &[u8; 16]) -> Option<[u8; 16]> {
        self.retries.iter().rev().find(|(retry, _)| *retry.0 == *id).map(|(retry, _)| *retry.1)
    }

    /// All the rows, or for opaque bytes all the bytes.
    pub fn all(&self, table: &Table) -> Vec<Piece> {
        if !table.shape.is_opaque() {
            return self.pieces(table, 0..self.tally.rows);
        }
        let mut pieces = Joiner::default();
        pieces.push(table.all_rows());
        self.added.iter().for_each(|added| pieces.push(added.payload.whole()));
        pieces.finish()
    }

    /// The live rows at `positions`.
    pub fn pieces(&self, table: &Table, positions: Range<u64>) -> Vec<Piece> {
        if positions.is_empty() {
            return Vec::new();
        }
        self.at_places(table, self.place_at(positions.start)..self.place_at(positions.end - 1) + 1)
    }

    pub(super) fn at_places(&self, table: &Table, places: Range<u64>) -> Vec<Piece> {
        let mut pieces = Joiner::default();
        let mut next = places.start;
        for (place, (_, row)) in self.replaced.range(places.clone()) {
            self.as_they_arrived(table, next..*place, &mut pieces);
            row.iter().for_each(|row| pieces.push(Piece::Loose(row.clone())));
            next = place + 1;
        }
        self.as_they_arrived(table, next..places.end, &mut pieces);
        pieces.finish()
    }

    fn as_they_arrived(&self, table: &Table, places: Range<u64>, pieces: &mut Joiner) {
        let Tally { rows, ids, .. } = table.tally;
        if places.start < places.end.min(rows) {
            pieces.push(table.rows_at(places.start..places.end.min(rows)));
        }
        let [first, end] = [places.start, places.end].map(|place| ids + place.saturating_sub(rows));
        let skipped = self.added.partition_point(|added| added.first_id + added.count <= first);
        for added in
            self.added[skipped..].iter().take_while(|added| added.first_id < end && first < end)
        {
            let from = first.saturating_sub(added.first_id);
            pieces.push(added.piece(from..added.count.min(end - added.first_id)));
        }
    }
}

fn require_one_row(shape: &Shape, row: &[u8]) -> Result<(), String> {
    let mut ends = Vec::new();
    shape.layout.check(row, &mut ends).map_err(|fault| fault.to_string())?;
    if ends.len() == 1 { Ok(()) } else { Err("an edit must hold exactly one row".to_owned()) }
}

/// Collects pieces, joining neighbouring loose ones so that each is worth a job.
#[derive(Default)]
struct Joiner {
    pieces: Vec<Piece>,
    loose: Vec<u8>,
}

impl Joiner {
    fn push(&mut self, piece: Piece) {
        match piece {
            Piece::Loose(bytes) if bytes.len() < JOINED_BYTES => {
                self.loose.extend_from_slice(&bytes);
                if self.loose.len() >= JOINED_BYTES {
                    self.flush();
                }
            }
            piece => {
                self.flush();
                self.pieces.push(piece);
            }
        }
    }

    fn flush(&mut self) {
        if !self.loose.is_empty() {
            self.pieces.push(Piece::Loose(std::mem::take(&mut self.loose).into()));
        }
    }

    fn finish(mut self) -> Vec<Piece> {
        self.flush();
        self.pieces
    }
}
