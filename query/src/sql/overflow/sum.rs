//! DataFusion's `sum`, run in a type too wide to overflow. Only the total must fit its own type,
//! so whether a sum fails does not depend on the order of its rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::WIDE_INTEGER;

pub(in crate::sql) fn checked_sum() -> Arc<AggregateUDF> {
    Arc::new(CheckedSum(Sum::new()).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum);

/// The field that a total is kept in, if it could wrap around in its own.
fn widened(total: &Field) -> Option<FieldRef> {
    let wide = match total.data_type() {
        DataType::Int64 | DataType::UInt64 | DataType::Duration(_) => WIDE_INTEGER,
        // With fewer digits, DataFusion has left room for ten more than its values have.
        DataType::Decimal128(38, scale) => DataType::Decimal256(76, *scale),
        _ => return None,
    };
    Some(Arc::new(total.clone().with_data_type(wide)))
}

/// What `make` gives for `args`, with its values widened and its totals narrowed where that helps.
fn adapted<A: ?Sized>(
    args: AccumulatorArgs<'_>,
    make: impl FnOnce(AccumulatorArgs<'_>) -> Result<Box<A>>,
    wrap: impl FnOnce(Widened<A>) -> Box<A>,
) -> Result<Box<A>> {
    let Some(return_field) = widened(&args.return_field) else { return make(args) };
    let (narrow, wide) = (args.return_field.data_type().clone(), return_field.data_type().clone());
    Ok(wrap(Widened { inner: make(AccumulatorArgs { return_field, ..args })?, narrow, wide }))
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, values: &[DataType]) -> Result<DataType> {
        self.0.return_type(values)
    }

    fn state_fields(&self, args: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let return_field = widened(&args.return_field).unwrap_or(args.return_field);
        self.0.state_fields(StateFieldsArgs { return_field, ..args })
    }

    fn accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        adapted(args, |args| self.0.accumulator(args), |it| Box::new(it))
    }

    fn create_sliding_accumulator(
        &self,
        args: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        adapted(args, |args| self.0.create_sliding_accumulator(args), |it| Box::new(it))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs<'_>) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        adapted(args, |args| self.0.create_groups_accumulator(args), |it| Box::new(it))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Widened<A: ?Sized> {
    inner: Box<A>,
    narrow: DataType,
    wide: DataType,
}

impl<A: ?Sized> Widened<A> {
    fn widen(&self, values: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
        if !matches!(self.narrow, DataType::Int64 | DataType::Duration(_)) {
            return Ok([cast(&values[0], &self.wide)?]);
        }
        let integers = cast(&values[0], &DataType::Int64)?;
        let wide = integers.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
        Ok([Arc::new(wide.with_data_type(WIDE_INTEGER))])
    }

    fn narrow(&self, mut totals: ArrayRef) -> Result<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let is_duration = matches!(self.narrow, DataType::Duration(_));
        for kind in is_duration.then_some(&DataType::Int64).into_iter().chain([&self.narrow]) {
            totals = cast_with_options(&totals, kind, &strict).map_err(|_| {
                exec_datafusion_err!(
                    "Arithmetic overflow: a sum does not fit {kind}; cast its values to DOUBLE, or \
                     to a wider DECIMAL"
                )
            })?;
        }
        Ok(totals)
    }
}

impl Accumulator for Widened<dyn Accumulator> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(&self.widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = self.inner.evaluate()?.to_array()?;
        ScalarValue::try_from_array(&self.narrow(total)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

impl GroupsAccumulator for Widened<dyn GroupsAccumulator> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?, groups, filter, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(&self.widen(values)?, filter)
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let totals = self.inner.evaluate(which)?;
        self.narrow(totals)
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        self.inner.state(which)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.inner.merge_batch(states, groups, count)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}
