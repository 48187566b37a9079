//! The types that SQL gives a dataset's columns.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use cullet_fragments::rows::Layout;
use cullet_fragments::schema::{
    CborColumns, CborType, Column, ColumnType, Schema, SchemaError, Storage, TimeUnit,
};
use cullet_fragments::{Result, State};
use datafusion_functions_json::json_field_metadata;
use serde::{Deserialize, Serialize};

use super::cancel::Cancel;
use super::rows::{Decoder, cbor};
use super::statistics::{Origin, Statistics, Survey};
use crate::parquet::types::{arrow_type, storage_type};

/// The type of a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum SqlType {
    /// Each value as it is written.
    Text,
    /// Each value as JSON text: for arrays, objects, and values of several kinds.
    Json,
    /// A machine type that holds every value exactly.
    Stored(Storage),
    /// A list or a map of a CBOR table.
    Nested(CborType),
}

impl SqlType {
    /// Its type inside the engine.
    pub fn arrow(&self) -> DataType {
        match self {
            SqlType::Text | SqlType::Json => DataType::Utf8View,
            SqlType::Stored(storage) => arrow_type(storage),
            SqlType::Nested(kind) => cbor::arrow_type(*kind),
        }
    }

    fn of_cbor(kind: CborType) -> SqlType {
        match kind {
            CborType::Text => SqlType::Text,
            CborType::Bytes => SqlType::Stored(Storage::Binary(None)),
            CborType::U8 => SqlType::Stored(Storage::Uint(8)),
            CborType::I32 => SqlType::Stored(Storage::Int(32)),
            CborType::U64 => SqlType::Stored(Storage::Uint(64)),
            CborType::BytesList | CborType::TextList | CborType::BytesMap => SqlType::Nested(kind),
        }
    }

    /// What `DESCRIBE` calls a table's column.
    pub(crate) fn described(field: &Field) -> SqlType {
        let mut nested = [CborType::BytesList, CborType::TextList, CborType::BytesMap].into_iter();
        let known = nested.find(|kind| cbor::arrow_type(*kind) == *field.data_type());
        known.map_or_else(|| SqlType::of_field(field), SqlType::Nested)
    }

    /// What a column of a result is written as.
    pub(crate) fn of_field(field: &Field) -> SqlType {
        let is_json = field.extension_type_name() == Some("arrow.json");
        let storage = match field.data_type() {
            nested if nested.is_nested() => return SqlType::Json,
            text if text.is_string() && is_json => return SqlType::Json,
            DataType::Decimal128(digits, scale @ 0..) => {
                Some(Storage::Decimal(*digits, *scale as u8))
            }
            other => storage_type(other),
        };
        storage.map_or(SqlType::Text, SqlType::Stored)
    }

    /// The type that a schema would declare.
    pub(crate) fn declared(&self) -> ColumnType {
        match self {
            SqlType::Text | SqlType::Json | SqlType::Nested(_) => ColumnType::String,
            SqlType::Stored(storage) => storage.column_type(),
        }
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SqlType::Text => f.write_str("text"),
            SqlType::Json => f.write_str("json"),
            SqlType::Stored(storage) => storage.fmt(f),
            SqlType::Nested(kind) => kind.fmt(f),
        }
    }
}

impl From<SqlType> for String {
    fn from(kind: SqlType) -> String {
        kind.to_string()
    }
}

impl TryFrom<String> for SqlType {
    type Error = SchemaError;

    fn try_from(name: String) -> Result<SqlType, SchemaError> {
        match name.as_str() {
            "text" => Ok(SqlType::Text),
            "json" => Ok(SqlType::Json),
            other => Storage::from_str(other).map(SqlType::Stored),
        }
    }
}

/// A column as SQL sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlColumn {
    /// Its name in a table's header, or that of a member of JSON or CBOR rows.
    pub name: String,
    /// Its type.
    pub kind: SqlType,
}

/// The columns of some rows, and the way from those rows to Arrow. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Types {
    layout: Arc<Layout>,
    columns: Arc<[SqlColumn]>,
    schema: SchemaRef,
    cbor: Option<CborColumns>,
}

impl Types {
    /// For a table, `columns` are all of its columns, in order.
    pub fn new(layout: &Layout, columns: Vec<SqlColumn>) -> Types {
        let field = |SqlColumn { name, kind }: &SqlColumn| {
            let field = Field::new(name, kind.arrow(), true);
            if *kind == SqlType::Json { field.with_metadata(json_field_metadata()) } else { field }
        };
        let schema = Arc::new(ArrowSchema::new(columns.iter().map(field).collect::<Vec<_>>()));
        Types { layout: Arc::new(layout.clone()), columns: columns.into(), schema, cbor: None }
    }

    /// Those of a CBOR table, which its schema alone decides.
    pub(crate) fn of_cbor(layout: &Layout, declared: CborColumns) -> Types {
        let column = |(name, kind): (&str, _)| SqlColumn {
            name: name.to_owned(),
            kind: SqlType::of_cbor(kind),
        };
        let types = Types::new(layout, declared.iter().map(column).collect());
        Types { cbor: Some(declared), ..types }
    }

    pub(crate) fn cbor_columns(&self) -> Option<&CborColumns> {
        self.cbor.as_ref()
    }

    /// The declared types, else those of every live row. It makes the statistics on first need.
    pub(crate) fn of_state(state: &State) -> Result<Types> {
        Ok(Statistics::of(state, Origin::Index, &Cancel::default())?.types)
    }

    /// The declared types, else the narrowest that hold these runs of canonical rows.
    pub fn of_rows(layout: &Layout, schema: Option<&Schema>, runs: &[&[u8]]) -> Result<Types> {
        let mut survey = Survey::new(layout, schema)?;
        runs.iter().try_for_each(|rows| survey.push(rows))?;
        survey.finish().types(layout, schema)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[SqlColumn] {
        &self.columns
    }

    /// The columns as Arrow fields.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What makes batches of the columns at these distinct places.
    pub fn decoder(&self, projection: &[usize]) -> Decoder {
        Decoder::new(self, projection)
    }

    /// The columns at these distinct places, of whole canonical rows.
    pub fn decode(&self, rows: &[u8], projection: &[usize]) -> Result<RecordBatch> {
        let mut decoder = self.decoder(projection);
        decoder.push(rows)?;
        decoder.finish()
    }
}

/// What a schema declares for the CSV of a result, so that its columns keep their types.
pub fn declared_columns(schema: &ArrowSchema) -> Vec<Column> {
    let column = |field: &Arc<Field>| {
        let kind = SqlType::of_field(field);
        let storage = match kind.clone() {
            // No storage type counts a time in whole seconds.
            SqlType::Stored(Storage::Time(TimeUnit::Seconds)) => {
                Some(Storage::Time(TimeUnit::Millis))
            }
            SqlType::Stored(Storage::Timestamp(TimeUnit::Seconds, zone)) => {
                Some(Storage::Timestamp(TimeUnit::Millis, zone))
            }
            SqlType::Stored(storage) => Some(storage),
            SqlType::Text | SqlType::Json | SqlType::Nested(_) => None,
        };
        let is_wide = storage.is_none() && field.data_type().is_numeric();
        let kind = if is_wide { ColumnType::Number } else { kind.declared() };
        Column { name: field.name().clone(), kind: Some(kind), storage }
    };
    schema.fields.iter().map(column).collect()
}
