//! Tables in delimited text.
//!
//! A chunk of a file takes the first of three paths that suits it: [`scan`] proves it canonical
//! and copies nothing; [`rewrite`] respells valid records; [`plain`] reads a byte at a time,
//! defines what the other two must do, and words every refusal.

mod guess;
pub(super) mod header;
mod names;
pub(super) mod plain;
pub(super) mod rewrite;
pub(super) mod scan;

use std::borrow::Cow;

use super::simd::{self, equal, find_near};
use super::syntax::{Converted, Cut, Rows};

/// How the records of one file become the rows of a table.
#[derive(Debug, Clone)]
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
}

impl Dialect {
    fn keeps_fields(&self) -> bool {
        self.order.iter().copied().eq(0..self.names.len())
    }

    /// Finds the whole records at the start of `bytes`.
    pub fn cut(&self, bytes: &[u8]) -> Cut {
        simd::run(scan::LastRecord { bytes, delimiter: self.delimiter, is_sheet: self.is_sheet })
    }

    /// Reads the whole records of `chunk`, which starts on `line`.
    pub fn convert(&self, chunk: &[u8], line: u64, rows: &mut Rows) -> Converted {
        if simdutf8::basic::from_utf8(chunk).is_ok() {
            if self.is_canonical(chunk, &mut rows.ends) {
                return Converted::IN_PLACE;
            }
            rows.clear();
            if let Some(skipped) = simd::run(rewrite::Rewrite { dialect: self, chunk, rows }) {
                return Converted { in_place: false, skipped, fault: None };
            }
            rows.clear();
        }
        plain::convert(self, chunk, line, rows)
    }

    fn is_canonical(&self, chunk: &[u8], ends: &mut Vec<u32>) -> bool {
        self.delimiter == b','
            && !self.empty_is_null
            && self.keeps_fields()
            && simd::run(scan::Check { bytes: chunk, width: self.names.len(), ends })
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

/// One field as it is spelled, with its quotes if it has them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Field<'r>(pub &'r [u8]);

impl<'r> Field<'r> {
    pub fn is_null(self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is null or the empty string.
    pub fn is_blank(self) -> bool {
        matches!(self.0, b"" | b"\"\"")
    }

    /// The text, or `None` for null.
    #[inline]
    pub fn text(self) -> Option<Cow<'r, [u8]>> {
        match self.0 {
            [] => None,
            [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
                let mut text = Vec::with_capacity(inner.len());
                self.write_text(&mut text);
                Some(text.into())
            }
            [b'"', inner @ .., b'"'] | inner => Some(inner.into()),
        }
    }

    /// Appends the text.
    #[inline]
    pub fn write_text(self, out: &mut Vec<u8>) {
        let [b'"', inner @ .., b'"'] = self.0 else { return out.extend_from_slice(self.0) };
        let mut at = 0;
        while at < inner.len() {
            let end = inner.len().min(find_near(inner, at, |v| equal(v, b'"')) + 1);
            out.extend_from_slice(&inner[at..end]);
            at = end + 1;
        }
    }
}

/// The place just past the quote that closes the field which opens at `start`.
#[inline]
fn past_closing_quote(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    while bytes.get(at) == Some(&b'"') {
        at = find_near(bytes, at + 1, |v| equal(v, b'"')) + 1;
    }
    (at <= bytes.len()).then_some(at)
}

/// The fields of canonical records, one record after another.
pub(super) struct Fields<'r> {
    bytes: &'r [u8],
    at: usize,
}

impl<'r> Fields<'r> {
    pub fn new(bytes: &'r [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.bytes.len()
    }

    /// Where the next field starts and ends. Past the last one, that is an empty place.
    #[inline(always)]
    pub fn next_span(&mut self) -> (usize, usize) {
        let start = self.at;
        self.next().map_or((0, 0), |field| (start, start + field.0.len()))
    }
}

impl<'r> Iterator for Fields<'r> {
    type Item = Field<'r>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'r>> {
        let start = self.at;
        let end = match self.bytes.get(start)? {
            b'"' => past_closing_quote(self.bytes, start).unwrap_or(self.bytes.len()),
            _ => find_near(self.bytes, start, |v| equal(v, b',') | equal(v, b'\n')),
        };
        self.at = end + 1;
        Some(Field(&self.bytes[start..end]))
    }
}
