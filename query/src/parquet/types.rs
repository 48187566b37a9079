//! Storage types as Arrow's, and Arrow's as storage types.

use arrow_schema::{DataType, TimeUnit as ArrowUnit};
use cullet_fragments::schema::{MAX_FIXED_BYTES, Storage, TimeUnit};

const UNITS: [(TimeUnit, ArrowUnit); 4] = [
    (TimeUnit::Seconds, ArrowUnit::Second),
    (TimeUnit::Millis, ArrowUnit::Millisecond),
    (TimeUnit::Micros, ArrowUnit::Microsecond),
    (TimeUnit::Nanos, ArrowUnit::Nanosecond),
];

/// The types that have no unit, size or zone.
const SIMPLE: [(Storage, DataType); 13] = [
    (Storage::Boolean, DataType::Boolean),
    (Storage::Int(8), DataType::Int8),
    (Storage::Int(16), DataType::Int16),
    (Storage::Int(32), DataType::Int32),
    (Storage::Int(64), DataType::Int64),
    (Storage::Uint(8), DataType::UInt8),
    (Storage::Uint(16), DataType::UInt16),
    (Storage::Uint(32), DataType::UInt32),
    (Storage::Uint(64), DataType::UInt64),
    (Storage::Float32, DataType::Float32),
    (Storage::Float64, DataType::Float64),
    (Storage::Date, DataType::Date32),
    (Storage::Binary(None), DataType::Binary),
];

pub(crate) fn arrow_type(storage: &Storage) -> DataType {
    let arrow = |unit: &TimeUnit| UNITS[unit.digits() as usize / 3].1;
    match storage {
        Storage::Decimal(digits, scale) => DataType::Decimal128(*digits, *scale as i8),
        Storage::Time(unit @ (TimeUnit::Seconds | TimeUnit::Millis)) => {
            DataType::Time32(arrow(unit))
        }
        Storage::Time(unit) => DataType::Time64(arrow(unit)),
        Storage::Timestamp(unit, zone) => {
            DataType::Timestamp(arrow(unit), zone.as_deref().map(Into::into))
        }
        Storage::Duration(unit) => DataType::Duration(arrow(unit)),
        Storage::Binary(Some(size)) => DataType::FixedSizeBinary(*size as i32),
        Storage::Uuid => DataType::FixedSizeBinary(16),
        _ => {
            SIMPLE.into_iter().find(|pair| pair.0 == *storage).map_or(DataType::Null, |pair| pair.1)
        }
    }
}

/// The storage type of an Arrow type other than a decimal, if there is one.
pub(crate) fn storage_type(arrow: &DataType) -> Option<Storage> {
    let ours = |unit: &ArrowUnit| UNITS.into_iter().find(|pair| pair.1 == *unit).map(|pair| pair.0);
    Some(match arrow {
        DataType::Time32(unit) | DataType::Time64(unit) => Storage::Time(ours(unit)?),
        DataType::Timestamp(unit, zone) => {
            Storage::Timestamp(ours(unit)?, zone.as_deref().map(str::to_owned))
        }
        DataType::Duration(unit) => Storage::Duration(ours(unit)?),
        DataType::FixedSizeBinary(size) => {
            Storage::Binary(Some(*size as u32).filter(|size| *size <= MAX_FIXED_BYTES))
        }
        _ => SIMPLE.into_iter().find(|pair| pair.1 == *arrow)?.0,
    })
}
