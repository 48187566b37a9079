//! Moving blocks between files: folding the log, merging small packs, and collection.
//!
//! All three copy what must stay into new packs, commit one frame that adds those and drops the old
//! files, and only then remove anything. One process at a time does so, under the upkeep lock.
//! On a bucket several nodes may, and each gives up if its old files have left the store meanwhile.

mod collect;
mod liveness;
mod marks;
mod relocate;

use std::sync::atomic::Ordering::Relaxed;

pub use collect::GcReport;
pub use marks::{Marks, References};
use relocate::Relocation;

use crate::directory::{LOG, PACKS};
use crate::disk::Mode;
use crate::error::if_found;
use crate::index::{Files, Need};
use crate::log::{Position, first_position, write_base};
use crate::pack::Pack;
use crate::place::FileId;
use crate::store::Shared;
use crate::{Result, Store};

pub(crate) const LOCK: &str = "upkeep";

impl Store {
    /// Does the upkeep that is due after a commit. That commit is durable by now, so a failure here
    /// is not its failure. Nothing is lost by one, and the work comes due again.
    pub(crate) fn tidy(&self) {
        let shared = &*self.0;
        let view = shared.index.view();
        let due = view.is_due();
        let shape = u64::from(view.end.segment) << 32 | view.files.packs.len() as u64;
        drop(view);
        let reshaped = shared.tidied.swap(shape, Relaxed) != shape;
        if (due || reshaped) && shared.remote().is_none() {
            // Commits that this thread has deferred must not keep the writer lock meanwhile.
            shared.write_pending();
        }
        if due {
            let _ = shared.index.checkpoint(Need::IfDue);
        }
        if reshaped {
            let _ = shared.fold_if_due();
        }
    }
}

impl Shared {
    fn small_packs(&self, files: &Files) -> Vec<FileId> {
        let small = files.packs.values().filter(|pack| pack.size < self.directory.sizes.pack / 16);
        small.map(|pack| pack.id).collect()
    }

    /// The packs that are due for merging, and the segment below which the log is due for folding.
    fn due(&self) -> (Vec<FileId>, Option<u32>) {
        let (view, sizes) = (self.index.view(), self.directory.sizes);
        let finished =
            view.end.segment.saturating_sub(view.files.floor.max(Position::FIRST.segment)) / 2;
        let small =
            Some(self.small_packs(&view.files)).filter(|small| small.len() >= sizes.small_packs);
        let delay =
            self.remote().map_or(0, |it| it.fold_delay(sizes.fold_segments, view.files.floor));
        let is_due = finished >= sizes.fold_segments + delay;
        // On a bucket each commit makes upkeep look, so a merge waits for a fold's turn.
        let small = small.filter(|_| is_due || self.remote().is_none());
        (small.unwrap_or_default(), is_due.then_some(view.end.segment))
    }

    fn fold_if_due(&self) -> Result<()> {
        if self.due() == (Vec::new(), None) {
            return Ok(());
        }
        let Some(_lock) = self.directory.try_lock(LOCK)? else { return Ok(()) };
        self.refresh()?;
        let (packs, below) = self.due();
        self.fold(packs, below).map(drop)
    }

    /// Copies `packs`, and the segments below `below`, to a new pack. Returns the bytes of packs freed.
    fn fold(&self, packs: Vec<FileId>, below: Option<u32>) -> Result<i64> {
        let mut relocation = Relocation::new(self);
        for id in packs {
            let contents = self.contents(id)?;
            if contents.complete {
                relocation.drop_pack(id);
                relocation.copy(id, &contents.records)?;
            }
        }
        if let Some(below) = below {
            relocation.raise_floor(below);
            for id in self.segments_below(below) {
                relocation.copy(id, &self.contents(id)?.records)?;
            }
        }
        let freed = relocation.commit(|_| Ok(()))?;
        // Before the old segments go, or the next process would have to replay from the base.
        let _ = self.index.checkpoint(if below.is_some() { Need::Now } else { Need::IfDue });
        self.remove_old_segments().map(|()| freed)
    }

    fn segments_below(&self, end: u32) -> Vec<FileId> {
        self.index.view().files.segments_below(end).collect()
    }

    fn size_of(&self, id: FileId) -> Result<u64> {
        let file = if_found(self.directory.open_file(self.directory.path_of(id), Mode::Read))?;
        file.map_or(Ok(0), |file| file.size())
    }

    fn folder_size(&self, folder: &str) -> Result<i64> {
        if let Some(remote) = self.remote() {
            return Ok(remote.bucket.list(folder, "")?.iter().map(|entry| entry.size as i64).sum());
        }
        let mut size = 0;
        for name in self.directory.list(folder)? {
            let path = self.directory.path.join(folder).join(name);
            let file = if_found(self.directory.open_file(path, Mode::Read))?;
            size += file.map_or(Ok(0), |file| file.size())? as i64;
        }
        Ok(size)
    }

    fn remove(&self, id: FileId) -> Result<i64> {
        let size = self.size_of(id)?;
        self.directory.remove(&self.directory.path_of(id))?;
        Ok(size as i64)
    }

    /// Returns the bytes that this frees.
    fn remove_packs(&self, packs: &[Pack]) -> Result<i64> {
        let Some(remote) = self.remote() else {
            return packs.iter().map(|pack| self.remove(pack.id)).sum();
        };
        let names: Vec<_> = packs.iter().map(|it| format!("{PACKS}/{}", it.id.name())).collect();
        remote.bucket.delete(&names)?;
        Ok(packs.iter().map(|pack| i64::from(pack.size)).sum())
    }

    /// Replaces the log below the floor with a base. On a bucket, a checkpoint does that.
    fn remove_old_segments(&self) -> Result<()> {
        let floor = self.index.view().files.floor;
        if floor <= Position::FIRST.segment || self.remote().is_some() {
            return Ok(());
        }
        let old =
            self.directory.files_in(LOG)?.into_iter().filter(|id| *id < FileId::segment(floor - 1));
        let old: Vec<_> = old.collect();
        if first_position(&self.directory)?.segment < floor - 1 {
            write_base(&self.directory, floor)?;
        } else if !old.is_empty() {
            // Whoever wrote this base may have died before its name was durable.
            self.directory.sync_folder(LOG)?;
        }
        for id in old {
            self.directory.remove(&self.directory.path_of(id))?;
        }
        self.directory.close_unless(|id| id >= FileId::segment(floor));
        Ok(())
    }

    /// Removes the packs that no commit names and no living stage owns, and returns their size.
    fn remove_leftovers(&self, dry_run: bool) -> Result<i64> {
        if let Some(remote) = self.remote() {
            return remote.remove_leftovers(self, dry_run);
        }
        let is_named = |id| self.index.view().files.contains(id);
        let mut freed = 0;
        for id in self.directory.files_in(PACKS)?.into_iter().rev().filter(|id| !is_named(*id)) {
            let first = self.directory.path_of(id.family());
            let claim = if_found(self.directory.open_file(first, Mode::Read))?;
            if claim.as_ref().map_or(Ok(true), |claim| claim.try_lock())? {
                // Its owner is gone, but may have committed it first, or written a frame that will.
                drop(self.take_turn(true)?);
                if !is_named(id) {
                    freed += if dry_run { self.size_of(id)? as i64 } else { self.remove(id)? };
                }
            }
        }
        Ok(freed)
    }
}
