//! Finds the header in the first bytes of a table, and the delimiter that it was written with.

use super::Field;
use super::plain::{Record, Records};
use crate::rows::error::{Cause, Fault};
use crate::rows::{Delimiter, ReadOptions};

/// The most records that are looked at for a title, and then below the header.
const LOOKED_AT: usize = 100;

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
    is_set_off: bool,
    /// Where the header starts, and where the first row does.
    pub at_header: Records<'s>,
    pub at_rows: Records<'s>,
}

fn is_filled(field: &Field<'_>) -> bool {
    field.text().is_some_and(|text| !text.trim_ascii().is_empty())
}

impl<'s> Record<'s> {
    pub fn filled(&self) -> impl Iterator<Item = Field<'s>> {
        self.fields.iter().copied().filter(is_filled)
    }

    pub fn is_all_numbers(&self) -> bool {
        let is_numeral = |byte: &u8| byte.is_ascii_digit() || b"+-.,: \"".contains(byte);
        self.filled().all(|field| field.0.iter().all(is_numeral))
    }

    /// `,value` is how a data frame with one column and an index is saved.
    fn could_be_title(&self) -> bool {
        self.filled().count() < 2 && !matches!(&self.fields[..], [_, last] if is_filled(last))
    }
}

impl<'s> Sample<'s> {
    /// The next record, if all of it is in the sample.
    fn next(&self, records: &mut Records<'s>) -> Result<Option<Record<'s>>, Fault> {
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
            at_header,
            at_rows: records,
        }))
    }

    /// The records before the header.
    pub fn above(&self, reading: &Reading<'s>) -> impl Iterator<Item = Record<'s>> {
        let mut records = Records::new(self.bytes, reading.delimiter(), self.line, self.is_sheet);
        (0..reading.above).map_while(move |_| self.next(&mut records).ok()?)
    }

    /// The reading in which `first`'s header is the start of a title above a wider header.
    pub fn below_title(&self, first: &Reading<'s>) -> Option<Reading<'s>> {
        if !first.header.could_be_title() {
            return None;
        }
        let mut reading = Reading { has_title: true, ..first.clone() };
        for _ in 0..LOOKED_AT {
            reading.at_header = reading.at_rows.clone();
            let next = self.next(&mut reading.at_rows).ok()??;
            let title = std::mem::replace(&mut reading.header, next);
            reading.is_set_off = title.width > 1 || title.filled().next().is_none();
            reading.above += 1;
            if reading.header.filled().count() > 1 {
                return Some(reading);
            }
        }
        None
    }

    /// The first records that hold a value, from `records` on. `None` is one that is malformed.
    pub fn rows(&self, mut records: Records<'s>) -> impl Iterator<Item = Option<Record<'s>>> {
        let sample = Self { is_final: self.is_whole, ..*self };
        let rows = std::iter::from_fn(move || sample.next(&mut records).transpose());
        let rows = rows.map(Result::ok).take(LOOKED_AT);
        rows.filter(|row| row.as_ref().is_none_or(|row| row.filled().next().is_some()))
    }

    fn fits(&self, reading: &Reading<'s>) -> bool {
        let has_width = |row: Record<'_>| row.width == reading.header.width;
        self.rows(reading.at_rows.clone()).all(|row| row.is_some_and(has_width))
    }

    /// A stray delimiter in a one-column table must not turn the rows above it into a title. So
    /// the header needs a row of its own width below it, and must not look like a value.
    pub fn is_credible(&self, reading: &Reading<'s>) -> bool {
        let header = &reading.header;
        let first_row = self.rows(reading.at_rows.clone()).next();
        !header.is_all_numbers()
            && match first_row {
                Some(Some(row)) if row.width == header.width => {
                    reading.is_set_off || !header.filled().any(|name| name.0.starts_with(b" "))
                }
                _ => reading.is_set_off,
            }
    }

    /// Chooses among readings with different delimiters. The first is the format's own.
    pub fn choose(&self, mut readings: Vec<Reading<'s>>) -> Result<Option<Reading<'s>>, Fault> {
        readings.retain(|reading| reading.header.width > 1);
        let Some(top) = readings.iter().map(|reading| reading.header.line).min() else {
            return Ok(None);
        };
        // A delimiter that only fits further down would make a title of a ragged file's header.
        readings.retain(|reading| reading.header.line == top || reading.is_set_off);
        if readings.len() == 1 {
            return Ok(readings.pop());
        }
        let (mut fitting, ragged): (Vec<_>, _) = readings.into_iter().partition(|r| self.fits(r));
        let Some(top) = fitting.iter().map(|reading| reading.header.line).min() else {
            return Ok(ragged.into_iter().rev().max_by_key(|reading| reading.header.width));
        };
        fitting.retain(|reading| reading.header.line == top);
        if fitting.len() == 1 {
            return Ok(fitting.pop());
        }
        let table = &self.bytes[fitting[0].at_header.at..];
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(table).map(|it| it.dialect.delimiter);
        let place = fitting.iter().position(|it| sniffed.as_ref().ok() == Some(&it.delimiter()));
        place.map(|place| Some(fitting.swap_remove(place))).ok_or_else(|| {
            let [a, b] = [0, 1].map(|place| Delimiter(fitting[place].delimiter()));
            let message = format!("the delimiter could be {a} or {b}; say which with --delimiter");
            Fault::other(message).at(top)
        })
    }
}

impl Reading<'_> {
    pub fn delimiter(&self) -> u8 {
        self.at_rows.delimiter
    }
}
