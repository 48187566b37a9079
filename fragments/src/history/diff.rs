//! What differs between two states: rows by cell, columns, key, schema and description.

use std::collections::BTreeMap;
use std::io::Write;

use serde::Serialize;
use serde_json::value::RawValue;

use super::alignment::Alignment;
use crate::block::Meta;
use crate::body::RecordReader;
use crate::error::{Error, Result};
use crate::export::row_json;
use crate::io::Out;
use crate::report::Changes;
use crate::rows::{Cell, Layout};
use crate::scratch::Scratch;
use crate::state::State;
use crate::table::{Shape, Table};

/// A column that only one side has, or that changed its name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ColumnChange {
    /// `None` if it was added.
    pub from: Option<String>,
    /// `None` if it was dropped.
    pub to: Option<String>,
}

/// Something other than rows that differs. A side that lacks it is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// `key`, `schema`, `meta.` and a field of the description, `bytes` for an opaque file, or
    /// `order` with the two bodies when the same rows, or their members, stand in another order.
    pub name: String,
    /// Its old value.
    pub from: Option<String>,
    /// Its new value.
    pub to: Option<String>,
}

/// Everything about a difference but the rows themselves.
#[derive(Clone, Debug, Serialize)]
pub struct DiffSummary {
    /// Rows are matched by key where both sides have the same one; else by identity within one
    /// dataset, and by content between two. They are compared on the newer side's columns.
    #[serde(flatten)]
    pub changes: Changes,
    /// The columns that differ.
    pub columns: Vec<ColumnChange>,
    /// What else differs.
    pub fields: Vec<FieldChange>,
}

/// A cell that differs. A side that lacks the member is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct CellChange {
    /// Its column or member.
    pub column: String,
    /// Its old value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Box<RawValue>>,
    /// Its new value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Box<RawValue>>,
}

/// A row that differs.
#[derive(Clone, Debug, Serialize)]
pub struct RowDiff {
    /// `added`, `updated` or `removed`.
    pub change: &'static str,
    /// Its number in the newer state or, if it was removed, in the older.
    pub position: u64,
    /// The values of its key, if it has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// Its content there.
    pub row: Box<RawValue>,
    /// For an updated row.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellChange>,
}

impl CellChange {
    /// The cells in which two canonical rows differ.
    pub fn between(layout: &Layout, old: &[u8], new: &[u8]) -> Result<Vec<CellChange>> {
        let (old, new) = (layout.cells(old), layout.cells(new));
        let mut unseen: BTreeMap<&str, &Cell<'_>> =
            old.iter().map(|(name, cell)| (&**name, cell)).collect();
        let mut pairs: Vec<_> =
            new.iter().map(|(name, cell)| (&**name, unseen.remove(&**name), Some(cell))).collect();
        pairs.extend(unseen.into_iter().map(|(name, cell)| (name, Some(cell), None)));
        let json = |cell: Option<&Cell<'_>>| {
            cell.map(serde_json::value::to_raw_value)
                .transpose()
                .map_err(|error| Error::Output(error.into()))
        };
        let changed = pairs.into_iter().filter(|(_, from, to)| from != to);
        changed
            .map(|(name, from, to)| {
                Ok(CellChange { column: name.to_owned(), from: json(from)?, to: json(to)? })
            })
            .collect()
    }
}

fn field_changes(out: Out<'_>, tables: [&Table; 2]) -> Result<Vec<FieldChange>> {
    let mut fields: BTreeMap<String, [Option<String>; 2]> = BTreeMap::new();
    for (side, table) in tables.into_iter().enumerate() {
        let mut set =
            |name: String, value: Option<String>| fields.entry(name).or_default()[side] = value;
        let Shape { key, schema, .. } = &*table.shape;
        set("key".to_owned(), (!key.is_empty()).then(|| key.join(",")));
        set("schema".to_owned(), schema.as_ref().map(|schema| schema.as_json().to_owned()));
        let body = &table.body.own;
        set(
            "bytes".to_owned(),
            table.shape.is_opaque().then(|| format!("{} ({})", body.summary.bytes, body.cid)),
        );
        for (name, value) in Meta::load(out.io, &table.meta)?.fields() {
            set(format!("meta.{name}"), Some(value.to_owned()));
        }
    }
    let changed = fields.into_iter().filter(|(_, [from, to])| from != to);
    Ok(changed.map(|(name, [from, to])| FieldChange { name, from, to }).collect())
}

impl State {
    /// Compares this state with `newer`, which may belong to another dataset of the store. `visit`
    /// gets the summary, then the removed rows and then the added and updated ones, each in order.
    /// Subtrees that the two share are not read.
    pub fn diff<T>(
        &self,
        newer: &State,
        visit: impl FnOnce(&DiffSummary, &mut dyn Iterator<Item = Result<RowDiff>>) -> Result<T>,
    ) -> Result<T> {
        let scratch = Scratch::over(self.io().blocks);
        let out =
            |state: &State| Out::new(&scratch, self.io().decoded, state.view.table.shape.hash);
        let (old, new) = (self.view.fold(out(self))?, newer.view.fold(out(newer))?);
        let (io, tables) = (out(self).io, [&old, &new]);
        let alignment = Alignment::of(&old, &new)?;
        let (columns, fields) = (alignment.changes.clone(), field_changes(out(self), tables)?);
        let mut summary = DiffSummary { changes: Changes::default(), columns, fields };
        if new.shape.is_opaque() {
            return visit(&summary, &mut std::iter::empty());
        }
        let matching = alignment.match_rows(io)?;
        summary.changes =
            Changes { added: matching.added, updated: matching.updated, removed: matching.removed };

        if summary.changes == Changes::default()
            && summary.columns.is_empty()
            && old.body.own != new.body.own
        {
            let [from, to] = tables.map(|table| Some(table.body.own.cid.to_string()));
            summary.fields.push(FieldChange { name: "order".to_owned(), from, to });
        }

        let mut readers = tables.map(|table| RecordReader::new(io, &table.shape.layout));
        let mut read = |side: usize, position: u64| {
            readers[side].read(&tables[side].body, position + tables[side].shape.header_records())
        };
        let mut describe = |change, side: usize, position: u64, earlier: Option<u64>| {
            let row = read(side, position)?;
            let cells = match earlier {
                Some(earlier) => CellChange::between(
                    &new.shape.layout,
                    &alignment.carry(&read(0, earlier)?),
                    &row,
                )?,
                None => Vec::new(),
            };
            let shape = &tables[side].shape;
            Ok(RowDiff {
                change,
                position,
                key: shape.key_values(&row),
                row: row_json(&shape.layout, &row)?,
                cells,
            })
        };
        let (pairs, removals) = matching.into_rows();
        let removed =
            removals.map(|position| position.map(|position| ("removed", 0, position, None)));
        let pairs = pairs
            .filter(|pair| pair.as_ref().map_or(true, |pair| pair.changed || pair.old.is_none()));
        let written = pairs.map(|pair| {
            pair.map(|pair| (if pair.changed { "updated" } else { "added" }, 1, pair.new, pair.old))
        });
        let mut rows = removed.chain(written).map(|row| {
            row.and_then(|(change, side, at, earlier)| describe(change, side, at, earlier))
        });
        visit(&summary, &mut rows)
    }

    /// Streams [`diff`](Self::diff) as one JSON object: the summary, and at most `limit` `rows`.
    pub fn write_diff(&self, newer: &State, limit: usize, out: &mut dyn Write) -> Result<()> {
        self.diff(newer, |summary, rows| {
            let mut text =
                serde_json::to_vec(summary).map_err(|error| Error::Output(error.into()))?;
            text.pop();
            text.extend_from_slice(b",\"rows\":[");
            for (index, row) in rows.take(limit).enumerate() {
                text.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut text, &row?)
                    .map_err(|error| Error::Output(error.into()))?;
                out.write_all(&text).map_err(Error::Output)?;
                text.clear();
            }
            text.extend_from_slice(b"]}\n");
            out.write_all(&text).map_err(Error::Output)
        })
    }
}
