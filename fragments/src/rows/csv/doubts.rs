//! Points out what is stored as it stands, but may not be what the user means.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::guess::{Reading, Sample, is_numeral};
use super::plain::Record;
use super::{Dialect, Field, Fields};

fn all_start(fields: &[Field<'_>], byte: u8) -> bool {
    !fields.is_empty() && fields.iter().all(|field| field.0.first() == Some(&byte))
}

/// Whether `first` has no number, and text above a column of numbers.
fn could_be_units(first: &Record<'_>, later: &[Record<'_>]) -> bool {
    let is_unit = |(place, field): (usize, &Field<'_>)| {
        let cells = later.iter().filter_map(|row| row.fields.get(place));
        let cells: Vec<_> = cells.filter(|cell| cell.is_filled()).collect();
        field.is_filled() && cells.len() > 1 && cells.into_iter().all(is_numeral)
    };
    first.width > 1
        && !first.fields.iter().any(is_numeral)
        && first.fields.iter().enumerate().any(is_unit)
}

impl<'s> Sample<'s> {
    /// The doubts that the header and the first rows raise.
    pub fn doubts(&self, reading: &Reading<'s>, is_new: bool) -> Vec<&'static str> {
        let header = &reading.header;
        let rows: Vec<_> = self.rows(reading.at_rows.clone()).flatten().collect();
        // With one column, no wider header shows where a title ends.
        let could_be_title = |name: &Field<'_>| {
            let has_gap = rows.first().is_some_and(|row| row.line > reading.at_rows.line);
            name.0.starts_with(b"# ") || name.0.contains(&b' ') && has_gap
        };
        let doubts = [
            (is_new && header.is_all_numbers())
                .then_some("the header is all numbers; if it is a row, use --no-header"),
            (is_new && matches!(&header.fields[..], [name] if could_be_title(name)))
                .then_some("the header looks like a title; if it is one, use --skip-rows"),
            all_start(header.fields.get(1..).unwrap_or_default(), b' ')
                .then_some("a space follows each delimiter; it is kept as part of each value"),
            rows.split_first()
                .is_some_and(|(first, later)| could_be_units(first, later))
                .then_some(
                    "the first row has text above numbers, as a row of units does; it is read as a \
                 row, unless you give --skip-rows and --columns",
                ),
        ];
        doubts.into_iter().flatten().collect()
    }

    /// Whether the header and the first row quote every cell, or `None` until that row has come.
    pub fn quotes_all(&self, reading: &Reading<'s>) -> Option<bool> {
        if self.is_sheet || !all_start(&reading.header.fields, b'"') {
            return Some(false);
        }
        let row = self.rows(reading.at_rows.clone()).next()?;
        Some(row.is_some_and(|row| all_start(&row.fields, b'"')))
    }
}

/// Gathers the doubts that only the rows themselves raise, in any order.
#[derive(Default)]
pub(in crate::rows) struct Watch {
    has_empty_strings: AtomicBool,
    /// The line of the latest batch so far, and whether its last row is labelled as a total.
    latest: Mutex<(u64, bool)>,
}

impl Watch {
    /// Looks at canonical `rows`, from a chunk that starts on `line`.
    pub fn see(&self, dialect: &Dialect, rows: &[u8], ends: &[u32], line: u64) {
        let is_break = |byte: Option<&u8>| matches!(byte, None | Some(b',' | b'\n'));
        let is_field = |at: usize| is_break(rows[..at].last()) && is_break(rows.get(at + 2));
        if dialect.quotes_all
            && !self.has_empty_strings.load(Ordering::Relaxed)
            && memchr::memmem::find_iter(rows, b"\"\"").any(is_field)
        {
            self.has_empty_strings.store(true, Ordering::Relaxed);
        }
        if let (Some([_, ..]), [before @ .., _]) = (dialect.header_row.as_deref(), ends) {
            let last = &rows[before.last().map_or(0, |end| *end as usize)..];
            let labels = ["total", "totals", "grand total", "sum"].map(str::as_bytes);
            let is_label =
                |it: Field<'_>| labels.iter().any(|label| it.0.eq_ignore_ascii_case(label));
            let is_total = Fields::new(last).find(Field::is_filled).is_some_and(is_label);
            let mut latest = self.latest.lock();
            *latest = (*latest).max((line, is_total));
        }
    }

    pub fn doubts(self) -> impl Iterator<Item = &'static str> {
        let doubts = [
            self.has_empty_strings.into_inner().then_some(
                "every cell is quoted; \"\" is an empty string unless you give --empty-is-null",
            ),
            (self.latest.into_inner().1)
                .then_some("the last row looks like a total; it is read as a row like any other"),
        ];
        doubts.into_iter().flatten()
    }
}
