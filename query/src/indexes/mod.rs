//! The kinds of index that need types or words, and the planner's choice among them.
//! `docs/indexes.md` describes each.
//!
//! An index only ever narrows a scan to some rows, in their order, that include all that the query
//! needs. The query's own filters and sorts still run, so the answer is that of the whole scan.

mod column;
mod sorted;
mod spans;
mod text;
mod typed;
pub(crate) mod view;

use std::fmt::Display;
use std::sync::Arc;

use cullet_fragments::index::{Chunks, Indexers, Kind, Stretch};
use cullet_fragments::rows::Layout;
use cullet_fragments::schema::quoted;
use cullet_fragments::{Error, Result};
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;

pub(crate) use self::column::{AggregateCodes, conformed, misfit};
pub(crate) use self::sorted::top::{PushDownTop, Top};
pub use self::text::{Hits, SearchOptions, search};
use crate::sql::scan::Source;
use crate::sql::table::Table;

/// So few of a table's first rows are quicker to read than a whole part.
const GLANCE_ROWS: usize = 10_000;

pub(crate) fn register(indexers: Indexers) -> Indexers {
    indexers
        .with(Kind::Sorted, sorted::SortedIndexer)
        .with(Kind::Column, column::ColumnIndexer)
        .with(Kind::View, column::ColumnIndexer)
        .with(Kind::Text, text::TextIndexer)
}

/// What a query asks of one table.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub table: &'a Table,
    pub session: &'a dyn Session,
    pub projection: &'a Arc<[usize]>,
    pub filters: &'a [Expr],
    /// If only the first so many rows are wanted.
    pub limit: Option<usize>,
}

/// A way to read a table.
#[derive(Default)]
pub(crate) struct Route {
    pub sources: Vec<Arc<dyn Source>>,
    /// What `EXPLAIN` adds about indexes.
    pub note: String,
    /// About how many nanoseconds of one core it takes.
    cost: u64,
}

impl Request<'_> {
    /// The cheapest way to the rows of `stretches` that the query needs.
    pub fn route(self, stretches: Vec<Stretch>) -> Result<Route> {
        let is_worth_it = self.table.uses_indexes
            && !self.projection.is_empty()
            && self.limit.is_none_or(|limit| limit > GLANCE_ROWS);
        let indexes = if is_worth_it { self.table.state.indexes()? } else { Vec::new() };
        let scan = column::route(self, &indexes, &stretches)?;
        Ok(sorted::plan::route(self, &indexes, &scan)?.unwrap_or(scan))
    }
}

fn forged(index: &str, detail: impl Display) -> Error {
    Error::Untrusted(format!(
        "the index {} is damaged or forged ({detail}); `cullet index drop` it and add it again",
        quoted(index)
    ))
}

fn no_such_column<'k>(name: &str, known: impl Iterator<Item = &'k String>) -> Error {
    let known = cullet_fragments::rows::listed(&known.collect::<Vec<_>>());
    Error::Refused(format!("the dataset has no column {}; it has {known}", quoted(name)))
}

fn each_row_of(
    layout: &Layout,
    rows: &[u8],
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut ends, mut start) = (Vec::new(), 0);
    layout.row_ends(rows, &mut ends);
    ends.iter()
        .map(|end| *end as usize)
        .try_for_each(|end| each(&rows[std::mem::replace(&mut start, end)..end]))
}

fn each_row(
    layout: &Layout,
    mut chunks: Chunks<'_>,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    while let Some(rows) = chunks.next_rows()? {
        each_row_of(layout, rows, &mut each)?;
    }
    Ok(())
}
