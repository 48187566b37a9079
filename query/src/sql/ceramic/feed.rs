//! A `_feed` table: the rows that there are, and then each new one, without end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::{SchemaRef, SortOptions};
use async_trait::async_trait;
use cullet_fragments::schema::{CborType, quoted};
use cullet_fragments::{Error, Repository, Result, State};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result as Planned};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::places;
use crate::sql::Types;
use crate::sql::error::external;
use crate::sql::table::{BATCH_BYTES, Table, projected};

/// Any process may write, so a feed looks again and again: soon after a write, and then less often.
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const BATCH_ROWS: usize = 8192;

pub(super) struct Feed {
    table: Table,
    order: &'static str,
    repository: Repository,
}

impl Feed {
    pub fn new(table: Table, order: &'static str, repository: Repository) -> Result<Feed> {
        places(&table, [(order, CborType::U64)])?;
        Ok(Feed { table, order, repository })
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Feed({:?})", self.table)
    }
}

#[async_trait]
impl TableProvider for Feed {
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
        let past = self.table.scan(session, projection, filters, None).await?;
        let (projection, schema) = projected(self, projection)?;
        let Table { state, types, .. } = self.table.clone();
        let (repository, next) = (self.repository.clone(), state.rows());
        let tail = Tail { repository, state, types, projection, next };
        // With its order declared, `ORDER BY` that column needs no sort, which could never end.
        let ascending = SortOptions { descending: false, nulls_first: false };
        let order = col(self.order, &schema).ok().map(|it| PhysicalSortExpr::new(it, ascending));
        let rows = vec![Arc::new(Rows { schema: schema.clone(), past, tail }) as _];
        let order = LexOrdering::new(order);
        Ok(Arc::new(StreamingTableExec::try_new(schema, rows, None, order, true, None)?))
    }
}

struct Rows {
    schema: SchemaRef,
    past: Arc<dyn ExecutionPlan>,
    tail: Tail,
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a feed from row {}", self.tail.next)
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let past = stream::iter([self.past.execute(0, context)]).try_flatten();
        let new = stream::try_unfold(self.tail.clone(), Tail::wait);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), past.chain(new)))
    }
}

/// The rows from `next` on.
#[derive(Clone)]
struct Tail {
    repository: Repository,
    /// The latest that has been seen.
    state: State,
    types: Types,
    projection: Arc<[usize]>,
    next: u64,
}

impl Tail {
    async fn wait(mut self) -> Planned<Option<(RecordBatch, Tail)>> {
        let mut wait = SHORTEST_WAIT;
        loop {
            let read = SpawnedTask::spawn_blocking(move || (self.read(), self)).await;
            let (batch, tail) = read.map_err(|lost| DataFusionError::ExecutionJoin(lost.into()))?;
            match batch.map_err(external)? {
                Some(batch) => return Ok(Some((batch, tail))),
                None => self = tail,
            }
            tokio::time::sleep(wait).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        if self.next == self.state.rows() {
            self.look_again()?;
        }
        let positions: Vec<_> = (self.next..self.state.rows()).take(BATCH_ROWS).collect();
        if positions.is_empty() {
            return Ok(None);
        }
        let (mut chunks, mut bytes) = (self.state.read_rows(&positions)?, 0);
        let mut decoder = self.types.decoder(&self.projection);
        while bytes < BATCH_BYTES
            && let Some(rows) = chunks.next_rows()?
        {
            decoder.push(rows)?;
            bytes += rows.len();
        }
        self.next += decoder.rows() as u64;
        decoder.finish().map(Some)
    }

    fn look_again(&mut self) -> Result<()> {
        let name = self.state.name().unwrap_or_default();
        let now = self.repository.state(name)?;
        if now.status().head == self.state.status().head {
            return Ok(());
        }
        // Row numbers mean nothing in a table that was made anew, or set back.
        let last = |state: &State| self.next.checked_sub(1).map(|it| state.row(it)).transpose();
        if now.rows() < self.next || last(&now)? != last(&self.state)? {
            return Err(Error::Conflict(format!(
                "{} was replaced while its feed was read; start the query again",
                quoted(name)
            )));
        }
        self.state = now;
        Ok(())
    }
}
