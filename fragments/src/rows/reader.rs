//! Reads a file as batches of canonical rows.

use std::sync::atomic::{AtomicU64, Ordering};

use cullet_store::parallel::{self, Stopped, Turn};

use super::chunks::{Chunks, Wait};
use super::csv::doubts::Watch;
use super::error::Fault;
use super::input::{Buffer, Source};

use super::syntax::{Converted, Rows, Syntax};
use super::{Format, Input, InputError, Layout, ReadNotes, ReadOptions, csv, open, parquet};
use crate::schema::{Column, Schema, SchemaError};

/// Turns a file, however it was saved, into canonical rows.
pub struct RowReader<'a> {
    name: String,
    layout: Layout,
    /// The columns of a file that has types, in its own order.
    typed: Vec<Column>,
    syntax: Syntax,
    chunks: Chunks<'a>,
    notes: ReadNotes,
    watch: Watch,
    /// The buffers of [`RowReader::next_ready`], and the error that follows its last rows.
    ready: Buffers,
    fault: Option<Fault>,
    is_done: bool,
}

#[derive(Default)]
struct Buffers {
    chunk: Buffer,
    rows: Rows,
}

impl<'a> RowReader<'a> {
    /// Reads as far as the header.
    ///
    /// The format is that of `options`, else of the input's extension, else of `target`; any
    /// other file is opaque bytes. With a `target`, the layout of the dataset that the rows are
    /// for, columns are matched by name and rows come out in that layout.
    pub fn open(
        input: Input<'a>,
        options: &ReadOptions,
        target: Option<&Layout>,
    ) -> Result<Self, InputError> {
        let format = open::choose_format(&input, options, target);
        let name = input.name;
        let mut chunks = Chunks::new(Source::new(input.stream, input.size));
        let (mut notes, watch, ready) = Default::default();
        let mut typed = Vec::new();
        let opened = format.and_then(|format| match (format, input.parquet) {
            (Format::Parquet, Some(decoder)) => {
                options.check(format)?;
                typed = parquet::open(&name, &mut chunks.source, input.file, input.spool, decoder)?;
                let (columns, dialect) = csv::header::given(&typed, options, target, &mut notes)?;
                Ok((Layout { format: format.stored_as(), columns }, Syntax::Csv(dialect)))
            }
            _ => open::start(&name, &mut chunks, format, options, target, input.spool, &mut notes),
        });
        let (layout, syntax) = opened.map_err(|fault| fault.of(&name))?;

        Ok(Self {
            name,
            layout,
            typed,
            syntax,
            chunks,
            notes,
            watch,
            ready,
            fault: None,
            is_done: false,
        })
    }

    /// What errors call the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The layout of the rows that this reader gives.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The types that the file gives the columns of a new dataset.
    pub(crate) fn schema(&self) -> Result<Option<Schema>, SchemaError> {
        let mut columns = self.typed.clone();
        for (column, name) in columns.iter_mut().zip(&self.layout.columns) {
            column.name.clone_from(name);
        }
        Schema::of_columns(&columns)
    }

    /// What has been guessed or skipped so far.
    pub fn notes(&self) -> &ReadNotes {
        &self.notes
    }

    /// Aims at batches of `bytes` source bytes. The rows are the same at any size.
    pub fn with_batch_size(mut self, bytes: usize) -> Self {
        self.chunks.chunk_bytes = bytes.clamp(1, super::MAX_ROW_BYTES);
        self
    }

    /// Calls `each` on every batch of rows, on all cores; the [`Turn`] restores their order. No
    /// batch is empty. The rows before a bad record reach `each` too, and the earliest error wins.
    pub fn for_each<E: From<InputError> + From<Stopped> + Send>(
        self,
        each: impl Fn(&Batch<'_>, &mut Turn<'_>) -> Result<(), E> + Sync,
    ) -> Result<ReadNotes, E> {
        let Self { name, syntax, mut chunks, mut notes, watch, fault, .. } = self;
        let refuse = |fault: Fault| E::from(fault.of(&name));
        fault.map_or(Ok(()), |fault| Err(refuse(fault)))?;
        let skipped = AtomicU64::new(0);
        parallel::run(
            |buffers: &mut Buffers| {
                chunks.next(&syntax, Wait::ForFullChunk, &mut buffers.chunk).map_err(refuse)
            },
            |buffers, line, turn| {
                let converted = syntax.convert(buffers.chunk.bytes(), line, &mut buffers.rows);
                skipped.fetch_add(converted.skipped, Ordering::Relaxed);
                let batch = buffers.batch(&syntax, line, &converted);
                batch.show_to(&watch);
                if !batch.bytes.is_empty() {
                    each(&batch, turn)?;
                }
                converted.fault.map_or(Ok(()), |fault| Err(refuse(fault)))
            },
        )?;
        notes.empty_rows += skipped.into_inner();
        notes.remarks.extend(watch.doubts());
        Ok(notes)
    }

    /// Waits until at least one whole row has arrived and returns all that have, up to a batch's
    /// size, or `None` at the end. The rows before a bad record come first, then its error.
    pub fn next_ready(&mut self) -> Result<Option<Batch<'_>>, InputError> {
        while !self.is_done {
            if let Some(fault) = self.fault.take() {
                self.is_done = true;
                return Err(fault.of(&self.name));
            }
            let Buffers { chunk, rows } = &mut self.ready;
            match self.chunks.next(&self.syntax, Wait::ForOneRecord, chunk) {
                Err(fault) => self.fault = Some(fault),
                Ok(None) => {
                    self.is_done = true;
                    self.notes.remarks.extend(std::mem::take(&mut self.watch).doubts());
                }
                Ok(Some(line)) => {
                    let mut converted = self.syntax.convert(chunk.bytes(), line, rows);
                    self.notes.empty_rows += converted.skipped;
                    self.fault = converted.fault.take();
                    if !rows.ends.is_empty() || matches!(self.syntax, Syntax::Bytes) {
                        let batch = self.ready.batch(&self.syntax, line, &converted);
                        batch.show_to(&self.watch);
                        return Ok(Some(batch));
                    }
                }
            }
        }
        Ok(None)
    }
}

impl Buffers {
    fn batch<'b>(&'b self, syntax: &'b Syntax, line: u64, converted: &Converted) -> Batch<'b> {
        let (chunk, ends) = (self.chunk.bytes(), self.rows.ends.as_slice());
        let bytes = if converted.in_place { chunk } else { &self.rows.bytes };
        let len = match syntax {
            Syntax::Bytes => bytes.len(),
            _ => ends.last().map_or(0, |end| *end as usize),
        };
        let keeps_lines = match syntax {
            Syntax::Csv(dialect) => !dialect.is_sheet && converted.skipped == 0,
            Syntax::Json(_) => converted.in_place,
            _ => false,
        };
        Batch { bytes: &bytes[..len], ends, syntax, chunk, line, keeps_lines }
    }
}

/// Whole canonical rows, without the header.
pub struct Batch<'b> {
    bytes: &'b [u8],
    ends: &'b [u32],
    syntax: &'b Syntax,
    chunk: &'b [u8],
    line: u64,
    /// Whether the rows have a line break wherever their source has one, and nowhere else.
    keeps_lines: bool,
}

impl Batch<'_> {
    fn show_to(&self, watch: &Watch) {
        if let Syntax::Csv(dialect) = self.syntax {
            watch.see(dialect, self.bytes, self.ends, self.line);
        }
    }

    /// The rows, one after another.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// The offset just past each row. Opaque bytes have none.
    pub fn ends(&self) -> &[u32] {
        self.ends
    }

    /// Row `i` of this batch, with its LF.
    ///
    /// # Panics
    /// If the batch has no such row.
    #[inline]
    pub fn row(&self, i: usize) -> &[u8] {
        let start = i.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[i] as usize]
    }

    /// The 1-based physical line where each row starts.
    pub fn lines(&self) -> impl Iterator<Item = u64> {
        let lines = if self.keeps_lines {
            let mut lines = vec![self.line];
            for (at, next_line) in memchr::memchr_iter(b'\n', self.bytes).zip(self.line + 1..) {
                if self.ends.get(lines.len() - 1) == Some(&(at as u32 + 1)) {
                    lines.push(next_line);
                }
            }
            lines
        } else {
            self.syntax.lines(self.chunk, self.line)
        };
        lines.into_iter().take(self.ends.len())
    }
}
