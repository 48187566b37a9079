//! `<<` and `>>` as multiplication and division by a power of two. Arrow's own drop the bits that
//! leave, and take the count modulo the width.

use std::sync::Arc;

use arrow_array::Decimal128Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_schema::ArrowError;
use datafusion::arrow::compute::try_binary;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::ColumnarValue;

use super::WIDE_INTEGER;

/// No integer has more, so a longer shift gives the same or fails alike.
const MAX_BITS: i128 = 64;

pub(super) fn left(value: i128, bits: u32) -> Option<i128> {
    value.checked_mul(1 << bits)
}

pub(super) fn right(value: i128, bits: u32) -> Option<i128> {
    Some(value >> bits)
}

/// `shift` of so many `rows` of integers, in the type of `values`.
pub(super) fn apply(
    values: &ColumnarValue,
    counts: &ColumnarValue,
    rows: usize,
    shift: fn(i128, u32) -> Option<i128>,
) -> Result<ColumnarValue> {
    let kind = values.data_type();
    let overflow = format!("a shift does not fit {kind}");
    let wide = |integers: &ColumnarValue| integers.cast_to(&WIDE_INTEGER, None)?.into_array(rows);
    let (values, counts) = (wide(values)?, wide(counts)?);
    let [values, counts] = [&values, &counts].map(|it| it.as_primitive::<Decimal128Type>());
    let shifted: Decimal128Array = try_binary(values, counts, |value, count| {
        let bits = u32::try_from(count.min(MAX_BITS)).map_err(|_| {
            ArrowError::InvalidArgumentError(format!("cannot shift by {count} bits"))
        })?;
        shift(value, bits).ok_or_else(|| ArrowError::ArithmeticOverflow(overflow.clone()))
    })?;
    let shifted = ColumnarValue::Array(Arc::new(shifted.with_data_type(WIDE_INTEGER)));
    shifted
        .cast_to(&kind, None)
        .map_err(|_| exec_datafusion_err!("Arithmetic overflow: {overflow}"))
}
