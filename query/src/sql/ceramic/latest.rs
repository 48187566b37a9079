//! `stream_tips` and `stream_states` keep every row that was ever written, and show each stream's
//! last.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use cullet_fragments::Result;
use cullet_fragments::index::Stretch;
use cullet_fragments::schema::CborType;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as Planned;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{backwards, places};
use crate::indexes::misfit;
use crate::sql::error::external;
use crate::sql::scan::Source;
use crate::sql::table::{Table, projected};

/// About what a set holds for one CID.
pub(super) const CID_BYTES: usize = 96;

#[derive(Debug)]
pub(in crate::sql) struct Latest {
    table: Table,
    stream: usize,
}

impl Latest {
    pub fn new(table: Table) -> Result<Latest> {
        let [stream] = places(&table, [("stream_cid", CborType::Bytes)])?;
        Ok(Latest { table, stream })
    }

    /// For each row, whether it is the last of its stream. Only rows from `first` on are looked at.
    async fn marks(&self, session: &dyn Session, first: u64) -> Planned<BooleanBuffer> {
        let mut position = self.table.state.rows() as usize;
        let (mut marks, mut seen) =
            (BooleanBufferBuilder::new(position), HashSet::<Box<[u8]>>::new());
        marks.append_n(position, false);
        backwards::read(&self.table, session, first, &[self.stream], |batch| {
            for stream in batch.column(0).as_binary::<i32>().iter().rev() {
                position -= 1;
                marks.set_bit(position, seen.insert(stream.unwrap_or_default().into()));
            }
            seen.len() * CID_BYTES
        })
        .await?;
        Ok(marks.finish())
    }
}

#[async_trait]
impl TableProvider for Latest {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Planned<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let (projection, schema) = projected(self, projection)?;
        let (wanted, skipped) = self.table.stretches(session, filters).map_err(external)?;
        // A row can only be replaced by a later one.
        let first = wanted.first().map_or(u64::MAX, |stretch| stretch.positions().start);
        let marks = self.marks(session, first).await?;
        let source = |stretch: Stretch| {
            let rows = stretch.positions();
            let marks = marks.slice(rows.start as usize, (rows.end - rows.start) as usize);
            let source = Marked { rows: self.table.rows_of(stretch, &projection), marks };
            (source.rows() > 0).then(|| Arc::new(source) as Arc<dyn Source>)
        };
        let sources = wanted.into_iter().filter_map(source).collect();
        let note = format!(", the latest row of each stream{skipped}");
        Ok(Arc::new(self.table.scan_of(schema, sources, &note)))
    }
}

#[derive(Debug)]
struct Marked {
    rows: Arc<dyn Source>,
    marks: BooleanBuffer,
}

impl Source for Marked {
    fn rows(&self) -> u64 {
        self.marks.count_set_bits() as u64
    }

    fn read(&self) -> Result<Vec<RecordBatch>> {
        let mut done = 0;
        let kept = self.rows.read()?.into_iter().map(|batch| {
            let marks = BooleanArray::from(self.marks.slice(done, batch.num_rows()));
            done += batch.num_rows();
            filter_record_batch(&batch, &marks).map_err(misfit)
        });
        kept.collect()
    }
}
