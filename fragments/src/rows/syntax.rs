//! What the reader asks of each format: where whole records end, and their canonical rows.

use super::cbor::{self, parse::Extent};
use super::csv::Dialect;
use super::error::{Cause, Fault};
use super::json::document::LastItem;
use super::json::parse::{self, Between};
use super::{MAX_ROW_BYTES, simd};

/// The whole records at the start of some bytes: their length, and how many lines they take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub len: usize,
    pub lines: u64,
    /// The array that holds the rows ends with these.
    pub is_last: bool,
}

/// Canonical rows, and the offset just past each.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Rows {
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

impl Rows {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.bytes.len() as u32);
    }
}

/// What became of a chunk.
pub(super) struct Converted {
    /// The rows are the chunk's own bytes, and only their ends were written.
    pub in_place: bool,
    /// The number of records that held no value.
    pub skipped: u64,
    /// What is wrong with the record after the last row.
    pub fault: Option<Fault>,
}

impl Converted {
    pub const IN_PLACE: Self = Self { in_place: true, skipped: 0, fault: None };
}

/// How a file spells its records.
pub(super) enum Syntax {
    Bytes,
    Csv(Dialect),
    Json(Between),
    Cbor(Extent),
}

impl Syntax {
    /// Finds the whole records in `bytes`, which begin with one that is on `line`.
    pub fn cut(&self, bytes: &[u8], line: u64) -> Cut {
        match self {
            Self::Bytes => Cut { len: bytes.len(), lines: 0, is_last: false },
            Self::Csv(dialect) => dialect.cut(bytes),
            Self::Json(Between::Lines) => Cut {
                len: memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1),
                lines: memchr::memchr_iter(b'\n', bytes).count() as u64,
                is_last: false,
            },
            Self::Json(Between::Spaces) => simd::run(LastItem { bytes, separator: b'\n' }),
            Self::Json(Between::Commas) => simd::run(LastItem { bytes, separator: b',' }),
            Self::Cbor(extent) => cbor::parse::cut(bytes, *extent, line),
        }
    }

    /// Whether the rows are in an array, which must end before the file does.
    pub fn is_array(&self) -> bool {
        matches!(self, Self::Json(Between::Commas) | Self::Cbor(Extent::Count(_) | Extent::Break))
    }

    /// Why the record at the start of `bytes`, which is on `line`, has no end within the limit.
    pub fn endless_record(&self, bytes: &[u8], line: u64) -> Fault {
        match self {
            Self::Csv(dialect) => dialect.endless_record(bytes, line),
            Self::Json(between) => parse::endless_row(bytes, *between, line),
            _ => Fault::from(Cause::RowTooLarge).at(line),
        }
    }

    /// Replaces `rows` with those of `chunk`, which is whole records and starts on `line`.
    pub fn convert(&self, chunk: &[u8], line: u64, rows: &mut Rows) -> Converted {
        rows.clear();
        let mut converted = match self {
            Self::Bytes => Converted::IN_PLACE,
            Self::Csv(dialect) => dialect.convert(chunk, line, rows),
            Self::Json(between) => parse::convert(chunk, *between, line, rows, |_| ()),
            Self::Cbor(extent) => cbor::parse::convert(chunk, *extent, line, rows),
        };
        if let Some(row) = first_oversized(&rows.ends) {
            rows.ends.truncate(row);
            let line = self.lines(chunk, line).get(row).copied();
            converted.fault = Some(Fault { line, ..Cause::RowTooLarge.into() });
        }
        converted
    }

    /// The line where each row of `chunk` starts.
    pub fn lines(&self, chunk: &[u8], line: u64) -> Vec<u64> {
        match self {
            Self::Bytes => Vec::new(),
            Self::Csv(dialect) => dialect.lines(chunk, line),
            Self::Json(between) => parse::lines(chunk, *between, line),
            Self::Cbor(_) => (line..).zip(cbor::items(chunk)).map(|(line, _)| line).collect(),
        }
    }
}

/// The first row that is over the limit.
pub(super) fn first_oversized(ends: &[u32]) -> Option<usize> {
    if *ends.last()? as usize <= MAX_ROW_BYTES {
        return None;
    }
    let starts = [&0].into_iter().chain(ends);
    starts.zip(ends).position(|(start, end)| (end - start) as usize > MAX_ROW_BYTES)
}
