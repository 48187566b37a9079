//! CBOR tables: rows that are maps of the same members in the same order, each of a declared type.
//!
//! JSON Schema has no word for bytes or for the order of members, so such a table's schema is the
//! one keyword `columns`.

mod read;
mod write;

use std::fmt;
use std::sync::Arc;

pub use self::read::{CborStrings, CborValue};
pub use self::write::CborRow;
use super::json::Json;
use super::keywords::ANNOTATIONS;
use super::{Schema, SchemaError, quoted};
use crate::rows::{Layout, MAX_COLUMNS, RowFormat, cbor};

const COLUMNS: &str = "columns";

/// The type of a CBOR table's column. Each also holds null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CborType {
    /// `binary`
    Bytes,
    /// `string`
    Text,
    /// `uint8`
    U8,
    /// `int32`
    I32,
    /// `uint64`
    U64,
    /// `list(binary)`
    BytesList,
    /// `list(string)`
    TextList,
    /// `map(string,binary)`, whose entries keep their order.
    BytesMap,
}

const NAMES: [(CborType, &str); 8] = [
    (CborType::Bytes, "binary"),
    (CborType::Text, "string"),
    (CborType::U8, "uint8"),
    (CborType::I32, "int32"),
    (CborType::U64, "uint64"),
    (CborType::BytesList, "list(binary)"),
    (CborType::TextList, "list(string)"),
    (CborType::BytesMap, "map(string,binary)"),
];

impl fmt::Display for CborType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Member {
    name: String,
    /// The name as CBOR spells it.
    key: Vec<u8>,
    kind: CborType,
}

/// The columns of a CBOR table, with the writer and the reader of its rows. Clones are cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CborColumns(Arc<[Member]>);

impl CborColumns {
    /// Columns with these distinct names, in this order.
    pub fn new<'n>(columns: impl IntoIterator<Item = (&'n str, CborType)>) -> CborColumns {
        let member = |(name, kind): (&str, CborType)| {
            let mut key = Vec::new();
            cbor::write_text(name.as_bytes(), &mut key);
            Member { name: name.to_owned(), key, kind }
        };
        CborColumns(columns.into_iter().map(member).collect())
    }

    /// The columns of a dataset, if it is a CBOR table.
    pub fn of(layout: &Layout, schema: Option<&Schema>) -> Result<Option<Self>, SchemaError> {
        schema.filter(|_| layout.format == RowFormat::Cbor).map_or(Ok(None), Schema::cbor_columns)
    }

    /// Each column's name and type.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, CborType)> {
        self.0.iter().map(|member| (member.name.as_str(), member.kind))
    }

    /// The schema that declares them.
    pub fn schema(&self) -> Schema {
        let pairs: Vec<_> = self.iter().map(|(name, kind)| (name, kind.to_string())).collect();
        Schema { json: serde_json::json!({ COLUMNS: pairs }).to_string() }
    }

    /// What `schema` declares, if it is that of a CBOR table.
    pub(super) fn declared_by(schema: &Json) -> Result<Option<CborColumns>, SchemaError> {
        let Some(pairs) = schema.get(COLUMNS) else { return Ok(None) };
        let mut keywords = schema.members().map(|(keyword, _)| keyword);
        if let Some(other) = keywords.find(|it| *it != COLUMNS && !ANNOTATIONS.contains(it)) {
            let other = quoted(other);
            return Err(SchemaError::invalid(format!("{other} cannot stand beside \"columns\"")));
        }
        let columns: Option<Vec<_>> = pairs.items().iter().map(column).collect();
        let columns = columns.filter(|all| (1..=MAX_COLUMNS).contains(&all.len()));
        let columns = columns.ok_or_else(|| {
            SchemaError::invalid(format!(
                "\"columns\" is not a list of 1 to {MAX_COLUMNS} pairs such as [\"id\", \"uint64\"]; \
                 the types are {}",
                NAMES.map(|(_, name)| name).join(", ")
            ))
        })?;
        let mut seen = std::collections::HashSet::new();
        match columns.iter().find(|(name, _)| !seen.insert(*name)) {
            Some((name, _)) => {
                Err(SchemaError::invalid(format!("column {} is named twice", quoted(name))))
            }
            None => Ok(Some(CborColumns::new(columns))),
        }
    }
}

fn column(pair: &Json) -> Option<(&str, CborType)> {
    let [name, kind] = pair.items() else { return None };
    let (kind, _) = NAMES.into_iter().find(|(_, known)| Some(*known) == kind.as_str())?;
    Some((name.as_str()?, kind))
}

impl Schema {
    /// The columns that it declares, if it is the schema of a CBOR table.
    pub fn cbor_columns(&self) -> Result<Option<CborColumns>, SchemaError> {
        CborColumns::declared_by(&self.tree()?)
    }
}
