//! Tests of reading and writing, and what they share.

mod cbor;
mod cells;
mod conversions;
mod csv_properties;
mod guesses;
mod json;
mod limits;
mod streams;
mod tables;
mod xlsx;

use std::io::{self, Read};

use cullet_store::parallel::Stopped;
use fastrand::Rng;
use parking_lot::Mutex;

use super::*;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// All that a reader gave.
#[derive(Debug, PartialEq)]
struct Table {
    layout: Layout,
    rows: Vec<u8>,
    lines: Vec<u64>,
    notes: ReadNotes,
}

impl Table {
    fn body(&self) -> String {
        String::from_utf8([self.layout.header(), self.rows.clone()].concat()).unwrap()
    }
}

fn drain(reader: RowReader<'_>) -> Result<Table, InputError> {
    let layout = reader.layout().clone();
    let all = Mutex::new((Vec::new(), Vec::new()));
    let notes = reader.for_each(|batch, turn| {
        let mut ends = Vec::new();
        assert_eq!(layout.check(batch.bytes(), &mut ends), Ok(()));
        assert_eq!(ends, batch.ends());
        turn.in_order(&all, |(rows, lines)| {
            rows.extend_from_slice(batch.bytes());
            lines.extend(batch.lines());
            Ok(())
        })
    });
    let (rows, lines) = all.into_inner();
    match notes {
        Ok(notes) => Ok(Table { layout, rows, lines, notes }),
        Err(Failure::Input(error)) => Err(error),
        Err(other) => panic!("{other}"),
    }
}

/// Gives its bytes a few at a time, as a slow pipe does.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

/// A file to read, and how.
#[derive(Clone)]
struct Case {
    name: &'static str,
    bytes: Vec<u8>,
    options: ReadOptions,
    target: Option<Layout>,
}

fn file(name: &'static str, bytes: impl AsRef<[u8]>) -> Case {
    Case { name, bytes: bytes.as_ref().to_vec(), options: ReadOptions::default(), target: None }
}

fn names(list: &str) -> Vec<String> {
    list.split(',').map(String::from).collect()
}

fn table(columns: &str) -> Layout {
    Layout { format: RowFormat::Csv, columns: names(columns) }
}

const JSON: Layout = Layout { format: RowFormat::Ndjson, columns: Vec::new() };
const CBOR: Layout = Layout { format: RowFormat::Cbor, columns: Vec::new() };

impl Case {
    fn with(mut self, set: impl FnOnce(&mut ReadOptions)) -> Self {
        set(&mut self.options);
        self
    }

    fn exact(self) -> Self {
        self.with(|options| options.exact = true)
    }

    fn onto(self, target: Layout) -> Self {
        Self { target: Some(target), ..self }
    }

    fn open<'a>(&self, input: Input<'a>) -> Result<RowReader<'a>, InputError> {
        RowReader::open(input, &self.options, self.target.as_ref())
    }

    fn in_batches(&self, size: usize) -> Result<Table, InputError> {
        drain(self.open(Input::bytes(self.name, &self.bytes))?.with_batch_size(size))
    }

    fn followed(&self, step: usize) -> Result<Table, InputError> {
        let mut reader = self.open(Input::reader(self.name, Trickle(&self.bytes, step)))?;
        let (mut rows, mut lines) = (Vec::new(), Vec::new());
        while let Some(batch) = reader.next_ready()? {
            rows.extend_from_slice(batch.bytes());
            lines.extend(batch.lines());
        }
        Ok(Table { layout: reader.layout().clone(), rows, lines, notes: reader.notes().clone() })
    }

    /// Reads it whole, in small batches and from a slow pipe, which must all agree.
    #[track_caller]
    fn try_read(&self) -> Result<Table, InputError> {
        let whole = self.in_batches(1 << 20);
        let step = 1 + self.bytes.len() / 40;
        for other in [self.in_batches(step), self.in_batches(step + 70), self.followed(step)] {
            assert_eq!(
                other.as_ref().map_err(InputError::line),
                whole.as_ref().map_err(InputError::line),
                "{}",
                self.bytes.escape_ascii()
            );
        }
        whole
    }

    #[track_caller]
    fn read(&self) -> Table {
        self.try_read().unwrap()
    }

    #[track_caller]
    fn gives(&self, body: &str) -> ReadNotes {
        let table = self.read();
        assert_eq!(table.body(), body);
        table.notes
    }

    #[track_caller]
    fn is_refused(&self, mentions: &[&str]) -> InputError {
        let error = self.try_read().unwrap_err();
        let message = error.to_string();
        assert!(mentions.iter().all(|words| message.contains(words)), "{message}");
        error
    }
}

fn write(layout: &Layout, rows: &[u8], format: Format) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    let split = layout.nth_row(rows, 1).map_or(rows.len(), |second| second.start);
    let (first, later) = rows.split_at(split);
    if format == Format::Xlsx {
        let written = XlsxWriter::new(layout, out).and_then(|mut writer| {
            writer.rows(first)?;
            writer.rows(later)?;
            writer.finish()
        });
        return written.map_err(|error| error.to_string());
    }
    let written = RowWriter::new(layout, format).and_then(|writer| {
        writer.begin(&mut out);
        writer.rows(first, true, &mut out)?;
        writer.rows(later, false, &mut out)?;
        writer.end(&mut out);
        Ok(out)
    });
    written.map_err(|error| error.to_string())
}

/// One generator for each case of a property.
fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    let factor = if std::env::var_os("CULLET_LONG_TESTS").is_some() { 100 } else { 1 };
    (0..count * factor).map(Rng::with_seed)
}

/// Text made of what parsers trip over.
fn awkward_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 24] = [
        "a",
        "bc",
        "007",
        "1.10",
        " ",
        ",",
        ";",
        "\t",
        "|",
        "\"",
        "\"\"",
        "\n",
        "\r\n",
        "\r",
        "é",
        "日本",
        "🦀",
        "\\",
        "\u{1}",
        "_x000D_",
        "=1+1",
        "<&>",
        "]}",
        "plain text of some length, ",
    ];
    let most = if rng.u8(..12) == 0 { 30 } else { 4 };
    (0..rng.usize(..most)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

type Cells = Vec<Vec<Option<String>>>;

fn random_cells(rng: &mut Rng) -> (Layout, Cells) {
    let columns: Vec<_> =
        (0..rng.usize(1..6)).map(|n| format!("{n}{}", awkward_text(rng))).collect();
    let row = |rng: &mut Rng| {
        columns.iter().map(|_| (rng.u8(..5) > 0).then(|| awkward_text(rng))).collect()
    };
    let cells = (0..rng.usize(..25)).map(|_| row(rng)).collect();
    (Layout { format: RowFormat::Csv, columns }, cells)
}

fn canonical_rows(layout: &Layout, cells: &Cells) -> Vec<u8> {
    let mut rows = Vec::new();
    for row in cells {
        layout.from_cells(&row.iter().map(Option::as_deref).collect::<Vec<_>>(), &mut rows);
    }
    rows
}

fn random_value(rng: &mut Rng, depth: usize) -> serde_json::Value {
    match rng.u8(..if depth < 3 { 8 } else { 5 }) {
        0 => serde_json::Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(..64)).into(),
        3 => (rng.f64() * 10_f64.powi(rng.i32(-30..30))).into(),
        4 => awkward_text(rng).into(),
        5 => (0..rng.usize(..4)).map(|_| random_value(rng, depth + 1)).collect(),
        _ => {
            (0..rng.usize(..5)).map(|_| (awkward_text(rng), random_value(rng, depth + 1))).collect()
        }
    }
}

/// Changes a few bytes to ones that mean something in `alphabet`'s format.
fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>, alphabet: &[u8]) {
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(..2));
        bytes.splice(at..end, rng.bool().then(|| alphabet[rng.usize(..alphabet.len())]));
    }
}
