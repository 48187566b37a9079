//! `min` and `max` of floats by group, in the order of a sort. DataFusion's own take the first of
//! the two zeros, lose a NaN to whatever follows it, and never give an infinity that is alone.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow_schema::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// They take the place of DataFusion's functions of the same names.
pub(super) fn functions() -> [Arc<AggregateUDF>; 2] {
    [(min_udaf(), Ordering::Less), (max_udaf(), Ordering::Greater)]
        .map(|(inner, better)| Arc::new(Extreme { inner, better }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme {
    inner: Arc<AggregateUDF>,
    /// How a value compares with one that it replaces.
    better: Ordering,
}

fn by_group<T: ArrowPrimitiveType + Send>(better: Ordering) -> Box<dyn GroupsAccumulator> {
    let keep_better = move |best: &mut T::Native, next: T::Native| {
        if next.compare(*best) == better {
            *best = next;
        }
    };
    let worst =
        if better.is_lt() { T::Native::MAX_TOTAL_ORDER } else { T::Native::MIN_TOTAL_ORDER };
    let groups = PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep_better);
    Box::new(groups.with_starting_value(worst))
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, values: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(values)
    }

    fn return_type(&self, values: &[DataType]) -> Result<DataType> {
        self.inner.return_type(values)
    }

    fn accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(args)
    }

    fn create_sliding_accumulator(
        &self,
        args: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        self.inner.create_sliding_accumulator(args)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs<'_>) -> bool {
        self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match args.return_field.data_type() {
            DataType::Float32 => Ok(by_group::<Float32Type>(self.better)),
            DataType::Float64 => Ok(by_group::<Float64Type>(self.better)),
            _ => self.inner.create_groups_accumulator(args),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
