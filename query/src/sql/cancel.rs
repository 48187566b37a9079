//! Stops work that nobody waits for. Aborting a task is not enough where it never yields.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_schema::DataType;
use cullet_fragments::Error;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{
    ColumnarValue, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;

use super::error::external;

/// Tells long work whether it is still wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancel(Arc<AtomicBool>);

/// Cancels when it is dropped.
pub(crate) struct Wanted(Cancel);

impl Cancel {
    pub fn new() -> (Cancel, Wanted) {
        let cancel = Cancel::default();
        (cancel.clone(), Wanted(cancel))
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.0.load(Relaxed) {
            true => Err(Error::Refused("the query was cancelled".to_owned())),
            false => Ok(()),
        }
    }
}

impl Drop for Wanted {
    fn drop(&mut self) {
        self.0.0.store(true, Relaxed);
    }
}

impl PartialEq for Cancel {
    fn eq(&self, other: &Cancel) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cancel {}

impl Hash for Cancel {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Gives its condition back, or fails once the query is cancelled.
#[derive(Debug, PartialEq, Eq, Hash)]
struct UntilCancelled(Cancel, Signature);

impl ScalarUDFImpl for UntilCancelled {
    fn name(&self) -> &str {
        "until_cancelled"
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.0.check().map_err(external)?;
        call.args[0].cast_to(&DataType::Boolean, None)
    }
}

/// A join can test pairs of rows for hours, with no batch going in or coming out.
pub(super) fn in_join_filters(plan: LogicalPlan, cancel: &Cancel) -> Result<LogicalPlan> {
    let signature = Signature::any(1, Volatility::Immutable);
    let guard = ScalarUDF::from(UntilCancelled(cancel.clone(), signature));
    let guarded = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Join(mut join) => {
            join.filter = join.filter.map(|filter| guard.call(vec![filter]));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    });
    guarded.data()
}

/// Only scans yield by themselves, and a join can make any number of batches out of one.
pub(super) fn after_joins(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|plan| match plan.children().len() {
        2 => Ok(Transformed::yes(Arc::new(CooperativeExec::new(plan)) as _)),
        _ => Ok(Transformed::no(plan)),
    });
    yielding.data()
}
