//! Reads records from bodies: one at a time, or whole ranges on all cores.

use std::ops::Range;

use bytes::Bytes;
use cullet_store::Cid;
use cullet_store::parallel::{self, Turn};

use super::{Body, Extent};
use crate::error::{Error, Result, require};
use crate::io::Io;
use crate::rows::{Layout, RowFormat};
use crate::tree::{Entry, Walk};

/// Small enough to stay in a core's cache from the read to the last use.
const CHUNK_BYTES: u64 = 160 << 10;
const MISCOUNTED: &str = "the leaf does not hold what the offset index says";

/// Some consecutive records.
#[derive(Clone)]
pub(crate) enum Piece {
    Stored(Body, Range<u64>),
    Loose(Bytes),
}

fn read_leaf(io: Io<'_>, leaf: &Entry<Extent>, out: &mut Vec<u8>) -> Result<()> {
    let before = out.len();
    io.blocks.read_into(&leaf.cid, out)?;
    require((out.len() - before) as u64 == leaf.summary.bytes, &leaf.cid, MISCOUNTED)
}

/// Holds the leaf that was read last, since neighbouring records are often wanted together.
pub(super) struct LeafReader<'a> {
    io: Io<'a>,
    layout: &'a Layout,
    held: Held,
    /// Leaves that were read before they were asked for.
    pub ahead: Vec<Held>,
}

/// One leaf, read and checked.
#[derive(Default)]
pub(super) struct Held {
    cid: Option<Cid>,
    bytes: Vec<u8>,
    /// Empty until needed.
    ends: Vec<u32>,
}

impl<'a> LeafReader<'a> {
    pub fn new(io: Io<'a>, layout: &'a Layout) -> Self {
        LeafReader { io, layout, held: Held::default(), ahead: Vec::new() }
    }

    /// Whether the leaf had to be read.
    fn load(&mut self, leaf: &Entry<Extent>) -> Result<bool> {
        if self.held.cid == Some(leaf.cid) {
            return Ok(false);
        }
        if let Some(at) = self.ahead.iter().position(|held| held.cid == Some(leaf.cid)) {
            self.held = self.ahead.swap_remove(at);
            return Ok(false);
        }
        self.held.cid = None;
        self.held.bytes.clear();
        self.held.ends.clear();
        read_leaf(self.io, leaf, &mut self.held.bytes)?;
        self.held.cid = Some(leaf.cid);
        Ok(true)
    }

    /// The bytes of some records, and their ends within the leaf. `records` is not empty.
    pub fn records(
        &mut self,
        leaf: &Entry<Extent>,
        records: Range<u64>,
    ) -> Result<(&[u8], &[u32])> {
        self.load(leaf)?;
        if self.held.ends.is_empty() {
            // A lone record may be the tail of a long row, which cannot be scanned by itself.
            match leaf.summary.records {
                1 => self.held.ends.push(self.held.bytes.len() as u32),
                _ => self.layout.row_ends(&self.held.bytes, &mut self.held.ends),
            }
        }
        require(self.held.ends.len() as u64 == leaf.summary.records, &leaf.cid, MISCOUNTED)?;
        let (before, ends) =
            self.held.ends[..records.end as usize].split_at(records.start as usize);
        let offset = |ends: &[u32]| ends.last().map_or(0, |end| *end as usize);
        Ok((&self.held.bytes[offset(before)..offset(ends)], ends))
    }

    /// Appends the wanted records of each of `leaves` to `out`.
    fn append(
        &mut self,
        leaves: Vec<(Entry<Extent>, Range<u64>)>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        for (leaf, wanted) in leaves {
            if wanted.end - wanted.start == leaf.summary.records
                || self.layout.format == RowFormat::Bytes
            {
                read_leaf(self.io, &leaf, out)?;
            } else {
                out.extend_from_slice(self.records(&leaf, wanted)?.0);
            }
        }
        Ok(())
    }

    fn record(&mut self, leaf: &Entry<Extent>, record: u64) -> Result<&[u8]> {
        // Finding one record is quicker than finding all, which pays only on a second visit.
        if self.load(leaf)? && leaf.summary.records > 1 {
            let range = self.layout.nth_row(&self.held.bytes, record as usize);
            return Ok(
                &self.held.bytes[range.ok_or_else(|| Error::invalid(&leaf.cid, MISCOUNTED))?]
            );
        }
        Ok(self.records(leaf, record..record + 1)?.0)
    }
}

/// The leaves in which `pieces` end, unless they began there too: those that a join cuts anew.
pub(super) fn read_ahead(io: Io<'_>, layout: &Layout, pieces: &[Piece]) -> Result<Vec<Held>> {
    let mut leaves = Vec::new();
    for piece in pieces {
        if let Piece::Stored(body, records) = piece
            && !records.is_empty()
            && let Some(last) = Walk::seek(io, body, records.end - 1)?.stop()
            && last.items.start > records.start
        {
            let mut reader = LeafReader::new(io, layout);
            reader.records(last.entry, 0..1)?;
            leaves.push(reader.held);
        }
    }
    Ok(leaves)
}

/// Reads single records by number.
pub(crate) struct RecordReader<'a>(LeafReader<'a>);

impl<'a> RecordReader<'a> {
    pub fn new(io: Io<'a>, layout: &'a Layout) -> Self {
        RecordReader(LeafReader::new(io, layout))
    }

    pub fn read(&mut self, body: &Body, record: u64) -> Result<Vec<u8>> {
        let io = self.0.io;
        let mut walk = Walk::seek_start(io, body, record)?;
        let mut bytes = Vec::new();
        while let Some(stop) = walk.leaf(io)? {
            if stop.items.contains(&record) {
                bytes.extend_from_slice(self.0.record(stop.entry, record - stop.items.start)?);
                return Ok(bytes);
            }
            read_leaf(io, stop.entry, &mut bytes)?;
            walk.pass();
        }
        Err(Error::invalid(&body.own.cid, format!("the body has no record {record}")))
    }
}

/// Whole records, as one worker of [`scan`] sees them.
pub(crate) struct Chunk<'a> {
    /// Which of the pieces they come from.
    pub piece: usize,
    /// How many records of that piece come before them.
    pub offset: u64,
    pub bytes: &'a [u8],
    /// Scratch space that stays with the worker.
    pub ends: &'a mut Vec<u32>,
    /// Scratch space that stays with the worker.
    pub output: &'a mut Vec<u8>,
}

struct Job {
    piece: usize,
    offset: u64,
    /// With the records wanted from each.
    leaves: Vec<(Entry<Extent>, Range<u64>)>,
}

/// Deals the leaves of some pieces into jobs, never parting a long row.
#[derive(Default)]
struct Dealer {
    piece: usize,
    walk: Option<Walk<Extent>>,
}

impl Dealer {
    fn next(&mut self, io: Io<'_>, pieces: &[Piece]) -> Result<Option<Job>> {
        let mut job = Job { piece: self.piece, offset: 0, leaves: Vec::new() };
        let (body, wanted) = match pieces.get(self.piece) {
            None => return Ok(None),
            Some(Piece::Stored(body, wanted)) if !wanted.is_empty() => (body, wanted),
            Some(_) => {
                self.piece += 1;
                return Ok(Some(job));
            }
        };
        let mut walk = match self.walk.take() {
            Some(walk) => walk,
            None => Walk::seek_start(io, body, wanted.start)?,
        };
        let mut bytes = 0u64;
        loop {
            let short = || Error::invalid(&body.own.cid, "the body has fewer records than claimed");
            let stop = walk.leaf(io)?.ok_or_else(short)?;
            let (first, end) = (wanted.start.max(stop.items.start), wanted.end.min(stop.items.end));
            if job.leaves.is_empty() {
                job.offset = first - wanted.start;
            }
            job.leaves.push((stop.entry.clone(), first - stop.items.start..end - stop.items.start));
            bytes = bytes.saturating_add(stop.entry.summary.bytes);
            require(
                bytes <= 4 * crate::rows::MAX_ROW_BYTES as u64,
                &body.own.cid,
                "a row is too long",
            )?;
            walk.pass();
            if end == wanted.end {
                self.piece += 1;
                return Ok(Some(job));
            }
            if bytes >= CHUNK_BYTES && first < end {
                self.walk = Some(walk);
                return Ok(Some(job));
            }
        }
    }
}

/// Reads and checks pieces on one thread. It borrows nothing, so it can be handed to another.
pub(crate) struct PieceReader {
    pieces: Vec<Piece>,
    dealer: Dealer,
    held: Held,
    chunk: Vec<u8>,
}

impl PieceReader {
    pub fn new(pieces: Vec<Piece>) -> Self {
        PieceReader { pieces, dealer: Dealer::default(), held: Held::default(), chunk: Vec::new() }
    }

    /// The next whole records, unless there are none.
    pub fn next(&mut self, io: Io<'_>, layout: &Layout) -> Result<Option<&[u8]>> {
        let held = std::mem::take(&mut self.held);
        let mut reader = LeafReader { held, ..LeafReader::new(io, layout) };
        self.chunk.clear();
        while (self.chunk.len() as u64) < CHUNK_BYTES / 2
            && let Some(job) = self.dealer.next(io, &self.pieces)?
        {
            match &self.pieces[job.piece] {
                Piece::Loose(records) => self.chunk.extend_from_slice(records),
                Piece::Stored(..) => reader.append(job.leaves, &mut self.chunk)?,
            }
        }
        self.held = reader.held;
        Ok(Some(self.chunk.as_slice()).filter(|chunk| !chunk.is_empty()))
    }
}

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    output: Vec<u8>,
}

/// Reads and checks `pieces` on all cores, and hands `each` their records in chunks.
pub(crate) fn scan(
    io: Io<'_>,
    layout: &Layout,
    pieces: &[Piece],
    each: impl Fn(Chunk<'_>, &mut Turn<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let mut dealer = Dealer::default();
    parallel::run(
        |_| dealer.next(io, pieces),
        |Buffers { bytes, ends, output }, Job { piece, offset, leaves }, turn| {
            bytes.clear();
            LeafReader::new(io, layout).append(leaves, bytes)?;
            let bytes = match &pieces[piece] {
                Piece::Loose(records) => records,
                Piece::Stored(..) => bytes.as_slice(),
            };
            each(Chunk { piece, offset, bytes, ends, output }, turn)
        },
    )
}
