//! `information_schema.tables` and `information_schema.columns`, which list what can be queried.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow_schema::SchemaRef;
use cullet_fragments::rows::RowFormat;
use cullet_fragments::{Error, Repository, Result};
use datafusion::catalog::{MemTable, TableProvider};

use super::{CATALOG, SCHEMA, SqlError, SqlType, ceramic};

/// The names of the datasets that have rows, and of the tables that are made from them.
pub(super) fn table_names(repository: &Repository) -> Result<Vec<String>> {
    let (mut tables, mut cbor_tables) = (Vec::new(), Vec::new());
    for name in repository.names()? {
        match repository.state(&name) {
            Ok(state) if state.layout().format != RowFormat::Bytes => {
                cbor_tables.extend(state.cbor_columns()?.map(|_| name.clone()));
                tables.push(name);
            }
            Ok(_) | Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    tables.extend(ceramic::made_from(&cbor_tables));
    tables.sort_unstable();
    tables.dedup();
    Ok(tables)
}

/// The catalog and the schema under which a table is listed. Queries find it under either.
pub(crate) fn place(table: &str) -> (&'static str, &'static str) {
    if ceramic::is_table(table) { (ceramic::CATALOG, ceramic::SCHEMA) } else { (CATALOG, SCHEMA) }
}

/// One of the two listings.
#[derive(Clone, Copy)]
pub(super) enum Listing {
    Tables,
    Columns,
}

impl Listing {
    pub fn named(name: &str) -> Option<Listing> {
        match name.to_ascii_lowercase().strip_prefix("information_schema.")? {
            "tables" => Some(Listing::Tables),
            "columns" => Some(Listing::Columns),
            _ => None,
        }
    }

    /// Its rows as of now. `columns_of` gives those of a table.
    pub fn read(
        self,
        repository: &Repository,
        mut columns_of: impl FnMut(&str) -> Result<SchemaRef>,
    ) -> Result<Arc<dyn TableProvider>> {
        let names = table_names(repository)?;
        let (tables, rest) = match self {
            Listing::Tables => {
                let kinds = texts(names.iter().map(|_| "BASE TABLE"));
                (names, vec![("table_type", kinds)])
            }
            Listing::Columns => {
                let mut rows = Vec::new();
                for name in names {
                    let schema = columns_of(&name)?;
                    let fields = schema.fields.iter().cloned().zip(1..);
                    rows.extend(fields.map(|(field, place)| (name.clone(), field, place)));
                }
                let places = UInt64Array::from_iter_values(rows.iter().map(|row| row.2));
                let kinds = rows.iter().map(|row| SqlType::described(&row.1).to_string());
                let rest = vec![
                    ("column_name", texts(rows.iter().map(|row| row.1.name()))),
                    ("ordinal_position", Arc::new(places) as _),
                    ("data_type", texts(kinds)),
                ];
                (rows.into_iter().map(|row| row.0).collect(), rest)
            }
        };
        let first = [
            ("table_catalog", texts(tables.iter().map(|table| place(table).0))),
            ("table_schema", texts(tables.iter().map(|table| place(table).1))),
            ("table_name", texts(tables.iter())),
        ];
        let rows =
            RecordBatch::try_from_iter(first.into_iter().chain(rest)).map_err(SqlError::from)?;
        Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(SqlError::from)?))
    }
}

fn texts(values: impl Iterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}
