//! What can go wrong: an event is refused, or the store fails.

use cullet_fragments::ErrorKind;

use crate::Refusal;

/// The result of a pipeline's operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pipeline's operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The event is at fault, and nothing of it is stored.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The tables cannot be read or written.
    #[error(transparent)]
    Dataset(#[from] cullet_fragments::Error),
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Error::Refused(_) => ErrorKind::BadInput,
            Error::Dataset(error) => error.kind(),
        }
    }
}

impl From<Error> for cullet_fragments::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => cullet_fragments::Error::Refused(refusal.to_string()),
            Error::Dataset(error) => error,
        }
    }
}
