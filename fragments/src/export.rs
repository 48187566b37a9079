//! Writes a state's rows out, in any format.

use std::io::Write;
use std::ops::Range;

use cullet_store::parallel::Turn;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::bloklinx::{Op, Record, Session};
use crate::body::{self, Piece};
use crate::error::{Error, Result};
use crate::lineage::Mark;
use crate::rows::{Format, Layout, RowFormat, RowWriter, XlsxWriter};
use crate::state::State;
use crate::table::{Rows, row_place};

/// Appends the Bloklinx record that gave a live row its present content, as a line of JSON.
pub(crate) fn record_json(layout: &Layout, row: Vec<u8>, mark: &Mark, out: &mut Vec<u8>) {
    let record = Record {
        line: 0,
        op: if mark.delta == 0 { Op::Assert } else { Op::PutAssert },
        row,
        etag: Some(*mark.etag),
        delta: Some(mark.delta),
        session: Some(Session::Hashed(*mark.session)),
        provenance: Some(*mark.provenance),
    };
    record.write_json(layout, out);
}

pub(crate) fn row_json(layout: &Layout, row: &[u8]) -> Result<Box<RawValue>> {
    let mut json = Vec::new();
    layout.to_json(row, &mut json);
    serde_json::from_slice(&json).map_err(|error| Error::Output(error.into()))
}

impl State {
    /// The rows that exist among `positions`.
    fn clip(&self, positions: Range<u64>) -> Result<Range<u64>> {
        self.view.table.shape.require_rows()?;
        let end = positions.end.min(self.rows());
        Ok(positions.start.min(end)..end)
    }

    /// Writes the rows that exist among `positions` as a whole file, header included. `None` is the
    /// dataset's own format.
    pub fn write_rows(
        &self,
        positions: Range<u64>,
        format: Option<Format>,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        let positions = self.clip(positions)?;
        self.write_pieces(positions.start, &self.view.pieces(self.io(), positions)?, format, out)
    }

    /// Writes everything. In the dataset's own format, these are the bytes of the body that
    /// compaction would give.
    pub fn export(&self, format: Option<Format>, out: &mut (dyn Write + Send)) -> Result<()> {
        self.write_pieces(0, &self.view.pending(self.io())?.all(&self.view.table), format, out)
    }

    /// Calls `each` on all cores with runs of whole canonical rows, which together are the rows that
    /// exist among `positions`. The [`Turn`] restores their order.
    pub fn scan_rows(
        &self,
        positions: Range<u64>,
        each: impl Fn(&[u8], &mut Turn<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let pieces = self.view.pieces(self.io(), self.clip(positions)?)?;
        body::scan(self.io(), self.layout(), &pieces, |chunk, turn| each(chunk.bytes, turn))
    }

    /// `first` is the number of the first row of `pieces`.
    fn write_pieces(
        &self,
        first: u64,
        pieces: &[Piece],
        format: Option<Format>,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        if format == Some(Format::Xlsx) {
            let written = self.write_workbook(pieces, out);
            return written.map_err(|error| self.with_row_at_fault(first, pieces, error));
        }
        let writer = RowWriter::new(self.layout(), format.unwrap_or(self.layout().format.into()))?;
        let writer = writer.with_bytes_in_hex(self.cbor_columns()?.is_some());
        // The opening waits for the first rows, so that a read that fails at once prints nothing.
        let mut opening = Vec::new();
        writer.begin(&mut opening);
        let sink = Mutex::new((out, opening));
        let emit = |(out, opening): &mut (&mut (dyn Write + Send), Vec<u8>), bytes: &[u8]| {
            out.write_all(&std::mem::take(opening))
                .and_then(|()| out.write_all(bytes))
                .map_err(Error::Output)
        };
        body::scan(self.io(), self.layout(), pieces, |chunk, turn| {
            if writer.is_identity() {
                return turn.in_order(&sink, |sink| emit(sink, chunk.bytes));
            }
            chunk.output.clear();
            // The first rows may decide the columns, so the others wait for them.
            let is_first = turn.index() == 0;
            let mut convert = || {
                writer.rows(chunk.bytes, is_first, chunk.output).map_err(|error| {
                    let first = first + self.rows_in(&pieces[..chunk.piece]) + chunk.offset;
                    self.layout().row_ends(chunk.bytes, chunk.ends);
                    let mut rows = Rows { first, bytes: chunk.bytes, ends: chunk.ends }.iter();
                    let at_fault =
                        rows.find(|(_, row)| writer.rows(row, false, &mut Vec::new()).is_err());
                    Error::BadRow {
                        place: row_place(at_fault.map_or(first, |(row, _)| row)),
                        reason: error.to_string(),
                    }
                })
            };
            if writer.learns_from_first_row() {
                turn.in_order(&Mutex::new(()), |()| {
                    if is_first { convert() } else { Ok::<_, Error>(()) }
                })?;
            }
            if !(is_first && writer.learns_from_first_row()) {
                convert()?;
            }
            turn.in_order(&sink, |sink| emit(sink, chunk.output))
        })?;
        let (mut sink, mut closing) = (sink.into_inner(), Vec::new());
        writer.end(&mut closing);
        emit(&mut sink, &closing)?;
        sink.0.flush().map_err(Error::Output)
    }

    /// Makes a refusal to write the rows among `positions` as a table name the row at fault.
    pub fn name_row_at_fault(&self, positions: Range<u64>, error: Error) -> Error {
        match self.clip(positions).and_then(|it| Ok((it.start, self.view.pieces(self.io(), it)?))) {
            Ok((first, pieces)) => self.with_row_at_fault(first, &pieces, error),
            Err(_) => error,
        }
    }

    fn with_row_at_fault(&self, first: u64, pieces: &[Piece], error: Error) -> Error {
        // Writing CSV meets the same row, and counts rows on its way.
        let as_csv = || self.write_pieces(first, pieces, Some(Format::Csv), &mut std::io::sink());
        match (&error, self.layout().format) {
            (Error::Convert(_), RowFormat::Ndjson | RowFormat::Cbor) => {
                as_csv().err().unwrap_or(error)
            }
            _ => error,
        }
    }

    fn rows_in(&self, pieces: &[Piece]) -> u64 {
        let mut ends = Vec::new();
        let count = |piece: &Piece| match piece {
            Piece::Stored(_, records) => records.end - records.start,
            Piece::Loose(rows) => {
                self.layout().row_ends(rows, &mut ends);
                ends.len() as u64
            }
        };
        pieces.iter().map(count).sum()
    }

    fn write_workbook(&self, pieces: &[Piece], out: &mut (dyn Write + Send)) -> Result<()> {
        let workbook = Mutex::new(XlsxWriter::new(self.layout(), out)?);
        body::scan(self.io(), self.layout(), pieces, |chunk, turn| {
            turn.in_order(&workbook, |workbook| Ok(workbook.rows(chunk.bytes)?))
        })?;
        workbook.into_inner().finish()?.flush().map_err(Error::Output)
    }

    /// Writes the rows that exist among `positions` as the Bloklinx records that `apply` reads.
    pub fn write_lineage(&self, positions: Range<u64>, out: &mut dyn Write) -> Result<()> {
        let mut lookup = self.view.lookup(self.io())?;
        let mut line = Vec::new();
        for position in self.clip(positions)? {
            let live = lookup.by_position(position)?;
            let mark = lookup.identity(live.id, &live.row)?.mark;
            line.clear();
            record_json(self.layout(), live.row, &mark, &mut line);
            out.write_all(&line).map_err(Error::Output)?;
        }
        out.flush().map_err(Error::Output)
    }
}
