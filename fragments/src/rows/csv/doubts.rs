//! Points out what is stored as it stands, but may not be what the user means.

use super::guess::{Reading, Sample};
use super::{Dialect, Field};

pub(in crate::rows) const ALL_QUOTED: &str =
    "every cell is quoted; \"\" is an empty string unless you give --empty-is-null";

fn all_start(fields: &[Field<'_>], byte: u8) -> bool {
    !fields.is_empty() && fields.iter().all(|field| field.0.first() == Some(&byte))
}

impl Reading<'_> {
    pub fn doubts(&self, is_new: bool) -> impl Iterator<Item = &'static str> {
        let doubts = [
            (is_new && self.header.is_all_numbers())
                .then_some("the header is all numbers; if it is a row, use --no-header"),
            all_start(self.header.fields.get(1..).unwrap_or_default(), b' ')
                .then_some("a space follows each delimiter; it is kept as part of each value"),
        ];
        doubts.into_iter().flatten()
    }
}

impl<'s> Sample<'s> {
    /// Whether the header and the first row quote every cell, or `None` until that row has come.
    pub fn quotes_all(&self, reading: &Reading<'s>) -> Option<bool> {
        if self.is_sheet || !all_start(&reading.header.fields, b'"') {
            return Some(false);
        }
        let row = self.rows(reading.at_rows.clone()).next()?;
        Some(row.is_some_and(|row| all_start(&row.fields, b'"')))
    }
}

impl Dialect {
    /// Whether these canonical rows have an empty string that their file had no way to make a null.
    pub fn has_doubtful_strings(&self, rows: &[u8]) -> bool {
        let is_break = |byte: Option<&u8>| matches!(byte, None | Some(b',' | b'\n'));
        let is_field = |at: usize| is_break(rows[..at].last()) && is_break(rows.get(at + 2));
        self.quotes_all && memchr::memmem::find_iter(rows, b"\"\"").any(is_field)
    }
}
