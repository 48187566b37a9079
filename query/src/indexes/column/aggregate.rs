//! Keeps a part's dictionary codes through to `GROUP BY`, where DataFusion would hash every row.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputOrderMode,
    Partitioning, PlanProperties,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::groups::Groups;
use crate::sql::scan::{ScanExec, Source};

/// Past this the groups are handed on and begun anew, as a partial aggregation may.
const MAX_STATE_BYTES: usize = 32 << 20;

/// Replaces the partial aggregation, by one text column, of a scan or a filtered scan.
#[derive(Debug)]
pub(crate) struct AggregateCodes;

impl PhysicalOptimizerRule for AggregateCodes {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|plan| {
            Ok(on_codes(&*plan).map_or(Transformed::no(plan), |it| Transformed::yes(it.into())))
        });
        replaced.data()
    }

    fn name(&self) -> &str {
        "aggregate_codes"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn reads(expr: &Arc<dyn PhysicalExpr>, column: usize) -> bool {
    collect_columns(expr).iter().any(|read| read.index() == column)
}

/// The place of the one key, if the aggregation is of the kind that [`Groups`] can do.
fn key_of(plan: &AggregateExec) -> Option<usize> {
    let [(key, _)] = plan.group_expr().expr() else { return None };
    let key = key.downcast_ref::<Column>()?.index();
    let are_plain = plan.aggr_expr().iter().all(|function| {
        let reads_key = function.expressions().iter().any(|expr| reads(expr, key));
        function.groups_accumulator_supported() && function.order_bys().is_empty() && !reads_key
    });
    let is_plain = *plan.mode() == AggregateMode::Partial
        && *plan.input_order_mode() == InputOrderMode::Linear
        && plan.group_expr().is_single()
        && plan.limit_options().is_none()
        && plan.filter_expr().iter().all(Option::is_none);
    (is_plain && are_plain).then_some(key)
}

/// What gives `plan` its rows, if all that `plan` does is deal them out to more streams.
fn undealt(plan: &Arc<dyn ExecutionPlan>) -> &Arc<dyn ExecutionPlan> {
    let dealer = plan.downcast_ref::<RepartitionExec>();
    let dealer = dealer.filter(|it| matches!(it.partitioning(), Partitioning::RoundRobinBatch(_)));
    dealer.map_or(plan, |dealer| dealer.input())
}

fn on_codes(plan: &dyn ExecutionPlan) -> Option<Box<dyn ExecutionPlan>> {
    let plan = plan.downcast_ref::<AggregateExec>()?;
    let (mut key, mut input) = (key_of(plan)?, undealt(plan.input()));
    let filter = input.downcast_ref::<FilterExec>();
    if let Some(filter) = filter {
        key = filter.projection().as_ref().map_or(key, |projection| projection[key]);
        input = Some(undealt(filter.input())).filter(|_| filter.fetch().is_none())?;
    }
    let (scan, schema) = (input.downcast_ref::<ScanExec>()?, input.schema());
    let is_coded = *schema.field(key).data_type() == DataType::Utf8View
        && scan.sources.iter().any(|source| source.has_codes(key));
    if !is_coded || filter.is_some_and(|filter| reads(filter.predicate(), key)) {
        return None;
    }
    let mut fields = schema.fields.to_vec();
    let codes = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into());
    fields[key] = schema.field(key).clone().with_data_type(codes).into();
    let schema = Arc::new(Schema::new(fields));
    let coded = |it: &Arc<dyn Source>| Arc::new(Coded(it.clone(), schema.clone())) as _;
    let coded =
        ScanExec::new(schema.clone(), scan.sources.iter().map(coded).collect(), scan.note.clone());
    let input = Arc::new(coded.in_streams(plan.input().output_partitioning().partition_count()));
    Some(Box::new(CodedAggregateExec { plan: plan.clone(), filter: filter.cloned(), input }))
}

/// A source with one column as codes.
#[derive(Debug)]
struct Coded(Arc<dyn Source>, SchemaRef);

impl Source for Coded {
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn is_exact(&self) -> bool {
        self.0.is_exact()
    }

    fn read(&self) -> cullet_fragments::Result<Vec<RecordBatch>> {
        self.0.read_as(&self.1)
    }
}

/// Does the work of `filter` and `plan`, on `input` instead of their own.
#[derive(Clone, Debug)]
struct CodedAggregateExec {
    plan: AggregateExec,
    filter: Option<FilterExec>,
    input: Arc<dyn ExecutionPlan>,
}

impl CodedAggregateExec {
    fn filtered(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(filter) = &self.filter else { return Ok(batch) };
        let kept = batch_filter(&batch, filter.predicate())?;
        Ok(filter.projection().as_ref().map_or(Ok(kept.clone()), |places| kept.project(places))?)
    }

    /// Aggregates `batches` until they end or the groups take too much memory.
    async fn next_groups(
        &self,
        batches: &mut stream::Fuse<SendableRecordBatchStream>,
        context: &TaskContext,
    ) -> Result<Vec<RecordBatch>> {
        let consumer = MemoryConsumer::new(self.name()).with_can_spill(true);
        let (memory, mut groups) =
            (consumer.register(context.memory_pool()), Groups::new(&self.plan)?);
        while let Some(batch) = batches.try_next().await? {
            groups.add(&self.filtered(batch)?)?;
            let size = groups.size();
            if size > MAX_STATE_BYTES || size > memory.size() && memory.try_resize(size).is_err() {
                break;
            }
        }
        let Some(columns) = groups.finish()? else { return Ok(Vec::new()) };
        let (all, most) =
            (RecordBatch::try_new(self.schema(), columns)?, context.session_config().batch_size());
        let starts = (0..all.num_rows()).step_by(most);
        Ok(starts.map(|start| all.slice(start, most.min(all.num_rows() - start))).collect())
    }
}

impl DisplayAs for CodedAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("On dictionary codes, ")?;
        self.plan.fmt_as(format, f)?;
        self.filter.iter().try_for_each(|filter| write!(f, ", filter={}", filter.predicate()))
    }
}

impl ExecutionPlan for CodedAggregateExec {
    fn name(&self) -> &str {
        "CodedAggregate"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let filtered = self.filter.as_ref().map(|filter| filter.apply_expressions(visit));
        let filtered = filtered.transpose()?.unwrap_or(TreeNodeRecursion::Continue);
        filtered.visit_sibling(|| self.plan.apply_expressions(visit))
    }

    fn with_new_children(
        mut self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        children.into_iter().for_each(|input| Arc::make_mut(&mut self).input = input);
        Ok(self)
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let start = (self.clone(), self.input.execute(part, context.clone())?.fuse(), context);
        let rounds = stream::try_unfold(start, |(this, mut batches, context)| async move {
            if batches.is_done() {
                return Result::<_>::Ok(None);
            }
            let groups = this.next_groups(&mut batches, &context).await?;
            Ok(Some((
                stream::iter(groups).map(Result::<RecordBatch>::Ok),
                (this, batches, context),
            )))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rounds.try_flatten())))
    }
}
