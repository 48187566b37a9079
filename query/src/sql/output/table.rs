//! A result as aligned columns, for a terminal.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use unicode_width::UnicodeWidthStr;

use super::cells::columns;
use crate::sql::SqlError;
use crate::tame;

/// The widths come from this many rows, or this many bytes, so that a long result still streams.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 1 << 20;
/// A cell that is wider than this sticks out of its column. None is ever cut.
const MAX_WIDTH: usize = 60;
const GAP: &str = "  ";

pub(super) struct TableWriter {
    is_number: Vec<bool>,
    /// It is the answer to `EXPLAIN`, whose lines are the engine's own.
    is_plan: bool,
    /// The header and the rows that wait for the widths.
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    rows: u64,
}

impl TableWriter {
    pub fn new(schema: &Schema) -> TableWriter {
        let names: Vec<_> = schema.fields.iter().map(|field| tame(field.name())).collect();
        TableWriter {
            is_number: schema.fields.iter().map(|field| field.data_type().is_numeric()).collect(),
            is_plan: names == ["plan_type", "plan"],
            held: vec![names],
            widths: None,
            rows: 0,
        }
    }

    pub fn rows(&mut self, batch: &RecordBatch) -> Result<Vec<u8>, SqlError> {
        let mut columns = columns(batch, true)?;
        for row in 0..batch.num_rows() {
            let texts = columns
                .iter_mut()
                .map(|column| Ok(column.text(row)?.map_or("NULL".into(), String::from_utf8_lossy)));
            let texts = texts.collect::<Result<Vec<_>, SqlError>>()?;
            if self.is_plan {
                let kinds = [&*texts[0]].into_iter().chain(std::iter::repeat(""));
                let lines = kinds.zip(texts[1].lines());
                self.held.extend(lines.map(|(kind, line)| vec![tame(kind), tame(line)]));
            } else {
                self.held.push(texts.iter().map(tame).collect());
            }
        }
        self.rows += batch.num_rows() as u64;
        let is_enough = self.widths.is_some()
            || self.held.len() > MEASURED_ROWS
            || self.held.iter().flatten().map(String::len).sum::<usize>() > MEASURED_BYTES;
        Ok(if is_enough { self.release().into_bytes() } else { Vec::new() })
    }

    pub fn end(mut self) -> Vec<u8> {
        let count = format!("({} row{})\n", self.rows, if self.rows == 1 { "" } else { "s" });
        (self.release() + if self.is_plan { "" } else { &count }).into_bytes()
    }

    /// The rows that wait for the widths, which they then decide.
    pub fn release(&mut self) -> String {
        let mut held = std::mem::take(&mut self.held);
        let widths = self.widths.get_or_insert_with(|| {
            let widest =
                |place: usize| held.iter().map(|row| row[place].width()).max().unwrap_or(0);
            let widths: Vec<_> =
                (0..self.is_number.len()).map(|it| widest(it).min(MAX_WIDTH)).collect();
            held.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
            widths
        });
        let mut out = String::new();
        for row in held {
            for (place, cell) in row.iter().enumerate() {
                let padding = " ".repeat(widths[place].saturating_sub(cell.width()));
                out.push_str(if place > 0 { GAP } else { "" });
                out.extend(match self.is_number[place] {
                    true => [&*padding, cell],
                    false if place + 1 == row.len() => [cell, ""],
                    false => [cell, &*padding],
                });
            }
            out.push('\n');
        }
        out
    }
}
