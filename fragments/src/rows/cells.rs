//! Takes one canonical row apart into cells, and puts one together.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::csv::{self, Fields};
use super::error::{Fault, listed};
use super::json::{self, Value};
use super::writer::Objects;
use super::{Layout, RowFormat, cbor, identity};

/// One value of a row. Two cells are equal if they differ only in the order of members.
#[derive(Debug, Clone)]
pub enum Cell<'r> {
    /// A bare empty field, or JSON's `null`.
    Null,
    /// The text of a field, or a JSON string.
    Text(Cow<'r, str>),
    /// Any other JSON value, as it is spelled.
    Json(&'r str),
    /// A CBOR item that is neither null nor text.
    Cbor(&'r [u8]),
}

impl<'r> Cell<'r> {
    fn from_cbor(item: &'r [u8]) -> Self {
        match cbor::content(item, cbor::TEXT) {
            Some(content) => Self::Text(String::from_utf8_lossy(content)),
            None if item == [cbor::NULL] => Self::Null,
            None => Self::Cbor(item),
        }
    }

    fn from_json(spelled: &'r [u8]) -> Self {
        match Value::of(spelled) {
            Value::Null => Self::Null,
            Value::String(inner) => Self::Text(text(json::unescaped(inner))),
            _ => str::from_utf8(spelled).map_or(Self::Null, Self::Json),
        }
    }
}

impl PartialEq for Cell<'_> {
    fn eq(&self, other: &Self) -> bool {
        let form = |spelled: &str| {
            let mut form = Vec::new();
            identity::write_json_form(spelled.as_bytes(), &mut form);
            form
        };
        let sorted = |item| {
            let mut form = Vec::new();
            cbor::write_sorted(item, 0, &mut form);
            form
        };
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Json(a), Self::Json(b)) => a == b || a.len() == b.len() && form(a) == form(b),
            (Self::Cbor(a), Self::Cbor(b)) => a == b || sorted(a) == sorted(b),
            _ => false,
        }
    }
}

impl Eq for Cell<'_> {}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Json(spelled) => {
                let raw: &RawValue = serde_json::from_str(spelled).map_err(ser::Error::custom)?;
                raw.serialize(serializer)
            }
            Self::Cbor(item) => {
                let mut json = Vec::new();
                cbor::json::write(item, &mut json);
                Cell::Json(&String::from_utf8_lossy(&json)).serialize(serializer)
            }
        }
    }
}

/// Canonical rows are UTF-8, so nothing is ever replaced in them.
pub(super) fn text(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    match bytes {
        Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

pub(super) fn without_line_end(row: &[u8]) -> &[u8] {
    row.strip_suffix(b"\n").unwrap_or(row)
}

impl Layout {
    /// Each cell of a row with its name: a table's columns, or an object's top-level members.
    /// A JSON row that is no object is one cell with an empty name.
    pub fn cells<'r>(&self, row: &'r [u8]) -> Vec<(Cow<'_, str>, Cell<'r>)> {
        match self.format {
            RowFormat::Csv => {
                let texts = Fields::new(row).map(|field| field.text().map(text));
                let cells = texts.map(|text| text.map_or(Cell::Null, Cell::Text));
                self.columns.iter().map(Cow::from).zip(cells).collect()
            }
            RowFormat::Ndjson => match Value::of(without_line_end(row)) {
                Value::Object(members) => {
                    let name = |spelled| text(json::unescaped(spelled)).into_owned().into();
                    members.map(|(key, value)| (name(key), Cell::from_json(value))).collect()
                }
                _ => vec![("".into(), Cell::from_json(without_line_end(row)))],
            },
            RowFormat::Cbor => match cbor::entries(row) {
                Some(entries) => entries
                    .map(|(key, item)| (cbor::json::name(key).into(), Cell::from_cbor(item)))
                    .collect(),
                None => vec![("".into(), Cell::from_cbor(row))],
            },
            RowFormat::Bytes => Vec::new(),
        }
    }

    /// The text of each cell in whole rows of a table, one row after another. A null is `None`.
    #[inline]
    pub fn texts<'r>(
        &self,
        rows: &'r [u8],
    ) -> impl Iterator<Item = Option<Cow<'r, [u8]>>> + use<'r> {
        Fields::new(rows).map(csv::Field::text)
    }

    /// Appends UTF-8 text as a table's canonical field, with no comma.
    pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
        csv::write_text(text, b',', out);
    }

    /// Appends one canonical row of a table. `cells` has one entry for each column.
    pub fn from_cells(&self, cells: &[Option<&str>], out: &mut Vec<u8>) {
        csv::write_record(cells.iter().copied(), b',', out);
    }

    /// Appends one canonical row made from a JSON value. For a table that is an object which
    /// names every column, and whose numbers and booleans give their literal text.
    pub fn from_json(&self, json: &str, out: &mut Vec<u8>) -> Result<(), String> {
        let written = json::parse::canonical(json).and_then(|row| match self.format {
            RowFormat::Csv => self.record_from_object(without_line_end(&row), out),
            RowFormat::Ndjson => {
                out.extend_from_slice(&row);
                Ok(())
            }
            RowFormat::Cbor => {
                let len = out.len();
                cbor::json::read(without_line_end(&row), out).map_err(|lost| {
                    out.truncate(len);
                    Fault::other(lost)
                })
            }
            RowFormat::Bytes => Err(Fault::other("the dataset holds opaque bytes, not rows")),
        });
        written.map_err(|fault| fault.to_string())
    }

    fn record_from_object(&self, object: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let Value::Object(members) = Value::of(object) else {
            return Err(Fault::other("a row of a table is an object that names every column"));
        };
        let mut values: HashMap<_, _> =
            members.map(|(name, value)| (text(json::unescaped(name)), value)).collect();
        let values_in_order: Vec<_> =
            self.columns.iter().map(|column| values.remove(column.as_str())).collect();
        if let Some(unknown) = values.into_keys().min() {
            let known = listed(&self.columns);
            let message = format!("the dataset has no such column; it has {known}");
            return Err(Fault::other(message).in_column(Some(unknown)));
        }
        let cells = self.columns.iter().zip(values_in_order).map(|(column, value)| {
            let problem = match value.map(Value::of) {
                Some(Value::Null) => return Ok(None),
                Some(Value::Literal(literal)) => return Ok(Some(literal.into())),
                Some(Value::String(inner)) => return Ok(Some(json::unescaped(inner))),
                Some(_) => "a cell cannot hold an array or an object; give it as a string",
                None => "the row lacks this column; give it, as null if it has no value",
            };
            Err(Fault::other(problem).in_column(Some(column)))
        });
        csv::write_record(cells.collect::<Result<Vec<_>, _>>()?, b',', out);
        Ok(())
    }

    /// Appends a row as JSON, with no LF. A table's row is an object of strings and nulls. CBOR
    /// that JSON cannot hold is shown approximately: bytes in hex, and a tag as its content.
    pub fn to_json(&self, row: &[u8], out: &mut Vec<u8>) {
        match self.format {
            RowFormat::Csv => Objects::new(&self.columns).write(row, &mut Fields::new(row), out),
            RowFormat::Ndjson => out.extend_from_slice(without_line_end(row)),
            RowFormat::Cbor => drop(cbor::json::write(row, out)),
            RowFormat::Bytes => out.extend_from_slice(b"null"),
        }
    }

    /// Appends the form that tells whether two rows are the same. See [`RowForm`](super::RowForm),
    /// which is faster for many rows.
    pub fn row_form(&self, row: &[u8], out: &mut Vec<u8>) {
        identity::RowForm::new(self).write(row, out);
    }
}
