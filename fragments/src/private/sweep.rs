//! Finds the files of a vault that no dataset commits to.
//!
//! Such a file may hold the only salts of a dataset that is in another store, or is yet to be
//! restored to this one. So it is reported, and never destroyed unasked.

use std::collections::HashSet;

use cullet_store::GcReport;
use serde::Serialize;

use super::Vault;
use super::file::Trailer;
use super::folder::WHOLE;
use super::ledger::Record;
use crate::block::Time;
use crate::error::{Error, ErrorKind, Result};
use crate::head::{DATASETS, Entry, Root};
use crate::write::{REMOVED, Removal};

/// A file of the vault that no dataset of this store commits to.
#[derive(Clone, Debug, Serialize)]
pub struct Stray {
    /// Its name in the vault.
    pub file: String,
    /// Its size.
    pub bytes: u64,
    /// What its dataset was called when it was added, if the file can be read.
    pub dataset: Option<String>,
    /// Its label, if the file can be read.
    pub label: Option<String>,
}

/// The outcome of a sweep.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Swept {
    /// The files that were destroyed.
    pub destroyed: Vec<Stray>,
    /// Those that are left.
    pub strays: Vec<Stray>,
}

impl Vault {
    /// The records of every dataset, each with the time from which its removal is final.
    fn records(&self) -> Result<Vec<(Record, Option<Time>)>> {
        let (io, mut records) = (self.repository.io(), Vec::new());
        // One listing, so that a dataset which is being removed or renamed is seen once.
        for (name, value) in self.repository.store().roots("")? {
            let (root, until) = if name.starts_with(REMOVED) {
                Removal::decode(&name, &value).map(|Removal(root, until)| (root, Some(until)))?
            } else if name.starts_with(DATASETS) {
                (Root::named(&name, Some(&value))?, None)
            } else {
                continue;
            };
            let found = Entry::open(io, root).and_then(|entry| Record::all(io, &entry.view));
            match found {
                // Removing a damaged dataset is the way to be rid of it.
                Err(error) if error.kind() == ErrorKind::Damaged && is_past(until) => {}
                found => records.extend(found?.into_iter().map(|record| (record, until))),
            }
        }
        Ok(records)
    }

    /// The files that no record needs. A removal that is past its time needs none if `is_final`.
    fn unclaimed(&self, is_final: bool) -> Result<Vec<Stray>> {
        let names = self.folder.names(WHOLE)?;
        let records = self.records()?.into_iter().filter(|it| !(is_final && is_past(it.1)));
        let claimed: HashSet<_> = records.map(|(record, _)| record.file_name()).collect();
        let mut strays = Vec::new();
        for file in names.into_iter().filter(|name| !claimed.contains(name)) {
            let Some(handle) = self.folder.find(&file)? else { continue };
            let names = Trailer::read(&handle).map(|(it, _)| (it.name, it.heading.label));
            let (dataset, label) = names.ok().unzip();
            strays.push(Stray { file, bytes: handle.size()?, dataset, label });
        }
        Ok(strays)
    }

    /// Ends interrupted adds and erasures, and finds the files that no dataset of this store commits
    /// to. It destroys those only if asked.
    pub fn sweep(&self, destroy: bool) -> Result<Swept> {
        self.folder.discard_abandoned()?;
        if self.folder.names(WHOLE)?.is_empty() {
            return Ok(Swept::default());
        }
        for (record, _) in self.records()?.iter().filter(|(record, _)| !record.notes.is_empty()) {
            match self.settle(record) {
                // `list` reports it, and it must not keep the other files from being swept.
                Ok(_) | Err(Error::DamagedVault { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let suspects = self.unclaimed(false)?;
        if suspects.is_empty() {
            return Ok(Swept::default());
        }
        // An add that has named its file holds the lock until it has committed.
        let _lock = self.folder.lock()?;
        if destroy {
            // One that was killed may have left a commit that only the next writer brings to light.
            let store = self.repository.store();
            store.commit(&store.stage(), |_| Ok::<_, Error>(()))?;
        }
        let is_doomed = |stray: &Stray| destroy && suspects.iter().any(|it| it.file == stray.file);
        let (destroyed, strays): (Vec<_>, _) =
            self.unclaimed(false)?.into_iter().partition(is_doomed);
        destroyed.iter().try_for_each(|stray| self.folder.destroy(&stray.file))?;
        Ok(Swept { destroyed, strays })
    }

    /// [`Repository::gc`](crate::Repository::gc), and the files that are strays after it.
    pub fn gc(&self, dry_run: bool) -> Result<(GcReport, Vec<Stray>)> {
        let report = self.repository.gc(dry_run)?;
        let strays = match dry_run {
            false => self.sweep(false)?.strays,
            true if self.folder.names(WHOLE)?.is_empty() => Vec::new(),
            true => self.unclaimed(true)?,
        };
        Ok((report, strays))
    }

    /// Refuses a folder that no `add` has made a vault, so that a mistyped path is not found clean.
    pub fn require_made(&self) -> Result<()> {
        match self.folder.is_made()? || !self.folder.names(WHOLE)?.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::NotFound(format!("there is no vault at {}", self.path().display())))
            }
        }
    }
}

fn is_past(until: Option<Time>) -> bool {
    until.is_some_and(|until| until <= Time::now())
}
