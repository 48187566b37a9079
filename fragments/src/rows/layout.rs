//! Finds and checks canonical records.

use std::ops::Range;

use super::csv::scan::{Check, NthRow, RowEnds};
use super::error::{Fault, InputError};
use super::json::parse::{self, Between};
use super::syntax::{Rows, first_oversized};
use super::{NotCanonical, RowFormat, cbor, csv, simd};

/// How a dataset's rows are spelled.
///
/// [`row_ends`](Self::row_ends), [`nth_row`](Self::nth_row) and [`check`](Self::check) take whole
/// records from the start of one; a header is a record like any other. No method panics on bytes
/// that are not canonical.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// How the body is stored.
    pub format: RowFormat,
    /// A table's column names. Other formats have none.
    pub columns: Vec<String>,
}

impl Layout {
    /// A table's canonical header with its LF. Other formats have none.
    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        if self.format == RowFormat::Csv {
            csv::write_record(self.columns.iter().map(Some), b',', &mut header);
        }
        header
    }

    /// Replaces `ends` with the offset just past each record.
    pub fn row_ends(&self, bytes: &[u8], ends: &mut Vec<u32>) {
        ends.clear();
        match self.format {
            RowFormat::Csv => simd::run(RowEnds::<true> { bytes, ends }),
            RowFormat::Ndjson => simd::run(RowEnds::<false> { bytes, ends }),
            RowFormat::Cbor => ends.extend(item_places(bytes).map(|place| place.end as u32)),
            RowFormat::Bytes => {}
        }
    }

    /// The place of record `n`, from 0, with its LF.
    pub fn nth_row(&self, bytes: &[u8], n: usize) -> Option<Range<usize>> {
        match self.format {
            RowFormat::Csv => simd::run(NthRow::<true> { bytes, n }),
            RowFormat::Ndjson => simd::run(NthRow::<false> { bytes, n }),
            RowFormat::Cbor => item_places(bytes).nth(n),
            RowFormat::Bytes => None,
        }
    }

    /// Some JSON Lines from `source`, in their canonical spelling.
    pub fn canonical_json(lines: &[u8], source: &str) -> Result<Vec<u8>, InputError> {
        let mut rows = Rows::default();
        let converted = parse::convert(lines, Between::Lines, 1, &mut rows, |_| ());
        match converted.fault {
            // They need not be the source's first lines.
            Some(fault) => Err(Fault { line: None, ..fault }.of(source)),
            None => Ok(if converted.in_place { lines.to_vec() } else { rows.bytes }),
        }
    }

    /// As [`row_ends`](Self::row_ends), and proves that a reader could have written `bytes`.
    pub fn check(&self, bytes: &[u8], ends: &mut Vec<u32>) -> Result<(), NotCanonical> {
        ends.clear();
        let is_canonical = match self.format {
            RowFormat::Bytes => true,
            _ if u32::try_from(bytes.len()).is_err() => false,
            RowFormat::Csv => {
                simdutf8::basic::from_utf8(bytes).is_ok()
                    && simd::run(Check { bytes, width: self.columns.len(), ends })
            }
            RowFormat::Ndjson => {
                let mut rows = Rows { bytes: Vec::new(), ends: std::mem::take(ends) };
                let converted = parse::convert(bytes, Between::Lines, 1, &mut rows, |_| ());
                *ends = rows.ends;
                converted.in_place && converted.fault.is_none()
            }
            RowFormat::Cbor => {
                let mut rows =
                    Rows { bytes: Vec::with_capacity(bytes.len()), ends: std::mem::take(ends) };
                let converted =
                    cbor::parse::convert(bytes, cbor::parse::Extent::EndOfFile, 1, &mut rows);
                *ends = rows.ends;
                converted.fault.is_none() && rows.bytes == bytes
            }
        };
        if is_canonical && first_oversized(ends).is_none() { Ok(()) } else { Err(NotCanonical) }
    }
}

fn item_places(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    cbor::items(bytes).scan(0, |end, item| {
        *end += item.len();
        Some(*end - item.len()..*end)
    })
}
