//! One state of a dataset as a table, and the choice of what to read from it.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use cullet_fragments::index::{Grain, Stretch};
use cullet_fragments::{Error, Result, State};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as Planned;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::cancel::Cancel;
use super::error::external;
use super::scan::{ScanExec, Source};
use super::statistics::{Origin, Statistics};
use super::{SqlColumn, SqlType, Types};
use crate::indexes::{Request, Route, Top};

/// Long rows are cut into batches of about this many bytes.
pub(super) const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Table {
    pub state: State,
    pub types: Types,
    /// Else every row is read.
    pub uses_indexes: bool,
    /// Batches have the session's size, however the rows are stored.
    pub has_even_batches: bool,
    /// Which rows come first in the order that the query wants, if it wants only those.
    pub top: Option<Top>,
    statistics: Option<Arc<Statistics>>,
    /// The columns that the planner is shown, and their places among `types`.
    schema: SchemaRef,
    shown: Arc<[usize]>,
}

impl Table {
    /// With no `origin` nothing is read, and no column may be: their types are not known.
    pub fn new(state: State, origin: Option<Origin>, cancel: &Cancel) -> Result<Table> {
        let statistics = origin.map(|origin| Statistics::of(&state, origin, cancel)).transpose()?;
        let untyped = || {
            let text = |name: &String| SqlColumn { name: name.clone(), kind: SqlType::Text };
            Types::new(state.layout(), state.layout().columns.iter().map(text).collect())
        };
        let types = statistics.as_ref().map_or_else(untyped, |known| known.types.clone());
        let statistics = statistics.map(Arc::new);
        Ok(Table {
            state,
            schema: types.schema(),
            shown: (0..types.columns().len()).collect(),
            types,
            uses_indexes: true,
            has_even_batches: false,
            top: None,
            statistics,
        })
    }

    /// The same with only the columns that `is_named`, since each step of planning takes time for
    /// every column. The first always stays, as a table needs one.
    pub fn narrowed(&self, is_named: impl Fn(&str) -> bool) -> Planned<Table> {
        let is_shown = |place: &usize| *place == 0 || is_named(&self.types.columns()[*place].name);
        let shown: Arc<[usize]> = self.shown.iter().copied().filter(is_shown).collect();
        Ok(Table { schema: self.types.schema().project(&shown)?.into(), shown, ..self.clone() })
    }

    /// The stretches in which a row may pass `filters`, in row order, and a note for `EXPLAIN`.
    pub fn stretches(
        &self,
        session: &dyn Session,
        filters: &[Expr],
    ) -> Result<(Vec<Stretch>, String)> {
        let Some(statistics) = &self.statistics else {
            return Ok((self.state.scan_plan(Grain::Fine)?, String::new()));
        };
        let all = &statistics.stretches;
        if filters.is_empty() || !self.uses_indexes {
            return Ok((all.clone(), String::new()));
        }
        let wanted = all.iter().zip(statistics.may_match(session, &self.schema, filters));
        let kept: Vec<_> = wanted.filter(|it| it.1).map(|it| it.0.clone()).collect();
        let note =
            format!(", statistics skip {} of {} sections", all.len() - kept.len(), all.len());
        Ok((kept, note))
    }

    /// What reads `sources`. In `EXPLAIN`, `note` follows the dataset's name.
    pub fn scan_of(
        &self,
        schema: SchemaRef,
        sources: Vec<Arc<dyn Source>>,
        note: &str,
    ) -> ScanExec {
        let note = format!("{}{note}", self.state.name().unwrap_or("a state"));
        let mut scan = ScanExec::new(schema, sources, note);
        scan.is_counted = self.uses_indexes;
        scan.has_even_batches = self.has_even_batches;
        scan
    }

    /// What reads these columns from the rows of `stretch`.
    pub fn rows_of(&self, stretch: Stretch, projection: &Arc<[usize]>) -> Arc<dyn Source> {
        let (types, projection) = (self.types.clone(), projection.clone());
        Arc::new(Rows { stretch, types, projection })
    }
}

/// The places and the fields of the columns that a scan of `table` is asked for.
pub(super) fn projected(
    table: &dyn TableProvider,
    wanted: Option<&Vec<usize>>,
) -> Planned<(Arc<[usize]>, SchemaRef)> {
    let all = table.schema();
    let places = wanted.cloned().unwrap_or_else(|| (0..all.fields.len()).collect());
    let schema = all.project(&places)?;
    Ok((places.into(), schema.into()))
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({})", self.state.status().head)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Planned<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let (places, schema) = projected(self, projection)?;
        let projection: Arc<[usize]> = places.iter().map(|place| self.shown[*place]).collect();
        let (stretches, skipped) = self.stretches(session, filters).map_err(external)?;
        let limit = limit.filter(|_| filters.is_empty());
        let request = Request { table: self, session, projection: &projection, filters, limit };
        let Route { sources, note, .. } = request.route(stretches).map_err(external)?;
        Ok(Arc::new(self.scan_of(schema, sources, &(skipped + &note)).up_to(limit)))
    }
}

/// Some columns of a stretch, from its rows.
#[derive(Debug)]
struct Rows {
    stretch: Stretch,
    types: Types,
    projection: Arc<[usize]>,
}

impl Source for Rows {
    fn rows(&self) -> u64 {
        let positions = self.stretch.positions();
        positions.end - positions.start
    }

    fn read(&self) -> Result<Vec<RecordBatch>> {
        let (mut chunks, mut decoder) = (self.stretch.read(), self.types.decoder(&self.projection));
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(rows) = chunks.next_rows()? {
            if bytes >= BATCH_BYTES {
                batches.push(decoder.finish()?);
                bytes = 0;
            }
            decoder.push(rows)?;
            bytes += rows.len();
        }
        batches.push(decoder.finish()?);
        if batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>() == self.rows() {
            return Ok(batches);
        }
        let first = self.stretch.positions().start;
        Err(Error::Untrusted(format!(
            "the rows from {first} on are not as many as the offset index says; run `cullet verify`"
        )))
    }
}
