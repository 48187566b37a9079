//! Turns an input into a body, checking the schema and collecting keys in the same pass.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use cullet_store::parallel::Turn;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use crate::body::{Body, ParallelWriter, RecordReader};
use crate::error::{Error, Result};
use crate::io::Out;
use crate::rows::{Batch, ReadNotes, RowReader};
use crate::table::{Audit, KeyIndex, Payload, Rows, Shape};

/// Which line of the input each row came from, for faults that show only after it has been read.
pub(super) struct Lines {
    input: String,
    /// Row and line, wherever a row does not start on the line after the one before; in any order.
    jumps: Mutex<SpooledTempFile>,
}

impl Lines {
    fn new(input: &str) -> Self {
        Lines { input: input.to_owned(), jumps: Mutex::new(SpooledTempFile::new(4 << 20)) }
    }

    fn note(&self, first_row: u64, batch: &Batch<'_>) -> io::Result<()> {
        let mut expected = 0;
        let jumped = |(_, line): &(u64, u64)| std::mem::replace(&mut expected, line + 1) != *line;
        let jumps: Vec<[u64; 2]> =
            (first_row..).zip(batch.lines()).filter(jumped).map(Into::into).collect();
        self.jumps.lock().write_all(bytemuck::cast_slice(&jumps))
    }

    fn line(&self, row: u64) -> Option<u64> {
        let mut jumps = self.jumps.lock();
        jumps.seek(SeekFrom::Start(0)).ok()?;
        let mut reader = BufReader::new(&mut *jumps);
        let mut jump = [0u64; 2];
        let all = std::iter::from_fn(|| {
            reader.read_exact(bytemuck::bytes_of_mut(&mut jump)).ok().map(|()| jump)
        });
        all.filter(|[from, _]| *from <= row).max().map(|[from, line]| line + row - from)
    }

    pub fn place(&self, row: u64) -> String {
        match self.line(row) {
            Some(line) => line_place(&self.input, line),
            None => format!("{}: row {row}", self.input),
        }
    }
}

fn line_place(input: &str, line: u64) -> String {
    format!("{input}: line {line}")
}

/// What an input is read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A version's body, with its key index.
    Create,
    /// A version's body. Keys are checked when it is compared with the old one.
    Snapshot,
    /// Rows alone, with no header.
    Append,
}

pub(super) struct Importer<'a> {
    out: Out<'a>,
    shape: &'a Shape,
    purpose: Purpose,
    writer: ParallelWriter<'a>,
    audit: Audit<'a>,
    lines: Lines,
}

pub(super) struct Imported {
    pub payload: Payload,
    pub rows: u64,
    pub lines: Lines,
}

impl<'a> Importer<'a> {
    pub fn new(out: Out<'a>, shape: &'a Shape, purpose: Purpose, input: &str) -> Result<Self> {
        shape.checker()?;
        let header = if purpose == Purpose::Append { Vec::new() } else { shape.layout.header() };
        let writer = ParallelWriter::new(out, shape.layout.format, &header)?;
        let audit = Audit::new(shape, true, shape.is_keyed() && purpose != Purpose::Snapshot);
        Ok(Importer { out, shape, purpose, writer, audit, lines: Lines::new(input) })
    }

    pub fn take(&self, batch: &Batch<'_>, turn: &mut Turn<'_>) -> Result<()> {
        let first = self.writer.write(batch.bytes(), batch.ends(), turn)?;
        if self.shape.is_keyed() {
            self.lines.note(first, batch).map_err(Error::Temporary)?;
        }
        let place = |row: u64| {
            line_place(&self.lines.input, batch.lines().nth((row - first) as usize).unwrap_or(0))
        };
        self.audit.visit(Rows { first, bytes: batch.bytes(), ends: batch.ends() }, first.., place)
    }

    /// Takes rows that came from no file, and so from no line.
    pub fn take_rows(&self, bytes: &[u8], ends: &[u32], turn: &mut Turn<'_>) -> Result<()> {
        let first = self.writer.write(bytes, ends, turn)?;
        self.audit.visit(Rows { first, bytes, ends }, first.., |row| self.lines.place(row))
    }

    pub fn take_all(&self, reader: RowReader<'_>) -> Result<ReadNotes> {
        reader.for_each(|batch, turn| self.take(batch, turn))
    }

    /// The rows as a fragment carries them: inline if they are less than a leaf.
    pub fn into_payload(mut self) -> Result<Imported> {
        let rows = self.writer.rows();
        if let Some(bytes) = self.writer.take_if_small() {
            return Ok(Imported {
                payload: Payload::Inline(bytes.into()),
                rows,
                lines: self.lines,
            });
        }
        let (body, keys, lines) = self.into_body()?;
        Ok(Imported { payload: Payload::Stored { body, keys }, rows, lines })
    }

    pub fn into_body(self) -> Result<(Body, Option<KeyIndex>, Lines)> {
        let Importer { out, shape, purpose, writer, audit, lines } = self;
        let rows = writer.rows();
        let body = writer.finish()?;
        let header = if purpose == Purpose::Append { 0 } else { shape.header_records() };
        let mut records = RecordReader::new(out.io, &shape.layout);
        let keys = audit.into_index(
            out,
            rows,
            |row| records.read(&body, header + row),
            |row| lines.place(row),
        )?;
        Ok((body, keys, lines))
    }
}
