//! What every row of a table must look like: its layout, key and schema.

use std::collections::HashSet;
use std::sync::OnceLock;

use cullet_store::{Cid, Hash};

use crate::block::{Chunking, Structure, StructureTag};
use crate::body::Body;
use crate::error::{Error, Result};
use crate::rows::{Cell, KeyReader, Layout, RowForm, RowFormat};
use crate::schema::{Checker, Schema};

pub(crate) struct Shape {
    pub layout: Layout,
    pub key: Vec<String>,
    pub schema: Option<Schema>,
    pub hash: Hash,
    key_reader: Option<KeyReader>,
    // Reads need neither of these two, and both take time to prepare.
    form: OnceLock<RowForm>,
    checker: OnceLock<Checker>,
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        (&self.layout, &self.key, &self.schema, self.hash)
            == (&other.layout, &other.key, &other.schema, other.hash)
    }
}

fn first_repeated(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::new();
    names.iter().find(|name| !seen.insert(*name))
}

impl Layout {
    /// Appends a CSV row whose cells are those of `row` at `picks`, or null.
    pub(crate) fn rearrange(
        &self,
        row: &[u8],
        picks: impl Iterator<Item = Option<usize>>,
        out: &mut Vec<u8>,
    ) {
        let cells = self.cells(row);
        let text = |at: Option<usize>| match cells.get(at?)? {
            (_, Cell::Text(text)) => Some(&**text),
            _ => None,
        };
        self.from_cells(&picks.map(text).collect::<Vec<_>>(), out);
    }
}

impl Shape {
    pub fn new(
        layout: Layout,
        key: Vec<String>,
        schema: Option<Schema>,
        hash: Hash,
    ) -> Result<Self> {
        if layout.format == RowFormat::Bytes && (!key.is_empty() || schema.is_some()) {
            let reason = "this file is kept as opaque bytes, which have no key or schema; \
                          if it holds rows, name their format with --format";
            return Err(Error::Refused(reason.to_owned()));
        }
        if (layout.format == RowFormat::Csv) == layout.columns.is_empty() {
            return Err(Error::Refused("a table needs at least one column".to_owned()));
        }
        if let Some(name) = first_repeated(&layout.columns).or(first_repeated(&key)) {
            return Err(Error::Refused(format!("column {name:?} is named twice")));
        }
        let key_reader = (!key.is_empty()).then(|| KeyReader::new(&layout, &key));
        let key_reader = key_reader.transpose().map_err(Error::Refused)?;
        Ok(Shape {
            layout,
            key,
            schema,
            hash,
            key_reader,
            form: OnceLock::new(),
            checker: OnceLock::new(),
        })
    }

    pub fn stored(cid: &Cid, structure: &Structure) -> Result<Self> {
        let layout = Layout { format: structure.format, columns: structure.columns.clone() };
        let schema = structure.schema.as_deref().map(Schema::from_stored);
        Shape::new(layout, structure.key.clone(), schema, structure.hash)
            .map_err(|error| Error::invalid(cid, error.to_string()))
    }

    pub fn structure(&self, body: &Body) -> Structure {
        Structure {
            tag: StructureTag::V1,
            format: self.layout.format,
            columns: self.layout.columns.clone(),
            key: self.key.clone(),
            schema: self.schema.as_ref().map(|schema| schema.as_json().to_owned()),
            rows: self.rows_in(body),
            bytes: body.own.summary.bytes,
            hash: self.hash,
            chunking: Chunking::V1,
        }
    }

    pub fn is_keyed(&self) -> bool {
        self.key_reader.is_some()
    }

    pub fn is_opaque(&self) -> bool {
        self.layout.format == RowFormat::Bytes
    }

    pub fn require_rows(&self) -> Result<()> {
        let reason = "this dataset is opaque bytes and has no rows; `export`, `append` and `snapshot` work on it";
        if self.is_opaque() { Err(Error::Refused(reason.to_owned())) } else { Ok(()) }
    }

    pub fn header_records(&self) -> u64 {
        u64::from(self.layout.format == RowFormat::Csv)
    }

    /// The rows of a version's body, which starts with any header.
    pub fn rows_in(&self, body: &Body) -> u64 {
        if self.is_opaque() { 0 } else { body.count().saturating_sub(self.header_records()) }
    }

    /// Replaces `out` with the form of `row` that ignores column and member order.
    pub fn form(&self, row: &[u8], out: &mut Vec<u8>) {
        out.clear();
        self.form.get_or_init(|| RowForm::new(&self.layout)).write(row, out);
    }

    pub fn same_row(&self, one: &[u8], other: &[u8]) -> bool {
        let form = |row| {
            let mut form = Vec::new();
            self.form(row, &mut form);
            form
        };
        one == other || (self.layout.format != RowFormat::Csv && form(one) == form(other))
    }

    /// Replaces `out` with what `row` is found by: its key, or where there is none its whole form.
    #[inline]
    pub fn key_of(&self, row: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        out.clear();
        match &self.key_reader {
            Some(reader) => reader.write(row, out)?,
            None => self.form(row, out),
        }
        Ok(())
    }

    /// What `row` is matched by and, if that is not the whole row, what it is compared by.
    pub fn describe(
        &self,
        row: &[u8],
        key: &mut Vec<u8>,
        content: &mut Vec<u8>,
    ) -> Result<(), String> {
        if self.is_keyed() {
            self.form(row, content);
        }
        self.key_of(row, key)
    }

    /// The text of each part of a stored row's key.
    pub fn key_values(&self, row: &[u8]) -> Vec<String> {
        let mut key = Vec::new();
        if self.is_keyed() && self.key_of(row, &mut key).is_ok() {
            KeyReader::describe(&key)
        } else {
            Vec::new()
        }
    }

    /// A key as messages show it: `sku="k-200"`.
    pub fn describe_key(&self, key: &[u8]) -> String {
        let part = |(name, value): (&String, String)| format!("{}={value:?}", name.escape_debug());
        self.key.iter().zip(KeyReader::describe(key)).map(part).collect::<Vec<_>>().join(", ")
    }

    /// A key from typed-in values.
    pub fn key_from(&self, values: &[impl AsRef<str>]) -> Result<Vec<u8>> {
        if !self.is_keyed() {
            let reason =
                "this dataset has no key; give it one with `schema --key`, or use a row number";
            return Err(Error::Refused(reason.to_owned()));
        }
        if values.len() != self.key.len() {
            return Err(Error::Refused(format!(
                "the key is {:?}, so it takes {} value(s), each an argument of its own, not {}",
                self.key,
                self.key.len(),
                values.len()
            )));
        }
        let mut key = Vec::new();
        KeyReader::tuple(values, &mut key);
        Ok(key)
    }

    pub fn checker(&self) -> Result<Option<&Checker>> {
        let Some(schema) = &self.schema else { return Ok(None) };
        if let Some(checker) = self.checker.get() {
            return Ok(Some(checker));
        }
        let checker = Checker::new(schema, &self.layout)?;
        Ok(Some(self.checker.get_or_init(|| checker)))
    }
}
