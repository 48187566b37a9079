//! The first bytes of a table, and the ways to read them.

use super::Field;
use super::plain::{Record, Records};
use crate::rows::ReadOptions;
use crate::rows::error::{Cause, Fault};

/// How much of a new table is seen before anything is guessed. It is fixed, so that a guess does
/// not depend on how a pipe happens to deliver the file.
pub(super) const SAMPLE_BYTES: usize = 64 << 10;
/// The most records that are looked at for a title, and then below the header.
pub(super) const LOOKED_AT: usize = 100;

/// The start of a file.
#[derive(Clone, Copy)]
pub(super) struct Sample<'s> {
    pub bytes: &'s [u8],
    pub line: u64,
    /// No more bytes will be added to it.
    pub is_final: bool,
    /// The file ends with it.
    pub is_whole: bool,
    pub is_sheet: bool,
}

/// One way to read the start of a file.
#[derive(Clone)]
pub(super) struct Reading<'s> {
    /// How many records come before the header.
    pub above: u64,
    pub header: Record<'s>,
    /// Whether some of those were guessed to be a title.
    pub has_title: bool,
    /// Whether the title ends with an empty row, or is padded as a spreadsheet pads it.
    pub is_set_off: bool,
    /// Whether the title could as well be a header and rows.
    pub is_unclear: bool,
    /// Where the header starts, and where the first row does.
    pub at_header: Records<'s>,
    pub at_rows: Records<'s>,
}

impl Field<'_> {
    pub(super) fn is_filled(&self) -> bool {
        self.text().is_some_and(|text| !text.trim_ascii().is_empty())
    }
}

/// Whether it is spelled as a number, a date or a time is.
pub(super) fn is_numeral(field: &Field<'_>) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b"+-.,:/%$ \"TZ".contains(byte);
    field.0.iter().all(is_part)
        && field.0.iter().find(|it| it.is_ascii_alphanumeric()).is_some_and(u8::is_ascii_digit)
}

impl<'s> Record<'s> {
    pub fn filled(&self) -> impl Iterator<Item = Field<'s>> {
        self.fields.iter().copied().filter(Field::is_filled)
    }

    pub fn is_all_numbers(&self) -> bool {
        self.filled().all(|field| is_numeral(&field))
    }
}

impl<'s> Sample<'s> {
    /// Whether it is worth waiting for more of a later batch.
    pub fn may_grow(&self) -> bool {
        !self.is_final && self.bytes.len() < SAMPLE_BYTES
    }

    /// The next record, if all of it is in the sample.
    pub fn next(&self, records: &mut Records<'s>) -> Result<Option<Record<'s>>, Fault> {
        let mut record = Record::default();
        match records.read(&mut record) {
            Ok(is_read) => Ok((is_read && (record.is_ended || self.is_whole)).then_some(record)),
            Err(Cause::UnclosedQuote) if !self.is_final => Ok(None),
            Err(cause) => Err(Fault::from(cause).at(record.line)),
        }
    }

    /// Reads up to the first record that is not skipped, or gives `None` if the sample ends first.
    pub fn first_record(
        &self,
        delimiter: u8,
        options: &ReadOptions,
    ) -> Result<Option<Reading<'s>>, Fault> {
        let mut records = Records::new(self.bytes, delimiter, self.line, self.is_sheet);
        let mut above = 0;
        let mut at_header = records.clone();
        let header = loop {
            let Some(record) = self.next(&mut records)? else {
                // Without a header, a file with no rows is a valid one.
                if options.no_header && self.is_whole {
                    break Record::default();
                }
                return Ok(None);
            };
            let is_skipped = above < options.skip_rows.unwrap_or(0);
            if !is_skipped && (options.exact || record.filled().next().is_some()) {
                break record;
            }
            if is_skipped || !options.no_header {
                above += 1;
                at_header = records.clone();
            }
        };
        Ok(Some(Reading {
            above,
            header,
            has_title: false,
            is_set_off: false,
            is_unclear: false,
            at_header,
            at_rows: records,
        }))
    }

    /// The records before the header.
    pub fn above(&self, reading: &Reading<'s>) -> impl Iterator<Item = Record<'s>> {
        let mut records = Records::new(self.bytes, reading.delimiter(), self.line, self.is_sheet);
        (0..reading.above).map_while(move |_| self.next(&mut records).ok()?)
    }

    /// The first records that hold a value, from `records` on. `None` is one that is malformed.
    pub fn rows(&self, mut records: Records<'s>) -> impl Iterator<Item = Option<Record<'s>>> {
        let sample = Self { is_final: self.is_whole, ..*self };
        let rows = std::iter::from_fn(move || sample.next(&mut records).transpose());
        let rows = rows.map(Result::ok).take(LOOKED_AT);
        rows.filter(|row| row.as_ref().is_none_or(|row| row.filled().next().is_some()))
    }
}

impl Reading<'_> {
    pub fn delimiter(&self) -> u8 {
        self.at_rows.delimiter
    }
}
