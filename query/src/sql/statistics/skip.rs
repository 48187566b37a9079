//! Tells from the statistics which stretches can hold no row that passes a filter.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array,
    StringViewArray, UInt64Array,
};
use arrow_schema::SchemaRef;
use cullet_fragments::schema::Storage;
use datafusion::arrow::compute::cast;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;

use super::Statistics;
use super::judge::units_in_one;
use super::seen::Seen;
use crate::sql::SqlType;

/// Every integer below this is exact as a float.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// More than the relative error of reading a bound as a float and then scaling it.
const SLACK: f64 = 8.0 * f64::EPSILON;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Least,
    Greatest,
}

impl Side {
    fn of<T>(self, (least, greatest): &(T, T)) -> &T {
        if self == Side::Least { least } else { greatest }
    }

    /// A bound in whole units, rounded outwards unless it is exact.
    fn units(self, bound: f64, units_in_one: f64) -> i128 {
        let units = bound * units_in_one;
        let is_exact = units_in_one == 1.0 && units.abs() < EXACT_INTEGERS;
        let slack = if is_exact { 0.0 } else { units.abs() * SLACK };
        (if self == Side::Least { (units - slack).floor() } else { (units + slack).ceil() }) as i128
    }
}

impl Statistics {
    /// For each stretch, whether a row in it may pass all of `filters`, which read `columns`.
    pub fn may_match(
        &self,
        session: &dyn Session,
        columns: &SchemaRef,
        filters: &[Expr],
    ) -> Vec<bool> {
        let mut wanted = vec![true; self.stretches.len()];
        let Ok(schema) = DFSchema::try_from(columns.clone()) else { return wanted };
        // A filter that cannot be judged here rules nothing out; the rows still go through it.
        for filter in filters {
            let judged =
                session.create_physical_expr(filter.clone(), &schema).ok().and_then(|it| {
                    let builder = PruningPredicateBuilder::new().with_file_schema(columns.clone());
                    builder.build(it)?.prune(self).ok()
                });
            wanted.iter_mut().zip(judged.into_iter().flatten()).for_each(|(all, one)| *all &= one);
        }
        wanted
    }

    fn seen<'s>(
        &'s self,
        column: &'s Column,
    ) -> Option<(&'s SqlType, impl Iterator<Item = Option<&'s Seen>>)> {
        let place = self.types.columns().iter().position(|it| it.name == column.name)?;
        let each = self
            .known
            .iter()
            .map(move |known| known.summary.column(self.types.layout(), place, &column.name));
        Some((&self.types.columns()[place].kind, each))
    }

    fn bounds(&self, column: &Column, side: Side) -> Option<ArrayRef> {
        let (kind, seen) = self.seen(column)?;
        let storage = match kind {
            SqlType::Stored(storage) => storage,
            SqlType::Json | SqlType::Nested(_) => return None,
            SqlType::Text => {
                let texts = seen.map(|seen| Some(side.of(seen?.texts.as_ref()?).as_str()));
                return Some(Arc::new(texts.collect::<StringViewArray>()));
            }
        };
        let numbers = seen.map(|seen| Some(*side.of(&seen?.numbers?)));
        let units = |bound: Option<f64>| Some(side.units(bound?, units_in_one(storage)));
        Some(match storage {
            Storage::Boolean | Storage::Time(_) | Storage::Binary(_) | Storage::Uuid => {
                return None;
            }
            Storage::Float64 => Arc::new(numbers.collect::<Float64Array>()),
            Storage::Float32 => {
                let outwards = if side == Side::Least { f32::next_down } else { f32::next_up };
                Arc::new(numbers.map(|it| Some(outwards(it? as f32))).collect::<Float32Array>())
            }
            Storage::Decimal(digits, _) => {
                let fits = |units: &i128| units.unsigned_abs() < 10_u128.pow((*digits).into());
                let all: Decimal128Array = numbers.map(|it| units(it).filter(fits)).collect();
                Arc::new(all.with_data_type(kind.arrow()))
            }
            // A bound that the type cannot hold becomes null, which is unknown.
            _ => {
                let all: Int64Array = numbers.map(|it| i64::try_from(units(it)?).ok()).collect();
                cast(&all, &kind.arrow()).ok()?
            }
        })
    }

    fn rows(&self) -> impl Iterator<Item = u64> {
        self.stretches.iter().map(|stretch| stretch.positions()).map(|rows| rows.end - rows.start)
    }
}

impl PruningStatistics for Statistics {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, Side::Least)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, Side::Greatest)
    }

    fn num_containers(&self) -> usize {
        self.known.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let each = self.seen(column)?.1.zip(self.rows()).zip(&self.known);
        let nulls = each.map(|((seen, rows), known)| {
            rows.checked_sub(seen.map_or(0, |seen| seen.values)).filter(|_| known.is_exact)
        });
        Some(Arc::new(nulls.collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.rows())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
