//! Settles a file's format, and reads whatever comes before its first row.

use std::path::Path;

use super::cbor::parse::Extent;
use super::chunks::Chunks;
use super::error::Fault;
use super::input::Source;
use super::json::parse::Between;
use super::syntax::Syntax;
use super::{
    Format, Input, Layout, ReadNotes, ReadOptions, RowFormat, cbor, csv, decode, json, xlsx,
};

/// The name without a last extension that only says how the file is compressed.
fn unpacked_name(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    ["gz", "gzip", "zst", "zstd"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(extension))
        .then_some(stem)
}

pub(super) fn choose_format(
    input: &Input<'_>,
    options: &ReadOptions,
    target: Option<&Layout>,
) -> Result<Format, Fault> {
    let name = input.name();
    let by_name = || Format::from_path(Path::new(unpacked_name(name).unwrap_or(name)));
    match (options.format.or_else(by_name), target.map(|layout| layout.format)) {
        (_, Some(RowFormat::Bytes)) => Ok(Format::Bytes),
        (Some(format), Some(stored)) if format.stored_as() != stored => Err(Fault::other(format!(
            "this is {format}, but the dataset holds {stored} rows; convert it, or give --format \
             if it is {stored} after all"
        ))),
        (Some(format), _) => Ok(format),
        (None, Some(RowFormat::Ndjson)) if options.pointer.is_some() => Ok(Format::Json),
        (None, Some(stored)) => Ok(stored.into()),
        (None, None) if input.file.is_some() || Path::new(name).extension().is_some() => {
            Ok(Format::Bytes)
        }
        (None, None) => Err(Fault::other(
            "a stream has no extension to tell its format; give --format, such as --format csv",
        )),
    }
}

/// Refuses text whose first bytes show that it is not what its name says, since it might
/// otherwise pass for a table of one column, or for one row.
fn refuse_lookalikes(source: &mut Source<'_>, format: Format) -> Result<(), Fault> {
    let array: &[&str] = if format == Format::Ndjson { &["[{", "[ {", "[]"] } else { &[] };
    let lookalikes = [
        (&["```"][..], "a Markdown code fence; remove the first and last lines"),
        (
            &["<!DOCTYPE", "<!doctype", "<html", "<?xml"],
            "a web page or XML; check where it came from",
        ),
        (&["PK\x03\x04"], "a zip archive; unpack it, or give --format xlsx if it is a workbook"),
        (&["PAR1\x15"], "a Parquet file; give --format parquet"),
        (array, "one JSON array of rows; give --format json"),
    ];
    let refuse = |what| {
        Err(Fault::other(format!("this starts as {what} (--exact reads it as {format})")).at(1))
    };
    for (openings, what) in lookalikes {
        for opening in openings {
            if source.starts_with(opening.as_bytes())? {
                return refuse(what);
            }
        }
    }
    if format.stored_as() == RowFormat::Csv && starts_as_json(source)? {
        return refuse("JSON; give --format ndjson for a row on each line, or --format json");
    }
    Ok(())
}

/// Whether the first line is an array or an object, or opens one. `[id],[name]` is neither.
fn starts_as_json(source: &mut Source<'_>) -> Result<bool, Fault> {
    const LINE_BYTES: usize = 64 << 10;
    if !source.starts_with(b"{")? && !source.starts_with(b"[")? {
        return Ok(false);
    }
    let line_end = |bytes: &[u8]| memchr::memchr2(b'\n', b'\r', bytes);
    while !source.ended && source.bytes().len() < LINE_BYTES && line_end(source.bytes()).is_none() {
        source.read_some(LINE_BYTES)?;
    }
    let line = &source.bytes()[..line_end(source.bytes()).unwrap_or(source.bytes().len())];
    Ok(matches!(line[1..].trim_ascii_start(), [] | [b'"' | b'{', ..])
        || str::from_utf8(line).is_ok_and(|line| json::parse::canonical(line).is_ok()))
}

pub(super) fn start(
    name: &str,
    chunks: &mut Chunks<'_>,
    format: Format,
    options: &ReadOptions,
    target: Option<&Layout>,
    spool: Option<&Path>,
    notes: &mut ReadNotes,
) -> Result<(Layout, Syntax), Fault> {
    options.check(format)?;
    let source = &mut chunks.source;
    match format {
        Format::Bytes | Format::Parquet => {}
        Format::Xlsx => {
            decode::decompress(source)?;
            xlsx::read::open(source, options, spool)?;
        }
        // A CBOR sequence can start as a compressed file does.
        Format::Cbor if options.exact && unpacked_name(name).is_none() => {}
        Format::Cbor => decode::decompress(source)?,
        Format::Csv | Format::Tsv | Format::Ndjson | Format::Json => {
            decode::decompress(source)?;
            decode::to_utf8(source, options, notes)?;
            if !options.exact {
                refuse_lookalikes(source, format)?;
            }
        }
    }
    let mut layout = Layout { format: format.stored_as(), columns: Vec::new() };
    let syntax = match format {
        Format::Bytes => Syntax::Bytes,
        Format::Csv | Format::Tsv | Format::Xlsx => {
            let dialect;
            (layout.columns, dialect) = csv::header::read(chunks, format, options, target, notes)?;
            Syntax::Csv(dialect)
        }
        Format::Parquet => return Err(Fault::other(super::parquet::LEFT_OUT)),
        Format::Json => {
            Syntax::Json(json::document::open(chunks, options.pointer.as_deref(), notes)?)
        }
        Format::Ndjson => Syntax::Json(Between::Lines),
        Format::Cbor => match cbor::parse::open(source, options.exact, notes)? {
            Extent::Count(0) => {
                cbor::parse::close(source).map(|()| Syntax::Cbor(Extent::EndOfFile))?
            }
            extent => Syntax::Cbor(extent),
        },
    };
    Ok((layout, syntax))
}
