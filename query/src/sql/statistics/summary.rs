//! What is known of all the columns of some rows: one part of the statistics index.

use std::collections::HashMap;

use bytes::Bytes;
use cullet_fragments::index::Chunks;
use cullet_fragments::rows::{Layout, RowFormat};
use cullet_fragments::schema::{CborColumns, ColumnType, Schema};
use cullet_fragments::{Error, Result};

use super::seen::{Seen, declared};
use crate::sql::cancel::Cancel;
use crate::sql::rows::{Splitter, cbor, require_few};
use crate::sql::{SqlColumn, Types};

/// A column as it is stored: the name of a member, and then the fields of [`Seen`].
type Entry = (String, u64, u16, u8, u8, Option<(f64, f64)>, Option<(String, String)>);

/// A table's columns in order and with no names, or members in the order that they first appear.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary(pub(super) Vec<(String, Seen)>);

pub(super) fn unreadable() -> Error {
    let advice = "the statistics index cannot be read; `cullet index drop` removes it";
    Error::Untrusted(advice.to_owned())
}

impl Summary {
    pub(super) fn of(
        layout: &Layout,
        schema: Option<&Schema>,
        mut chunks: Chunks<'_>,
        cancel: &Cancel,
    ) -> Result<Summary> {
        // They are judged as one run, so that the summary does not depend on how they were read.
        let (mut survey, mut all) = (Survey::new(layout, schema)?, Vec::new());
        while let Some(rows) = chunks.next_rows()? {
            cancel.check()?;
            all.extend_from_slice(rows);
        }
        survey.push(&all)?;
        Ok(survey.finish())
    }

    pub(super) fn encode(self) -> Result<Bytes> {
        let entry = |(name, it): (String, Seen)| {
            (name, it.values, it.fits, it.whole, it.scale, it.numbers, it.texts)
        };
        let entries: Vec<Entry> = self.0.into_iter().map(entry).collect();
        let encoded = serde_ipld_dagcbor::to_vec(&entries);
        Ok(encoded.map_err(|error| Error::Refused(format!("no statistics: {error}")))?.into())
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Summary> {
        let entries: Vec<Entry> =
            serde_ipld_dagcbor::from_slice(bytes).map_err(|_| unreadable())?;
        let column = |(name, values, fits, whole, scale, numbers, texts): Entry| {
            (name, Seen { values, fits, whole, scale, numbers, texts })
        };
        Ok(Summary(entries.into_iter().map(column).collect()))
    }

    /// What is known of the column with this place and name, unless it has only nulls.
    pub(super) fn column(&self, layout: &Layout, place: usize, name: &str) -> Option<&Seen> {
        let is_it = |(known, _): &&(String, Seen)| layout.format == RowFormat::Csv || known == name;
        let found = self.0.get(place).filter(is_it).or_else(|| self.0.iter().find(is_it));
        found.map(|(_, seen)| seen).filter(|seen| seen.values > 0)
    }

    /// The summary of the rows of all `parts`, which come in row order.
    pub(super) fn join<'s>(layout: &Layout, parts: impl Iterator<Item = &'s Summary>) -> Summary {
        let mut all = vec![<(String, Seen)>::default(); layout.columns.len()];
        let mut places = HashMap::new();
        for (mut place, (name, seen)) in parts.flat_map(|part| part.0.iter().enumerate()) {
            if layout.format != RowFormat::Csv && all.get(place).is_none_or(|it| it.0 != *name) {
                place = *places.entry(name).or_insert_with(|| {
                    all.push((name.clone(), Seen::default()));
                    all.len() - 1
                });
            }
            all[place].1.merge(seen);
        }
        Summary(all)
    }

    pub fn types(&self, layout: &Layout, schema: Option<&Schema>) -> Result<Types> {
        if let Some(declared) = CborColumns::of(layout, schema)? {
            return Ok(Types::of_cbor(layout, declared));
        }
        let mut names = layout.columns.clone();
        if layout.format != RowFormat::Csv {
            names.extend(self.0.iter().map(|(name, _)| name.clone()));
            let mut unseen = schema.map(Schema::properties).transpose()?.unwrap_or_default();
            unseen.retain(|name| !names.contains(name));
            names.extend(unseen);
            require_few(names.len())?;
        }
        let (nothing, declared) = (Seen::default(), schema.cloned().unwrap_or_default());
        let columns = declared.columns(&names)?.into_iter().enumerate().map(|(place, column)| {
            let kind = self.0.get(place).map_or(&nothing, |(_, seen)| seen).kind(&column);
            SqlColumn { name: column.name, kind }
        });
        Ok(Types::new(layout, columns.collect()))
    }
}

/// A summary in the making.
pub(crate) struct Survey<'a> {
    layout: &'a Layout,
    splitter: Splitter,
    declared: HashMap<String, ColumnType>,
    columns: Vec<Seen>,
    cbor: Option<CborColumns>,
}

impl<'a> Survey<'a> {
    pub fn new(layout: &'a Layout, schema: Option<&Schema>) -> Result<Self> {
        let columns = schema.map(|schema| match layout.format {
            RowFormat::Csv => schema.columns(&layout.columns),
            _ => schema.columns(&schema.properties()?),
        });
        let columns = columns.transpose()?.into_iter().flatten();
        let cbor = CborColumns::of(layout, schema)?;
        let width = cbor.as_ref().map_or(layout.columns.len(), |declared| declared.iter().len());
        Ok(Survey {
            layout,
            splitter: Splitter::of_all(layout),
            declared: columns.filter_map(|it| Some((it.name.clone(), declared(&it)?))).collect(),
            columns: vec![Seen::default(); width],
            cbor,
        })
    }

    pub fn push(&mut self, rows: &[u8]) -> Result<()> {
        if let Some(declared) = &self.cbor {
            let counted = cbor::each_row(declared, rows, |values| {
                self.columns.iter_mut().zip(values).for_each(|(seen, value)| seen.note(*value));
                Ok(())
            });
            return counted.map(drop);
        }
        let counted = self.splitter.split(rows, |place, cells| {
            let name = self.layout.columns.get(place).map_or(cells.name, String::as_str);
            self.columns.resize(self.columns.len().max(place + 1), Seen::default());
            self.columns[place].merge(&Seen::of(cells, self.declared.get(name).copied())?);
            Ok(())
        });
        counted.map(drop)
    }

    pub fn finish(self) -> Summary {
        let declared = self.cbor.iter().flat_map(CborColumns::iter).map(|(name, _)| name);
        let names = declared.chain(self.splitter.names().iter().map(String::as_str));
        let names = names.chain(std::iter::repeat("")).map(str::to_owned);
        Summary(names.zip(self.columns).collect())
    }
}
