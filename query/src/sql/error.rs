//! Why a query failed, in words for whoever wrote it.

use std::collections::HashSet;
use std::error::Error as _;
use std::time::Duration;

use arrow_schema::ArrowError;
use cullet_fragments::Error;
use cullet_fragments::schema::quoted;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use parking_lot::Mutex;

use super::wording::reworded;

/// An error may list every column of a wide table, or quote a long value.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Why a query failed.
#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    /// A dataset could not be found or read, or the result could not be written.
    #[error(transparent)]
    Data(#[from] Error),
    /// The query is wrong, is not allowed, or has no answer for these rows.
    #[error("{0}")]
    Query(String),
    /// It needs more than the memory pool has.
    #[error(
        "the query needs more memory than its limit allows; narrow it, or raise the limit ({0})"
    )]
    Memory(String),
    /// It ran past the time limit.
    #[error("the query was stopped at its time limit of {0:?}; narrow it, or raise the limit")]
    Time(Duration),
}

/// One of our errors on its way through DataFusion, which only lends it back.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Carried {
    message: String,
    error: Mutex<Option<Error>>,
}

pub(crate) fn refused<T>(reason: impl Into<String>) -> Result<T, SqlError> {
    Err(SqlError::Query(reason.into()))
}

/// `error` in a form that becomes [`SqlError::Data`] again.
pub(crate) fn external(error: Error) -> DataFusionError {
    let carried = Carried { message: error.to_string(), error: Mutex::new(Some(error)) };
    DataFusionError::External(Box::new(carried))
}

fn one_line(message: &str) -> String {
    let mut line = message.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if line.len() > MAX_MESSAGE_BYTES {
        line.truncate(line.floor_char_boundary(MAX_MESSAGE_BYTES));
        line.push_str("...");
    }
    line
}

fn no_such_column(wanted: &Column, known: &[Column]) -> String {
    let shown = |column: &Column| match (&wanted.relation, &column.relation) {
        (Some(_), Some(table)) => format!("{table}.{}", quoted(&column.name)),
        _ => quoted(&column.name),
    };
    let mut seen = HashSet::new();
    let known: Vec<_> = known.iter().map(shown).filter(|it| seen.insert(it.clone())).collect();
    let folded = shown(wanted).to_lowercase();
    let alike: Vec<_> = known.iter().filter(|it| it.to_lowercase() == folded).cloned().collect();
    if alike.len() > 1 {
        return format!("column {} is ambiguous; write {}", shown(wanted), alike.join(" or "));
    }
    format!(
        "there is no column {}; text goes in single quotes, and the columns here are {}",
        shown(wanted),
        if known.is_empty() { "none".to_owned() } else { known.join(", ") }
    )
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> SqlError {
        let root = error.find_root();
        let carried = root.source().and_then(|cause| cause.downcast_ref::<Carried>());
        if let Some(ours) = carried.and_then(|carried| carried.error.lock().take()) {
            return SqlError::Data(ours);
        }
        match root {
            DataFusionError::ResourcesExhausted(cause) => SqlError::Memory(one_line(cause)),
            DataFusionError::SQL(cause, _) => SqlError::from(ParserError::clone(cause)),
            DataFusionError::SchemaError(cause, _)
                if let SchemaError::FieldNotFound { field, valid_fields } = &**cause =>
            {
                SqlError::Query(one_line(&no_such_column(field, valid_fields)))
            }
            DataFusionError::IoError(cause) => {
                Error::Temporary(std::io::Error::new(cause.kind(), cause.to_string())).into()
            }
            other => SqlError::Query(one_line(&reworded(&other.message()))),
        }
    }
}

impl From<ParserError> for SqlError {
    fn from(error: ParserError) -> SqlError {
        SqlError::Query(match error {
            ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
                let advice = match cause.contains("found: - ") {
                    true => "; a name with a hyphen goes in double quotes",
                    false => "",
                };
                format!("the query is not valid SQL: {}{advice}", one_line(&cause))
            }
            ParserError::RecursionLimitExceeded => {
                "the query is nested too deeply; name its parts in a WITH clause".to_owned()
            }
        })
    }
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> SqlError {
        match error {
            ArrowError::IoError(_, cause) => Error::Output(cause).into(),
            other => DataFusionError::from(other).into(),
        }
    }
}

impl From<tokio::task::JoinError> for SqlError {
    fn from(error: tokio::task::JoinError) -> SqlError {
        SqlError::Query(format!(
            "the engine failed on this query: {}",
            one_line(&error.to_string())
        ))
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Error {
        match error {
            SqlError::Data(error) => error,
            other => Error::Refused(other.to_string()),
        }
    }
}
