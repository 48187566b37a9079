//! Makes overflow an error. DataFusion's own `+`, `-`, `*`, `<<` and `sum` wrap around.

mod shift;
mod sum;
mod time;

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

pub(super) use self::sum::checked_sum;

const PREFIX: &str = "checked";
const WIDE_INTEGER: DataType = DataType::Decimal128(38, 0);

/// Replaces integer arithmetic by calls that check it. It runs once the operands have one type,
/// and before any constant is folded.
#[derive(Debug)]
pub(super) struct CheckArithmetic;

impl AnalyzerRule for CheckArithmetic {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        super::rewrite::expressions(plan, checked)
    }

    fn name(&self) -> &str {
        "check_arithmetic"
    }
}

fn checked(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Minus, Multiply, Plus};
    let is_integer = |operand: &Expr| operand.get_type(schema).map(|kind| kind.is_integer());
    let (op, left, right) = match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Plus | Minus | Multiply | BitwiseShiftLeft | BitwiseShiftRight),
            right,
        }) if is_integer(&right)? && is_integer(&left)? => (op, *left, *right),
        Expr::Negative(operand) if is_integer(&operand)? => {
            (Minus, lit(ScalarValue::new_zero(&operand.get_type(schema)?)?), *operand)
        }
        other => return time::checked(other, schema),
    };
    let (mut signs, mut operands) = match left {
        Expr::ScalarFunction(call) if call.func.inner().is::<Checked>() => {
            (call.func.name()[PREFIX.len()..].to_owned(), call.args)
        }
        first => (String::new(), vec![first]),
    };
    signs += &op.to_string()[..1];
    operands.push(right);
    let (name, signature) =
        (format!("{PREFIX}{signs}"), Signature::variadic_any(Volatility::Immutable));
    Ok(Transformed::yes(ScalarUDF::from(Checked { name, signature }).call(operands)))
}

/// A whole chain such as `a * b + c`, worked from the left. Nested calls would take cubic time to
/// plan.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    /// [`PREFIX`], and the first character of the sign before each operand but the first.
    name: String,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|operand| operand.is_nullable());
        let kind = call.arg_fields[0].data_type().clone();
        Ok(Field::new(self.name(), kind, is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut steps = self.name[PREFIX.len()..].chars().zip(&call.args[1..]);
        steps.try_fold(call.args[0].clone(), |so_far, (sign, operand)| match sign {
            '+' => apply(&so_far, operand, numeric::add),
            '-' => apply(&so_far, operand, numeric::sub),
            '<' => shift::apply(&so_far, operand, call.number_rows, shift::left),
            '>' => shift::apply(&so_far, operand, call.number_rows, shift::right),
            _ => apply(&so_far, operand, numeric::mul),
        })
    }
}
