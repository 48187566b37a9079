//! Checks every byte on a bucket, past the node's cache, while other nodes go on working.

use std::collections::HashSet;

use super::Node;
use super::spool::Spool;
use crate::directory::INDEX;
use crate::fsck::{Check, Progress};
use crate::index::BAD_PAGE;
use crate::place::FileId;
use crate::store::Shared;
use crate::{DamagedFile, Error, FsckReport, Result, Store};

/// Files that replace others during the check are checked too, but not for ever.
const PASSES: u32 = 3;

impl Store {
    /// Like [`Store::fsck_with_progress`], on a bucket.
    pub fn fsck_in(node: Node, progress: Progress<'_>) -> Result<FsckReport> {
        let mut uncached = node.clone();
        uncached.cache_bytes = 0;
        match Store::open_in(uncached).and_then(|store| store.check_bucket(&node, progress)) {
            // The checkpoints are the only record of the roots before them.
            Err(Error::Index(reason)) if reason.contains(BAD_PAGE) => {
                let damaged = DamagedFile { path: node.bucket.path_of(INDEX), offset: 0, reason };
                Ok(FsckReport { damaged_files: vec![damaged], ..FsckReport::default() })
            }
            checked => checked.or_else(FsckReport::of_failure),
        }
    }

    fn check_bucket(&self, node: &Node, progress: Progress<'_>) -> Result<FsckReport> {
        let (shared, directory) = (&*self.0, &self.0.directory);
        let (mut check, mut checked) = (Check::new(directory), HashSet::new());
        for _ in 0..PASSES {
            let (removals, mut files) = (shared.index.removals(), shared.all_files());
            check.files = shared.index.view().files.clone();
            files.retain(|id| checked.insert(*id));
            let (segments, packs): (Vec<_>, _) =
                files.into_iter().partition(|id| id.as_segment().is_some());
            for id in segments {
                let contents = shared.contents(id);
                match contents.and_then(|contents| check.records(id, &contents.records, &drop)) {
                    Err(error) if !error.is_raced() => check.report.note(error)?,
                    _ => {}
                }
            }
            check.packs(&packs, progress)?;
            shared.refresh()?;
            if removals == shared.index.removals() {
                break;
            }
        }
        check.files = shared.index.view().files.clone();
        let present: HashSet<_> =
            shared.all_files().into_iter().map(|id| directory.path_of(id)).collect();
        check.report.damaged_files.retain(|file| present.contains(&file.path));
        let gap = shared.remote().map_or(Ok(()), |remote| remote.require_no_gap(&shared.index));
        gap.or_else(|error| check.report.note(error))?;
        if !check.report.needs_salvage() {
            check.report.index_rebuilt = match shared.reindex() {
                Err(Error::Index(reason)) if reason.contains(BAD_PAGE) => Err(Error::Index(reason)),
                rebuilt => Ok(rebuilt.is_ok()),
            }?;
        }
        let report = check.finish(Some(self))?;
        if !report.is_clean() {
            // A sound copy in the cache would keep a put from healing the block.
            Spool::new(node.folders(directory.salt).1, node.cache_bytes).trim(0);
        }
        Ok(report)
    }
}

impl Shared {
    fn all_files(&self) -> Vec<FileId> {
        let view = self.index.view();
        view.files
            .segments_below(view.end.segment)
            .chain(view.files.packs.keys().copied())
            .collect()
    }

    /// Publishes one checkpoint whose places come from the packs and commits themselves.
    fn reindex(&self) -> Result<()> {
        let Some(remote) = self.remote() else { return Ok(()) };
        let _lock = self.directory.lock(INDEX)?;
        remote.publish(&self.index, true, || {
            let snapshot = self.index.view().snapshot();
            let mut places = Vec::new();
            for id in snapshot.files.segments_below(snapshot.end.segment) {
                let records = self.contents(id)?.records;
                places.extend(records.iter().map(|(header, offset)| header.locate(id, *offset)));
            }
            Ok(Some(snapshot.reindexed(places)))
        })
    }
}
