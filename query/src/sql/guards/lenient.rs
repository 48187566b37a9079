//! A filter that fails only on a row that none of its other conditions decides.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{DataType, Schema};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};

type Condition = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub(crate) struct LenientFilters;

impl PhysicalOptimizerRule for LenientFilters {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let changed = plan.transform_up(|plan| {
            let Some(filter) = plan.downcast_ref::<FilterExec>() else {
                return Ok(Transformed::no(plan));
            };
            let condition = lenient(filter.predicate().clone())?;
            let filter = FilterExecBuilder::from(filter).with_predicate(condition).build()?;
            Ok(Transformed::yes(Arc::new(filter) as _))
        });
        changed.data()
    }

    fn name(&self) -> &str {
        "lenient_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes the rows that `condition` does. It may give false for null.
pub(crate) fn lenient(condition: Condition) -> Result<Condition> {
    let computes = |part: &Condition| {
        Ok(part.is::<CastExpr>()
            || part.is::<ScalarFunctionExpr>()
            || part.downcast_ref::<BinaryExpr>().is_some_and(|it| it.op().is_numerical_operators()))
    };
    let is_needed = logic(&condition).is_some() && condition.exists(computes)?;
    Ok(if is_needed { Arc::new(Lenient(condition)) } else { condition })
}

fn logic(condition: &Condition) -> Option<&BinaryExpr> {
    condition.downcast_ref::<BinaryExpr>().filter(|it| it.op().is_logic_operator())
}

/// Whether each row passes. An `AND` or `OR` drops the rows that each term decides, and comes back
/// to a term that failed once there are fewer.
fn passes(condition: &Condition, rows: &RecordBatch) -> Result<Vec<bool>> {
    let Some(op) = logic(condition).map(|it| *it.op()) else {
        let values = condition.evaluate(rows)?.into_array(rows.num_rows())?;
        return Ok(as_boolean_array(&values)?.iter().map(|it| it == Some(true)).collect());
    };
    let deciding = op == Operator::Or;
    let (mut rows, mut all) = (rows.clone(), vec![!deciding; rows.num_rows()]);
    let (mut terms, mut failed, mut error) = (vec![condition], Vec::new(), None);
    let mut is_narrowed = false;
    while let Some(term) = terms.pop().filter(|_| rows.num_rows() > 0) {
        if let Some(both) = logic(term).filter(|it| *it.op() == op) {
            terms.extend([both.right(), both.left()]);
            continue;
        }
        match passes(term, &rows) {
            Ok(verdicts) => {
                let open = all.iter_mut().filter(|it| **it != deciding);
                open.zip(&verdicts).for_each(|(row, verdict)| *row = *verdict);
                is_narrowed |= error.is_some() && verdicts.contains(&deciding);
                let open: BooleanArray = verdicts.iter().map(|it| Some(*it != deciding)).collect();
                rows = filter_record_batch(&rows, &open)?;
            }
            Err(cause) => {
                failed.push(term);
                error.get_or_insert(cause);
            }
        }
        if terms.is_empty() && std::mem::take(&mut is_narrowed) {
            terms.extend(failed.drain(..).rev());
            error = None;
        }
    }
    error.filter(|_| rows.num_rows() > 0).map_or(Ok(all), Err)
}

#[derive(Debug, Eq)]
struct Lenient(Condition);

impl PartialEq for Lenient {
    fn eq(&self, other: &Lenient) -> bool {
        self.0.eq(&other.0)
    }
}

impl Hash for Lenient {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for Lenient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl PhysicalExpr for Lenient {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.0.nullable(schema)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        self.0.evaluate(rows).or_else(|_| {
            Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passes(&self.0, rows)?))))
        })
    }

    fn children(&self) -> Vec<&Condition> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Condition>) -> Result<Condition> {
        Ok(Arc::new(Lenient(children.remove(0))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}
