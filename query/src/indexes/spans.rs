//! The values that a filter leaves to one column, as spans of sort keys.

use arrow_schema::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};

use super::sorted::key::{Encoder, NULL, VALUE, after, write_escaped};

/// The keys from `from` up to but not including `to`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub from: Vec<u8>,
    pub to: Vec<u8>,
    /// Whether it is the keys that start with `from`, which is whole values.
    pub is_point: bool,
}

impl Span {
    pub fn between(from: &[u8], to: &[u8]) -> Span {
        Span { from: from.to_vec(), to: to.to_vec(), is_point: false }
    }

    pub fn point(key: &[u8]) -> Span {
        Span { from: key.to_vec(), to: after(key), is_point: true }
    }

    /// Every value but null.
    pub fn values() -> Span {
        Span::between(&[VALUE], &[NULL])
    }

    /// This span of the next column, among the keys that start with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> Span {
        let (from, to) = ([prefix, &self.from].concat(), [prefix, &self.to].concat());
        Span { from, to, is_point: self.is_point }
    }

    pub fn holds(&self, other: &Span) -> bool {
        self.from <= other.from && other.to <= self.to
    }
}

/// What both have. Each is in order, with no overlaps.
pub(super) fn intersection(mut a: &[Span], mut b: &[Span]) -> Vec<Span> {
    let mut both = Vec::new();
    while let ([x, ..], [y, ..]) = (a, b) {
        let (from, to) = ((&x.from).max(&y.from), (&x.to).min(&y.to));
        if from < to {
            both.push(Span { is_point: x.is_point || y.is_point, ..Span::between(from, to) });
        }
        if x.to <= y.to { a = &a[1..] } else { b = &b[1..] }
    }
    both
}

/// The same keys in order, with no overlaps.
pub(super) fn union(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| span.from < span.to);
    spans.sort();
    spans.dedup_by(|next, kept| {
        let overlaps = next.from < kept.to;
        if overlaps && next != kept {
            *kept = Span::between(&kept.from, (&kept.to).max(&next.to));
        }
        overlaps
    });
    spans
}

/// Reads filters as conditions on one column.
pub(super) struct Reader<'a> {
    pub column: &'a Field,
    /// Whether every value in the spans must pass. Otherwise they may hold others too.
    pub is_exact: bool,
}

impl Reader<'_> {
    /// The spans that hold every value that passes all the filters, if they say anything of it.
    pub fn all<'e>(&self, filters: impl IntoIterator<Item = &'e Expr>) -> Option<Vec<Span>> {
        let each: Vec<_> = filters.into_iter().map(|filter| self.spans(filter)).collect();
        if self.is_exact && each.contains(&None) {
            return None;
        }
        each.into_iter().flatten().reduce(|a, b| intersection(&a, &b))
    }

    fn is_column(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Column(column) if column.name == *self.column.name())
    }

    fn spans(&self, filter: &Expr) -> Option<Vec<Span>> {
        use datafusion::logical_expr::utils::{split_binary, split_conjunction};
        let any = |each: Option<Vec<Vec<Span>>>| Some(union(each?.concat()));
        let truth = |value: bool| Some(vec![Span::point(&[VALUE, value.into()])]);
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.all(split_conjunction(filter)),
                Operator::Or => {
                    any(split_binary(filter, *op).into_iter().map(|it| self.spans(it)).collect())
                }
                _ if self.is_column(left) => self.compared(*op, right),
                _ if self.is_column(right) => self.compared(op.swap()?, left),
                _ => None,
            },
            Expr::InList(within) if !within.negated && self.is_column(&within.expr) => {
                any(within.list.iter().map(|value| self.compared(Operator::Eq, value)).collect())
            }
            Expr::Like(like) if self.is_column(&like.expr) => self.starting(like),
            Expr::IsNull(expr) if self.is_column(expr) => Some(vec![Span::point(&[NULL])]),
            Expr::IsNotNull(expr) if self.is_column(expr) => Some(vec![Span::values()]),
            Expr::Not(expr) if self.is_column(expr) => truth(false),
            _ if self.is_column(filter) => truth(true),
            _ => None,
        }
    }

    fn compared(&self, op: Operator, with: &Expr) -> Option<Vec<Span>> {
        let kind = self.column.data_type();
        let value = with.as_literal().filter(|it| it.data_type() == *kind && !it.is_null())?;
        let key_of = |value: &ScalarValue| {
            let mut key = Vec::new();
            Encoder::new(&value.to_array().ok()?).write(0, &mut key);
            Some(key)
        };
        let key = key_of(value)?;
        // One key stands for both zeros, which a comparison may tell apart.
        let is_zero = kind.is_floating() && key == key_of(&ScalarValue::new_zero(kind).ok()?)?;
        let span = match op {
            _ if is_zero && self.is_exact => return None,
            Operator::Eq => Span::point(&key),
            Operator::Lt if !is_zero => Span::between(&[VALUE], &key),
            Operator::Gt if !is_zero => Span::between(&after(&key), &[NULL]),
            Operator::Lt | Operator::LtEq => Span::between(&[VALUE], &after(&key)),
            Operator::Gt | Operator::GtEq => Span::between(&key, &[NULL]),
            _ => return None,
        };
        Some(union(vec![span]))
    }

    /// The texts that start as a `LIKE` pattern does.
    fn starting(&self, like: &Like) -> Option<Vec<Span>> {
        let pattern = like.pattern.as_literal()?.try_as_str()??;
        let is_special = |it| matches!(it, '%' | '_' | '\\') || like.escape_char == Some(it);
        let (start, rest) = pattern.split_at(pattern.find(is_special).unwrap_or(pattern.len()));
        let is_plain = !like.negated && !like.case_insensitive;
        let is_enough = !self.is_exact || rest == "%" && like.escape_char.is_none();
        (is_plain && is_enough && *self.column.data_type() == DataType::Utf8View).then(|| {
            let mut key = vec![VALUE];
            write_escaped(start.as_bytes(), &mut key);
            vec![Span::between(&key, &after(&key))]
        })
    }
}
