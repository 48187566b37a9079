//! Gives a result only the Arrow types that every client reads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_functions_json::json_field_metadata;

use super::titles::Titles;

pub(super) fn schema(fields: &Fields, titles: &Titles) -> SchemaRef {
    let named = fields
        .iter()
        .zip(titles.of(fields))
        .map(|(field, name)| Field::clone(&plain_field(field)).with_name(name).with_nullable(true));
    Arc::new(Schema::new(named.collect::<Fields>()))
}

fn plain_field(field: &FieldRef) -> FieldRef {
    let kind = plain(field.data_type());
    let is_json = kind == DataType::Utf8 && field.extension_type_name() == Some("arrow.json");
    let plain = Field::new(field.name(), kind, field.is_nullable());
    Arc::new(if is_json { plain.with_metadata(json_field_metadata()) } else { plain })
}

pub(super) fn plain(kind: &DataType) -> DataType {
    match kind {
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        DataType::Dictionary(_, values) => plain(values),
        DataType::List(item) => DataType::List(plain_field(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain_field(entries), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(plain_field).collect()),
        other => other.clone(),
    }
}

/// `batch` with the names and types of `schema`.
pub(super) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let column = |(array, field): (&ArrayRef, &FieldRef)| {
        // Arithmetic checks that a decimal fits its bytes, but not its type's digits.
        if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
            let (name, digits) = (field.name(), decimals.precision());
            decimals.validate_decimal_precision(digits).map_err(|_| {
                exec_datafusion_err!("Arithmetic overflow: {name} needs over {digits} digits")
            })?;
        }
        Ok(cast_with_options(array, field.data_type(), &strict)?)
    };
    let columns = batch.columns().iter().zip(&schema.fields).map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
