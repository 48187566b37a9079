//! What a user asks for: an index's kind, columns and condition.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Grain;
use crate::error::{Error, Result};
use crate::head::check_name;
use crate::limits::MAX_FILTER_BYTES;
use crate::rows::RowFormat;
use crate::table::{Shape, Table};

/// The name of the one index of [`Kind::Statistics`].
pub(super) const STATISTICS: &str = "statistics";

/// What a named index is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Each section's types, bounds and null counts. A query makes it on first need.
    Statistics,
    /// Rows in the order of some columns.
    Sorted,
    /// Rows stored by column.
    Column,
    /// Words, for ranked search.
    Text,
    /// The rows that meet a condition.
    View,
}

impl Kind {
    const ALL: [Kind; 5] = [Kind::Statistics, Kind::Sorted, Kind::Column, Kind::Text, Kind::View];

    /// The size of the sections that its parts cover.
    pub fn grain(self) -> Grain {
        if self == Kind::Statistics { Grain::Fine } else { Grain::Coarse }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Kind::ALL.into_iter().find(|kind| kind.to_string() == text).ok_or_else(|| {
            Error::Refused(format!(
                "{text:?} is no kind of index; use sorted, column, text, view or statistics"
            ))
        })
    }
}

/// What an index is to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Definition {
    /// What it is for.
    pub kind: Kind,
    /// The columns that it covers. What none means is for its [`Indexer`](super::Indexer) to say.
    pub columns: Vec<String>,
    /// A view's condition, in SQL.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
}

impl Definition {
    pub(super) fn statistics() -> Self {
        Definition { kind: Kind::Statistics, columns: Vec::new(), filter: None }
    }

    /// The name that the index goes by: `given`, or one made of its kind and columns.
    pub(super) fn name(&self, given: Option<&str>) -> Result<String> {
        let name = match given {
            Some(name) => name.to_owned(),
            None if self.kind == Kind::View => {
                return Err(Error::Refused("a view needs a name; give it one with --name".into()));
            }
            None => {
                let plain = |c: char| if c.is_alphanumeric() { c } else { '_' };
                let columns = self
                    .columns
                    .iter()
                    .flat_map(|column| std::iter::once('-').chain(column.chars().map(plain)));
                self.kind.to_string().chars().chain(columns.take(40)).collect()
            }
        };
        self.check_name(&name).map(|()| name)
    }

    pub(crate) fn check_name(&self, name: &str) -> Result<()> {
        check_name("new index", name)?;
        if (self.kind == Kind::Statistics) == (name == STATISTICS) {
            return Ok(());
        }
        Err(Error::Refused("the statistics index, and no other, is named statistics".to_owned()))
    }

    /// Refuses what no indexer could build for rows of this shape.
    pub(crate) fn check(&self, shape: &Shape) -> Result<()> {
        shape.require_rows()?;
        let known: HashSet<_> = shape.layout.columns.iter().collect();
        let is_unknown =
            |name: &&String| shape.layout.format == RowFormat::Csv && !known.contains(name);
        let mut seen = HashSet::new();
        let fault = if let Some(name) = self.columns.iter().find(is_unknown) {
            format!("the dataset has no column {name:?}; `cullet show` lists its columns")
        } else if let Some(name) = self.columns.iter().find(|name| !seen.insert(*name)) {
            format!("column {name:?} is named twice")
        } else if self.filter.is_some() && self.kind != Kind::View {
            format!("only a view has a condition; leave it out of a {} index", self.kind)
        } else if self.filter.as_ref().is_some_and(|filter| filter.len() > MAX_FILTER_BYTES) {
            format!("a view's condition may be at most {MAX_FILTER_BYTES} bytes long")
        } else if self.kind == Kind::Statistics && !self.columns.is_empty() {
            "statistics cover every column; name none".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Refused(fault))
    }

    /// Gives the columns, which are those of `old`, the names that they have in `new`.
    pub(super) fn follow_renames(&mut self, old: &Table, new: &Table) {
        let [(was, old_ids), (now, new_ids)] = [old, new].map(|table| {
            let columns = &table.shape.layout.columns;
            (columns, table.lineage.column_ids(columns.len()))
        });
        for name in &mut self.columns {
            let id = was.iter().position(|column| column == name).map(|at| old_ids[at]);
            if let Some(at) = new_ids.iter().position(|other| Some(*other) == id) {
                name.clone_from(&now[at]);
            }
        }
    }
}
