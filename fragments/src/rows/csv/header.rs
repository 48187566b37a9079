//! Reads everything up to a table's first row, and settles how its records are read.

use std::collections::HashSet;

use super::guess::{Reading, Sample};
use super::names::{folded, match_columns};
use super::{Dialect, Field};
use crate::rows::chunks::Chunks;
use crate::rows::error::{Cause, Fault};
use crate::rows::{
    Delimiter, Format, Layout, MAX_COLUMNS, MAX_HEADER_BYTES, ReadNotes, ReadOptions,
};
use crate::schema::Column;

/// How much of a new table is seen before anything is guessed. It is fixed, so that a guess does
/// not depend on how a pipe happens to deliver the file.
const SAMPLE_BYTES: usize = 64 << 10;

/// Reads past the header, and gives the table's columns and the dialect of its records.
pub(in crate::rows) fn read(
    chunks: &mut Chunks<'_>,
    format: Format,
    options: &ReadOptions,
    target: Option<&Layout>,
    notes: &mut ReadNotes,
) -> Result<(Vec<String>, Dialect), Fault> {
    let own = if format == Format::Tsv { b'\t' } else { b',' };
    let is_sheet = format == Format::Xlsx;
    let declared = if options.exact || is_sheet { None } else { read_sep_line(chunks)? };
    let given = options.delimiter.or(declared).map(|delimiter| delimiter.0);
    let mut delimiters = vec![given.unwrap_or(own)];
    if given.is_none() && !options.exact && !is_sheet {
        delimiters.extend(Delimiter::USUAL.iter().map(|usual| usual.0).filter(|it| *it != own));
    }
    let table = Table { options, target: target.map(|it| it.columns.as_slice()), delimiters };

    let mut size = SAMPLE_BYTES;
    loop {
        let source = &mut chunks.source;
        // A later batch may be a pipe that stays open, so it is read only as far as it must be.
        if target.is_none() {
            source.fill(size + 1)?;
        }
        let at_hand = source.bytes().len();
        let is_whole = source.ended && at_hand <= size;
        let is_final = is_whole || at_hand > size && size >= MAX_HEADER_BYTES;
        let bytes = &source.bytes()[..at_hand.min(size)];
        let sample = Sample { bytes, line: chunks.line, is_final, is_whole, is_sheet };

        if let Some(reading) = table.find(&sample)? {
            let settled = table.settle(&sample, &reading, notes)?;
            if reading.delimiter() != table.delimiters[0] {
                notes.delimiter = Some(Delimiter(reading.delimiter()));
            }
            let rows = if options.no_header { &reading.at_header } else { &reading.at_rows };
            let (len, lines) = (rows.at, rows.line - sample.line);
            chunks.skip(len, lines);
            return Ok(settled);
        } else if is_whole {
            return Err(Fault::other("the file is empty: it has no header; check how it was made"));
        } else if is_final {
            return Err(Fault::from(Cause::HeaderTooLarge).at(chunks.line));
        } else if at_hand > size {
            size *= 2;
        } else {
            source.read_some(size + 1 - at_hand)?;
        }
    }
}

/// As [`read`], for canonical rows whose names come apart from them. Errors count rows as lines.
pub(in crate::rows) fn given(
    typed: &[Column],
    options: &ReadOptions,
    target: Option<&Layout>,
    notes: &mut ReadNotes,
) -> Result<(Vec<String>, Dialect), Fault> {
    let (width, own) = (typed.len(), || typed.iter().map(|column| column.name.clone()).collect());
    let names = options.columns.clone().unwrap_or_else(own);
    if names.len() != width {
        return Err(Fault::other(format!("--columns must name all {width} columns of the file")));
    }
    require_within_limits(&names)?;
    let columns = target.map_or(&names, |layout| &layout.columns).clone();
    let named: Vec<_> = names.iter().map(String::as_str).enumerate().collect();
    let order = match_columns(&named, &columns, options.exact)?;
    notes.matched_columns = alike(&names, &order, &columns);
    let dialect = Dialect {
        delimiter: b',',
        is_sheet: true,
        skips_empty_rows: false,
        empty_is_null: false,
        names,
        order,
        unnamed: Vec::new(),
    };
    Ok((columns, dialect))
}

fn require_within_limits(names: &[String]) -> Result<(), Fault> {
    if names.len() > MAX_COLUMNS {
        return Err(Cause::TooManyColumns.into());
    }
    if names.iter().map(|name| name.len() + 1).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Cause::HeaderTooLarge.into());
    }
    Ok(())
}

/// Each of the file's names that is not spelled as the column which it matches, with that column.
fn alike(names: &[String], order: &[usize], columns: &[String]) -> Vec<(String, String)> {
    let pairs = order.iter().map(|place| names[*place].clone()).zip(columns.iter().cloned());
    pairs.filter(|(name, column)| name != column).collect()
}

/// Reads the line with which a file tells Excel its delimiter.
fn read_sep_line(chunks: &mut Chunks<'_>) -> Result<Option<Delimiter>, Fault> {
    let source = &mut chunks.source;
    for (opening, closing) in [(&b"sep="[..], &b""[..]), (b"SEP=", b""), (b"\"sep=", b"\"")] {
        if source.starts_with(opening)? {
            source.fill(opening.len() + closing.len() + 3)?;
            let Some((byte, rest)) = source.bytes()[opening.len()..].split_first() else { break };
            let line_end = match rest.strip_prefix(closing) {
                Some([b'\r', b'\n', ..]) => 2,
                Some([b'\r' | b'\n', ..]) => 1,
                _ => break,
            };
            let Ok(delimiter) = char::from(*byte).to_string().parse() else { break };
            chunks.skip(opening.len() + 1 + closing.len() + line_end, 1);
            return Ok(Some(delimiter));
        }
    }
    Ok(None)
}

struct Table<'t> {
    options: &'t ReadOptions,
    target: Option<&'t [String]>,
    /// The delimiters to try. The first is the one that needs no guess.
    delimiters: Vec<u8>,
}

impl Table<'_> {
    /// The best reading of the sample, or `None` if more of the file is needed.
    fn find<'s>(&self, sample: &Sample<'s>) -> Result<Option<Reading<'s>>, Fault> {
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
                let titled = titled.filter(|titled| match known {
                    Some(known) => shared_names(titled, known) > shared_names(first, known),
                    None => sample.is_credible(titled),
                });
                readings.push(titled.unwrap_or_else(|| first.clone()));
            }
            plain.get_or_insert(first);
        }
        let plain = plain.unwrap_or(Ok(None));

        if let Some(known) = known {
            let best = readings.iter().rev().max_by_key(|reading| shared_names(reading, known));
            if let Some(best) = best.filter(|best| shared_names(best, known) > 0) {
                return Ok(Some(best.clone()));
            }
            // All that has arrived may be a title.
            let is_narrow = readings.iter().all(|reading| reading.header.filled().count() < 2);
            let is_short = memchr::memchr2_iter(b'\n', b'\r', sample.bytes).nth(7).is_none();
            let may_grow = !sample.is_final && sample.bytes.len() < SAMPLE_BYTES;
            if seeks_title && may_grow && (is_narrow || is_short) {
                return Ok(None);
            }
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

    fn settle<'s>(
        &self,
        sample: &Sample<'s>,
        reading: &Reading<'s>,
        notes: &mut ReadNotes,
    ) -> Result<(Vec<String>, Dialect), Fault> {
        let (options, header) = (self.options, &reading.header);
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
            notes.remarks.extend(self.doubts(sample, reading));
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
        let dialect = Dialect {
            delimiter: reading.delimiter(),
            is_sheet: sample.is_sheet,
            skips_empty_rows: !options.exact && columns.len() > 1,
            empty_is_null: options.empty_is_null,
            names,
            order,
            unnamed,
        };
        Ok((columns, dialect))
    }

    /// What is stored as it stands, but may not be what the user means.
    fn doubts<'s>(&self, sample: &Sample<'s>, reading: &Reading<'s>) -> Vec<&'static str> {
        let header = &reading.header;
        let all_start = |fields: &[Field<'_>], byte: u8| {
            !fields.is_empty() && fields.iter().all(|field| field.0.first() == Some(&byte))
        };
        let mut doubts = Vec::new();
        if self.target.is_none() && header.is_all_numbers() {
            doubts.push("the header is all numbers; if it is a row, use --no-header");
        }
        if all_start(header.fields.get(1..).unwrap_or_default(), b' ') {
            doubts.push("a space follows each delimiter; it is kept as part of each value");
        }
        // How much of a later batch has arrived is chance, so only a new table's rows are seen.
        if self.target.is_none()
            && !self.options.empty_is_null
            && !sample.is_sheet
            && all_start(&header.fields, b'"')
        {
            let rows: Vec<_> = sample.rows(reading.at_rows.clone()).flatten().collect();
            if rows.iter().all(|row| all_start(&row.fields, b'"'))
                && rows.iter().any(|row| row.fields.iter().any(|field| field.is_blank()))
            {
                doubts.push(
                    "every cell is quoted; \"\" is an empty string unless you give --empty-is-null",
                );
            }
        }
        doubts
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

fn shared_names(reading: &Reading<'_>, columns: &[String]) -> usize {
    let columns: HashSet<_> = columns.iter().map(|column| folded(column)).collect();
    let names = reading.header.filled().filter_map(|field| text(field).ok());
    names.filter(|name| columns.contains(&folded(name))).count()
}
