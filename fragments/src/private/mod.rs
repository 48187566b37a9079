//! Data that a dataset vouches for and never holds.
//!
//! The rows and their salts lie in a [`Vault`], a folder apart from the blocks. The dataset gets a
//! signed fragment with a label and a salted Merkle root, and nothing else. `docs/private-data.md`
//! is the manual, and `docs/format.md` has the bytes.

mod compare;
mod disclosure;
mod file;
mod folder;
mod groups;
mod ledger;
mod merkle;
mod read;
mod sweep;
#[cfg(test)]
mod tests;
mod verify;
mod write;

use std::path::{Path, PathBuf};

use cullet_store::Cid;
use serde::Serialize;

pub use compare::Compared;
pub use disclosure::Disclosed;
pub(crate) use ledger::{last_fragment, list_until, lists};
pub use read::{Holding, Listed};
pub use sweep::{Stray, Swept};
pub(crate) use verify::{check_list, require_not_ahead};
pub use write::{Erase, MAX_ERASED_AT_ONCE, Recorded};

use self::file::VaultFile;
use self::folder::Folder;
use self::ledger::Record;
use crate::block::{Did, Time};
use crate::error::{Error, ErrorKind, Result};
use crate::report::as_text;
use crate::repository::Repository;
use crate::state::State;

/// All that anyone can learn of some private data from its dataset.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Commitment {
    /// Its name within the dataset.
    pub label: String,
    /// The salted Merkle root, in hex.
    pub root: String,
    /// The signed fragment that holds the root.
    #[serde(serialize_with = "as_text")]
    pub fragment: Cid,
    /// The version that it is bound to.
    #[serde(serialize_with = "as_text")]
    pub version: Cid,
    /// Who signed it.
    pub author: Did,
    /// When, by the author's word.
    #[serde(serialize_with = "Time::as_text")]
    pub created: Time,
    /// The author's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether all of the data is erased.
    pub erased: bool,
    /// The signed notes of erasure, oldest first.
    pub erasures: Vec<Erasure>,
}

/// A signed note that private data was destroyed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Erasure {
    /// The signed fragment.
    #[serde(serialize_with = "as_text")]
    pub fragment: Cid,
    /// The numbers of the rows; `None` for all of the data.
    pub rows: Option<Vec<u64>>,
    /// Who signed it.
    pub author: Did,
    /// When, by the author's word.
    #[serde(serialize_with = "Time::as_text")]
    pub created: Time,
    /// The author's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl State {
    /// The commitments that are bound to this version or an earlier one, oldest first, with every
    /// erasure since. No vault is read.
    pub fn commitments(&self) -> Result<Vec<Commitment>> {
        Ok(self.private_records()?.iter().map(Record::describe).collect())
    }

    fn private_records(&self) -> Result<Vec<Record>> {
        let mut records = Record::all(self.io(), &self.view)?;
        records.retain(|it| it.commitment.fragment.height <= self.view.height());
        Ok(records)
    }
}

/// The folder that holds a store's private data. Any number of processes may use it at once.
pub struct Vault {
    repository: Repository,
    folder: Folder,
}

impl Repository {
    /// The vault at `path`, or else the folder `vault` in the store's own. The first
    /// [`add`](Vault::add) makes it.
    pub fn vault(&self, path: Option<PathBuf>) -> Vault {
        let path = path.unwrap_or_else(|| self.store().path().join("vault"));
        Vault { repository: self.clone(), folder: Folder { disk: self.store().disk(), path } }
    }
}

impl Vault {
    /// Where the vault is.
    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    fn record(&self, name: &str, label: &str) -> Result<Record> {
        Record::named(self.repository.io(), &self.repository.entry(name)?.view, name, label)
    }

    /// The record's file, once every erasure that the record tells of has been carried out. A note
    /// is committed before any byte is destroyed, so this ends an erasure that was interrupted, and
    /// repeats one that a restored backup has undone.
    fn settle(&self, record: &Record) -> Result<Option<VaultFile>> {
        let name = record.file_name();
        let Some(handle) = self.folder.find(&name)? else { return Ok(None) };
        if record.is_erased() {
            let _lock = self.folder.lock()?;
            return self.folder.destroy(&name).map(|()| None);
        }
        let file = VaultFile::open(handle, record)?;
        let unapplied = file.unapplied(record);
        if !unapplied.is_empty() {
            let _lock = self.folder.lock()?;
            file.scrub(&self.folder.open_to_write(&name)?, unapplied)?;
        }
        Ok(Some(file))
    }

    fn not_held(&self, label: &str) -> Error {
        Error::NotFound(format!(
            "the vault {} does not hold {label:?}; name the vault that does with --vault or \
             CULLET_VAULT, or restore it from a backup",
            self.path().display()
        ))
    }

    /// Runs `read` on the data labelled `label`. Readers take no lock, so that one can feed another
    /// through a pipe, and so an erasure may overtake them.
    fn reading<T>(
        &self,
        name: &str,
        label: &str,
        read: impl FnOnce(&Record, &VaultFile) -> Result<T>,
    ) -> Result<T> {
        let record = self.record(name, label)?;
        let result = self.settle(&record).and_then(|file| match file {
            Some(file) => read(&record, &file),
            None if record.is_erased() => Err(Error::NotFound(format!(
                "all of {label:?} was erased; only its commitment is left"
            ))),
            None => Err(self.not_held(label)),
        });
        match result {
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && self.record(name, label)?.notes.len() != record.notes.len() =>
            {
                Err(Error::Conflict(format!(
                    "rows of {label:?} were erased while it was being read; run the command again"
                )))
            }
            result => result,
        }
    }
}
