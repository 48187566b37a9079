//! `->` and `json_get`, as JSON text.
//!
//! The library's own give a union, in which `5` and `5.5` are of different types: a comparison
//! misses one kind, a sort keeps the kinds apart, and long numbers lose digits.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::{cast, nullif};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_functions_json::json_field_metadata;
use datafusion_functions_json::udfs::json_get_json_udf;

use super::compare::compares;
use super::json_path::JsonPaths;

/// In a field's metadata: its values were taken out of JSON, and have not been given a type.
const UNTYPED: &str = "cullet.untyped";

pub(super) fn register(session: &mut SessionState) -> Result<()> {
    // The first planner to take an operator has it.
    session.register_expr_planner(Arc::new(Get(json_get_json_udf())))?;
    datafusion_functions_json::register_all(session)?;
    session.register_udf(Arc::new(Get(json_get_json_udf()).into()))?;
    session.register_function_rewrite(Arc::new(JsonPaths))?;
    for of_unions in ["json_from_scalar", "json_union_to_text"] {
        session.deregister_udf(of_unions)?;
    }
    Ok(())
}

/// `json_get_json`, for which JSON's null is SQL's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Get(Arc<ScalarUDF>);

impl ExprPlanner for Get {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(match raw.op {
            // The library would take PostgreSQL's `'{a,0}'` for the name of one member.
            BinaryOperator::HashArrow | BinaryOperator::HashLongArrow => {
                return plan_err!(
                    "there is no {}; use -> or ->> with a path such as '$.a[0]'",
                    raw.op
                );
            }
            BinaryOperator::Arrow => PlannerResult::Planned(
                ScalarUDF::from(self.clone()).call(vec![raw.left, raw.right]),
            ),
            _ => PlannerResult::Original(raw),
        })
    }
}

impl ScalarUDFImpl for Get {
    fn name(&self) -> &str {
        "json_get"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments).map(|_| DataType::Utf8)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.0.return_field_from_args(call)?;
        let mut marks = json_field_metadata();
        marks.insert(UNTYPED.to_owned(), String::new());
        Ok(Field::new(self.name(), DataType::Utf8, true).with_metadata(marks).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let found = self.0.inner().invoke_with_args(call)?;
        let is_scalar = matches!(found, ColumnarValue::Scalar(_));
        let texts = cast(&found.into_array(1)?, &DataType::Utf8)?;
        let texts = nullif(&texts, &eq(&texts, &StringArray::new_scalar("null"))?)?;
        Ok(if is_scalar { ScalarValue::try_from_array(&texts, 0)?.into() } else { texts.into() })
    }
}

/// Refuses to compare or sort what `->` gives. As text, 10 is below 9 and `"a"` is not `a`.
pub(super) fn require_types(plan: &LogicalPlan) -> Result<()> {
    let checked = plan.apply_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        let is_untyped = |expr: &Expr| {
            // A cast keeps the mark but not the type, since SQL's own text is a view.
            expr.to_field(&schema).is_ok_and(|(_, field)| {
                *field.data_type() == DataType::Utf8 && field.metadata().contains_key(UNTYPED)
            })
        };
        let mut is_misused = matches!(plan, LogicalPlan::Sort(sort) if sort.expr.iter().any(|key| is_untyped(&key.expr)));
        plan.apply_expressions(|expr| {
            is_misused |= expr.exists(|expr| Ok(compared(expr).into_iter().any(is_untyped)))?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if is_misused {
            return plan_err!(
                "what -> gives is JSON, which is not compared or sorted; use ->> for text, or \
                 cast it, as in (data->'price')::double"
            );
        }
        Ok(TreeNodeRecursion::Continue)
    });
    checked.map(drop)
}

/// The operands that `expr` itself compares or sorts by.
fn compared(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::BinaryExpr(both) if compares(both.op) => vec![&both.left, &both.right],
        Expr::Between(range) => vec![&range.expr],
        Expr::InList(list) => vec![&list.expr],
        Expr::InSubquery(list) => vec![&list.expr],
        Expr::Case(case) => case.expr.as_deref().into_iter().collect(),
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            call.params.args.iter().collect()
        }
        Expr::AggregateFunction(call) => call.params.order_by.iter().map(|key| &key.expr).collect(),
        Expr::WindowFunction(call) => call.params.order_by.iter().map(|key| &key.expr).collect(),
        _ => Vec::new(),
    }
}
