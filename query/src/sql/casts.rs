//! Tells apart expressions that differ only by a cast. DataFusion leaves casts out of the names
//! that it gives them, and then finds `sum(f)` and `sum(f::int)` to be one column twice.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow_schema::{DataType, FieldRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, FunctionArguments, visit_expressions_mut};

use super::{SqlError, statement};

const NAME: &str = "named_cast";

/// Plans `parsed` as it is or, failing that, with a name for each cast.
pub(super) async fn plan(
    session: &mut SessionState,
    mut parsed: Statement,
) -> Result<LogicalPlan, SqlError> {
    let as_it_is = session.statement_to_plan(parsed.clone()).await;
    if as_it_is.as_ref().is_ok_and(|plan| !has_keys_named_alike(plan)) {
        return Ok(as_it_is?);
    }
    let mut has_casts = false;
    let _ = visit_expressions_mut(statement::reading(&mut parsed)?, |expr| {
        if matches!(expr, ast::Expr::Cast { .. }) {
            *expr = named(std::mem::replace(expr, ast::Expr::value(ast::Value::Null)));
            has_casts = true;
        }
        ControlFlow::<()>::Continue(())
    });
    if !has_casts {
        return Ok(as_it_is?);
    }
    let function = NamedCast(Signature::any(1, Volatility::Immutable));
    session.register_udf(ScalarUDF::from(function).into())?;
    Ok(session.statement_to_plan(parsed).await.or(as_it_is)?)
}

/// Only the optimiser would trip over those.
fn has_keys_named_alike(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|plan| {
        let LogicalPlan::Aggregate(groups) = plan else { return Ok(TreeNodeRecursion::Continue) };
        let keys = grouping_set_to_exprlist(&groups.group_expr)?;
        let names: HashSet<_> = keys.iter().map(|key| key.schema_name().to_string()).collect();
        Ok(if names.len() < keys.len() {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}

fn named(cast: ast::Expr) -> ast::Expr {
    let args = vec![ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(cast))];
    let list = ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    ast::Expr::Function(ast::Function {
        name: vec![ast::Ident::new(NAME)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Its argument, under a name that spells all of it. The optimiser leaves only the name.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NamedCast(Signature);

impl ScalarUDFImpl for NamedCast {
    fn name(&self) -> &str {
        NAME
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(args.iter().map(Expr::to_string).collect())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {NAME} comes with its field")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn simplify(&self, mut args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(args.remove(0)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}
