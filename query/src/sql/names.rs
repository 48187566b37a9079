//! Lets a name without quotes be in any case, by respelling it before the query is planned.
//!
//! An exact spelling always wins, and a name that could mean two others is left as it is.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, Statement, TableAlias, TableFactor,
    VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::ceramic;

/// Where drivers, which name a table in three parts, are told that the datasets are.
pub(crate) const CATALOG: &str = "cullet";
pub(crate) const SCHEMA: &str = "public";

const GO_ON: ControlFlow<Infallible> = ControlFlow::Continue(());

/// Some names, by their lower case.
#[derive(Default)]
pub(super) struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    pub fn add(&mut self, name: &str) {
        let known = self.0.entry(name.to_lowercase()).or_default();
        if !known.iter().any(|known| known == name) {
            known.push(name.to_owned());
        }
    }

    /// The one name that is `name` in some case.
    pub fn only(&self, name: &str) -> Option<&str> {
        match self.0.get(&name.to_lowercase())?.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    fn respell(&self, name: &mut Ident) {
        if let (None, Some(known)) = (name.quote_style, self.only(&name.value)) {
            known.clone_into(&mut name.value);
        }
    }

    /// An alias that differs from a known name only in case is that name, as SQL has it.
    fn define(&mut self, alias: &mut Ident) {
        self.respell(alias);
        self.add(&alias.value);
    }
}

fn parts(name: &mut ObjectName) -> impl Iterator<Item = &mut Ident> {
    name.0.iter_mut().filter_map(|part| match part {
        ObjectNamePart::Identifier(part) => Some(part),
        ObjectNamePart::Function(_) => None,
    })
}

fn alias_of(table: &mut TableFactor) -> Option<&mut TableAlias> {
    match table {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::NestedJoin { alias, .. }
        | TableFactor::UNNEST { alias, .. } => alias.as_mut(),
        _ => None,
    }
}

/// The names in one statement.
#[derive(Default)]
pub(crate) struct Names {
    /// The parts of `WITH` clauses.
    parts: Spellings,
    /// What may stand before the dot in a column's name, and the tables that each stands for.
    qualifiers: Spellings,
    tables: Vec<(String, String)>,
    columns: Spellings,
    columns_by_qualifier: HashMap<String, Spellings>,
    /// The relations that are called with arguments, and so are no datasets.
    pub functions: HashSet<String>,
    /// It may read columns without naming them, as `*` and a natural join do.
    takes_any_column: bool,
    /// Every name in its expressions, in lower case.
    mentioned: HashSet<String>,
}

impl Names {
    /// Respells the names of tables, and notes them.
    pub fn of_tables(statement: &mut Statement) -> Names {
        let takes_any_column = !matches!(statement, Statement::Query(_));
        let mut names = Names { takes_any_column, ..Names::default() };
        let _ = statement.visit(&mut Tables(&mut names));
        names
    }

    /// Else it needs no more of a table than how many rows it has.
    pub fn may_need_columns(&self) -> bool {
        self.takes_any_column || !self.mentioned.is_empty()
    }

    /// Whether the statement could read a column of this name.
    pub fn may_read(&self, column: &str) -> bool {
        self.takes_any_column || self.mentioned.contains(&column.to_lowercase())
    }

    /// Notes the columns of the table that the statement calls `table`.
    pub fn add_columns<'c>(&mut self, table: &str, columns: impl Iterator<Item = &'c str>) {
        let qualifiers: Vec<_> = self.tables.iter().filter(|(_, name)| name == table).collect();
        for column in columns {
            self.columns.add(column);
            for (qualifier, _) in &qualifiers {
                self.columns_by_qualifier.entry(qualifier.clone()).or_default().add(column);
            }
        }
    }

    pub fn respell_columns(mut self, statement: &mut Statement) {
        let _ = statement.visit(&mut Aliases(&mut self.columns));
        let _ = statement.visit(&mut Columns(&self));
    }
}

struct Tables<'n>(&'n mut Names);

impl VisitorMut for Tables<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        for part in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            self.0.parts.define(&mut part.alias.name);
            self.0.takes_any_column |= !part.alias.columns.is_empty();
        }
        GO_ON
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let is_one = |item: &SelectItem| {
            matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
        };
        self.0.takes_any_column |= select.projection.is_empty()
            || !select.projection.iter().all(is_one)
            || select.from.iter().any(|from| !from.joins.is_empty());
        GO_ON
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        let parts = match &*expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts,
            _ => &[],
        };
        self.0.mentioned.extend(parts.iter().map(|part| part.value.to_lowercase()));
        GO_ON
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        let names = &mut *self.0;
        if let Some(alias) = alias_of(table) {
            names.qualifiers.define(&mut alias.name);
            names.takes_any_column |= !alias.columns.is_empty();
        }
        match table {
            TableFactor::NestedJoin { .. } => names.takes_any_column = true,
            TableFactor::Table { name, args: Some(_), .. } => {
                for part in parts(name) {
                    part.value.make_ascii_lowercase();
                    names.functions.insert(part.value.clone());
                }
            }
            TableFactor::Table { name, alias, .. } => {
                let last = parts(name).last().cloned();
                if let (Some(last), true, None) = (last, name.0.len() > 1, &alias) {
                    *alias =
                        Some(TableAlias { explicit: true, name: last, columns: vec![], at: None });
                }
                let name = names.respell_table(name);
                let qualifier = alias.as_ref().map_or(&name, |alias| &alias.name.value).clone();
                names.qualifiers.add(&qualifier);
                names.tables.push((qualifier, name));
            }
            _ => {}
        }
        GO_ON
    }

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Infallible> {
        if let Statement::ExplainTable { table_name, .. } = statement {
            self.0.respell_table(table_name);
        }
        GO_ON
    }
}

impl Names {
    /// There are no schemas, so the dots in `a.b` are part of a dataset's name.
    fn respell_table(&self, name: &mut ObjectName) -> String {
        parts(name).for_each(|part| self.parts.respell(part));
        let whole = match &parts(name).map(|part| part.value.as_str()).collect::<Vec<_>>()[..] {
            [CATALOG, SCHEMA, table] | [ceramic::CATALOG, ceramic::SCHEMA, table] => {
                (*table).to_owned()
            }
            [ceramic::SCHEMA, table] if ceramic::is_table(table) => (*table).to_owned(),
            all => all.join("."),
        };
        *name = vec![Ident::with_quote('"', &whole)].into();
        whole
    }
}

struct Aliases<'n>(&'n mut Spellings);

impl Aliases<'_> {
    fn define_columns(&mut self, alias: &mut TableAlias) {
        alias.columns.iter_mut().for_each(|column| self.0.define(&mut column.name));
    }
}

impl VisitorMut for Aliases<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let parts = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
        parts.for_each(|part| self.define_columns(&mut part.alias));
        GO_ON
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        alias_of(table).into_iter().for_each(|alias| self.define_columns(alias));
        GO_ON
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.0.define(alias);
            }
        }
        GO_ON
    }
}

struct Columns<'n>(&'n Names);

impl Columns<'_> {
    fn respell_wildcard(&self, options: &mut WildcardAdditionalOptions) {
        let excluded = options.opt_exclude.iter_mut().flat_map(|exclude| match exclude {
            ExcludeSelectItem::Single(name) => std::slice::from_mut(name),
            ExcludeSelectItem::Multiple(names) => names.as_mut_slice(),
        });
        let excepted = options.opt_except.iter_mut().flat_map(|except| {
            std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
        });
        let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
        let all =
            excluded.flat_map(parts).chain(excepted).chain(replaced.map(|it| &mut it.column_name));
        all.for_each(|name| self.0.columns.respell(name));
    }
}

impl VisitorMut for Columns<'_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        for item in &mut select.projection {
            match item {
                SelectItem::Wildcard(options) => self.respell_wildcard(options),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    parts(table).for_each(|part| self.0.qualifiers.respell(part));
                    self.respell_wildcard(options);
                }
                _ => {}
            }
        }
        for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
            if let Join(how) | Inner(how) | Left(how) | LeftOuter(how) | Right(how)
            | RightOuter(how) | FullOuter(how) = &mut join.join_operator
                && let JoinConstraint::Using(columns) = how
            {
                columns.iter_mut().flat_map(parts).for_each(|name| self.0.columns.respell(name));
            }
        }
        GO_ON
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(column) => self.0.columns.respell(column),
            Expr::CompoundIdentifier(parts) => {
                if let [table, column] = parts.as_mut_slice() {
                    self.0.qualifiers.respell(table);
                    let own = self.0.columns_by_qualifier.get(&table.value);
                    let own = own.filter(|own| own.only(&column.value).is_some());
                    own.unwrap_or(&self.0.columns).respell(column);
                }
            }
            _ => {}
        }
        GO_ON
    }
}
