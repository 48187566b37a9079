//! Tables in delimited text.
//!
//! A chunk of a file takes the first of these paths that suits it:
//!
//! 1. [`scan`] proves it canonical, and copies nothing.
//! 2. [`squeeze`] changes line ends, delimiters and quotes.
//! 3. [`rewrite`] also moves columns and skips empty rows.
//! 4. [`plain`] reads a byte at a time. It defines what the others must do, and words refusals.

mod delimiter;
pub(super) mod doubts;
mod fields;
mod guess;
pub(super) mod header;
pub(super) mod lexer;
mod names;
pub(super) mod plain;
pub(super) mod rewrite;
pub(super) mod scan;
pub(super) mod seams;
mod settle;
pub(super) mod squeeze;
mod title;

pub(super) use fields::{Field, Fields, span_of};
pub use names::Names;

use super::short::{equal, find_near};
use super::simd;
use super::syntax::{Converted, Cut, Rows};

/// How the records of one file become the rows of a table.
#[derive(Debug, Clone, Default)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Lines are counted as a sheet's rows are: a line break inside a cell is none.
    pub is_sheet: bool,
    /// The name of each field of a record.
    pub names: Vec<String>,
    /// The places of the fields that belong to no column, and so must be empty.
    pub unnamed: Vec<usize>,
    /// For each column of the table, its place in the file's records.
    pub order: Vec<usize>,
    pub skips_empty_rows: bool,
    pub empty_is_null: bool,
    /// The file quotes every cell, so it cannot spell a null.
    pub quotes_all: bool,
    /// The header as a canonical row, which no row may be; it is empty if any row is allowed. With
    /// `None`, no seam is looked for at all.
    pub header_row: Option<Vec<u8>>,
}

impl Dialect {
    fn keeps_fields(&self) -> bool {
        self.order.iter().copied().eq(0..self.names.len())
    }

    /// Finds the whole records at the start of `bytes`.
    pub fn cut(&self, bytes: &[u8]) -> Cut {
        let thorough =
            lexer::LastRecord { bytes, delimiter: self.delimiter, is_sheet: self.is_sheet };
        self.cut_at_last_feed(bytes).unwrap_or_else(|| simd::run(thorough))
    }

    /// Cuts without following the quotes from the start, if the last LF is sure to be outside them.
    fn cut_at_last_feed(&self, bytes: &[u8]) -> Option<Cut> {
        let len = memchr::memrchr(b'\n', bytes).filter(|_| !self.is_sheet)? + 1;
        // A lone quote after ordinary text closes a field or is text. Either way, none stays open.
        let could_open = |before: &u8| [self.delimiter, b'"', b'\r', b'\n'].contains(before);
        if memchr::memrchr(b'"', &bytes[..len])
            .is_some_and(|at| bytes[..at].last().is_none_or(could_open))
        {
            return None;
        }
        let lines = simd::run(lexer::CountLines(bytes))?;
        Some(Cut { len, lines, is_last: false })
    }

    /// Reads the whole records of `chunk`, which starts on `line`.
    pub fn convert(&self, chunk: &[u8], line: u64, rows: &mut Rows) -> Converted {
        let is_ascii = chunk.is_ascii();
        if (is_ascii || simdutf8::basic::from_utf8(chunk).is_ok())
            && !self.may_have_marks(chunk, is_ascii)
            && let Some(converted) = self.convert_fast(chunk, rows)
            && !self
                .repeats_header(if converted.in_place { chunk } else { &rows.bytes }, &rows.ends)
        {
            return converted;
        }
        rows.clear();
        plain::convert(self, chunk, line, rows)
    }

    fn convert_fast(&self, chunk: &[u8], rows: &mut Rows) -> Option<Converted> {
        if self.keeps_fields() {
            let could_be_canonical = self.delimiter == b',' && !self.empty_is_null;
            if could_be_canonical && self.are_rows(chunk, &mut rows.ends) {
                return Some(Converted::IN_PLACE);
            }
            rows.clear();
            if simd::run(squeeze::Squeeze { dialect: self, chunk, out: &mut rows.bytes })
                && self.are_rows(&rows.bytes, &mut rows.ends)
            {
                return Some(Converted { in_place: false, skipped: 0, fault: None });
            }
            rows.clear();
        }
        let skipped = simd::run(rewrite::Rewrite { dialect: self, chunk, rows })?;
        Some(Converted { in_place: false, skipped, fault: None })
    }

    /// Whether `bytes` is canonical rows, of which none is to be skipped.
    fn are_rows(&self, bytes: &[u8], ends: &mut Vec<u32>) -> bool {
        simd::run(scan::Check { bytes, width: self.names.len(), ends })
            && !(self.skips_empty_rows && has_row_of_length(ends, self.names.len() as u32))
    }
}

fn has_row_of_length(ends: &[u32], len: u32) -> bool {
    // A fold, unlike `any`, is vectorised.
    let later = ends.iter().zip(ends.iter().skip(1));
    later.fold(ends.first() == Some(&len), |found, (start, end)| found | (end - start == len))
}

/// Appends the spelling of one text: bare, or in quotes if it is empty or could end its field.
pub(super) fn write_text(text: &[u8], delimiter: u8, out: &mut Vec<u8>) {
    let special = |v| equal(v, delimiter) | equal(v, b'"') | equal(v, b'\n') | equal(v, b'\r');
    if !text.is_empty() && find_near(text, 0, special) == text.len() {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for part in text.split_inclusive(|byte| *byte == b'"') {
        out.extend_from_slice(part);
        if part.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}

/// Appends one record with its LF.
pub(super) fn write_record(
    cells: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>,
    delimiter: u8,
    out: &mut Vec<u8>,
) {
    for (place, cell) in cells.into_iter().enumerate() {
        if place > 0 {
            out.push(delimiter);
        }
        if let Some(text) = cell {
            write_text(text.as_ref(), delimiter, out);
        }
    }
    out.push(b'\n');
}
