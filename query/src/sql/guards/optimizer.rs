//! DataFusion's optimiser, less the moves that would part a condition from its guard.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use super::{can_fail, is_key, tied};

/// DataFusion's rules, with ours in the place of two.
pub(in crate::sql) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let ours: [Arc<dyn OptimizerRule + Send + Sync>; 2] =
        [Arc::new(PushDownGuarded::default()), Arc::new(ShareUnlessGuarded::default())];
    let rules = Optimizer::new().rules.into_iter();
    rules
        .map(|rule| ours.iter().find(|it| it.name() == rule.name()).cloned().unwrap_or(rule))
        .collect()
}

/// Moves filters down, but none that can fail below a condition that may protect it.
#[derive(Debug, Default)]
struct PushDownGuarded(PushDownFilter);

/// `input` under those of `conditions` that are no repeats.
fn filtered<'e>(
    input: &LogicalPlan,
    conditions: impl IntoIterator<Item = &'e Expr>,
) -> Result<LogicalPlan> {
    let mut distinct = Vec::new();
    for condition in conditions {
        distinct.extend((!distinct.contains(&condition)).then_some(condition));
    }
    match conjunction(distinct.into_iter().cloned()) {
        Some(all) => Filter::try_new(all, input.clone().into()).map(LogicalPlan::Filter),
        None => Ok(input.clone()),
    }
}

/// Whether more than its keys decide which rows it keeps.
fn has_condition(join: &Join) -> bool {
    use JoinType::{Full, Inner, Left, Right};
    join.filter.is_some() || !matches!(join.join_type, Inner | Left | Right | Full)
}

/// Whether `condition` would miss a guard if it went into the side of `join` that it reads.
fn is_guarded_by(join: &Join, condition: &Expr) -> bool {
    let is_choosy = |plan: &LogicalPlan| match plan {
        LogicalPlan::Join(join) => Ok(has_condition(join)),
        other => Ok(matches!(other, LogicalPlan::Filter(_))),
    };
    let guards = |side: &LogicalPlan| {
        !condition.column_refs().iter().all(|column| side.schema().has_column(column))
            && side.exists(is_choosy).unwrap_or(true)
    };
    has_condition(join) || guards(&join.left) || guards(&join.right)
}

impl PushDownGuarded {
    /// `filter` with only its safe conditions moved, if the others must stay.
    fn held(&self, filter: &Filter, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
        let (failing, safe): (Vec<_>, Vec<_>) = split_conjunction(&filter.predicate)
            .into_iter()
            .partition(|it| !is_key(it) && can_fail(it, filter.input.schema()));
        if failing.is_empty() || filter.input.inputs().is_empty() {
            return Ok(None);
        }
        match &self.0.rewrite(filtered(&filter.input, safe)?, config)?.data {
            LogicalPlan::Filter(kept) => {
                let all = split_conjunction(&kept.predicate).into_iter().chain(failing);
                filtered(&kept.input, all).map(Some)
            }
            plan @ LogicalPlan::Join(join) if failing.iter().any(|it| is_guarded_by(join, it)) => {
                filtered(plan, failing).map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl OptimizerRule for PushDownGuarded {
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
        let LogicalPlan::Filter(outer) = &plan else { return self.0.rewrite(plan, config) };
        // DataFusion would merge these two and move on, without coming back here.
        if let LogicalPlan::Filter(inner) = &*outer.input {
            let both = inner.predicate.clone().and(outer.predicate.clone());
            let both = tied(&both, inner.input.schema()).unwrap_or(both);
            let merged = filtered(&inner.input, split_conjunction(&both))?;
            return Ok(Transformed::yes(self.rewrite(merged, config)?.data));
        }
        match self.held(outer, config)? {
            Some(held) => Ok(Transformed::yes(held)),
            None => self.0.rewrite(plan, config),
        }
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
