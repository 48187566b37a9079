//! Reads a table's sources on all cores: as one stream in row order, or as several in none.

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use super::error::external;
use crate::derive::batches::evened;
use crate::indexes::conformed;

/// Some consecutive rows of a table, which can be read alone on any thread.
pub(crate) trait Source: Send + Sync + Debug {
    /// How many rows `read` gives: exactly if `is_exact`, else at most.
    fn rows(&self) -> u64;

    fn is_exact(&self) -> bool {
        true
    }

    /// It blocks, and should take some milliseconds.
    fn read(&self) -> cullet_fragments::Result<Vec<RecordBatch>>;

    /// Whether it is likely to hold this column as codes into a dictionary of texts.
    fn has_codes(&self, _column: usize) -> bool {
        false
    }

    /// As `read`, with codes for the columns of which `schema` asks them.
    fn read_as(&self, schema: &SchemaRef) -> cullet_fragments::Result<Vec<RecordBatch>> {
        self.read()?.iter().map(|batch| conformed(schema, batch.columns())).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ScanExec {
    pub sources: Vec<Arc<dyn Source>>,
    /// What `EXPLAIN` says of it.
    pub note: String,
    /// Its count of rows may answer a query.
    pub is_counted: bool,
    pub has_even_batches: bool,
    properties: Arc<PlanProperties>,
}

/// Those of a plan that gives its batches as they come, in one stream.
pub(super) fn one_stream(schema: SchemaRef) -> PlanProperties {
    let (equivalences, one) =
        (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
    PlanProperties::new(equivalences, one, EmissionType::Incremental, Boundedness::Bounded)
}

impl ScanExec {
    /// `sources` come in row order, and give batches of `schema`.
    pub fn new(schema: SchemaRef, sources: Vec<Arc<dyn Source>>, note: String) -> ScanExec {
        let properties =
            one_stream(schema).with_scheduling_type(SchedulingType::Cooperative).into();
        ScanExec { sources, note, is_counted: true, has_even_batches: false, properties }
    }

    /// How many of the first sources are sure to give no more than `rows`, and how many they give.
    pub fn within(&self, rows: u64) -> (usize, u64) {
        let totals = self.sources.iter().take_while(|it| it.is_exact()).scan(0, |total, source| {
            *total += source.rows();
            Some(*total)
        });
        (1..).zip(totals).take_while(|(_, total)| *total <= rows).last().unwrap_or((0, 0))
    }

    /// Without the sources that come after the first `limit` rows.
    pub fn up_to(mut self, limit: Option<usize>) -> ScanExec {
        if let Some(limit) = limit {
            let (before, _) = self.within((limit as u64).saturating_sub(1));
            if self.sources.get(before).is_some_and(|last| last.is_exact()) {
                self.sources.truncate(before + 1);
            }
        }
        self
    }

    /// With its sources dealt out to so many streams, of which some may get none.
    pub fn in_streams(self, streams: usize) -> ScanExec {
        let partitioning = Partitioning::UnknownPartitioning(streams);
        let properties = PlanProperties::clone(&self.properties).with_partitioning(partitioning);
        ScanExec { properties: properties.into(), ..self }
    }

    fn streams(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// The sources of one stream, or of all.
    fn share(&self, stream: Option<usize>) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.sources.iter().skip(stream.unwrap_or(0)).step_by(stream.map_or(1, |_| self.streams()))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (schema, rows) = (self.schema(), self.share(None).map(|it| it.rows()).sum::<u64>());
        let columns: Vec<_> = schema.fields.iter().map(|field| field.name().as_str()).collect();
        write!(f, "Scan: {}, rows={rows}, columns=[{}]", self.note, columns.join(", "))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn repartitioned(
        &self,
        wanted: usize,
        _: &ConfigOptions,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let streams = wanted.min(self.sources.len());
        Ok((streams > 1).then(|| Arc::new(self.clone().in_streams(streams)) as _))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        of: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.share(of.partition()).map(|source| source.rows() as usize).sum();
        let is_exact = self.is_counted && self.sources.iter().all(|source| source.is_exact());
        let rows = if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let sources = stream::iter(self.share(Some(partition)).cloned().collect::<Vec<_>>());
        let read = if self.streams() > 1 { in_turn(sources) } else { ahead(sources) };
        let mut batches = read.map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed();
        if self.has_even_batches {
            let size = context.session_config().batch_size();
            batches = evened(batches, self.schema(), size);
        }
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

type Sources = stream::Iter<std::vec::IntoIter<Arc<dyn Source>>>;
type Results<T> = BoxStream<'static, Result<T>>;

/// Reads each source on the thread that will use its batches, while they are still in its cache.
fn in_turn(sources: Sources) -> Results<Vec<RecordBatch>> {
    let read = sources.then(|source| async move {
        tokio::task::yield_now().await;
        source.read().map_err(external)
    });
    read.boxed()
}

/// Reads the next few sources on all threads, and gives them in order.
fn ahead(sources: Sources) -> Results<Vec<RecordBatch>> {
    let threads = Handle::try_current().map_or(1, |runtime| runtime.metrics().num_workers());
    let read = sources.map(|source| async move {
        let read = SpawnedTask::spawn(async move { source.read() }).await;
        read.map_err(|lost| DataFusionError::ExecutionJoin(Box::new(lost)))?.map_err(external)
    });
    read.buffered(2 * threads).boxed()
}
