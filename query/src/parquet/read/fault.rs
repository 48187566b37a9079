//! Why a file is refused, even when the `parquet` crate says so by panicking.

use std::{fmt, io};

use cullet_fragments::rows::InputError;
use cullet_fragments::schema::quoted;
use parquet::errors::ParquetError;

use crate::panics::unless_it_panics;

pub(crate) enum Fault {
    /// `row` counts from 1.
    Refused {
        row: Option<u64>,
        column: Option<String>,
        cause: String,
    },
    Io(io::Error),
}

impl Fault {
    pub fn refused(column: Option<&str>, cause: impl Into<String>) -> Fault {
        Fault::Refused { row: None, column: column.map(str::to_owned), cause: cause.into() }
    }

    pub fn damaged(detail: impl fmt::Display) -> Fault {
        let detail = quoted(detail.to_string().trim_start_matches("Parquet error: "));
        Fault::refused(None, format!("the file is damaged or cut short ({detail}); get it again"))
    }

    pub fn of(self, name: &str) -> InputError {
        match self {
            Fault::Io(error) => InputError::unreadable(name, error),
            Fault::Refused { row: Some(row), column, cause } => {
                InputError::refused(name, row, column.as_deref(), cause)
            }
            Fault::Refused { column, cause, .. } => {
                InputError::refused_whole(name, column.as_deref(), cause)
            }
        }
    }
}

impl From<io::Error> for Fault {
    /// Decompressors report bad data as I/O errors too, but not with the system's codes.
    fn from(error: io::Error) -> Self {
        if error.raw_os_error().is_some() { Fault::Io(error) } else { Fault::damaged(error) }
    }
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(inner) => {
                inner.downcast::<io::Error>().map_or_else(Fault::damaged, |error| (*error).into())
            }
            error => Fault::damaged(error),
        }
    }
}

/// Calls the file damaged unless the claim `holds`.
pub(crate) fn require(holds: bool, detail: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::damaged(detail)) }
}

/// Runs `decode`, and turns a panic in it into a refusal that prints nothing.
pub(crate) fn contained<T>(decode: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    unless_it_panics(decode)
        .unwrap_or_else(|| Err(Fault::damaged("its parts contradict each other")))
}
