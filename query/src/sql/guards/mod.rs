//! Lets one condition protect another that can fail, as in `v <> 'NA' AND v::int > 9`.
//!
//! Within one filter `lenient` sees to that, in whatever order the optimiser leaves the conditions.
//! The rules here keep it from moving the one that can fail out of that filter.

mod lenient;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Filter, LogicalPlan, Operator, lit};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

pub(crate) use self::lenient::{LenientFilters, lenient};

/// How the names start of the functions that refuse some values.
const FAILING: [&str; 10] =
    ["checked", "to_", "make_", "arrow_cast", "sqrt", "ln", "log", "pow", "chr", "decode"];

fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let is_constant = |expr: &Expr| !expr.any_column_refs();
    let narrows = |from: DataType, to: &DataType| {
        from.is_string() && !to.is_string()
            || to.is_integer()
                && (!from.is_integer() || from.primitive_width() > to.primitive_width())
    };
    let found = expr.exists(|part| {
        Ok(match part {
            Expr::Cast(cast) => {
                !is_constant(part) && narrows(cast.expr.get_type(schema)?, cast.field.data_type())
            }
            Expr::BinaryExpr(both) => {
                matches!(both.op, Operator::Divide | Operator::Modulo) && !is_constant(&both.right)
            }
            Expr::ScalarFunction(call) => {
                FAILING.iter().any(|it| call.name().starts_with(it)) && !is_constant(part)
            }
            _ => false,
        })
    });
    found.unwrap_or(true)
}

/// Ties a condition that can fail to those before it, if they are about other tables. It would else
/// be tested below the join, and they above it or on its other side.
#[derive(Debug)]
pub(super) struct TieToGuards;

impl AnalyzerRule for TieToGuards {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = super::rewrite::expressions(plan, in_written_order)?;
        let tied = plan.transform_up_with_subqueries(|plan| {
            if !matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
                return Ok(Transformed::no(plan));
            }
            let schema = merge_schema(&plan.inputs());
            plan.map_expressions(|expr| {
                Ok(tied(&expr, &schema).map_or(Transformed::no(expr), Transformed::yes))
            })
        });
        tied.data()
    }

    fn name(&self) -> &str {
        "tie_to_guards"
    }
}

/// Whether it can be tested a second time, inside a `CASE`.
fn is_plain(condition: &Expr) -> bool {
    use Expr::{Exists, InSubquery, OuterReferenceColumn, ScalarSubquery, SetComparison};
    let looks_outside = condition.exists(|it| {
        Ok(matches!(
            it,
            Exists(_)
                | InSubquery(_)
                | OuterReferenceColumn(..)
                | ScalarSubquery(_)
                | SetComparison(_)
        ))
    });
    matches!(looks_outside, Ok(false)) && !condition.is_volatile()
}

fn tied(all: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (mut free, mut steps, mut tables, mut last) =
        (Vec::new(), Vec::new(), HashSet::new(), None);
    for condition in split_conjunction(all) {
        if is_plain(condition) {
            let own: HashSet<_> = condition.column_refs().iter().map(|it| &it.relation).collect();
            // Without its key, a join would try every pair of rows.
            let is_key = own.len() > 1
                && matches!(condition, Expr::BinaryExpr(both) if both.op == Operator::Eq);
            tables.extend(own);
            steps.push(condition);
            if steps.len() > 1 && tables.len() > 1 && !is_key && can_fail(condition, schema) {
                last = Some(steps.len() - 1);
                continue;
            }
        }
        free.push(condition.clone());
    }
    conjunction(free.into_iter().chain([in_turn(&steps[..last?], steps[last?])]))
}

/// True where all are. Each sees only the rows that passed those before it.
fn in_turn(guards: &[&Expr], last: &Expr) -> Expr {
    // The optimiser makes an AND of a CASE that has no operand.
    let stops = guards.iter().map(|it| (Expr::clone(it).is_true().into(), lit(false).into()));
    Expr::Case(Case::new(Some(lit(false).into()), stops.collect(), Some(last.clone().into())))
}

/// Keeps the order of the conditions that are no filter: those of `CASE` and of an aggregate.
fn in_written_order(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_guarding =
        matches!(expr, Expr::Case(Case { expr: None, .. }) | Expr::AggregateFunction(_));
    if !(is_guarding && is_plain(&expr) && can_fail(&expr, schema)) {
        return Ok(Transformed::no(expr));
    }
    let is_boolean = expr.get_type(schema)? == DataType::Boolean;
    let conditions: Vec<_> = match &mut expr {
        Expr::Case(case) => {
            case.expr = is_boolean.then(|| lit(true).into());
            case.when_then_expr.iter_mut().map(|(when, _)| when).collect()
        }
        Expr::AggregateFunction(call) => call.params.filter.iter_mut().collect(),
        _ => Vec::new(),
    };
    for condition in conditions.into_iter().filter(|it| can_fail(it, schema)) {
        if let [guards @ .., last] = &split_conjunction(condition)[..]
            && !guards.is_empty()
        {
            **condition = in_turn(guards, last);
        }
    }
    Ok(Transformed::yes(expr))
}

/// DataFusion's rules, with ours in the place of two.
pub(super) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let ours: [Arc<dyn OptimizerRule + Send + Sync>; 2] =
        [Arc::new(PushDownTied::default()), Arc::new(ShareUnlessGuarded::default())];
    let rules = Optimizer::new().rules.into_iter();
    rules
        .map(|rule| ours.iter().find(|it| it.name() == rule.name()).cloned().unwrap_or(rule))
        .collect()
}

/// Moves filters down, and ties one to the filter of a subquery when it reaches that.
#[derive(Debug, Default)]
struct PushDownTied(PushDownFilter);

impl OptimizerRule for PushDownTied {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Filter(outer) = &plan
            && let LogicalPlan::Filter(inner) = &*outer.input
            && let both = inner.predicate.clone().and(outer.predicate.clone())
            && let Some(both) = tied(&both, inner.input.schema())
        {
            let merged = LogicalPlan::Filter(Filter::try_new(both, inner.input.clone())?);
            return Ok(Transformed::yes(self.0.rewrite(merged, config)?.data));
        }
        self.0.rewrite(plan, config)
    }
}

/// Works out a repeated expression once, unless a filter can fail: it would be for every row.
#[derive(Debug, Default)]
struct ShareUnlessGuarded(CommonSubexprEliminate);

impl OptimizerRule for ShareUnlessGuarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let search = plan.apply_with_subqueries(|plan| {
            Ok(match plan {
                LogicalPlan::Filter(it) if can_fail(&it.predicate, it.input.schema()) => {
                    TreeNodeRecursion::Stop
                }
                _ => TreeNodeRecursion::Continue,
            })
        });
        match search? {
            TreeNodeRecursion::Stop => Ok(Transformed::no(plan)),
            _ => self.0.rewrite(plan, config),
        }
    }
}
