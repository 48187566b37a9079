//! Lets one condition protect another that can fail, as in `v <> 'NA' AND v::int > 9`.
//!
//! Within one filter `lenient` sees to that, in whatever order the optimiser leaves the conditions.
//! The rules here keep it from moving the one that can fail out of that filter.

mod lenient;
mod optimizer;

use std::collections::HashSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::optimizer::AnalyzerRule;

pub(crate) use self::lenient::{LenientFilters, lenient};
pub(super) use self::optimizer::optimizer_rules;

/// How the names start of the functions that refuse some values.
const FAILING: [&str; 10] =
    ["checked", "to_", "make_", "arrow_cast", "sqrt", "ln", "log", "pow", "chr", "decode"];

fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let is_constant = |expr: &Expr| !expr.any_column_refs() && !expr.contains_outer();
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
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    let looks_outside = condition.exists(|it| {
        Ok(matches!(it, Exists(_) | InSubquery(_) | ScalarSubquery(_) | SetComparison(_)))
    });
    matches!(looks_outside, Ok(false)) && !condition.is_volatile()
}

/// The tables that `condition` reads. `None` stands for those of an outer query.
fn tables_of(condition: &Expr) -> HashSet<Option<&Option<TableReference>>> {
    let own = condition.column_refs().into_iter().map(|column| Some(&column.relation));
    own.chain(condition.contains_outer().then_some(None)).collect()
}

/// Without its key, a join would try every pair of rows.
fn is_key(condition: &Expr) -> bool {
    matches!(condition, Expr::BinaryExpr(both) if both.op == Operator::Eq)
        && tables_of(condition).len() > 1
}

fn tied(all: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (mut free, mut steps, mut tables, mut last) =
        (Vec::new(), Vec::new(), HashSet::new(), None);
    for condition in split_conjunction(all) {
        let is_key = is_key(condition);
        // A subquery that aggregates can be planned only if its keys stand alone.
        if is_plain(condition) && !(is_key && condition.contains_outer()) {
            tables.extend(tables_of(condition));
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
    if !(is_guarding && is_plain(&expr) && !expr.contains_outer() && can_fail(&expr, schema)) {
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
