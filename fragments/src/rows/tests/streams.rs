//! Choosing a format, compression, pipes, and the order of errors.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Stands for a pipe with nothing more in it, on which a read would wait.
struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the reader asked for more"))
    }
}

#[test]
fn the_format_comes_from_the_flag_the_extension_or_the_dataset() {
    let format = |case: Case| case.read().layout.format;
    assert_eq!(format(file("A.CSV", "1\n")), RowFormat::Csv);
    assert_eq!(
        format(file("a.csv", "1\n").with(|it| it.format = Some(Format::Ndjson))),
        RowFormat::Ndjson
    );
    assert_eq!(format(file("a.txt", "1\n").onto(JSON)), RowFormat::Ndjson);
    file("-", "1\n").is_refused(&["--format"]);
    assert_eq!(Format::from_media_type("Text/CSV; charset=utf-8"), Some(Format::Csv));
    assert_eq!(Format::from_path(Path::new("a.csv.gz")), None);
    assert!("xml".parse::<Format>().unwrap_err().contains("csv, tsv"));
}

#[test]
fn opaque_bytes_are_kept_exactly() {
    let opaque = file("a.tar.gz", gzip("x")).read();
    assert_eq!((opaque.layout.format, opaque.rows), (RowFormat::Bytes, gzip("x")));
    file("a.csv", "\u{feff}a\r\n\"").onto(opaque.layout).gives("\u{feff}a\r\n\"");
}

#[test]
fn compressed_files_are_unpacked_or_refused_as_damaged() {
    let members = [gzip("a;b\n1;"), gzip("2\n")].concat();
    let frame = zstd::encode_all(&b"[1, 2]"[..], 1).unwrap();
    file("t.csv.gz", &members).gives("a,b\n1,2\n");
    file("-", &members).onto(table("b,a")).gives("b,a\n2,1\n");
    file("t.json.zst", &frame).gives("1\n2\n");
    for (name, whole) in [("t.csv.gz", members), ("t.json.zst", frame)] {
        assert!(!file(name, &whole[..whole.len() - 2]).is_refused(&["cut short"]).is_io());
    }
}

#[test]
fn rows_are_ready_as_soon_as_they_have_arrived() {
    for (name, target, text, rows) in [
        ("-", table("a,b"), "a,b\n1,2\n3,\"x\n", "1,2\n"),
        ("-", table("a,b"), "B;A\r2;1\r", "1,2\n"),
        ("-", JSON, "1\n", "1\n"),
        ("t.json", JSON, "[1, 2, 3", "1\n2\n"),
    ] {
        let pipe = Input::reader(name, text.as_bytes().chain(Broken));
        let mut reader = RowReader::open(pipe, &ReadOptions::default(), Some(&target)).unwrap();
        assert_eq!(reader.next_ready().unwrap().unwrap().bytes(), rows.as_bytes());
        assert!(reader.next_ready().is_err_and(|error| error.is_io()));
    }
}

#[test]
fn good_rows_come_before_the_error_of_a_bad_one() {
    let case = file("t.csv", "a,b\n1,2\n3\n4,5\n");
    let mut reader = case.open(Input::bytes(case.name, &case.bytes)).unwrap();
    assert_eq!(reader.next_ready().unwrap().unwrap().row(0), b"1,2\n");
    assert!(reader.next_ready().is_err_and(|error| error.line() == Some(3)));
    assert!(reader.next_ready().unwrap().is_none());

    let reader = case.open(Input::bytes(case.name, &case.bytes)).unwrap();
    let refused = reader.for_each(|batch, _| {
        let line = batch.lines().next().unwrap();
        Err(Failure::Input(InputError::refused("t.csv", line, Some("b"), "too small")))
    });
    assert_eq!(refused.unwrap_err().to_string(), "t.csv: line 2, column \"b\": too small");
}

#[test]
fn the_earliest_of_many_bad_records_is_named() {
    let text = format!("a,b\n{}{}", "1,\"x\ny\"\r\n".repeat(20_000), "3\n".repeat(20_000));
    assert_eq!(file("t.csv", text).in_batches(4096).unwrap_err().line(), Some(40_002));
}

#[test]
fn progress_counts_source_bytes() {
    let (case, seen) = (file("t.csv.gz", gzip("a\n1\n")), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&seen);
    let input = Input::bytes(case.name, &case.bytes)
        .with_progress(Arc::new(move |total| counter.store(total, Ordering::Relaxed)));
    drain(case.open(input).unwrap()).unwrap();
    assert_eq!(seen.load(Ordering::Relaxed), case.bytes.len() as u64);
}
