//! DataFusion as we use it: with functions and rules, and with no way to name a file or a URL.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults as Defaults};
use datafusion::optimizer::Analyzer;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::compare::CompareExactly;
use super::guards::{self, LenientFilters, TieToGuards};
use super::order::KeepOrder;
use super::overflow::{CheckArithmetic, checked_sum};
use crate::indexes::{AggregateCodes, PushDownTop};

/// A session with no tables yet. It has no file format and no table factory.
pub(crate) fn new(environment: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    // `names` matches other cases of a name, and keeps the dataset's own.
    options.sql_parser.enable_ident_normalization = false;
    // It would refuse a plan over no more than the mark on a JSON column.
    options.execution.skip_physical_aggregate_schema_check = true;

    let mut aggregates = Defaults::default_aggregate_functions();
    aggregates.push(checked_sum());
    aggregates.extend(super::extremes::functions());
    let mut scalars = Defaults::default_scalar_functions();
    scalars.extend(super::rounding::functions());
    scalars.extend(super::ceramic::functions());
    let mut analyses = Analyzer::new().rules;
    // The last of them gives the operands one type.
    analyses.insert(analyses.len() - 1, Arc::new(CompareExactly));
    let mut physical_rules = PhysicalOptimizer::new().rules;
    // No scan of ours takes their filters, and they would move a condition below its guard.
    physical_rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    physical_rules.insert(0, Arc::new(KeepOrder));
    physical_rules.insert(1, Arc::new(LenientFilters));
    physical_rules.push(Arc::new(AggregateCodes));
    let mut session = SessionStateBuilder::new()
        .with_session_id(String::new())
        .with_config(config)
        .with_runtime_env(environment)
        .with_expr_planners(Defaults::default_expr_planners())
        .with_scalar_functions(scalars)
        .with_aggregate_functions(aggregates)
        .with_window_functions(Defaults::default_window_functions())
        .with_table_function_list(Defaults::default_table_functions())
        .with_analyzer_rules(analyses)
        .with_analyzer_rule(Arc::new(CheckArithmetic))
        .with_analyzer_rule(Arc::new(TieToGuards))
        .with_optimizer_rules(guards::optimizer_rules())
        .with_optimizer_rule(Arc::new(PushDownTop))
        .with_physical_optimizer_rules(physical_rules)
        .build();
    super::json::register(&mut session)?;
    session.mark_start_execution();
    Ok(session)
}
