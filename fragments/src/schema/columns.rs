//! What a schema declares column by column, and the check of their storage types.

use super::json::{Json, Members};
use super::keywords::Document;
use super::{ColumnType, Schema, SchemaError, Storage, Violation, edit, kinds, quoted};
use crate::rows::{Layout, RowFormat};

/// The keyword, in a top-level property, that names a [`Storage`].
pub(super) const STORAGE: &str = "storage";

/// A column, with what is declared about its values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The type of all its values, nulls aside.
    pub kind: Option<ColumnType>,
    /// The machine type that holds them.
    pub storage: Option<Storage>,
}

impl Schema {
    /// The schema that declares these columns and allows nulls, unless there is nothing to declare.
    pub fn of_columns(columns: &[Column]) -> Result<Option<Schema>, SchemaError> {
        let declare = |column: &Column| {
            let mut rules = Members::new();
            edit::declare(&mut rules, column.kind?, true);
            // NaN and the infinities are not numbers to JSON Schema. The storage admits no other text.
            if matches!(column.storage, Some(Storage::Float32 | Storage::Float64)) {
                let kinds = ["number", "string", "null"].map(Json::from);
                rules.insert("type".into(), Json::Array(kinds.into()));
            }
            let storage = column.storage.as_ref().map(|storage| Json::String(storage.to_string()));
            rules.extend(storage.map(|storage| (STORAGE.into(), storage)));
            Some((column.name.clone(), Json::Object(rules)))
        };
        let properties: Members = columns.iter().filter_map(declare).collect();
        if properties.is_empty() {
            return Ok(None);
        }
        let root =
            [("type".into(), "object".into()), ("properties".into(), Json::Object(properties))];
        Schema::from_tree(&Json::Object(root.into())).map(Some)
    }

    /// The names of its top-level properties.
    pub fn properties(&self) -> Result<Vec<String>, SchemaError> {
        let tree = self.tree()?;
        let properties = tree.get("properties").into_iter().flat_map(Json::members);
        Ok(properties.map(|(name, _)| name.to_owned()).collect())
    }

    /// What it declares about each of `names`.
    pub fn columns(&self, names: &[String]) -> Result<Vec<Column>, SchemaError> {
        let tree = self.tree()?;
        let column = |name: &String| {
            let kind = kinds::type_of(Document(&tree), name);
            Ok(Column { name: name.clone(), kind, storage: storage_of(&tree, name)? })
        };
        names.iter().map(column).collect()
    }
}

fn storage_of(schema: &Json, column: &str) -> Result<Option<Storage>, SchemaError> {
    let named = schema.get("properties").and_then(|all| all.get(column)?.get(STORAGE));
    named.map(|name| name.as_str().unwrap_or_default().parse()).transpose()
}

/// Holds a table's cells to their storage types.
pub(super) struct Stored {
    layout: Layout,
    /// Up to the last column that has one.
    storages: Vec<Option<Storage>>,
}

impl Stored {
    /// `None` if no column has a storage type.
    pub fn new(schema: &Json, layout: &Layout) -> Result<Option<Stored>, SchemaError> {
        let mut properties = schema.get("properties").into_iter().flat_map(Json::members);
        if !properties.any(|(_, rules)| rules.get(STORAGE).is_some()) {
            return Ok(None);
        }
        if layout.format != RowFormat::Csv {
            return Err(SchemaError::invalid("\"storage\" is only for the columns of a table"));
        }
        let storages = layout.columns.iter().map(|column| storage_of(schema, column));
        let mut storages = storages.collect::<Result<Vec<_>, _>>()?;
        storages.truncate(storages.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        Ok(Some(Stored { layout: layout.clone(), storages }))
    }

    pub fn check(&self, row: &[u8]) -> Result<(), Violation> {
        let (mut room, cells) = (Vec::new(), self.layout.texts(row));
        for ((storage, name), cell) in self.storages.iter().zip(&self.layout.columns).zip(cells) {
            if let (Some(storage), Some(text)) = (storage, cell)
                && let Err(cause) = storage.read(&text, &mut room)
            {
                let text = quoted(&String::from_utf8_lossy(&text));
                let cause = format!(
                    "{text} does not fit {storage}, since {cause}; correct it, or declare the \
                     column's type anew with `schema --type`"
                );
                return Err(Violation::new(Some(name), cause));
            }
        }
        Ok(())
    }
}
