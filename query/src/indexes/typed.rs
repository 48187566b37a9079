//! The columns that an index was built from, with the types that they had then.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use cullet_fragments::index::Spec;
use cullet_fragments::rows::RowFormat;
use cullet_fragments::schema::quoted;
use cullet_fragments::{Error, Result};

use super::no_such_column;
use crate::sql::{SqlColumn, SqlType, Types};

/// The columns of `types` with these names. No names means all.
pub(super) fn named(types: &Types, names: &[String]) -> Result<Vec<SqlColumn>> {
    let all = types.columns();
    let find = |name: &String| {
        let found = all.iter().find(|column| column.name == *name).cloned();
        found.ok_or_else(|| no_such_column(name, all.iter().map(|column| &column.name)))
    };
    if names.is_empty() { Ok(all.to_vec()) } else { names.iter().map(find).collect() }
}

/// An index's settings.
pub(super) fn encode(columns: &[SqlColumn]) -> Result<Vec<u8>> {
    if let Some(column) = columns.iter().find(|it| matches!(it.kind, SqlType::Nested(_))) {
        return Err(Error::Refused(format!(
            "column {} is a {}, which no index holds; name other columns",
            quoted(&column.name),
            column.kind
        )));
    }
    serde_json::to_vec(columns).map_err(|error| Error::Output(error.into()))
}

pub(super) fn decode(settings: &[u8]) -> Result<Vec<SqlColumn>> {
    let columns = serde_json::from_slice::<Vec<SqlColumn>>(settings).ok().filter(|columns| {
        let mut names = HashSet::new();
        columns.iter().all(|column| names.insert(&column.name))
    });
    columns.ok_or_else(unsound)
}

fn unsound() -> Error {
    Error::Untrusted("an index's settings are no list of its columns; drop the index".to_owned())
}

/// Reads rows as an index's settings say.
pub(super) struct Typed {
    pub types: Types,
    /// The places in `types` of the index's columns.
    pub places: Vec<usize>,
}

impl Typed {
    pub fn of(spec: Spec<'_>) -> Result<Typed> {
        let own = decode(spec.settings)?;
        if spec.layout.format != RowFormat::Csv {
            let places = (0..own.len()).collect();
            return Ok(Typed { types: Types::new(spec.layout, own), places });
        }
        let names = &spec.layout.columns;
        let as_text = |name: &String| SqlColumn { name: name.clone(), kind: SqlType::Text };
        let (mut all, mut places) = (names.iter().map(as_text).collect::<Vec<_>>(), Vec::new());
        for column in own {
            let place = names.iter().position(|name| *name == column.name).ok_or_else(unsound)?;
            all[place] = column;
            places.push(place);
        }
        Ok(Typed { types: Types::new(spec.layout, all), places })
    }

    pub fn decode(&self, rows: &[u8]) -> Result<Option<RecordBatch>> {
        if_it_fits(self.types.decode(rows, &self.places))
    }
}

/// `None` if a value is not of its column's type. Types are those of the live rows, so that befalls
/// a row that a pending fragment has removed, and no state with these types will ask for it.
pub(super) fn if_it_fits<T>(decoded: Result<T>) -> Result<Option<T>> {
    match decoded {
        Err(Error::Untrusted(_)) => Ok(None),
        decoded => decoded.map(Some),
    }
}
