//! A view's condition: what it may say, the queries that it covers, and the view as a table.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::thread;

use arrow_array::{BooleanArray, RecordBatch};
use cullet_fragments::index::{Definition, Kind};
use cullet_fragments::{Error, Result, State};
use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::common::cast::as_boolean_array;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    EmptyRelation, Expr, Filter, LogicalPlan, LogicalPlanBuilder, ident,
};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, visit_expressions};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::spans::Reader;
use crate::sql::error::refused;
use crate::sql::names::Names;
use crate::sql::statement::{self, Sql};
use crate::sql::table::Table;
use crate::sql::{SqlError, Types, guards, session};

/// A condition is walked by recursion, and can be as deep as it is long.
const MAX_TERMS: usize = 128;
const STACK_BYTES: usize = 64 << 20;

/// Every condition is read in one session, which has functions and no tables.
fn session() -> Result<&'static SessionState, SqlError> {
    static SESSION: OnceLock<SessionState> = OnceLock::new();
    match SESSION.get() {
        Some(session) => Ok(session),
        None => Ok(session::new(Arc::default()).map(|new| SESSION.get_or_init(|| new))?),
    }
}

/// Refuses all but one expression of a bounded length.
fn require_one_expression(text: &str) -> Result<(), SqlError> {
    let tokens =
        Tokenizer::new(&Sql, text).tokenize().map_err(|it| SqlError::Query(it.to_string()))?;
    let is_term = |token: &&Token| {
        use Token::{Comma, Number, SingleQuotedString, Whitespace};
        !matches!(token, Whitespace(_) | Comma | Number(..) | SingleQuotedString(_))
    };
    if tokens.iter().filter(is_term).count() > MAX_TERMS {
        return refused(format!("it has more than {MAX_TERMS} names and operators; use IN"));
    }
    let mut parser = Parser::new(&Sql).with_tokens(tokens);
    let expr = parser.parse_expr()?;
    parser.expect_token(&Token::EOF)?;
    let outside = visit_expressions(&expr, |expr| match expr {
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    outside.continue_value().map_or_else(|| refused("it may look only at the row itself"), Ok)
}

/// `text` as the `WHERE` of a query would be read.
fn written(text: &str, schema: &DFSchema) -> Result<Expr, SqlError> {
    require_one_expression(text)?;
    let mut query = statement::parse(&format!("SELECT 1 FROM t WHERE {text}"))?;
    statement::require_repeatable(&query, session()?)?;
    let query = statement::reading(&mut query)?;
    let mut names = Names::of_tables(query);
    names.add_columns("t", schema.fields().iter().map(|field| field.name().as_str()));
    names.respell_columns(query);
    statement::keep_digits(query);
    let ast::Statement::Query(query) = query else { return Err(statement::read_only()) };
    let expr = query.body.as_select().and_then(|select| select.selection.clone());
    let expr = ExprWithAlias { expr: expr.ok_or_else(statement::read_only)?, alias: None };
    Ok(session()?.create_logical_expr_from_sql_expr(expr, schema)?)
}

/// The condition of a view, for columns of certain types.
pub(super) struct Condition {
    written: Expr,
    /// As it would reach a table from a query.
    simplified: Expr,
}

/// What judges rows that have just the columns at `places`.
pub(super) struct Test {
    pub places: Vec<usize>,
    expr: Arc<dyn PhysicalExpr>,
}

fn unusable(error: impl Into<SqlError>) -> Error {
    Error::Refused(format!("the view's condition cannot be used: {}", error.into()))
}

impl Condition {
    pub fn parse(text: &str, types: &Types) -> Result<Condition> {
        let parsed = || {
            let (session, schema) = (session()?, Arc::new(DFSchema::try_from(types.schema())?));
            let written = written(text, &schema)?;
            let rows = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
            let plan = LogicalPlan::Filter(Filter::try_new(written.clone(), rows.into())?);
            let plan =
                session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {})?;
            let simplifier = Optimizer::with_rules(vec![Arc::new(SimplifyExpressions::new())]);
            match simplifier.optimize(plan, session, |_, _| {})? {
                LogicalPlan::Filter(filter) => {
                    Ok(Condition { written, simplified: filter.predicate })
                }
                _ => refused("it is no condition"),
            }
        };
        parsed().map_err(unusable)
    }

    fn test(&self, types: &Types) -> Result<Test> {
        let test = || -> Result<Test, SqlError> {
            let (schema, read) = (types.schema(), self.written.column_refs());
            let places = read.iter().map(|column| schema.index_of(&column.name));
            let mut places = places.collect::<Result<Vec<_>, _>>()?;
            places.sort_unstable();
            let schema = DFSchema::try_from(schema.project(&places)?)?;
            let expr = session()?.create_physical_expr(self.simplified.clone(), &schema)?;
            Ok(Test { places, expr: guards::lenient(expr)? })
        };
        test().map_err(unusable)
    }

    /// Whether every row that passes all of `filters` is sure to meet it: each of its clauses is
    /// one of them, or allows one column at least the values that they do.
    pub fn follows_from(&self, filters: &[Expr], types: &Types) -> bool {
        let bare = |expr: &Expr| expr.clone().unalias_nested().data;
        let (asked, schema) = (filters.iter().map(bare).collect::<Vec<_>>(), types.schema());
        let is_wider = |clause: &Expr| {
            let column = schema.field_with_name(&clause.column_refs().iter().next()?.name).ok()?;
            let held = Reader { column, is_exact: true }.all([clause])?;
            let wanted = Reader { column, is_exact: false }.all(filters)?;
            Some(wanted.iter().all(|wanted| held.iter().any(|held| held.holds(wanted))))
        };
        let mut clauses = split_conjunction(&self.simplified).into_iter();
        clauses.all(|clause| asked.contains(&bare(clause)) || is_wider(clause) == Some(true))
    }
}

impl Test {
    pub fn run(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let passes = self.expr.evaluate(rows).and_then(|it| it.into_array(rows.num_rows()));
        passes.and_then(|passes| as_boolean_array(&passes).cloned()).map_err(unusable)
    }
}

/// The view of `state` with this name, in this case or else in another.
pub(crate) fn named(state: &State, name: &str) -> Result<Option<Definition>> {
    let mut views = state.indexes()?;
    views.retain(|it| it.definition().kind == Kind::View && it.name().eq_ignore_ascii_case(name));
    let only = views.first().filter(|_| views.len() == 1);
    Ok(views.iter().find(|it| it.name() == name).or(only).map(|view| view.definition().clone()))
}

/// Gives `work` the test of the condition `text`, on a thread whose stack is deep enough for it.
/// Only a query's own threads have one already.
pub(super) fn with_test<T: Send>(
    text: &str,
    types: &Types,
    work: impl FnOnce(Test) -> Result<T> + Send,
) -> Result<T> {
    thread::scope(|scope| {
        let run = || work(Condition::parse(text, types)?.test(types)?);
        let started = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run);
        let started = started.map_err(|it| Error::Refused(format!("cannot start a thread: {it}")));
        started?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A view as the query that it stands for. Its parts then serve that query like any other.
pub(crate) fn as_table(table: Table, view: &Definition) -> Result<Arc<dyn TableProvider>> {
    let condition = view.filter.as_ref().map(|text| Condition::parse(text, &table.types));
    let (condition, columns) =
        (condition.transpose()?, super::typed::named(&table.types, &view.columns)?);
    let name = table.state.name().unwrap_or("dataset").to_owned();
    let plan = || {
        let name = datafusion::common::TableReference::bare(name);
        let mut plan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?;
        if let Some(condition) = condition {
            plan = plan.filter(condition.written)?;
        }
        plan.project(columns.iter().map(|column| ident(&column.name)))?.build()
    };
    Ok(Arc::new(ViewTable::new(plan().map_err(unusable)?, None)))
}
