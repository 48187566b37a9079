//! What each column's values mean, and their text.

use arrow_buffer::i256;
use arrow_schema::{DataType, Field, TimeUnit as ArrowUnit};
use cullet_fragments::rows::{Layout, MAX_ROW_BYTES};
use cullet_fragments::schema::{Column, ColumnType, MAX_DECIMAL_DIGITS, Storage, TimeUnit, Value};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::column::Raw;
use super::fault::{Fault, require};
use super::footer;
use crate::parquet::spelling::{SPELLING_KEY, Spelling, Unspellable, units_in_day, write_decimal};
use crate::parquet::types::storage_type;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const MAX_WIDE_DECIMAL_DIGITS: i32 = 76;

pub(super) struct Meaning {
    pub column: Column,
    reading: Reading,
    spelling: Spelling,
}

enum Reading {
    /// The type that has only nulls, whatever a writer puts in their place.
    Null,
    Text,
    Typed(Storage),
    /// A time or timestamp in whole seconds, which is kept in milliseconds as Parquet has it.
    Seconds(Storage),
    /// Spark's and Impala's timestamp, whose range and precision no storage type has together.
    Julian,
    /// A date in milliseconds.
    Date64,
    Float16,
    /// A decimal of more digits than a storage type has, by its scale.
    WideDecimal(usize),
}

impl Meaning {
    pub fn of_all(file: &FileMetaData) -> Result<Vec<Meaning>, Fault> {
        let schema = file.schema_descr();
        if let Some(list) = schema.columns().iter().find(|column| column.max_rep_level() > 0) {
            return Err(footer::nested(list.name()));
        }
        if schema.num_columns() == 0 {
            return Err(Fault::refused(None, "the file has no columns; check how it was made"));
        }
        let plain = parquet_to_arrow_schema(schema, None)?;
        // Arrow's own schema adds what Parquet cannot say: zones, durations, and our spelling.
        let hinted = parquet_to_arrow_schema(schema, file.key_value_metadata())?;
        let widths =
            [plain.fields.len(), hinted.fields.len(), schema.root_schema().get_fields().len()];
        require(widths == [schema.num_columns(); 3], "a column has no type")?;
        let columns = schema.columns().iter().zip(plain.fields.iter().zip(&hinted.fields));
        columns
            .map(|(column, (plain, hinted))| Self::of(column, plain.data_type(), hinted))
            .collect()
    }

    fn of(column: &ColumnDescriptor, plain: &DataType, hinted: &Field) -> Result<Meaning, Fault> {
        let unknown = || {
            let cause = format!("its type, {plain}, is not read; cast it to text or a number");
            Fault::refused(Some(column.name()), cause)
        };
        let reading = Reading::of(column, plain, hinted.data_type()).ok_or_else(unknown)?;
        let (kind, storage) = match &reading {
            Reading::Null | Reading::Text => (None, None),
            Reading::Typed(storage) | Reading::Seconds(storage) => (None, Some(storage.clone())),
            Reading::Julian => (Some(ColumnType::Timestamp), None),
            Reading::Date64 => (None, Some(Storage::Date)),
            Reading::Float16 => (None, Some(Storage::Float32)),
            Reading::WideDecimal(_) => (Some(ColumnType::Number), None),
        };
        // A schema must be able to name it, which an odd zone or size prevents.
        if storage.as_ref().is_some_and(|it| it.to_string().parse().as_ref() != Ok(it)) {
            return Err(unknown());
        }
        let example = storage.as_ref().zip(hinted.metadata().get(SPELLING_KEY));
        let spelling =
            example.map(|(storage, text)| Spelling::like(storage, text)).unwrap_or_default();
        let kind = kind.or(storage.as_ref().map(Storage::column_type));
        let column = Column { name: column.name().to_owned(), kind, storage };
        Ok(Meaning { column, reading, spelling })
    }

    /// Appends a value as a canonical field, or says why it has no text.
    pub fn write(&self, raw: Raw<'_>, out: &mut Vec<u8>) -> Result<(), &'static str> {
        const NANOS: &Storage = &Storage::Timestamp(TimeUnit::Nanos, None);
        const DAY_MILLIS: i64 = 86_400_000;
        let (storage, value) = match (&self.reading, raw) {
            (Reading::Null, _) => return Ok(()),
            (_, Raw::Bytes(bytes)) if bytes.len() > MAX_ROW_BYTES => {
                return Err("the value is over the limit for a whole row; split it");
            }
            (Reading::Text, Raw::Bytes(bytes))
            | (Reading::Typed(Storage::Binary(_)), Raw::Bytes(bytes @ [])) => {
                str::from_utf8(bytes).map_err(|_| "the text is not UTF-8; write it as binary")?;
                Layout::write_text(bytes, out);
                return Ok(());
            }
            (Reading::WideDecimal(scale), Raw::Bytes(bytes)) => {
                write_decimal(&i256::from_be_bytes(widened(bytes)?).to_string(), *scale, out);
                return Ok(());
            }
            (Reading::Typed(storage @ Storage::Decimal(..)), Raw::Bytes(bytes)) => {
                (storage, Value::Whole(i128::from_be_bytes(widened(bytes)?)))
            }
            (Reading::Typed(storage @ Storage::Uint(64)), Raw::Integer(n)) => {
                (storage, Value::Whole((n as u64).into()))
            }
            (Reading::Typed(storage @ Storage::Uint(_)), Raw::Integer(n)) => {
                (storage, Value::Whole((n as u32).into()))
            }
            (Reading::Typed(storage), Raw::Integer(n)) => (storage, Value::Whole(n.into())),
            (Reading::Typed(storage), Raw::Float(float)) => (storage, Value::Float(float)),
            (Reading::Typed(storage), Raw::Bytes(bytes)) => (storage, Value::Bytes(bytes)),
            (Reading::Seconds(storage), Raw::Integer(n)) => {
                (storage, Value::Whole(i128::from(n) * 1000))
            }
            (Reading::Julian, Raw::Julian(day, nanos)) => {
                let midnight =
                    (i128::from(day) - JULIAN_DAY_OF_1970) * units_in_day(TimeUnit::Nanos);
                (NANOS, Value::Whole(midnight + i128::from(nanos)))
            }
            (Reading::Date64, Raw::Integer(n)) if n % DAY_MILLIS == 0 => {
                (&Storage::Date, Value::Whole((n / DAY_MILLIS).into()))
            }
            (Reading::Float16, Raw::Bytes(&[low, high])) => {
                (&Storage::Float32, Value::Float(half::f16::from_le_bytes([low, high]).into()))
            }
            _ => return Err(MISFIT),
        };
        self.spelling.write(storage, value, out).map_err(|Unspellable| {
            "the value is outside the years 0000 to 9999, or a day's 24 hours; cast it to text"
        })
    }
}

const MISFIT: &str = "the value does not fit its column's type; check how the file was made";

/// A big-endian integer with its sign extended to `N` bytes.
fn widened<const N: usize>(bytes: &[u8]) -> Result<[u8; N], &'static str> {
    let (surplus, kept) = bytes.split_at(bytes.len().saturating_sub(N));
    let sign = if *kept.first().ok_or(MISFIT)? < 0x80 { 0 } else { 0xff };
    let mut wide = [sign; N];
    wide[N - kept.len()..].copy_from_slice(kept);
    if surplus.iter().all(|byte| *byte == sign) { Ok(wide) } else { Err(MISFIT) }
}

impl Reading {
    fn of(column: &ColumnDescriptor, plain: &DataType, hinted: &DataType) -> Option<Reading> {
        use DataType::{Binary, Int32, Int64, LargeUtf8, Timestamp, Utf8, Utf8View};
        let hinted = if let DataType::Dictionary(_, values) = hinted { values } else { hinted };
        let arrow = match (plain, hinted) {
            (Int32 | Int64, _) => hinted,
            (Timestamp(unit, Some(_)), Timestamp(same, Some(_))) if unit == same => hinted,
            (Binary, Utf8 | LargeUtf8 | Utf8View) => &Utf8,
            _ => plain,
        };
        let (digits, scale) = (column.type_precision(), column.type_scale());
        Some(match arrow {
            _ if column.physical_type() == Physical::INT96 => Reading::Julian,
            _ if column.converted_type() == ConvertedType::ENUM => Reading::Text,
            _ if column.logical_type_ref() == Some(&LogicalType::Uuid) => {
                Reading::Typed(Storage::Uuid)
            }
            DataType::Null => Reading::Null,
            Utf8 => Reading::Text,
            DataType::Float16 => Reading::Float16,
            DataType::Date64 => Reading::Date64,
            DataType::Time32(ArrowUnit::Second) => {
                Reading::Seconds(Storage::Time(TimeUnit::Millis))
            }
            Timestamp(ArrowUnit::Second, zone) => Reading::Seconds(Storage::Timestamp(
                TimeUnit::Millis,
                zone.as_deref().map(str::to_owned),
            )),
            _ if !arrow.is_decimal() => Reading::Typed(storage_type(arrow)?),
            _ if digits > MAX_WIDE_DECIMAL_DIGITS || !(0..=digits).contains(&scale) => return None,
            _ if digits > MAX_DECIMAL_DIGITS.into() => Reading::WideDecimal(scale as usize),
            _ => Reading::Typed(Storage::Decimal(digits as u8, scale as u8)),
        })
    }
}
