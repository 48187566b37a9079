//! Turns errors into a message and an exit status.

use std::io;
use std::process::ExitCode;

use cullet_fragments::{Error, ErrorKind};

use crate::print::notice;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The way out of damage that no import heals.
pub const SALVAGE: &str = "restore the file from a backup, or run `cullet fsck --salvage NEW_STORE` \
                           to copy all that can be read into a new store";

pub enum Failure {
    /// Refused or failed, with nothing changed.
    Refused(String),
    /// Damaged or forged data was found.
    Damaged(String),
    /// Whoever was reading our output has seen enough.
    ClosedPipe,
}

impl Failure {
    pub fn io(action: &str, error: &io::Error) -> Self {
        Failure::Refused(format!("cannot {action}: {error}"))
    }

    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Failure::ClosedPipe => return ExitCode::SUCCESS,
            Failure::Refused(message) => (message, 1),
            Failure::Damaged(message) => (message, 3),
        };
        notice(format_args!("error: {message}"));
        ExitCode::from(status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                Failure::ClosedPipe
            }
            Error::Store(cullet_store::Error::NoStore { .. }) => Failure::Refused(format!(
                "{error}; `cullet init` or `cullet create` makes one, and --store names one"
            )),
            Error::Store(cullet_store::Error::InvalidCar { offset: 0, .. }) => {
                Failure::Refused(format!("{error}; `cullet create` imports a table"))
            }
            Error::Store(cause) if error.kind() == ErrorKind::Damaged => {
                use cullet_store::Error::{Damaged, DamagedFile, Missing, MissingFile};
                Failure::Damaged(match cause.origin() {
                    Damaged { .. } | Missing { .. } => format!(
                        "{error}; `cullet fsck` lists all damage, and importing a good copy heals a block"
                    ),
                    DamagedFile { .. } | MissingFile { .. } => format!("{error}; {SALVAGE}"),
                    _ => error.to_string(),
                })
            }
            _ if error.kind() == ErrorKind::Damaged => Failure::Damaged(error.to_string()),
            _ => Failure::Refused(error.to_string()),
        }
    }
}

/// From a command on single blocks, where one that is not held is no sign of damage.
impl From<cullet_store::Error> for Failure {
    fn from(error: cullet_store::Error) -> Self {
        match error {
            cullet_store::Error::Missing { .. } => Failure::Refused(error.to_string()),
            error => Error::from(error).into(),
        }
    }
}

/// From writing to standard output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Error::Output(error).into()
    }
}
