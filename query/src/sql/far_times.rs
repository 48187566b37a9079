//! Lets a timestamp be compared with text such as `'9999-12-31'`. DataFusion reads that text in
//! nanoseconds, which reach only from 1677 to 2262.

use arrow_schema::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable};

#[derive(Debug)]
pub(super) struct FarTimes;

impl FunctionRewrite for FarTimes {
    fn name(&self) -> &str {
        "far_times"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        let operands = match &mut expr {
            Expr::BinaryExpr(both) if both.op.supports_propagation() => {
                vec![&mut *both.left, &mut *both.right]
            }
            Expr::Between(range) => vec![&mut *range.expr, &mut *range.low, &mut *range.high],
            Expr::InList(among) => [&mut *among.expr].into_iter().chain(&mut among.list).collect(),
            _ => Vec::new(),
        };
        let is_changed = retype(operands, schema).is_some();
        Ok(Transformed::new_transformed(expr, is_changed))
    }
}

/// Gives the texts among `operands` the type of the timestamp, if nanoseconds would not do for one.
fn retype(operands: Vec<&mut Expr>, schema: &DFSchema) -> Option<()> {
    let (mut texts, mut others) = (Vec::new(), Vec::new());
    for operand in operands {
        match operand {
            Expr::Literal(text @ ScalarValue::Utf8(_), _) => texts.push(text),
            other => others.push(other),
        }
    }
    let kind = others.first().filter(|_| !texts.is_empty())?.get_type(schema).ok()?;
    let is_far = |text: &&mut ScalarValue| {
        text.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, None)).is_err()
    };
    if !(matches!(kind, DataType::Timestamp(..)) && texts.iter().any(is_far)) {
        return None;
    }
    for text in texts {
        if let Ok(time) = text.cast_to(&kind) {
            *text = time;
        }
    }
    Some(())
}
