//! What can go wrong, sorted by what the caller should do about it.

use std::io;

use cullet_store::Cid;
use cullet_store::parallel::Stopped;

use crate::bloklinx::RecordError;
use crate::rows::{ConvertError, InputError, XlsxError};
use crate::schema::SchemaError;

/// The result of a dataset operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a dataset operation failed. A failed write has changed nothing.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The block store failed, or lacks a block that a dataset needs.
    #[error(transparent)]
    Store(#[from] cullet_store::Error),
    /// The input cannot be read as rows.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The input cannot be read as Bloklinx records.
    #[error(transparent)]
    Record(#[from] RecordError),
    /// The rows cannot be written in the format that was asked for.
    #[error(transparent)]
    Convert(#[from] ConvertError),
    /// The JSON Schema cannot be used.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// A well-formed row breaks a rule of the dataset.
    #[error("{place}: {reason}")]
    BadRow {
        /// The input and line, or the row's number.
        place: String,
        /// The rule that it breaks.
        reason: String,
    },
    /// A record quotes a row that has changed since, or is gone.
    #[error("{place}: {reason}")]
    StaleRow {
        /// The input and line.
        place: String,
        /// What differs, and the row's present state.
        reason: String,
    },
    /// No such dataset, version, tag or row.
    #[error("{0}")]
    NotFound(String),
    /// The name is taken, or the dataset changed under a write that depended on it.
    #[error("{0}")]
    Conflict(String),
    /// The dataset is not in the state that the caller expected.
    #[error("the dataset's head is {found}, not {expected}; read it again before writing")]
    Unexpected {
        /// The head that the caller named.
        expected: Box<Cid>,
        /// The head that the dataset has.
        found: Box<Cid>,
    },
    /// The request makes no sense for this dataset, or passes a limit.
    #[error("{0}")]
    Refused(String),
    /// This store's key may not make this change.
    #[error("{0}")]
    NotAllowed(String),
    /// A block matches its hash, but says something that no honest writer would.
    #[error("block {cid} is not valid: {reason}")]
    Invalid {
        /// The block at fault.
        cid: Box<Cid>,
        /// The rule that it breaks.
        reason: String,
    },
    /// A file of the vault is not what its commitment says.
    #[error("the vault's file {} is damaged: {reason}; restore it from a backup", path.display())]
    DamagedVault {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong with it. It quotes no private data.
        reason: String,
    },
    /// A file that was given as a disclosure is not a whole one.
    #[error("this is not a valid disclosure: {0}")]
    BadDisclosure(String),
    /// What was shown is not what the reader trusts or remembers, or is no whole archive.
    #[error("{0}")]
    Untrusted(String),
    /// A block of a kind or format version that this release does not know.
    #[error("block {cid} is of type {tag:?}, which a newer Cullet wrote; upgrade to read it")]
    UnknownType {
        /// The block.
        cid: Box<Cid>,
        /// Its `type`.
        tag: String,
    },
    /// A remote cannot be reached, or has failed.
    #[error("{0}")]
    Remote(String),
    /// Writing to the caller's output failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    /// A temporary file failed.
    #[error("cannot use a temporary file: {0}; TMPDIR chooses the folder for them")]
    Temporary(io::Error),
}

/// The broad class of an [`Error`], from which exit and HTTP statuses follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input or request is wrong.
    BadInput,
    /// The thing named does not exist.
    NotFound,
    /// The request clashes with the dataset's present state.
    Conflict,
    /// The head that the caller expected is not the dataset's.
    Unexpected,
    /// The key lacks the authority.
    NotAllowed,
    /// Stored data is damaged, missing or forged.
    Damaged,
    /// The machine failed: a full disk, a closed pipe.
    Io,
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Error::Store(cullet_store::Error::Missing { .. })
            | Error::Invalid { .. }
            | Error::Untrusted(_) => ErrorKind::Damaged,
            Error::DamagedVault { .. } | Error::BadDisclosure(_) => ErrorKind::Damaged,
            // One of ours, which has come through a source of blocks.
            Error::Store(cullet_store::Error::References(cause)) => {
                cause.downcast_ref().map_or(ErrorKind::Io, Error::kind)
            }
            Error::Store(error) if error.is_damage() => ErrorKind::Damaged,
            Error::Input(error) if error.is_io() => ErrorKind::Io,
            Error::Store(_) | Error::Output(_) | Error::Temporary(_) | Error::Remote(_) => {
                ErrorKind::Io
            }
            Error::Input(_)
            | Error::Record(_)
            | Error::Convert(_)
            | Error::Schema(_)
            | Error::BadRow { .. }
            | Error::UnknownType { .. }
            | Error::Refused(_) => ErrorKind::BadInput,
            Error::NotFound(_) => ErrorKind::NotFound,
            Error::StaleRow { .. } | Error::Conflict(_) => ErrorKind::Conflict,
            Error::Unexpected { .. } => ErrorKind::Unexpected,
            Error::NotAllowed(_) => ErrorKind::NotAllowed,
        }
    }

    pub(crate) fn invalid(cid: &Cid, reason: impl Into<String>) -> Self {
        Error::Invalid { cid: Box::new(*cid), reason: reason.into() }
    }
}

impl From<XlsxError> for Error {
    fn from(error: XlsxError) -> Self {
        match error {
            XlsxError::Convert(error) => Error::Convert(error),
            XlsxError::Io(error) => Error::Output(error),
        }
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        Error::Store(stopped.into())
    }
}

/// Blames `cid` for `reason` unless the claim `holds`.
pub(crate) fn require(holds: bool, cid: &Cid, reason: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(cid, reason)) }
}
