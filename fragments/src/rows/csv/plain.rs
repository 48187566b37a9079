//! The readable CSV parser. It reads headers, words refusals, and is what the fast paths must match.

use super::fields::past_closing_quote;
use super::seams::CTRL_Z;
use super::{Dialect, Field, write_record};
use crate::rows::error::{Cause, Fault};
use crate::rows::syntax::{Converted, Rows};
use crate::rows::{Delimiter, MAX_COLUMNS};

/// One record as it is spelled.
#[derive(Debug, Clone, Default)]
pub(super) struct Record<'r> {
    pub line: u64,
    /// Its fields, up to one more than a table may have.
    pub fields: Vec<Field<'r>>,
    pub width: usize,
    /// Whether a line end follows it, rather than the end of the bytes.
    pub is_ended: bool,
}

/// Reads records from the start of one.
#[derive(Clone)]
pub(super) struct Records<'r> {
    bytes: &'r [u8],
    is_sheet: bool,
    pub delimiter: u8,
    pub at: usize,
    pub line: u64,
}

impl<'r> Records<'r> {
    pub fn new(bytes: &'r [u8], delimiter: u8, line: u64, is_sheet: bool) -> Self {
        Self { bytes, is_sheet, delimiter, at: 0, line }
    }

    /// Says whether there was another record. After an error, `record` has the fields before it.
    pub fn read(&mut self, record: &mut Record<'r>) -> Result<bool, Cause> {
        record.fields.clear();
        (record.line, record.width) = (self.line, 0);
        if self.at == self.bytes.len() {
            return Ok(false);
        }
        loop {
            let field = self.field()?;
            if record.width <= MAX_COLUMNS {
                record.fields.push(field);
            }
            record.width += 1;
            let line_end = match self.bytes[self.at..] {
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => {
                    self.at += 1;
                    continue;
                }
            };
            record.is_ended = line_end > 0;
            (self.at, self.line) = (self.at + line_end, self.line + 1);
            return Ok(true);
        }
    }

    fn field(&mut self) -> Result<Field<'r>, Cause> {
        let is_break = |byte: &u8| [self.delimiter, b'\r', b'\n'].contains(byte);
        let rest = &self.bytes[self.at..];
        let len;
        if rest.starts_with(b"\"") {
            len = past_closing_quote(rest, 0).ok_or(Cause::UnclosedQuote)?;
            let lines = memchr::memchr_iter(b'\n', &rest[..len]).count() as u64;
            if !rest.get(len).is_none_or(is_break) {
                // A quote left open runs on to the opening quote of some later field.
                return Err(if lines > 0 && is_break(&rest[len - 2]) {
                    Cause::UnclosedQuote
                } else if rest[len..] == [CTRL_Z] {
                    Cause::EndMark
                } else {
                    Cause::TextAfterQuote
                });
            }
            self.line += if self.is_sheet { 0 } else { lines };
        } else {
            len = rest.iter().position(is_break).unwrap_or(rest.len());
        }
        self.at += len;
        Ok(Field(&rest[..len]))
    }
}

impl Dialect {
    #[inline]
    pub(super) fn is_null(&self, field: Field<'_>) -> bool {
        field.is_null() || self.empty_is_null && field.is_blank()
    }

    fn skips(&self, record: &Record<'_>) -> bool {
        self.skips_empty_rows
            && match &record.fields[..] {
                [only] if only.0.trim_ascii().is_empty() => true,
                fields => record.width == fields.len() && fields.iter().all(|it| self.is_null(*it)),
            }
    }

    fn fault(&self, cause: Cause, record: &Record<'_>, place: usize) -> Fault {
        Fault::from(cause).at(record.line).in_column(self.names.get(place))
    }

    fn validate(&self, record: &Record<'_>) -> Result<(), Fault> {
        self.refuse_marks(record).map_err(|fault| fault.at(record.line))?;
        let is_not_text = |field: &Field<'_>| str::from_utf8(field.0).is_err();
        if let Some(place) = record.fields.iter().position(is_not_text) {
            return Err(self.fault(Cause::NotUtf8, record, place));
        }
        let is_spaced =
            |field: &Field<'_>| field.0.starts_with(b" \"") && !field.0.ends_with(b"\"");
        if record.width > self.names.len()
            && let Some(place) = record.fields.iter().position(is_spaced)
        {
            let message = "a space before a quote makes the quote text, so the field is split; remove the space";
            return Err(self.fault(Cause::Other(message.to_owned()), record, place));
        }
        if record.width != self.names.len() {
            return Err(Fault::from(self.ragged(record)).at(record.line));
        }
        match self.unnamed.iter().find(|place| !record.fields[**place].is_blank()) {
            None => Ok(()),
            Some(place) => Err(Fault::other(format!(
                "field {} has a value, but its column has no name; name it in the header or \
                 with --columns, or use --skip-rows if the header is further down",
                place + 1
            ))
            .at(record.line)),
        }
    }

    /// Why `record` is not as wide as the header, with the likeliest way out.
    fn ragged(&self, record: &Record<'_>) -> Cause {
        let (found, expected) = (record.width, self.names.len());
        if matches!(record.fields[..], [Field([CTRL_Z, ..])]) {
            return Cause::EndMark;
        }
        let holds = |byte: &u8| record.fields.iter().any(|field| field.0.contains(byte));
        let mut usual = Delimiter::USUAL.into_iter().map(|(byte, _)| byte);
        let other = usual.find(|byte| *byte != self.delimiter && holds(byte));
        let next_step = match other.map(Delimiter) {
            _ if found > expected => "quote any value that holds the delimiter, or, if the header \
                                      is wrong, use --columns, --skip-rows or --delimiter"
                .to_owned(),
            Some(other) => format!(
                "give the row every field, or --delimiter {other} if that divides them, with \
                 --skip-rows if a title comes first"
            ),
            None => "give the row every field, even those that are empty, or remove it if it is a \
                     note; if the header is wrong, use --skip-rows or --delimiter"
                .to_owned(),
        };
        let plural = if found == 1 { "" } else { "s" };
        Cause::Other(format!("{found} field{plural} where the header has {expected}; {next_step}"))
    }

    /// Why the record at the start of `bytes`, which is on `line`, has no end within the limit.
    pub fn endless_record(&self, bytes: &[u8], line: u64) -> Fault {
        let mut record = Record::default();
        match Records::new(bytes, self.delimiter, line, self.is_sheet).read(&mut record) {
            Err(Cause::UnclosedQuote) => self.fault(Cause::EndlessQuote, &record, record.width),
            Err(cause) => self.fault(cause, &record, record.width),
            Ok(_) => Fault::from(Cause::RowTooLarge).at(line),
        }
    }

    /// The line where each row of `chunk` starts.
    pub fn lines(&self, chunk: &[u8], line: u64) -> Vec<u64> {
        let mut records = Records::new(chunk, self.delimiter, line, self.is_sheet);
        let (mut record, mut lines) = (Record::default(), Vec::new());
        while let Ok(true) = records.read(&mut record) {
            if !self.skips(&record) {
                lines.push(record.line);
            }
        }
        lines
    }
}

/// Appends the rows of `chunk`, up to the first record that is at fault.
pub(in crate::rows) fn convert(
    dialect: &Dialect,
    chunk: &[u8],
    line: u64,
    rows: &mut Rows,
) -> Converted {
    let mut records = Records::new(chunk, dialect.delimiter, line, dialect.is_sheet);
    let (mut record, mut skipped) = (Record::default(), 0);
    let fault = loop {
        match records.read(&mut record) {
            Ok(false) => break None,
            Err(cause) => break Some(dialect.fault(cause, &record, record.width)),
            Ok(true) if dialect.skips(&record) => skipped += 1,
            Ok(true) => {
                if let Err(fault) = dialect.validate(&record) {
                    break Some(fault);
                }
                let fields = dialect.order.iter().map(|place| record.fields[*place]);
                let cells = fields.map(|field| field.text().filter(|_| !dialect.is_null(field)));
                let start = rows.bytes.len();
                write_record(cells, b',', &mut rows.bytes);
                if dialect.is_header(&rows.bytes[start..]) {
                    rows.bytes.truncate(start);
                    break Some(Fault::from(Cause::HeaderAgain).at(record.line));
                }
                rows.end_row();
            }
        }
    };
    Converted { in_place: false, skipped, fault }
}
