//! Reads some rows of a section from its part, with pending edits laid over them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use bytes::Bytes;
use cullet_fragments::Result;
use cullet_fragments::index::Part;

use super::file::{self, BATCH_ROWS};
use super::part::{OFFSETS, offsets, row_count};
use super::{Covering, conformed};
use crate::indexes::forged;
use crate::parquet::read::fault::Fault;
use crate::sql::scan::Source;

/// What to give next.
#[derive(Clone)]
pub(super) enum Step {
    /// The rows at these offsets in the section.
    Stored(Range<u64>),
    /// A row that a pending fragment wrote. A view's filter is left to the query.
    Loose(Bytes),
}

pub(super) struct PartSource {
    pub covering: Arc<Covering>,
    pub part: Part,
    pub section_rows: u64,
    pub steps: Vec<Step>,
}

impl PartSource {
    fn forged(&self, detail: impl fmt::Display) -> cullet_fragments::Error {
        forged(self.covering.index.name(), detail)
    }

    fn column(&self, name: &str, kind: &DataType, rows: u64, wanted: u64) -> Result<Vec<ArrayRef>> {
        if wanted == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.part.files.get(name).ok_or_else(|| self.forged("a column is absent"))?;
        file::read(bytes.read_all()?, kind, rows as usize, wanted as usize)
            .map_err(|_: Fault| self.forged("one of its Parquet files is not sound"))
    }

    /// The steps with offsets in the part, which for a view are not those in the section.
    fn steps_in_part(&self, rows: u64) -> Result<Vec<Step>> {
        if !self.covering.is_view() {
            return Ok(self.steps.clone());
        } else if matches!(&self.steps[..], [Step::Stored(all)] if *all == (0..self.section_rows)) {
            return Ok(vec![Step::Stored(0..rows)]);
        }
        let offsets =
            offsets(&self.column(OFFSETS, &DataType::Int64, rows, rows)?, self.section_rows)
                .ok_or_else(|| self.forged("its rows are out of order"))?;
        let rank = |offset: u64| offsets.partition_point(|held| *held < offset) as u64;
        let step = |step: &Step| match step {
            Step::Stored(range) => Step::Stored(rank(range.start)..rank(range.end)),
            loose => loose.clone(),
        };
        Ok(self.steps.iter().map(step).collect())
    }
}

impl Source for PartSource {
    fn rows(&self) -> u64 {
        let rows = |step: &Step| if let Step::Stored(it) = step { it.end - it.start } else { 1 };
        self.steps.iter().map(rows).sum()
    }

    fn is_exact(&self) -> bool {
        !self.covering.is_view()
    }

    /// Spelled out, a text takes four bytes besides its own.
    fn has_codes(&self, column: usize) -> bool {
        let file = self.covering.files.get(column).and_then(|name| self.part.files.get(name));
        file.zip(row_count(&self.part)).is_some_and(|(file, rows)| file.len() / 8 < rows)
    }

    fn read(&self) -> Result<Vec<RecordBatch>> {
        self.read_as(&self.covering.schema)
    }

    fn read_as(&self, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let covering = &*self.covering;
        let rows = row_count(&self.part)
            .filter(|rows| {
                *rows == self.section_rows || covering.is_view() && *rows < self.section_rows
            })
            .ok_or_else(|| self.forged("it miscounts its rows"))?;
        let steps = self.steps_in_part(rows)?;
        let (mut decoder, mut wanted) = (covering.types.decoder(&covering.projection), 0);
        for step in &steps {
            match step {
                Step::Stored(range) if range.is_empty() => {}
                Step::Stored(range) => wanted = range.end,
                Step::Loose(row) => decoder.push(row)?,
            }
        }
        let loose = decoder.finish()?;
        let columns = covering.files.iter().zip(covering.schema.fields());
        let columns =
            columns.map(|(name, field)| self.column(name, field.data_type(), rows, wanted));
        let columns = columns.collect::<Result<Vec<_>>>()?;

        let (mut batches, mut next_loose) = (Vec::new(), 0);
        for step in steps {
            let Step::Stored(range) = step else {
                batches.push(conformed(schema, loose.slice(next_loose, 1).columns())?);
                next_loose += 1;
                continue;
            };
            let (mut at, end) = (range.start as usize, range.end as usize);
            while at < end {
                let (batch, skipped) = (at / BATCH_ROWS, at % BATCH_ROWS);
                let taken = (BATCH_ROWS - skipped).min(end - at);
                let arrays = columns.iter().map(|arrays| arrays[batch].slice(skipped, taken));
                batches.push(conformed(schema, &arrays.collect::<Vec<_>>())?);
                at += taken;
            }
        }
        Ok(batches)
    }
}

impl fmt::Debug for PartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows of the index {}", self.rows(), self.covering.index.name())
    }
}
