//! A query from its text to its batches.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use cullet_fragments::schema::quoted;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{ScalarValue, TableReference, config::ConfigNonZeroUsize};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DescribeTable, LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SQLOptions;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use super::cancel::{self, Cancel};
use super::catalog::Catalog;
use super::limits::Deadline;
use super::names::Names;
use super::table::{BATCH_BYTES, Table};
use super::titles::Titles;
use super::{
    Bindings, Engine, Limits, Options, Output, ResultWriter, SqlError, SqlType, casts, json, order,
    result, session, statement,
};
use crate::derive::repeatable;

/// What a row is taken to need in memory, however short it is as text.
const LEAST_ROW_BYTES: usize = 128;

/// A query's result. Dropping it cancels the query.
pub type Batches = BoxStream<'static, Result<RecordBatch, SqlError>>;

/// A query that is checked and bound to its states, and has not run yet.
pub struct Query {
    engine: Engine,
    session: SessionState,
    /// As it is written, and with its types settled.
    logical: LogicalPlan,
    typed: LogicalPlan,
    schema: SchemaRef,
    inputs: Bindings,
    is_deterministic: bool,
    has_feed: bool,
    deadline: Deadline,
}

type Tables = Vec<(TableReference, Arc<dyn TableProvider>)>;

impl Query {
    pub(super) async fn plan(
        engine: Engine,
        sql: String,
        mut options: Options,
        deadline: Deadline,
        cancel: Cancel,
    ) -> Result<Query, SqlError> {
        let mut session = session::new(engine.environment(&options)?)?;
        let (mut parsed, is_deterministic) = (statement::parse(&sql)?, options.deterministic);
        let titles = Titles::take(statement::reading(&mut parsed)?);
        let mut names = Names::of_tables(statement::reading(&mut parsed)?);
        if is_deterministic {
            statement::require_repeatable(&parsed, &session)?;
        }

        let values = std::mem::take(&mut options.parameters);
        let named = std::mem::take(&mut options.named_parameters);
        statement::require_places(statement::reading(&mut parsed)?, values.len())?;
        let mut references = session.resolve_table_references(&parsed)?;
        references.retain(|reference| !names.functions.contains(reference.table()));
        let repository = engine.repository().clone();
        let mut catalog = Catalog::new(repository, options, names.may_need_columns(), cancel);
        let opening = SpawnedTask::spawn_blocking(move || {
            let open = |name: TableReference| catalog.open(name.table()).map(|table| (name, table));
            let tables: Result<Tables, _> = references.into_iter().map(open).collect();
            tables.map(|tables| (tables, catalog.inputs, catalog.has_feed))
        });
        let (tables, inputs, has_feed) = opening.await??;
        for (name, table) in &tables {
            let table = match table.downcast_ref::<Table>() {
                Some(whole) => Arc::new(whole.narrowed(|column| names.may_read(column))?),
                None => table.clone(),
            };
            let schema = table.schema();
            names.add_columns(name.table(), schema.fields.iter().map(|it| it.name().as_str()));
            register(&session, name, table)?;
        }
        names.respell_columns(statement::reading(&mut parsed)?);
        statement::keep_digits(statement::reading(&mut parsed)?);

        let mut planned = casts::plan(&mut session, parsed.clone()).await;
        if planned.is_err() {
            // The error may list the columns, and must have them all.
            tables.into_iter().try_for_each(|(name, table)| register(&session, &name, table))?;
            planned = casts::plan(&mut session, parsed).await;
        }
        let logical = match planned? {
            LogicalPlan::DescribeTable(table) => described(&table)?,
            unbound if !values.is_empty() => unbound.with_param_values(values)?,
            unbound if !named.is_empty() => with_named_values(unbound, named)?,
            other => other,
        };
        let only_queries = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        only_queries.verify_plan(&logical).map_err(|_| statement::read_only())?;
        json::require_types(&logical)?;
        // Only the analyser settles the types, as where the sides of a union differ.
        let config = session.config_options();
        let typed = session.analyzer().execute_and_check(logical.clone(), config, |_, _| {})?;
        if is_deterministic {
            repeatable::require_no_hash_order(&typed)?;
        }
        let is_explained = matches!(logical, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let titles = if is_explained { Titles::default() } else { titles };
        let schema = result::schema(typed.schema().fields(), &titles);
        let deadline = if has_feed { Deadline::after(engine.limits().feed_time) } else { deadline };
        Ok(Query {
            engine,
            session,
            logical,
            typed,
            schema,
            inputs,
            is_deterministic,
            has_feed,
            deadline,
        })
    }

    /// The columns of its result. Their names are distinct, and none is a view or a dictionary.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Every state that it reads, by its REF.
    pub fn inputs(&self) -> &Bindings {
        &self.inputs
    }

    /// Whether it reads a feed, so that its rows come as they are written and should be passed on
    /// at once.
    pub fn has_feed(&self) -> bool {
        self.has_feed
    }

    /// The parameters that it was given no values for, with the types that their places imply.
    pub fn parameters(&self) -> Result<Schema, SqlError> {
        let mut types = Vec::from_iter(self.logical.get_parameter_types()?);
        types.sort_by_key(|(name, _)| (name.len(), name.clone()));
        let field = |(name, kind): (String, Option<DataType>)| {
            Field::new(name, result::plain(&kind.unwrap_or(DataType::Null)), true)
        };
        Ok(Schema::new(types.into_iter().map(field).collect::<Vec<_>>()))
    }

    /// Starts it, on the engine's threads.
    pub async fn run(self) -> Result<Batches, SqlError> {
        let (engine, deadline) = (self.engine.clone(), self.deadline);
        let ((cancel, wanted), (sender, receiver)) = (Cancel::new(), mpsc::channel(1));
        let task = engine.spawn(self.produce(cancel, sender))?;
        let running = (receiver, task, (wanted, engine));
        let batches = stream::try_unfold(running, move |(mut receiver, task, held)| async move {
            match deadline.bound(receiver.recv()).await? {
                Some(batch) => Ok(Some((batch, (receiver, task, held)))),
                None => task.await?.map(|()| None),
            }
        });
        Ok(batches.boxed())
    }

    /// Runs it, writes the result as a whole file, and counts the rows. Writing to `out` blocks.
    pub async fn write(
        self,
        format: Output,
        out: &mut (dyn Write + Send),
    ) -> Result<u64, SqlError> {
        let mut writer = ResultWriter::new(self.schema(), format, out)?;
        let (has_feed, mut batches, mut rows) = (self.has_feed, self.run().await?, 0);
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
            if has_feed {
                writer.flush()?;
            }
            rows += batch.num_rows() as u64;
        }
        writer.finish().map(|_| rows)
    }

    async fn produce(
        mut self,
        cancel: Cancel,
        out: mpsc::Sender<RecordBatch>,
    ) -> Result<(), SqlError> {
        let plan = match &self.logical {
            // It shows the analyser's work too.
            explained @ LogicalPlan::Explain(_) => self.session.optimize(explained)?,
            _ => self.session.optimizer().optimize(self.typed.clone(), &self.session, |_, _| {})?,
        };
        let is_one_stream = self.is_deterministic || self.has_feed || order::shows(&plan);
        let mut streams = if is_one_stream { 1 } else { self.engine.limits().threads };
        let (mut next, mut batches) = loop {
            let physical = self.physical(plan.clone(), streams, &cancel).await?;
            let mut batches = execute_stream(physical, self.session.task_ctx())?;
            match batches.try_next().await.map_err(SqlError::from) {
                // Bounded merges are not enough: where groups spill into a sort, the streams can
                // still leave one another too little memory.
                Err(SqlError::Memory(_)) if streams > 1 => streams = 1,
                first => break (first?, batches),
            }
        };
        while let Some(batch) = next {
            let batch = result::conform(&batch, &self.schema)?;
            if batch.num_rows() > 0 && out.send(batch).await.is_err() {
                break;
            }
            next = batches.try_next().await?;
        }
        Ok(())
    }

    async fn physical(
        &mut self,
        mut plan: LogicalPlan,
        streams: usize,
        cancel: &Cancel,
    ) -> Result<Arc<dyn ExecutionPlan>, SqlError> {
        let row_bytes = self.inputs.values().map(|it| it.size_hint() / it.rows().max(1)).max();
        let row_bytes = row_bytes.unwrap_or(0) as usize;
        let config = &mut self.session.config_mut().options_mut().execution;
        let Limits { memory, threads, .. } = self.engine.limits();
        config.target_partitions = streams;
        // What each sort sets aside for merging its spills must leave room in a small pool.
        let reserved = &mut config.sort_spill_reservation_bytes;
        *reserved = (memory / threads / 4).min(*reserved);
        if self.is_deterministic {
            // A sort would else choose its method by the size of its buffers.
            config.sort_in_place_threshold_bytes = usize::MAX;
        } else if self.has_feed {
            // A filter or a join holds its rows back until it has this many. It cuts no batch.
            config.batch_size = ConfigNonZeroUsize::try_new(1)?;
        } else {
            let fitting = BATCH_BYTES.min(memory / threads / 16) / row_bytes.max(LEAST_ROW_BYTES);
            config.batch_size =
                ConfigNonZeroUsize::try_new(fitting.clamp(16, config.batch_size.get()))?;
        }
        if !matches!(plan, LogicalPlan::Explain(_)) {
            plan = cancel::in_join_filters(plan, cancel)?;
        }
        let mut physical =
            self.session.query_planner().create_physical_plan(&plan, &self.session).await?;
        if self.is_deterministic {
            physical = repeatable::break_ties(physical)?;
        }
        Ok(cancel::after_joins(physical)?)
    }
}

fn with_named_values(
    plan: LogicalPlan,
    values: BTreeMap<String, ScalarValue>,
) -> Result<LogicalPlan, SqlError> {
    let known = plan.get_parameter_names()?;
    let bare = |(name, value): (String, _)| match name.strip_prefix('$') {
        Some(bare) if known.contains(&name) => Ok((bare.to_owned(), value)),
        _ => Err(SqlError::Query(format!("the query has no parameter {}", quoted(&name)))),
    };
    Ok(plan.with_param_values(values.into_iter().map(bare).collect::<Result<Vec<_>, _>>()?)?)
}

/// Takes the place of any table of that name.
fn register(
    session: &SessionState,
    name: &TableReference,
    table: Arc<dyn TableProvider>,
) -> Result<(), SqlError> {
    let tables = session.schema_for_ref(name.clone())?;
    tables.deregister_table(name.table())?;
    Ok(tables.register_table(name.table().to_owned(), table).map(drop)?)
}

/// The answer to `DESCRIBE`, with the names that a schema gives types.
fn described(table: &DescribeTable) -> Result<LogicalPlan, SqlError> {
    let row = |field: &arrow_schema::FieldRef| {
        vec![lit(field.name()), lit(SqlType::described(field).to_string())]
    };
    let mut rows: Vec<_> = table.schema.fields.iter().map(row).collect();
    // A list of values cannot be empty.
    let count = rows.len();
    rows.push(vec![lit(""), lit("")]);
    let named = [col("column1").alias("column"), col("column2").alias("type")];
    Ok(LogicalPlanBuilder::values(rows)?.limit(0, Some(count))?.project(named)?.build()?)
}
