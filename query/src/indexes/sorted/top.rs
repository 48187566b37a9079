//! `ORDER BY ... LIMIT`: finds the keys within which the first rows lie.
//!
//! The plan keeps its filter and its sort. The table is only told that it may leave out rows which
//! sort after the last one wanted, and it keeps all that tie with that one.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::Schema;
use cullet_fragments::Result;
use cullet_fragments::index::Sorted;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result as Planned};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, TableScan, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::PhysicalExpr;

use super::each_key;
use super::key::{MAX_KEY_BYTES, NULL, after};
use super::plan::Candidate;
use crate::indexes::spans::{Reader, Span, intersection};
use crate::sql::Types;
use crate::sql::table::Table;

const ROWS_AT_ONCE: usize = 256;

#[derive(Clone, Debug, PartialEq)]
struct Key {
    column: String,
    is_ascending: bool,
    has_nulls_first: bool,
}

/// That only the first `rows` of the rows that pass `filters` are wanted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Top {
    /// The leading keys of the order, for as long as they are plain columns.
    order: Vec<Key>,
    filters: Vec<Expr>,
    rows: usize,
}

/// Tells a table of the sort and limit above it.
#[derive(Debug)]
pub(crate) struct PushDownTop;

/// The scan beneath `plan` and all the filters on the way, if nothing else drops or adds rows.
fn scan_beneath(plan: &LogicalPlan) -> Option<(&TableScan, Vec<Expr>)> {
    match plan {
        LogicalPlan::Projection(it) => scan_beneath(&it.input),
        LogicalPlan::SubqueryAlias(it) => scan_beneath(&it.input),
        LogicalPlan::TableScan(scan) => Some((scan, Vec::new())),
        LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => {
            let LogicalPlan::TableScan(scan) = &*filter.input else { return None };
            let filters = split_conjunction(&filter.predicate).into_iter().cloned();
            Some((scan, filters.map(unnormalize_col).collect()))
        }
        _ => None,
    }
}

/// The name in the table of the column that `expr` is, among the outputs of `plan`.
fn origin(expr: &Expr, plan: &LogicalPlan) -> Option<String> {
    match expr {
        Expr::Alias(alias) => origin(&alias.expr, plan),
        Expr::Column(column) => origin_at(plan.schema().maybe_index_of_column(column)?, plan),
        _ => None,
    }
}

fn origin_at(place: usize, plan: &LogicalPlan) -> Option<String> {
    match plan {
        LogicalPlan::Projection(it) => origin(it.expr.get(place)?, &it.input),
        LogicalPlan::SubqueryAlias(it) => origin_at(place, &it.input),
        _ => Some(plan.schema().field(place).name().clone()),
    }
}

/// The table beneath `sort`, told what is wanted of it, unless it knows already.
fn told(sort: &Sort) -> Option<Table> {
    let (scan, filters) = scan_beneath(&sort.input).filter(|(scan, _)| scan.fetch.is_none())?;
    let order = sort.expr.iter().map_while(|key| {
        let column = origin(&key.expr, &sort.input)?;
        Some(Key { column, is_ascending: key.asc, has_nulls_first: key.nulls_first })
    });
    let top = Some(Top { order: order.collect(), filters, rows: sort.fetch? });
    let provider = source_as_provider(&scan.source).ok()?;
    let mut table = provider.downcast_ref::<Table>().filter(|table| table.top != top)?.clone();
    table.top = top;
    Some(table)
}

impl OptimizerRule for PushDownTop {
    fn name(&self) -> &str {
        "push_down_top"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Planned<Transformed<LogicalPlan>> {
        let table = if let LogicalPlan::Sort(sort) = &plan { told(sort) } else { None };
        let Some(table) = table else { return Ok(Transformed::no(plan)) };
        let source = provider_as_source(Arc::new(table));
        plan.transform_down(|plan| match plan {
            LogicalPlan::TableScan(mut scan) => {
                scan.source = source.clone();
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            other => Ok(Transformed::no(other)),
        })
    }
}

/// A way through an index that meets rows in the order that a query wants.
pub(super) struct Walk {
    ranges: Vec<Span>,
    is_ascending: bool,
    /// The columns to read, of which the first `key_width` place a row in that order.
    places: Vec<usize>,
    key_width: usize,
    filter: Arc<dyn PhysicalExpr>,
    rows: usize,
}

impl Top {
    pub(super) fn walk(
        &self,
        index: &Candidate,
        types: &Types,
        session: &dyn Session,
    ) -> Option<Walk> {
        let spans = |column| Reader { column, is_exact: false }.all(&self.filters);
        let first = self.order.first()?;
        let start = index.columns.iter().position(|column| *column.name() == first.column)?;
        let mut prefix = Vec::new();
        for column in &index.columns[..start] {
            let [Span { from, is_point: true, .. }] = &spans(column)?[..] else { return None };
            prefix.extend(from);
        }
        let (values, null) = (Span::values(), Span::point(&[NULL]));
        let allowed = spans(&index.columns[start]).unwrap_or(vec![values.clone(), null.clone()]);
        let [mut values, nulls] = [values, null].map(|all| intersection(&allowed, &[all]));
        if !first.is_ascending {
            values.reverse();
        }
        let ranges = if first.has_nulls_first { [nulls, values] } else { [values, nulls] };
        let ranges: Vec<_> = ranges.iter().flatten().map(|span| span.under(&prefix)).collect();
        let is_whole = |span: &Span| span.from.len().max(span.to.len()) <= MAX_KEY_BYTES;

        // Later keys must run as the index does. Behind a float none does, because of its zeros.
        let later = self.order[1..].iter().zip(index.columns[start..].windows(2));
        let later = later.take_while(|(key, pair)| {
            let runs_along =
                key.is_ascending == first.is_ascending && key.has_nulls_first != key.is_ascending;
            runs_along && key.column == *pair[1].name() && !pair[0].data_type().is_floating()
        });
        let key_width = start + 1 + later.count();
        let (schema, mut places) = (types.schema(), index.places[..key_width].to_vec());
        let filter = conjunction(self.filters.clone()).unwrap_or(lit(true));
        for column in filter.column_refs() {
            let place = schema.index_of(&column.name).ok()?;
            places.extend((!places.contains(&place)).then_some(place));
        }
        let read = DFSchema::try_from(Schema::project(&schema, &places).ok()?).ok()?;
        let filter = session.create_physical_expr(filter, &read).ok()?;
        let (is_ascending, rows) = (first.is_ascending, self.rows);
        let is_usable = ranges.len() <= super::plan::MAX_RANGES && ranges.iter().all(is_whole);
        is_usable.then_some(Walk { ranges, is_ascending, places, key_width, filter, rows })
    }
}

impl Walk {
    /// The ranges that hold the wanted rows, if reading `most` rows is enough to find them.
    pub fn run(mut self, sorted: &Sorted, types: &Types, most: u64) -> Result<Option<Vec<Span>>> {
        let (mut missing, mut read) = (self.rows.max(1), 0);
        for (number, range) in self.ranges.iter_mut().enumerate() {
            let mut rows = sorted.scan(&range.from, Some(&range.to), !self.is_ascending)?;
            loop {
                if missing.saturating_add(read) as u64 > most {
                    return Ok(None);
                }
                let at_once = missing.max(read / 2).min(ROWS_AT_ONCE);
                let Some(rows) = rows.next_rows(at_once)? else { break };
                let batch = types.decode(&rows, &self.places)?;
                read += batch.num_rows();
                // Whatever is wrong with the filter, the query itself will say.
                let passes = self.filter.evaluate(&batch);
                let passes = passes.and_then(|passes| passes.into_array(batch.num_rows())).ok();
                let Some(passes) = passes.as_ref().and_then(|it| it.as_boolean_opt()) else {
                    return Ok(None);
                };
                let mut passing = passes.iter().enumerate().filter(|(_, it)| *it == Some(true));
                let Some((last, _)) = passing.nth(missing - 1) else {
                    missing -= passes.true_count();
                    continue;
                };
                each_key(&batch.slice(last, 1).columns()[..self.key_width], &mut |key| {
                    if self.is_ascending {
                        range.to = after(key)
                    } else {
                        range.from = key.to_vec()
                    }
                });
                self.ranges.truncate(number + 1);
                return Ok(Some(self.ranges));
            }
        }
        Ok(Some(self.ranges))
    }
}
