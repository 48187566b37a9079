//! The rows of one member: those that it had, and those that a write is adding.

use std::ops::Range;
use std::sync::Arc;

use crate::body::{Piece, PieceReader, RecordReader};
use crate::error::{Error, Result};
use crate::io::Io;
use crate::table::{Payload, Pending, Shape, View};

/// Small enough to stay in a core's cache while it is checked, cut and stored.
const CHUNK_BYTES: usize = 256 << 10;

/// New rows that are still in memory.
pub(crate) struct Chunk {
    first: u64,
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

/// New rows that are ready for a fragment.
pub(crate) struct Addition {
    pub rows: Range<u64>,
    pub payload: Payload,
}

/// Stored rows, on their way past those that a replay makes.
pub(super) struct Comparison {
    reader: PieceReader,
    chunk: Vec<u8>,
    at: usize,
    made: Vec<u8>,
}

pub(crate) struct Tail {
    pub shape: Arc<Shape>,
    pub(super) view: Option<View>,
    /// How many there are or, in a replay, how many have been made again.
    pub(super) rows: u64,
    pub additions: Vec<Addition>,
    pub(super) chunks: Vec<Chunk>,
    comparison: Option<Comparison>,
    /// For the fragments.
    pub message: Option<String>,
}

impl Tail {
    pub(super) fn new(shape: Arc<Shape>, view: Option<View>) -> Self {
        let rows = view.as_ref().map_or(0, |view| view.tally().rows);
        let (additions, chunks) = Default::default();
        Tail { shape, view, rows, additions, chunks, comparison: None, message: None }
    }

    pub(super) fn stored(&self) -> u64 {
        self.view.as_ref().map_or(0, |view| view.tally().rows)
    }

    /// The rows that are only in memory.
    pub(super) fn unflushed(&self) -> Range<u64> {
        self.chunks.first().map_or(self.rows, |chunk| chunk.first)..self.rows
    }

    /// Gives the row's length.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let mut chunk = self.chunks.pop_if(|chunk| chunk.bytes.len() < CHUNK_BYTES);
        let room = if self.chunks.is_empty() { 0 } else { CHUNK_BYTES + CHUNK_BYTES / 16 };
        let mut chunk = chunk.take().unwrap_or_else(|| Chunk {
            first: self.rows,
            bytes: Vec::with_capacity(room),
            ends: Vec::new(),
        });
        let before = chunk.bytes.len();
        write(&mut chunk.bytes);
        let length = chunk.bytes.len() - before;
        chunk.ends.push(chunk.bytes.len() as u32);
        self.chunks.push(chunk);
        self.rows += 1;
        length
    }

    pub(super) fn start_replay(&mut self, io: Io<'_>) -> Result<()> {
        let pieces = self.view.as_ref().map(|view| view.pieces(io, 0..view.tally().rows));
        let reader = PieceReader::new(pieces.transpose()?.unwrap_or_default());
        let comparison = Comparison { reader, chunk: Vec::new(), at: 0, made: Vec::new() };
        (self.comparison, self.rows) = (Some(comparison), 0);
        Ok(())
    }

    /// Whether the next stored row is the one that `write` makes.
    pub(super) fn compare(&mut self, io: Io<'_>, write: impl FnOnce(&mut Vec<u8>)) -> Result<bool> {
        let Some(Comparison { reader, chunk, at, made }) = &mut self.comparison else {
            return Ok(false);
        };
        if *at == chunk.len() {
            chunk.clear();
            chunk.extend_from_slice(reader.next(io, &self.shape.layout)?.unwrap_or_default());
            *at = 0;
        }
        made.clear();
        write(made);
        // No CBOR item is the start of another.
        let is_same = chunk[*at..].starts_with(made);
        if is_same {
            (*at, self.rows) = (*at + made.len(), self.rows + 1);
        }
        Ok(is_same)
    }
}

/// Reads single rows of one member. It is quickest when asked in their order.
pub struct TableReader<'a> {
    io: Io<'a>,
    tail: &'a Tail,
    records: RecordReader<'a>,
    pending: Option<Arc<Pending>>,
}

impl<'a> TableReader<'a> {
    pub(super) fn new(io: Io<'a>, tail: &'a Tail) -> Self {
        TableReader { io, tail, records: RecordReader::new(io, &tail.shape.layout), pending: None }
    }

    /// The row `number`, counted from 0.
    pub fn row(&mut self, number: u64) -> Result<Vec<u8>> {
        let row = match self.piece(number)? {
            Some(Piece::Stored(body, records)) => Some(self.records.read(&body, records.start)?),
            Some(Piece::Loose(row)) => Some(row.to_vec()),
            None => self.in_memory(number).map(<[u8]>::to_vec),
        };
        row.ok_or_else(|| Error::Untrusted(format!("a table of the pipeline has no row {number}")))
    }

    fn piece(&mut self, number: u64) -> Result<Option<Piece>> {
        let (tail, only) = (self.tail, number..number + 1);
        if let Some(view) = tail.view.as_ref().filter(|view| number < view.tally().rows) {
            if view.tally().edits == 0 && number < view.table.tally.rows {
                return Ok(Some(view.table.rows_at(only)));
            }
            let pending = self.pending.take().map_or_else(|| view.pending(self.io), Ok)?;
            return Ok(self.pending.insert(pending).pieces(&view.table, only).pop());
        }
        let at = tail.additions.partition_point(|addition| addition.rows.end <= number);
        Ok(tail.additions.get(at).and_then(|Addition { rows, payload }| {
            let offset = number - rows.start;
            match payload {
                Payload::Stored { body, .. } => {
                    Some(Piece::Stored(body.clone(), offset..offset + 1))
                }
                Payload::Inline(bytes) => {
                    let place = tail.shape.layout.nth_row(bytes, offset as usize);
                    place.map(|place| Piece::Loose(bytes.slice(place)))
                }
            }
        }))
    }

    fn in_memory(&self, number: u64) -> Option<&'a [u8]> {
        let chunks = &self.tail.chunks;
        let chunk =
            &chunks[chunks.partition_point(|chunk| chunk.first <= number).checked_sub(1)?];
        let at = (number - chunk.first) as usize;
        let end = *chunk.ends.get(at)? as usize;
        Some(&chunk.bytes[at.checked_sub(1).map_or(0, |before| chunk.ends[before] as usize)..end])
    }
}
