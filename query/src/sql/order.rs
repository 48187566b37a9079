//! Keeps a dataset's row order wherever a query can show it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::scan::{ScanExec, one_stream};

/// The aggregates whose result follows the order of their rows.
const ORDERED_AGGREGATES: [&str; 5] =
    ["array_agg", "first_value", "last_value", "nth_value", "string_agg"];

/// Whether the order in which rows are read can show in the result, so that the plan must run as
/// one stream. Its scans use every core all the same.
pub(super) fn shows(plan: &LogicalPlan) -> bool {
    shows_through(plan, true)
}

fn shows_through(plan: &LogicalPlan, is_seen: bool) -> bool {
    let any_follows_order = |exprs: &[Expr]| {
        exprs.iter().any(|expr| expr.exists(|expr| Ok(follows_order(expr))).unwrap_or(true))
    };
    let is_seen = match plan {
        LogicalPlan::TableScan(scan) => return is_seen || scan.fetch.is_some(),
        LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => return is_seen,
        LogicalPlan::Limit(_) => true,
        LogicalPlan::Sort(_) => false,
        LogicalPlan::Aggregate(aggregate) => any_follows_order(&aggregate.aggr_expr),
        LogicalPlan::Window(window) => is_seen || any_follows_order(&window.window_expr),
        _ => is_seen,
    };
    let mut in_subquery = false;
    let _ = plan.apply_subqueries(|subquery| {
        in_subquery |= shows_through(subquery, false);
        Ok(TreeNodeRecursion::Continue)
    });
    in_subquery || plan.inputs().into_iter().any(|input| shows_through(input, is_seen))
}

fn follows_order(expr: &Expr) -> bool {
    match expr {
        Expr::AggregateFunction(call) => {
            call.params.order_by.is_empty() && ORDERED_AGGREGATES.contains(&call.func.name())
        }
        Expr::WindowFunction(call) => call.params.order_by.is_empty(),
        _ => false,
    }
}

/// In a plan that runs as one stream, gives the parts of a `UNION ALL` one after another, and
/// leaves unread the sections that an `OFFSET` passes.
#[derive(Debug)]
pub(super) struct KeepOrder;

impl PhysicalOptimizerRule for KeepOrder {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if config.execution.target_partitions > 1 {
            return Ok(plan);
        }
        let kept = plan.transform_up(|plan| {
            // Nothing could come after a feed, even one under a limit that it may never reach.
            let is_feed = |part: &Arc<dyn ExecutionPlan>| Ok(part.boundedness().is_unbounded());
            if plan.is::<UnionExec>() && !plan.exists(is_feed)? {
                return Ok(Transformed::yes(InOrderExec::over(plan)));
            }
            Ok(past_offset(&*plan).map_or(Transformed::no(plan), Transformed::yes))
        });
        kept.data()
    }

    fn name(&self) -> &str {
        "keep_order"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn past_offset(plan: &dyn ExecutionPlan) -> Option<Arc<dyn ExecutionPlan>> {
    let limit = plan.downcast_ref::<GlobalLimitExec>().filter(|limit| limit.skip() > 0)?;
    let mut scan = limit.input().downcast_ref::<ScanExec>().filter(|it| it.is_counted)?.clone();
    let (sources, rows) = scan.within(limit.skip() as u64);
    scan.sources.drain(..sources);
    Some(Arc::new(GlobalLimitExec::new(
        Arc::new(scan),
        limit.skip() - rows as usize,
        limit.fetch(),
    )))
}

/// The streams of its input, end to end.
#[derive(Debug)]
struct InOrderExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl InOrderExec {
    fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(InOrderExec { properties: one_stream(input.schema()).into(), input })
    }
}

impl DisplayAs for InOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InOrderExec {
    fn name(&self) -> &str {
        "InOrder"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(children.into_iter().next().map_or(self, InOrderExec::over))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, parts) =
            (self.input.clone(), self.input.output_partitioning().partition_count());
        let each = stream::iter(0..parts).map(move |part| input.execute(part, context.clone()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), each.try_flatten())))
    }
}
