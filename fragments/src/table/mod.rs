//! The content of a version, loaded for use, and the fragments that are pending on it.

mod ahead;
mod compare;
mod fold;
mod keys;
mod lookup;
mod overlays;
mod payload;
mod pending;
mod shape;
mod shared;
mod trim;
mod view;

use std::ops::Range;
use std::sync::Arc;

use cullet_store::Cid;
use cullet_store::parallel::Turn;

pub(crate) use compare::{Matching, Side, match_rows};
pub(crate) use fold::row_place;
pub(crate) use keys::{Audit, KeyIndex, key_entry, key_hash, repeated_key, split_entry};
pub(crate) use lookup::{Live, Lookup};
pub(crate) use overlays::PendingCache;
pub(crate) use payload::{Edit, Payload};
pub(crate) use pending::Pending;
pub(crate) use shape::Shape;
pub(crate) use shared::{Shared, shared_rows, uncovered};
pub(crate) use trim::share_equal_rows;
pub(crate) use view::{Base, Link, View, chain_back};

use crate::block::{Authority, Mention, Structure, Tally, Version, mentioned};
use crate::body::{self, Body, Piece};
use crate::error::{Result, require};
use crate::io::{Io, Out};
use crate::lineage::Lineage;
use crate::runs::MAX_NUMBER;

/// Everything that a version holds, apart from who made it and when.
#[derive(Clone)]
pub(crate) struct Table {
    /// The dataset's identity.
    pub dataset: Cid,
    pub shape: Arc<Shape>,
    pub body: Body,
    pub lineage: Lineage,
    /// Always there for a keyed table; for another, once a row has been looked for.
    pub keys: Option<KeyIndex>,
    pub meta: Cid,
    /// For a derived dataset, what its rows were made from.
    pub derivation: Option<Cid>,
    pub tally: Tally,
    pub compacts: Option<Cid>,
}

/// The CIDs by which a version names a [`Table`].
#[derive(PartialEq)]
pub(crate) struct Roots {
    pub body: Cid,
    pub offsets: Mention,
    pub structure: Cid,
    pub lineage: Cid,
    pub keys: Option<Mention>,
}

impl Table {
    /// A table whose rows have all just arrived.
    pub fn fresh(
        out: Out<'_>,
        dataset: Cid,
        shape: Arc<Shape>,
        body: Body,
        meta: Cid,
    ) -> Result<Self> {
        let rows = shape.rows_in(&body);
        let tally = Tally { rows, ids: rows, ..Tally::default() };
        let lineage = Lineage::fresh(out, rows)?;
        let (keys, derivation, compacts) = (None, None, None);
        Ok(Table { dataset, shape, body, lineage, keys, meta, derivation, tally, compacts })
    }

    fn load(io: Io<'_>, cid: &Cid, version: &Version) -> Result<Self> {
        let structure = io.load::<Structure>(&version.structure)?;
        let shape = Shape::stored(&version.structure, &structure)?;
        let body = body::open(io, &version.body, &version.offsets.0)?;
        let tally = version.tally;
        let agrees = [shape.rows_in(&body), structure.rows] == [tally.rows; 2]
            && structure.bytes == body.own.summary.bytes
            && body.count() >= shape.header_records()
            && tally.rows <= tally.ids
            && <[u64; 5]>::from(tally).iter().all(|total| *total <= MAX_NUMBER << 8);
        require(agrees, cid, "its row or byte count is not its body's")?;
        require((1..=MAX_NUMBER).contains(&version.height), cid, "its height is out of range")?;
        require(version.keys.is_some() || !shape.is_keyed(), cid, "it has a key but no key index")?;
        Ok(Table {
            dataset: io.load::<Authority>(&version.authority)?.dataset(&version.authority),
            shape: Arc::new(shape),
            body,
            lineage: Lineage::clone(&*io.load(&version.lineage)?),
            keys: version.keys.map(|root| KeyIndex::load(io, &root.0)).transpose()?,
            meta: version.meta,
            derivation: version.derivation,
            tally,
            compacts: mentioned(version.compacts),
        })
    }

    pub fn save(&self, out: Out<'_>) -> Result<Roots> {
        Ok(Roots {
            body: self.body.own.cid,
            offsets: Mention(body::offsets_root(&self.body)),
            structure: out.save(&self.shape.structure(&self.body))?,
            lineage: out.save(&self.lineage)?,
            keys: self.keys.as_ref().map(|keys| out.save(keys).map(Mention)).transpose()?,
        })
    }

    /// The stored rows, without the header.
    pub fn all_rows(&self) -> Piece {
        Piece::Stored(self.body.clone(), self.shape.header_records()..self.body.count())
    }

    /// The stored rows at `positions`.
    pub fn rows_at(&self, positions: Range<u64>) -> Piece {
        let header = self.shape.header_records();
        Piece::Stored(self.body.clone(), positions.start + header..positions.end + header)
    }

    /// Those of `shared` whose rows have the same ids here and in `new`. Identical rows can fill
    /// equal leaves and yet be other rows.
    pub fn keep_same_ids(
        &self,
        io: Io<'_>,
        new: &Table,
        shared: Vec<Shared>,
    ) -> Result<Vec<Shared>> {
        let (before, after) = (self.lineage.locator(io)?, new.lineage.locator(io)?);
        let mut kept = Vec::new();
        for run in shared {
            if before.runs(run.old, run.rows)? == after.runs(run.new, run.rows)? {
                kept.push(run);
            }
        }
        Ok(kept)
    }

    /// Hands `each` the rows in chunks, on all cores.
    pub fn scan(
        &self,
        io: Io<'_>,
        each: impl Fn(Rows<'_>, &mut Turn<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        scan_rows(io, &self.shape, &[self.all_rows()], |_, rows, turn| each(rows, turn))
    }

    /// The id of each of `rows`.
    pub fn ids_of(&self, io: Io<'_>, rows: &Rows<'_>) -> Result<impl Iterator<Item = u64> + use<>> {
        let runs = self.lineage.locator(io)?.runs(rows.first, rows.ends.len() as u64)?;
        Ok(runs.into_iter().flat_map(|(id, count)| id..id + count))
    }
}

/// Consecutive canonical rows.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    /// The number of the first.
    pub first: u64,
    pub bytes: &'a [u8],
    pub ends: &'a [u32],
}

impl<'a> Rows<'a> {
    /// Each row with its number.
    pub fn iter(self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let mut start = 0;
        (self.first..).zip(self.ends).map(move |(number, end)| {
            (number, &self.bytes[std::mem::replace(&mut start, *end as usize)..*end as usize])
        })
    }
}

/// As [`body::scan`], with row ends found. Rows are numbered within their piece, which is named.
pub(crate) fn scan_rows(
    io: Io<'_>,
    shape: &Shape,
    pieces: &[Piece],
    each: impl Fn(usize, Rows<'_>, &mut Turn<'_>) -> Result<()> + Sync,
) -> Result<()> {
    body::scan(io, &shape.layout, pieces, |chunk, turn| {
        shape.layout.row_ends(chunk.bytes, chunk.ends);
        each(chunk.piece, Rows { first: chunk.offset, bytes: chunk.bytes, ends: chunk.ends }, turn)
    })
}
