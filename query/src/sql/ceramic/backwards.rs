//! Reads a table from its last row to its first, for what later rows say about earlier ones.

use std::sync::Arc;

use arrow_array::RecordBatch;
use cullet_fragments::index::Stretch;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::ExecutionPlan;
use futures_util::TryStreamExt;

use crate::sql::error::external;
use crate::sql::scan::{ScanExec, Source};
use crate::sql::table::Table;

/// Calls `each` with batches of the columns at `places`, from the last down to the stretch that
/// starts at row `first`. It answers with about how many bytes it holds by then, which count
/// against the query's memory.
pub(super) async fn read(
    table: &Table,
    session: &dyn Session,
    first: u64,
    places: &[usize],
    mut each: impl FnMut(&RecordBatch) -> usize,
) -> Result<()> {
    let (mut stretches, _) = table.stretches(session, &[]).map_err(external)?;
    stretches.retain(|stretch| stretch.positions().start >= first);
    let (schema, places) = (table.types.schema().project(places)?, places.into());
    let source = |stretch: &Stretch| {
        Arc::new(Reversed(table.rows_of(stretch.clone(), &places))) as Arc<dyn Source>
    };
    let sources = stretches.iter().rev().map(source).collect();
    let scan = ScanExec::new(schema.into(), sources, String::new());
    let memory = MemoryConsumer::new("Streams").register(&session.runtime_env().memory_pool);
    let mut batches = scan.execute(0, session.task_ctx())?;
    while let Some(batch) = batches.try_next().await? {
        memory.try_resize(each(&batch))?;
    }
    Ok(())
}

#[derive(Debug)]
struct Reversed(Arc<dyn Source>);

impl Source for Reversed {
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn read(&self) -> cullet_fragments::Result<Vec<RecordBatch>> {
        Ok(self.0.read()?.into_iter().rev().collect())
    }
}
