//! Parses a query, and refuses whatever does more than read.

use std::any::TypeId;
use std::ops::ControlFlow;

use cullet_fragments::schema::Storage;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{
    self, CastKind, DataType, ExactNumberInfo, Expr, Value, visit_expressions,
    visit_expressions_mut, visit_relations,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::error::refused;
use super::{MAX_QUERY_BYTES, SqlError};

/// A chain of operators is as deep as it is long, and the parser does not count that as nesting.
const MAX_OPERATORS: usize = 4000;
const MAX_TABLES: usize = 256;

/// DataFusion's dialect, except that `a->>'b' = 'c'` is a comparison, as in PostgreSQL.
#[derive(Debug)]
pub(crate) struct Sql;

macro_rules! supported {
    ($($feature:ident),* $(,)?) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Sql {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || "_$@".contains(character)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::PgOther => GenericDialect.prec_value(Precedence::AtTz) + 1,
            other => GenericDialect.prec_value(other),
        }
    }

    /// The usual parser takes all of `b AND c` for the operand in `a IS DISTINCT FROM b AND c`.
    fn parse_infix(
        &self,
        parser: &mut Parser<'_>,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let comparison = match () {
            () if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            () if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            () => return None,
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| comparison(left.clone().into(), right.into())),
        )
    }

    supported!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_explain_with_utility_options,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_nested_comments,
        supports_numeric_literal_underscores,
        supports_parens_around_table_factor,
        supports_projection_trailing_commas,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_unicode_string_literal,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );
}

/// The one statement in `sql`.
pub(crate) fn parse(sql: &str) -> Result<Statement, SqlError> {
    if sql.len() > MAX_QUERY_BYTES {
        let limit = MAX_QUERY_BYTES >> 10;
        return refused(format!("the query is over the limit of {limit} KiB; join to a dataset"));
    }
    let mut tokens =
        Tokenizer::new(&Sql, sql).tokenize_with_location().map_err(ParserError::from)?;
    let mark = Token::Placeholder("?".to_owned());
    for (unnumbered, number) in tokens.iter_mut().filter(|it| it.token == mark).zip(1..) {
        unnumbered.token = Token::Placeholder(format!("${number}"));
    }
    let may_chain = |token: &Token| match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) => false,
        other => !matches!(other, Token::Comma | Token::LParen | Token::RParen),
    };
    if tokens.iter().filter(|it| may_chain(&it.token)).count() > MAX_OPERATORS {
        return refused(format!(
            "the query has more than {MAX_OPERATORS} operators and keywords; use IN, or a join"
        ));
    }
    if tokens.iter().any(|it| it.token == Token::Caret) {
        return refused("^ is a power in some dialects and XOR in others; use power(a, b)");
    }
    let mut all = DFParserBuilder::new(tokens).with_dialect(&Sql).build()?.parse_statements()?;
    match (all.pop_front(), all.is_empty()) {
        (Some(statement), true) => Ok(statement),
        (Some(_), false) => refused("there are several statements; give one at a time"),
        (None, _) => refused("the query is empty; try SELECT * FROM NAME LIMIT 10"),
    }
}

pub(crate) fn read_only() -> SqlError {
    let reason = "SQL only reads datasets: use SELECT, EXPLAIN or DESCRIBE; `cullet list` names \
                  them, and `cullet derive` keeps a result as one";
    SqlError::Query(reason.to_owned())
}

/// The part of `statement` that reads, if it does nothing else.
pub(crate) fn reading(statement: &mut Statement) -> Result<&mut ast::Statement, SqlError> {
    let inner = match statement {
        Statement::Explain(explain) => return reading(&mut explain.statement),
        Statement::Statement(inner) => &mut **inner,
        _ => return Err(read_only()),
    };
    match inner {
        ast::Statement::Query(_) | ast::Statement::ExplainTable { .. } => {}
        ast::Statement::Explain { statement, .. }
            if matches!(**statement, ast::Statement::Query(_)) => {}
        _ => return Err(read_only()),
    }
    let mut tables = 0..MAX_TABLES;
    let count = |_: &_| tables.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    match visit_relations(&*inner, count) {
        ControlFlow::Continue(()) => Ok(inner),
        ControlFlow::Break(()) => refused(format!("the query has more than {MAX_TABLES} tables")),
    }
}

/// Refuses what can give another answer on the same rows.
pub(crate) fn require_repeatable(
    statement: &Statement,
    session: &SessionState,
) -> Result<(), SqlError> {
    let query = match statement {
        Statement::Statement(inner) if matches!(**inner, ast::Statement::Query(_)) => inner,
        _ => return refused("only the result of a SELECT can be repeated"),
    };
    let varying = visit_expressions(query, |expr| {
        let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let name = call.name.0.last().and_then(|part| part.as_ident());
        let name = name.map(|name| name.value.to_lowercase()).unwrap_or_default();
        match session.scalar_functions().get(&name).map(|it| it.signature().volatility) {
            Some(Volatility::Stable | Volatility::Volatile) => ControlFlow::Break(name),
            // It names the machine's system and processor.
            _ if name == "version" => ControlFlow::Break(name),
            _ => ControlFlow::Continue(()),
        }
    });
    varying.break_value().map_or(Ok(()), |name| {
        refused(format!("{name}() varies from run to run, so it cannot be repeated; give a value"))
    })
}

/// Refuses more values than there are parameters, since the rest would be ignored.
pub(crate) fn require_places(statement: &ast::Statement, values: usize) -> Result<(), SqlError> {
    let mut places = 0;
    let _ = visit_expressions(statement, |expr| {
        if let Expr::Value(literal) = expr
            && let Value::Placeholder(name) = &literal.value
        {
            places = name.trim_start_matches('$').parse().unwrap_or(0).max(places);
        }
        ControlFlow::<()>::Continue(())
    });
    if values > places {
        return refused(format!(
            "there are too many parameters: the query takes {places}, and was given {values}"
        ));
    }
    Ok(())
}

/// Makes a decimal of each number that DataFusion would round to a float, as a column of it is.
pub(crate) fn keep_digits(statement: &mut ast::Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::Value(literal) = expr
            && let Value::Number(number, _) = &literal.value
            && let Some(data_type) = decimal_type(number)
        {
            let text = Box::new(Expr::value(Value::SingleQuotedString(number.clone())));
            let kind = CastKind::Cast;
            *expr = Expr::Cast { kind, expr: text, data_type, array: false, format: None };
        }
        ControlFlow::<()>::Continue(())
    });
}

fn decimal_type(number: &str) -> Option<DataType> {
    let holds = |storage: Storage| storage.read(number.as_bytes(), &mut Vec::new()).is_ok();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_kept = if fraction.is_empty() { Storage::Uint(64) } else { Storage::Float64 };
    let digits = u8::try_from(whole.len() + fraction.len()).ok().filter(|digits| *digits <= 38)?;
    let info = ExactNumberInfo::PrecisionAndScale(digits.into(), fraction.len() as i64);
    let is_plain = !number.contains(['e', 'E']);
    (is_plain && !holds(is_kept) && holds(Storage::Decimal(digits, fraction.len() as u8)))
        .then_some(DataType::Decimal(info))
}
