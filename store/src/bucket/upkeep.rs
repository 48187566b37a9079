//! Deleting from a bucket: commits and checkpoints once the floor has passed them, and stray packs
//! once the log forbids anyone to add them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::{Remote, file_name};
use crate::Result;
use crate::directory::{INDEX, LOG, PACKS};
use crate::index::{Index, Snapshot, Span};
use crate::log::Change;
use crate::objects::Entry;
use crate::place::FileId;
use crate::store::Shared;

impl Remote {
    /// How many commits more than the usual this node lets gather, so that nodes seldom fold at once.
    pub fn fold_delay(&self, usual: u32, floor: u32) -> u32 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&floor.to_le_bytes(), self.id) as u32 % (usual / 2 + 1)
    }

    /// Writes the checkpoint of the snapshot that `take` gives, and names it in the floor. It fails
    /// with [`Error::Raced`](crate::Error::Raced) if another node was quicker.
    pub fn publish(
        &self,
        index: &Index,
        whole: bool,
        take: impl FnOnce() -> Result<Option<Snapshot>>,
    ) -> Result<()> {
        self.adopt_checkpoints(index, false)?;
        let Some(snapshot) = take()? else { return Ok(()) };
        let old = snapshot.spans();
        let new: Vec<_> = snapshot.write_run(whole, &old)?.iter().map(|run| run.span).collect();
        let floor = self.floors.update(|floor| {
            // Otherwise some of those that it builds on may be gone.
            if floor.checkpoints == old {
                floor.checkpoints.clone_from(&new);
                floor.segment = floor.segment.max(snapshot.files.floor);
            }
        })?;
        self.adopt_checkpoints(index, false)?;
        if floor.checkpoints != new {
            return Err(crate::Error::Raced);
        }
        // One that ends before the newest can never be named, whoever is still writing it.
        let end = new.last().map(|span| span.to).unwrap_or_default();
        let is_spare = |span: Span| !new.contains(&span) && (span.to < end || old.contains(&span));
        let mut spare = self.bucket.list(INDEX, "")?;
        spare.retain(|entry| Span::parse(file_name(entry)).is_some_and(is_spare));
        let is_folded = |id: FileId| id < FileId::segment(floor.segment);
        let commits = self.bucket.list(LOG, "")?.into_iter();
        spare.extend(commits.filter(|it| FileId::parse(file_name(it)).is_some_and(is_folded)));
        self.bucket.delete(&Vec::from_iter(spare.into_iter().map(|entry| entry.name)))
    }

    /// Removes the packs that no commit names and whose writer has long been silent, and returns
    /// their size. If that writer lives, it finds them condemned, and does not commit.
    pub fn remove_leftovers(&self, shared: &Shared, dry_run: bool) -> Result<i64> {
        let listed = self.bucket.list(PACKS, "")?;
        let mut packs: Vec<_> = listed
            .into_iter()
            .filter_map(|it| Some((FileId::parse(file_name(&it))?, it)))
            .collect();
        let mut last_written = BTreeMap::new();
        for (id, entry) in &packs {
            let last = last_written.entry(id.family()).or_insert(entry.written);
            *last = entry.written.max(*last);
        }
        let silence = |id: &FileId| SystemTime::now().duration_since(last_written[&id.family()]);
        packs.retain(|(id, _)| silence(id).unwrap_or_default() >= self.patience);
        shared.refresh()?;
        let drop_named = |packs: &mut Vec<(FileId, Entry)>| {
            let view = shared.index.view();
            packs.retain(|(id, _)| !view.files.contains(*id));
        };
        drop_named(&mut packs);
        if !dry_run && !packs.is_empty() {
            shared.until_won(|| {
                let _turn = shared.take_turn(true)?;
                drop_named(&mut packs);
                let mut changes = Vec::new();
                for family in BTreeSet::from_iter(packs.iter().map(|(id, _)| id.family())) {
                    Change::Condemn(family).encode(&mut changes);
                }
                shared.append(changes, &[], false)
            })?;
            self.bucket.delete(&Vec::from_iter(packs.iter().map(|(_, it)| it.name.clone())))?;
        }
        Ok(packs.iter().map(|(_, entry)| entry.size as i64).sum())
    }
}
