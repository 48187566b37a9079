//! A state's rows as a table, whatever their stored format.

use std::ops::Range;

use cullet_fragments::rows::{Cell, Format, Layout, RowFormat, RowWriter};
use cullet_fragments::schema::{Column, ColumnType};
use cullet_fragments::{Error, Result, State};
use cullet_store::parallel::Turn;
use parking_lot::Mutex;

pub(super) struct Table<'s> {
    state: &'s State,
    pub positions: Range<u64>,
    pub layout: Layout,
    pub columns: Vec<Column>,
    /// Makes records of JSON or CBOR rows, and refuses those that a table cannot hold.
    flattener: Option<RowWriter>,
}

impl<'s> Table<'s> {
    pub fn new(state: &'s State, positions: Range<u64>) -> Result<Self> {
        let (stored, end) = (state.layout(), positions.end.min(state.rows()));
        let positions = positions.start.min(end)..end;
        let (names, flattener) = match stored.format {
            RowFormat::Csv => (stored.columns.clone(), None),
            RowFormat::Bytes => {
                let reason = "opaque bytes have no rows to write as parquet; leave out --format";
                return Err(Error::Refused(reason.to_owned()));
            }
            _ if state.rows() == 0 => {
                let reason = "Parquet needs columns, and there is no row to name them; use ndjson";
                return Err(Error::Refused(reason.to_owned()));
            }
            _ => {
                let first = state.row(if positions.is_empty() { 0 } else { positions.start })?;
                let flattener = RowWriter::new(stored, Format::Csv)?;
                flattener.rows(&first, true, &mut Vec::new())?;
                let names = stored.cells(&first).into_iter().map(|(name, _)| name.into_owned());
                (names.collect(), Some(flattener))
            }
        };
        let columns = state.schema().cloned().unwrap_or_default().columns(&names)?;
        let layout = Layout { format: RowFormat::Csv, columns: names };
        let mut table = Table { state, positions, layout, columns, flattener };
        if table.flattener.is_some() {
            table.adopt_types_of_members()?;
        }
        Ok(table)
    }

    /// Calls `each` on all cores with runs of canonical records.
    pub fn scan(
        &self,
        positions: Range<u64>,
        each: impl Fn(&[u8], &mut Turn<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.state.scan_rows(positions, |rows, turn| {
            let Some(flattener) = &self.flattener else { return each(rows, turn) };
            let mut records = Vec::new();
            flattener.rows(rows, false, &mut records)?;
            each(&records, turn)
        })
    }

    /// JSON and CBOR values have types of their own, which count where a member has only one.
    fn adopt_types_of_members(&mut self) -> Result<()> {
        use ColumnType::{Boolean, Integer, Number, String};
        let join = |so_far: &mut Option<ColumnType>, kind| {
            *so_far = Some(match (so_far.unwrap_or(kind), kind) {
                (Integer, Number) | (Number, Integer) => Number,
                (one, other) if one == other => one,
                _ => String,
            });
        };
        let as_json = RowWriter::new(self.state.layout(), Format::Ndjson)?;
        let json = Layout { format: RowFormat::Ndjson, columns: Vec::new() };
        let places: std::collections::HashMap<_, _> =
            self.layout.columns.iter().map(|name| name.as_str()).zip(0..).collect();
        let all = Mutex::new(vec![None; places.len()]);
        self.state.scan_rows(self.positions.clone(), |rows, _| {
            let (mut lines, mut kinds) = (Vec::new(), vec![None; places.len()]);
            as_json.rows(rows, false, &mut lines)?;
            let rows = lines.split_inclusive(|byte| *byte == b'\n');
            for (name, cell) in rows.flat_map(|row| json.cells(row)) {
                let kind = match cell {
                    Cell::Null => continue,
                    Cell::Json("true" | "false") => Boolean,
                    Cell::Json(number) if number.contains(['.', 'e', 'E']) => Number,
                    Cell::Json(_) => Integer,
                    _ => String,
                };
                if let Some(place) = places.get(&*name) {
                    join(&mut kinds[*place], kind);
                }
            }
            for (so_far, kind) in all.lock().iter_mut().zip(kinds) {
                kind.into_iter().for_each(|kind| join(so_far, kind));
            }
            Ok(())
        })?;
        for (column, kind) in self.columns.iter_mut().zip(all.into_inner()) {
            column.kind = column.kind.or(kind);
        }
        Ok(())
    }
}
