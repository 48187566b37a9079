//! What a dataset's rows must look like: a JSON Schema for one row, and its enforcement.
//!
//! Values are judged and never cast or rewritten. A schema that only declares types is checked
//! directly; any other goes through the `jsonschema` crate. `docs/schemas.md` gives the rules.

mod cbor;
mod columns;
mod declared;
mod edit;
mod exact;
mod full;
mod json;
mod keywords;
mod kinds;
mod spelling;
mod storage;
#[cfg(test)]
mod tests;
mod violation;

use std::fmt;
use std::str::FromStr;

pub use self::cbor::{CborColumns, CborRow, CborStrings, CborType, CborValue};
pub use self::columns::Column;
use self::columns::Stored;
use self::declared::Declared;
use self::full::Full;
use self::json::Json;
use self::keywords::Document;
pub use self::storage::{MAX_DECIMAL_DIGITS, MAX_FIXED_BYTES, Storage, TimeUnit, Value};
pub use self::violation::{Violation, tamed};
pub use crate::rows::error::quoted;
use crate::rows::{Layout, RowFormat};

/// The most bytes in a schema, without its spaces. A version keeps it in one block with the columns.
pub const MAX_SCHEMA_BYTES: usize = 256 << 10;
/// The most bytes in a schema's file.
pub const MAX_SCHEMA_FILE_BYTES: usize = 4 * MAX_SCHEMA_BYTES;

const ACCEPTS_ALL: &str = "{}";

pub(crate) static JSON_ROWS: Layout = Layout { format: RowFormat::Ndjson, columns: Vec::new() };

/// A type that `--type` can give a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// Any text.
    String,
    /// A whole number of any size.
    Integer,
    /// A decimal number of any size.
    Number,
    /// True or false.
    Boolean,
    /// A day of the calendar, `YYYY-MM-DD`.
    Date,
    /// A date and a time as in RFC 3339, with or without an offset.
    Timestamp,
}

impl ColumnType {
    /// Every type, with each before any other that includes it.
    const ALL: [Self; 6] =
        [Self::Integer, Self::Number, Self::Boolean, Self::Date, Self::Timestamp, Self::String];

    /// Reads `COLUMN=TYPE`, where the column's name may hold a `=` itself.
    pub fn declared(text: &str) -> Result<(String, ColumnType), String> {
        let (column, kind) = text.rsplit_once('=').ok_or("write a type as COLUMN=TYPE")?;
        Ok((column.to_owned(), kind.parse().map_err(|error| format!("{error}"))?))
    }

    fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ColumnType {
    type Err = SchemaError;

    fn from_str(name: &str) -> Result<Self, SchemaError> {
        let known =
            Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| SchemaError::UnknownType(name.to_owned()))
    }
}

/// Why a schema cannot be used or changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    /// The text is not JSON, or not a JSON Schema that can be enforced.
    #[error("the schema cannot be used: {0}")]
    Invalid(String),
    /// The schema is over [`MAX_SCHEMA_BYTES`], or its file over [`MAX_SCHEMA_FILE_BYTES`].
    #[error(
        "the schema is over the limit of {} KiB; share its repeated parts through $defs",
        MAX_SCHEMA_BYTES >> 10
    )]
    TooLarge,
    /// A `$ref` names a URL or a file.
    #[error(
        "the schema refers to {}, which is outside it; copy that part into $defs and refer to it \
         as \"#/$defs/name\"",
        quoted(.0)
    )]
    OutsideReference(String),
    /// The name is not that of a [`ColumnType`].
    #[error("{} is not a type; use string, integer, number, boolean, date or timestamp", quoted(.0))]
    UnknownType(String),
    /// The schema names a column that the table lacks.
    #[error(
        "the schema names column {}, but the columns are {}",
        quoted(.column),
        crate::rows::listed(.columns)
    )]
    NoSuchColumn {
        /// The name in the schema.
        column: String,
        /// The table's columns.
        columns: Vec<String>,
    },
    /// Changing the schema for this column could change what else it means.
    #[error(
        "the schema cannot be rewritten for column {}, because {cause}; \
         give a whole new schema with --schema",
        quoted(.column)
    )]
    CannotRewrite {
        /// The column that was to change.
        column: String,
        /// What stands in the way.
        cause: &'static str,
    },
}

impl SchemaError {
    fn invalid(cause: impl fmt::Display) -> Self {
        SchemaError::Invalid(violation::tamed(&cause.to_string()))
    }
}

/// A JSON Schema for one row. The default accepts every row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema {
    json: String,
}

impl Default for Schema {
    fn default() -> Self {
        Schema::from_stored(ACCEPTS_ALL)
    }
}

impl Schema {
    /// Reads a user's file, and refuses a schema that is invalid or refers outside itself.
    pub fn parse(json: &str) -> Result<Schema, SchemaError> {
        if json.len() > MAX_SCHEMA_FILE_BYTES {
            return Err(SchemaError::TooLarge);
        }
        let tree = read(json.strip_prefix('\u{feff}').unwrap_or(json))?;
        let schema = Schema::from_tree(&tree)?;
        if CborColumns::declared_by(&tree)?.is_none() {
            keywords::require_some_keyword(&tree)?;
            Full::new(&tree, &JSON_ROWS)?;
        }
        Ok(schema)
    }

    /// Takes what [`Schema::as_json`] gave, at no cost. [`Checker::new`] finds any fault in it.
    pub(crate) fn from_stored(json: &str) -> Schema {
        Schema { json: json.to_owned() }
    }

    /// The schema with no spaces, its members sorted, and its numbers as they were written.
    pub fn as_json(&self) -> &str {
        &self.json
    }

    fn tree(&self) -> Result<Json, SchemaError> {
        if self.json.len() > MAX_SCHEMA_BYTES {
            return Err(SchemaError::TooLarge);
        }
        read(&self.json)
    }

    fn from_tree(tree: &Json) -> Result<Schema, SchemaError> {
        let json = tree.to_string();
        if json.len() > MAX_SCHEMA_BYTES { Err(SchemaError::TooLarge) } else { Ok(Schema { json }) }
    }
}

/// An object whose references are sound.
fn read(json: &str) -> Result<Json, SchemaError> {
    let tree = match Json::parse(json) {
        Ok(tree @ Json::Object(_)) => tree,
        Ok(Json::Bool(true)) => Json::Object(Default::default()),
        Ok(_) => return Err(SchemaError::invalid(format!("it is not an object; {EXAMPLE}"))),
        Err(error) => {
            let cause = crate::rows::why_not_a_document(json).filter(|_| !error.is_data());
            return Err(SchemaError::invalid(cause.unwrap_or_else(|| error.to_string())));
        }
    };
    Document(&tree).check_references()?;
    Ok(tree)
}

const EXAMPLE: &str =
    r#"a JSON Schema for one row looks like {"properties": {"units": {"type": "integer"}}}"#;

/// Judges rows of one layout against one schema.
pub struct Checker(Method);

enum Method {
    AcceptAll,
    Declared(Declared),
    Full(Box<Full>),
    CborTable(CborColumns),
    /// Rows of this layout are judged as the JSON that shows them.
    AsJson(Layout, Box<Checker>),
    /// Rows that pass are then held to their storage types.
    AndStored(Box<Checker>, Stored),
}

impl Checker {
    /// Prepares `schema` for rows of `layout`. For a table, each name in it must be a column.
    pub fn new(schema: &Schema, layout: &Layout) -> Result<Checker, SchemaError> {
        if schema.json == ACCEPTS_ALL {
            return Ok(Checker(Method::AcceptAll));
        }
        let tree = schema.tree()?;
        if let Some(columns) = CborColumns::declared_by(&tree)? {
            return match layout.format {
                RowFormat::Cbor => Ok(Checker(Method::CborTable(columns))),
                _ => Err(SchemaError::invalid("\"columns\" is only for CBOR rows")),
            };
        }
        match layout.format {
            RowFormat::Bytes => {
                return Err(SchemaError::invalid("the dataset holds opaque bytes, not rows"));
            }
            RowFormat::Csv => keywords::require_fit(Document(&tree), &layout.columns)?,
            RowFormat::Ndjson => {}
            RowFormat::Cbor => {
                let checker = Box::new(Checker::new(schema, &JSON_ROWS)?);
                return Ok(Checker(Method::AsJson(layout.clone(), checker)));
            }
        }
        let checker = Checker(match Declared::new(&tree, layout) {
            Some(declared) => Method::Declared(declared),
            None => Method::Full(Box::new(Full::new(&tree, layout)?)),
        });
        Ok(match Stored::new(&tree, layout)? {
            Some(stored) => Checker(Method::AndStored(Box::new(checker), stored)),
            None => checker,
        })
    }

    /// Judges one canonical row, with its LF.
    #[inline]
    pub fn check(&self, row: &[u8]) -> Result<(), Violation> {
        match &self.0 {
            Method::AcceptAll => Ok(()),
            Method::Declared(declared) => declared.check(row),
            Method::Full(full) => full.check(row),
            Method::CborTable(columns) => columns.visit(row, drop).map(drop),
            Method::AndStored(checker, stored) => {
                checker.check(row).and_then(|()| stored.check(row))
            }
            Method::AsJson(layout, checker) => {
                let mut json = Vec::new();
                layout.to_json(row, &mut json);
                checker.check(&json)
            }
        }
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}
