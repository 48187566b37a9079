//! What a store keeps between transfers with one remote dataset: copies of its index, the part of
//! a cut pull that has arrived, and how far the remote had come. All of it may be deleted.

use std::fs;
use std::io;
use std::path::PathBuf;

use cullet_store::{Cid, Store};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::layout::{File, Manifest, Run, short_hash};
use super::site::Site;
use crate::error::{Error, Result};
use crate::head::Tags;
use crate::io::encode;
use crate::table::View;

const FOLDER: &str = "transfers";
const SEEN: &str = "seen";
const SPOOL: &str = "spool";
const UNFINISHED: &str = "unfinished";

/// The last head that was pushed there or pulled from there.
#[derive(Serialize, Deserialize)]
pub(super) struct Seen {
    dataset: Cid,
    pub head: Cid,
    reach: (u64, u64),
    generation: u64,
    /// The store's own tags when they were last reconciled with the remote's.
    tags: Option<Tags>,
}

fn reach(view: &View) -> (u64, u64) {
    (view.tally().number, view.height())
}

impl Seen {
    /// What to compare the store's tags with to find its changes, unless the remote has gone back.
    pub fn tags_for(self, manifest: &Manifest) -> Option<Tags> {
        self.tags.filter(|_| self.generation <= manifest.generation)
    }

    pub fn is_past(&self, view: &View) -> bool {
        self.reach > reach(view)
    }

    pub fn is_before(&self, view: &View) -> bool {
        self.reach < reach(view)
    }
}

/// Whoever holds this is the store's only transfer with that remote dataset.
pub(super) struct Work {
    folder: PathBuf,
    _lock: fs::File,
    _stand_in: Option<TempDir>,
}

impl Work {
    pub fn lock(store: &Store, site: &Site) -> Result<Work> {
        let name = hex::encode(*short_hash(blake3::hash(site.to_string().as_bytes())));
        let lock = |folder: PathBuf, stand_in| {
            fs::create_dir_all(&folder)?;
            let lock = fs::File::create(folder.join("lock"))?;
            lock.lock().map(|()| Work { folder, _lock: lock, _stand_in: stand_in })
        };
        // A full or read-only disk is just when a push is most wanted.
        let elsewhere = |_| TempDir::new().and_then(|it| lock(it.path().to_owned(), Some(it)));
        lock(store.path().join(FOLDER).join(name), None)
            .or_else(elsewhere)
            .map_err(Error::Temporary)
    }

    pub fn failure(&self) -> impl Fn(io::Error) -> Error {
        |cause| Error::Remote(format!("cannot use {}: {cause}", self.folder.display()))
    }

    /// The file `name` of `size` bytes, which `fill` writes unless it is there.
    pub fn kept_file(
        &self,
        name: &str,
        size: u64,
        fill: impl FnOnce(&mut fs::File) -> Result<()>,
    ) -> Result<fs::File> {
        let (path, unfinished) = (self.folder.join(name), self.folder.join(UNFINISHED));
        if !fs::metadata(&path).is_ok_and(|found| found.len() == size) {
            let mut file = fs::File::create(&unfinished).map_err(self.failure())?;
            fill(&mut file)?;
            file.sync_data()
                .and_then(|()| fs::rename(unfinished, &path))
                .map_err(self.failure())?;
        }
        fs::File::open(path).map_err(self.failure())
    }

    pub fn spool(&self) -> Result<fs::File> {
        let mut options = fs::File::options();
        options.read(true).write(true).create(true).truncate(false);
        options.open(self.folder.join(SPOOL)).map_err(self.failure())
    }

    pub fn seen(&self, dataset: &Cid) -> Option<Seen> {
        let bytes = fs::read(self.folder.join(SEEN)).ok()?;
        serde_ipld_dagcbor::from_slice(&bytes).ok().filter(|seen: &Seen| seen.dataset == *dataset)
    }

    /// Notes that a transfer has ended with the remote at `view`, and the store with `tags`.
    pub fn finish(&self, manifest: &Manifest, view: &View, tags: Option<Tags>) {
        let (dataset, head, generation) = (view.table.dataset, manifest.head, manifest.generation);
        if let Ok(seen) = encode(&Seen { dataset, head, reach: reach(view), generation, tags }) {
            let _ = fs::write(self.folder.join(SEEN), seen);
        }
        self.keep_only(&manifest.runs);
    }

    /// Removes all that came from the remote, but for the copies of `runs`.
    pub fn keep_only(&self, runs: &[Run]) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_stale = File::generation_in(&name).is_some()
                && runs.iter().all(|run| run.file.name() != name);
            if is_stale || [SPOOL, UNFINISHED].contains(&&*name) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
