//! Settles, from the start of a file, which record is its header and how the others are read.

use std::collections::HashSet;

use super::guess::{Reading, Sample};
use super::header::{alike, require_within_limits};
use super::names::{folded, match_columns};
use super::plain::{self, Records};
use super::{Dialect, Field, write_record};
use crate::rows::error::{Cause, Fault};
use crate::rows::syntax::Rows;
use crate::rows::{ReadNotes, ReadOptions};

pub(super) struct Table<'t> {
    pub options: &'t ReadOptions,
    pub target: Option<&'t [String]>,
    /// The delimiters to try. The first is the one that needs no guess.
    pub delimiters: Vec<u8>,
}

impl Table<'_> {
    /// The best reading of the sample, or `None` if more of the file is needed.
    pub fn find<'s>(&self, sample: &Sample<'s>) -> Result<Option<Reading<'s>>, Fault> {
        let options = self.options;
        let known = self.target.filter(|_| options.columns.is_none() && !options.no_header);
        let seeks_title = !options.exact && !options.no_header && options.skip_rows.is_none();
        let (mut readings, mut plain) = (Vec::new(), None);
        for delimiter in &self.delimiters {
            if plain.is_some() && !sample.bytes.contains(delimiter) {
                continue;
            }
            let first = sample.first_record(*delimiter, options);
            if let Ok(Some(first)) = &first {
                if known.is_some_and(|known| is_header(first, known)) {
                    return Ok(Some(first.clone()));
                }
                let titled = seeks_title.then(|| sample.below_title(first)).flatten();
                let titled = titled.and_then(|titled| match known {
                    Some(known) => (shared_names(&titled, known) > shared_names(first, known))
                        .then_some(titled),
                    None => sample.weigh_title(titled),
                });
                readings.push(titled.unwrap_or_else(|| first.clone()));
            }
            plain.get_or_insert(first);
        }
        let plain = plain.unwrap_or(Ok(None));
        let is_short = memchr::memchr2_iter(b'\n', b'\r', sample.bytes).nth(7).is_none();

        if let Some(known) = known {
            let best = readings.iter().rev().max_by_key(|reading| shared_names(reading, known));
            if let Some(best) = best.filter(|best| shared_names(best, known) > 0) {
                return Ok(Some(best.clone()));
            }
            // All that has arrived may be a title.
            let is_narrow = readings.iter().all(|reading| reading.header.filled().count() < 2);
            if seeks_title && sample.may_grow() && (is_narrow || is_short) {
                return Ok(None);
            }
        } else if seeks_title
            && sample.may_grow()
            && is_short
            && self.given_names().is_some_and(|names| names.len() > 1)
            && readings.iter().all(|it| it.has_title || it.header.could_be_title())
        {
            return Ok(None);
        }
        let has_tabs =
            |reading: &Reading<'_>| reading.delimiter() == b'\t' && reading.header.width > 1;
        if self.delimiters[0] == b'\t' && readings.first().is_some_and(has_tabs) {
            readings.truncate(1);
        }
        // With no header to go by, only a delimiter that gives the known width can be right.
        if let Some(width) = self.given_names().map(<[_]>::len).filter(|_| options.no_header) {
            readings.retain(|reading| reading.header.width == width);
        }
        sample.choose(readings)?.map_or(plain, |reading| Ok(Some(reading)))
    }

    fn given_names(&self) -> Option<&[String]> {
        self.options.columns.as_deref().or(self.target.filter(|_| self.options.no_header))
    }

    pub fn settle<'s>(
        &self,
        sample: &Sample<'s>,
        reading: &Reading<'s>,
        notes: &mut ReadNotes,
    ) -> Result<(Vec<String>, Dialect), Fault> {
        let (options, header) = (self.options, &reading.header);
        if reading.is_unclear {
            return Err(reading.unclear_title());
        }
        let at_header = |fault: Fault| fault.at(header.line);
        for record in sample.above(reading) {
            let texts = record.filled().map(text).collect::<Result<Vec<_>, _>>();
            match texts.map_err(|fault| fault.at(record.line))?.join(", ") {
                title if title.is_empty() => notes.empty_rows += 1,
                title => notes.skipped_title.push(title),
            }
        }
        let names = self.names(reading).map_err(at_header)?;
        if !options.exact && !options.no_header {
            notes.remarks.extend(sample.doubts(reading, self.target.is_none()));
        }

        let drops_unnamed = !options.exact && self.given_names().is_none();
        let keeps = |place: usize| match self.target {
            _ if !drops_unnamed || !names[place].trim().is_empty() => true,
            Some(columns) => {
                columns.contains(&names[place]) && !names[..place].contains(&names[place])
            }
            // A data frame's index is saved as a first column with no name.
            None => {
                let mut rows = sample.rows(reading.at_rows.clone()).flatten();
                place == 0 && rows.any(|row| !row.fields[0].is_blank())
            }
        };
        let (kept, unnamed): (Vec<_>, Vec<_>) = (0..names.len()).partition(|place| keeps(*place));
        let named: Vec<_> = kept.into_iter().map(|place| (place, names[place].as_str())).collect();
        let columns = match self.target {
            Some(columns) => columns.to_vec(),
            None => named.iter().map(|(_, name)| (*name).to_owned()).collect(),
        };
        let order = if self.target == Some(&names) && unnamed.is_empty() {
            (0..names.len()).collect()
        } else {
            match_columns(&named, &columns, options.exact).map_err(at_header)?
        };
        if columns.is_empty() {
            return Err(at_header(Fault::other("no column has a name; name them with --columns")));
        }

        notes.empty_columns = unnamed.len() as u64;
        notes.matched_columns = alike(&names, &order, &columns);
        let first = Reading { at_rows: self.at_rows(reading).clone(), ..reading.clone() };
        let mut dialect = Dialect {
            quotes_all: !options.exact
                && !options.empty_is_null
                && sample.quotes_all(&first) == Some(true),
            header_row: None,
            delimiter: reading.delimiter(),
            is_sheet: sample.is_sheet,
            skips_empty_rows: !options.exact && columns.len() > 1,
            empty_is_null: options.empty_is_null,
            names,
            order,
            unnamed,
        };
        dialect.header_row = (!options.exact).then(|| self.header_row(sample, reading, &dialect));
        Ok((columns, dialect))
    }

    pub fn at_rows<'r, 's>(&self, reading: &'r Reading<'s>) -> &'r Records<'s> {
        if self.options.no_header { &reading.at_header } else { &reading.at_rows }
    }

    /// The row that the header would give. In one column, that may well be a value.
    fn header_row(&self, sample: &Sample<'_>, reading: &Reading<'_>, dialect: &Dialect) -> Vec<u8> {
        let mut rows = Rows::default();
        if dialect.order.len() > 1 && self.options.no_header {
            let names = dialect.order.iter().map(|place| Some(&dialect.names[*place]));
            write_record(names, b',', &mut rows.bytes);
        } else if dialect.order.len() > 1 {
            let header = &sample.bytes[reading.at_header.at..reading.at_rows.at];
            plain::convert(dialect, header, sample.line, &mut rows);
        }
        rows.bytes
    }

    /// The name of each field of a record.
    fn names(&self, reading: &Reading<'_>) -> Result<Vec<String>, Fault> {
        let (options, header) = (self.options, &reading.header);
        if header.fields.iter().any(|field| field.0.contains(&0)) && !options.no_header {
            return Err(Fault::other(
                "the header holds NUL bytes, so this is not UTF-8 text; give --encoding utf-16le \
                 if it is UTF-16, or else --format",
            ));
        }
        let mut names = match self.given_names() {
            Some(_) if reading.has_title => {
                return Err(Fault::other(format!(
                    "it is unclear whether --columns replaces this row or one above it; give \
                     --skip-rows {} if this is the header, or --skip-rows 0",
                    reading.above
                )));
            }
            Some(names) if options.no_header && !options.exact && has_names(reading, names) => {
                return Err(Fault::other(
                    "this row holds the names of the columns; leave out --no-header (--exact \
                     keeps it as a row)",
                ));
            }
            Some(names) => names.to_vec(),
            None if options.no_header => (1..=header.width).map(|n| format!("column{n}")).collect(),
            None => header.fields.iter().copied().map(text).collect::<Result<_, _>>()?,
        };
        require_within_limits(&names)?;
        // A program that misreads a byte-order mark saves it again as part of the first name.
        if let Some(first) = names.first_mut() {
            first.drain(..first.len() - first.trim_start_matches('\u{feff}').len());
        }
        Ok(names)
    }
}

fn text(field: Field<'_>) -> Result<String, Fault> {
    String::from_utf8(field.text().unwrap_or_default().into()).map_err(|_| Cause::NotUtf8.into())
}

/// Whether the header is exactly the dataset's, which needs no further thought.
fn is_header(reading: &Reading<'_>, columns: &[String]) -> bool {
    let names = reading.header.fields.iter().map(|field| field.text().unwrap_or_default());
    names.eq(columns.iter().map(String::as_bytes))
}

/// Whether the header is all of `columns` and no more, in any order or case.
fn has_names(reading: &Reading<'_>, columns: &[String]) -> bool {
    let names = reading.header.fields.iter().map(|field| text(*field).unwrap_or_default());
    let names: Vec<_> = names.collect();
    let named: Vec<_> = names.iter().map(String::as_str).enumerate().collect();
    match_columns(&named, columns, false).is_ok()
}

fn shared_names(reading: &Reading<'_>, columns: &[String]) -> usize {
    let columns: HashSet<_> = columns.iter().map(|column| folded(column)).collect();
    let names = reading.header.filled().filter_map(|field| text(field).ok());
    names.filter(|name| columns.contains(&folded(name))).count()
}
