//! Names a result's columns as the query spells them: `avg(km)`, and not `avg(rivers.km)`.

use std::collections::HashSet;

use arrow_schema::Fields;
use datafusion::sql::sqlparser::ast::{Expr, Ident, OrderByKind, SelectItem, SetExpr, Statement};

/// The titles before the first wildcard and, from the end, after the last. A column that is only
/// named has none, and keeps its own spelling.
#[derive(Default)]
pub(super) struct Titles {
    first: Vec<Option<String>>,
    last: Vec<Option<String>>,
}

fn outermost(body: &mut SetExpr) -> Option<&mut [SelectItem]> {
    match body {
        SetExpr::Select(select) => Some(&mut select.projection),
        SetExpr::Query(query) => outermost(&mut query.body),
        SetExpr::SetOperation { left, .. } => outermost(left),
        _ => None,
    }
}

/// `name`, with a number after it if it is among `taken`.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut candidate = name.to_owned();
    for number in 1.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}

impl Titles {
    /// It also gives each expression an alias, since DataFusion refuses two that it would name
    /// alike, such as `km` and `CAST(km AS text)`.
    pub fn take(statement: &mut Statement) -> Titles {
        let Statement::Query(query) = statement else { return Titles::default() };
        let items = outermost(&mut query.body).unwrap_or_default();
        let keys = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => keys.as_mut_slice(),
            _ => &mut [],
        };
        let is_wildcard = |item: &SelectItem| {
            matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
        };
        let (first, last) =
            (items.iter().position(is_wildcard), items.iter().rposition(is_wildcard));
        let has_all = items.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
        let (mut taken, mut titles) = (HashSet::new(), Vec::new());
        for item in items {
            titles.push(match item {
                SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
                SelectItem::UnnamedExpr(expr) => {
                    let column = match &*expr {
                        Expr::Identifier(name) => Some(name),
                        Expr::CompoundIdentifier(parts) => parts.last(),
                        _ => None,
                    };
                    let text = expr.to_string();
                    if column.is_some() && !has_all && taken.insert(text.clone()) {
                        None
                    } else {
                        let title = column.map_or(text, |name| name.value.clone());
                        // The brackets keep it apart from the names of columns.
                        let alias = unique(&format!("({title})"), &mut taken);
                        let alias = Ident::with_quote('"', alias);
                        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                        Some(title)
                    }
                }
                _ => None,
            });
            // After DISTINCT, DataFusion finds a key of the order only by its alias.
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && !matches!(expr, Expr::Value(_) | Expr::Identifier(_))
            {
                let same = keys.iter_mut().filter(|key| key.expr == *expr);
                same.for_each(|key| key.expr = Expr::Identifier(alias.clone()));
            }
        }
        let last = last.map(|last| titles.drain(last + 1..).rev().collect()).unwrap_or_default();
        titles.truncate(first.unwrap_or(usize::MAX));
        Titles { first: titles, last }
    }

    /// A distinct name for each field.
    pub fn of(&self, fields: &Fields) -> Vec<String> {
        let mut taken = HashSet::new();
        let name = |(place, field): (usize, &arrow_schema::FieldRef)| {
            let title = self.first.get(place).or_else(|| self.last.get(fields.len() - 1 - place));
            unique(title.and_then(Option::as_ref).unwrap_or(field.name()), &mut taken)
        };
        fields.iter().enumerate().map(name).collect()
    }
}
