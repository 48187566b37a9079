//! Reads everything up to a table's first row, and settles how its records are read.

use super::Dialect;
use super::guess::{Reading, SAMPLE_BYTES, Sample};
use super::names::match_columns;
use super::settle::Table;
use crate::rows::chunks::Chunks;
use crate::rows::error::{Cause, Fault};
use crate::rows::{
    Delimiter, Format, Layout, MAX_COLUMNS, MAX_HEADER_BYTES, ReadNotes, ReadOptions,
};
use crate::schema::Column;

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
        // A workbook has already arrived whole.
        if target.is_none() || is_sheet {
            source.fill(size + 1)?;
        }
        let at_hand = source.bytes().len();
        let is_whole = source.ended && at_hand <= size;
        let is_final = is_whole || at_hand > size && size >= MAX_HEADER_BYTES;
        let bytes = &source.bytes()[..at_hand.min(size)];
        let sample = Sample { bytes, line: chunks.line, is_final, is_whole, is_sheet };

        // No row is held up by waiting for the first one.
        let is_ready = |it: &Reading<'_>| {
            options.no_header || !sample.may_grow() || sample.quotes_all(it).is_some()
        };
        if let Some(reading) = table.find(&sample)?.filter(is_ready) {
            let settled = table.settle(&sample, &reading, notes)?;
            if reading.delimiter() != table.delimiters[0] {
                notes.delimiter = Some(Delimiter(reading.delimiter()));
            }
            let rows = table.at_rows(&reading);
            let (len, lines) = (rows.at, rows.line - sample.line);
            chunks.skip(len, lines);
            return Ok(settled);
        } else if is_whole {
            let is_blank = bytes.trim_ascii().is_empty();
            return Err(Fault::other(match options.skip_rows.filter(|_| !is_blank) {
                Some(rows @ 1..) => {
                    format!("--skip-rows {rows} skips the whole file; give a smaller number")
                }
                _ => "the file is empty: it has no header; check how it was made".to_owned(),
            }));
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
    let dialect = Dialect { delimiter: b',', is_sheet: true, names, order, ..Dialect::default() };
    Ok((columns, dialect))
}

pub(super) fn require_within_limits(names: &[String]) -> Result<(), Fault> {
    if names.len() > MAX_COLUMNS {
        return Err(Cause::TooManyColumns.into());
    }
    if names.iter().map(|name| name.len() + 1).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Cause::HeaderTooLarge.into());
    }
    Ok(())
}

/// Each of the file's names that is not spelled as the column which it matches, with that column.
pub(super) fn alike(
    names: &[String],
    order: &[usize],
    columns: &[String],
) -> Vec<(String, String)> {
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
