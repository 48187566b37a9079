//! Takes out of a plan what one stream of even batches still leaves to chance.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;

/// Refuses an aggregate over distinct values that would show their order, which is that of a hash
/// table with a random seed. `plan` has its types settled.
pub(crate) fn require_no_hash_order(plan: &LogicalPlan) -> Result<()> {
    let visit = |node: &LogicalPlan| {
        let [input] = node.inputs()[..] else { return Ok(TreeNodeRecursion::Continue) };
        node.apply_expressions(|expr| expr.apply(|expr| check_call(expr, input.schema())))
    };
    plan.apply_with_subqueries(visit).map(drop)
}

fn check_call(expr: &Expr, input: &DFSchema) -> Result<TreeNodeRecursion> {
    let (name, arguments, is_sorted) = match expr {
        Expr::AggregateFunction(call) if call.params.distinct => {
            (call.func.name(), &call.params.args, !call.params.order_by.is_empty())
        }
        Expr::WindowFunction(call) if call.params.distinct => {
            (call.fun.name(), &call.params.args, false)
        }
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    let is_exact = |argument: &Expr| argument.get_type(input).is_ok_and(|it| !it.is_floating());
    let is_repeatable = match name {
        "count" | "min" | "max" | "median" | "percentile_cont" | "bool_and" | "bool_or"
        | "bit_and" | "bit_or" | "bit_xor" => true,
        "sum" | "avg" => arguments.iter().all(is_exact),
        "array_agg" | "string_agg" => is_sorted,
        _ => false,
    };
    if is_repeatable {
        return Ok(TreeNodeRecursion::Continue);
    }
    plan_err!(
        "{name}(DISTINCT ...) takes its values in no fixed order, so it cannot be repeated; \
         SELECT DISTINCT them in a subquery"
    )
}

/// Makes each sort go on to its other columns. Otherwise tied rows would fall as the standard
/// library's unstable sort leaves them, which can change with the compiler.
pub(crate) fn break_ties(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let total = plan.transform_up(|plan| {
        let Some(sort) = plan.downcast_ref::<SortExec>() else { return Ok(Transformed::no(plan)) };
        let (mut order, schema) = (sort.expr().clone(), sort.input().schema());
        let flat = schema.fields.iter().enumerate().filter(|(_, it)| !it.data_type().is_nested());
        order.extend(flat.map(|(place, field)| {
            PhysicalSortExpr::new_default(Arc::new(Column::new(field.name(), place))).nulls_last()
        }));
        let total = SortExec::new(order, sort.input().clone())
            .with_preserve_partitioning(sort.preserve_partitioning())
            .with_fetch(sort.fetch());
        Ok(Transformed::yes(Arc::new(total) as _))
    });
    total.data()
}
