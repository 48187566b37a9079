//! The state of the store at one position of the log.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::run::Run;
use super::{Files, Snapshot};
use crate::Result;
use crate::directory::{Directory, INDEX};
use crate::error::if_found;
use crate::log::{Change, Frame, Position};
use crate::merge::{Stream, merge};
use crate::pack;
use crate::place::{FileId, Located, Place, Places, search};
use crate::transaction::with_prefix;

const LOG_BYTES_PER_ENTRY: usize = 2048;

/// A pack that no checkpoint covers yet. Its table is read on first use, outside the writer lock.
pub(super) struct NewPack {
    pub id: FileId,
    sorted: OnceLock<Vec<Located>>,
}

impl NewPack {
    pub fn new(id: FileId) -> Arc<NewPack> {
        Arc::new(NewPack { id, sorted: OnceLock::new() })
    }

    pub fn sorted(&self, directory: &Directory) -> Result<&[Located]> {
        if let Some(sorted) = self.sorted.get() {
            return Ok(sorted);
        }
        // A pack that is gone was collected by a later commit, or is lost along with its blocks.
        let records = directory.reader(self.id).and_then(|file| pack::records(&file));
        let records = if_found(records)?.unwrap_or_default();
        let mut sorted: Vec<_> =
            records.iter().map(|(h, offset)| h.locate(self.id, *offset)).collect();
        sorted.sort_unstable_by_key(|(fingerprint, _)| *fingerprint);
        Ok(self.sorted.get_or_init(|| sorted))
    }
}

/// How far to look for the places of a block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Until there are some.
    First,
    /// Wherever that costs no request.
    Cheap,
    All,
}

pub(crate) struct View {
    directory: Arc<Directory>,
    pub end: Position,
    pub files: Files,
    /// Oldest first. What follows them is held in the fields below.
    pub(super) runs: Vec<Arc<Run>>,
    blocks: Places,
    packs: Vec<Arc<NewPack>>,
    roots: BTreeMap<String, Option<Bytes>>,
    /// What the tail costs to replay, counted in entries.
    weight: usize,
    due_at: usize,
}

impl View {
    pub(super) fn from_runs(directory: &Arc<Directory>, runs: Vec<Arc<Run>>) -> View {
        View {
            directory: directory.clone(),
            end: runs.last().map(|run| run.span.to).unwrap_or_default(),
            files: runs.last().map(|run| run.files.clone()).unwrap_or_default(),
            runs,
            blocks: Places::default(),
            packs: Vec::new(),
            roots: BTreeMap::new(),
            weight: 0,
            due_at: directory.sizes.tail,
        }
    }

    /// Returns whether the frame takes files away.
    pub(super) fn apply(&mut self, frame: &Frame) -> bool {
        self.weight +=
            (frame.records.len() + frame.changes.len()).max(frame.length / LOG_BYTES_PER_ENTRY);
        for (header, offset) in &frame.records {
            self.blocks.insert(header.locate(FileId::segment(frame.start.segment), *offset));
        }
        let mut removes = false;
        for change in &frame.changes {
            removes |= self.files.apply(change);
            match change {
                Change::Root(name, value) => match self.roots.get_mut(name) {
                    Some(old) => old.clone_from(value),
                    None => drop(self.roots.insert(name.clone(), value.clone())),
                },
                Change::AddPack(pack) => {
                    // Opening a file costs about as much as replaying a few dozen entries.
                    self.weight += pack.records as usize + self.directory.sizes.tail / 16;
                    self.packs.push(NewPack::new(pack.id));
                }
                _ => {}
            }
        }
        if removes {
            self.packs.retain(|pack| self.files.contains(pack.id));
        }
        self.end = frame.next();
        removes
    }

    /// Adds the places that may hold a block to `found`.
    pub fn places(&self, fingerprint: u64, effort: Effort, found: &mut Vec<Place>) -> Result<()> {
        let all = effort != Effort::First;
        let is_skipped = |run: &Run| effort == Effort::Cheap && run.is_far(&self.directory);
        found.extend(self.blocks.get(fingerprint).filter(|place| self.files.contains(place.file)));
        for run in self.runs.iter().filter(|run| !is_skipped(run)) {
            if !all && !found.is_empty() {
                return Ok(());
            }
            run.places(fingerprint, found)?;
            found.retain(|place| self.files.contains(place.file));
        }
        for pack in &self.packs {
            if !all && !found.is_empty() {
                return Ok(());
            }
            found.extend(search(pack.sorted(&self.directory)?, fingerprint));
        }
        Ok(())
    }

    pub fn root(&self, name: &str) -> Result<Option<Bytes>> {
        if let Some(value) = self.roots.get(name) {
            return Ok(value.clone());
        }
        for run in self.runs.iter().rev() {
            if let Some(value) = run.root(name)? {
                return Ok(value);
            }
        }
        Ok(None)
    }

    /// A listing of the roots as they are now, which can be run after the view is let go.
    pub(super) fn listing<'a>(
        &self,
        prefix: &'a str,
    ) -> impl FnOnce() -> Result<Vec<(String, Bytes)>> + use<'a> {
        let tail =
            with_prefix(&self.roots, prefix).map(|(name, value)| (name.clone(), value.clone()));
        let (runs, tail) = (self.runs.clone(), tail.collect());
        move || {
            let mut found = Vec::new();
            for root in merged_roots(&runs, &tail, prefix)? {
                if let (name, Some(value)) = root? {
                    found.push((name, value));
                }
            }
            Ok(found)
        }
    }

    pub(super) fn checkpointed(&self) -> Position {
        self.runs.last().map(|run| run.span.to).unwrap_or_default()
    }

    pub fn is_due(&self) -> bool {
        self.weight >= self.due_at
    }

    /// Whether the tail is so long that even a process that only reads should act.
    pub(super) fn is_overdue(&self) -> bool {
        // One large pack is not counted: it is read only when needed, and its writer is about to act.
        let long = self.blocks.len() + self.roots.len() >= self.due_at * 32;
        long || self.packs.len() > 1 && self.weight >= self.due_at * 256
    }

    /// Keeps a failing checkpoint from being tried after every commit.
    pub(super) fn postpone(&mut self) {
        self.due_at = self.due_at.max(self.weight) * 2;
    }

    /// Takes on the runs that a snapshot was written to, and keeps only the tail that came after it.
    pub(super) fn adopt(&mut self, written: &Snapshot, runs: Vec<Arc<Run>>) {
        if self.checkpointed() > written.end {
            return;
        }
        let first_new = (FileId::segment(written.end.segment), written.end.offset);
        self.blocks.retain(|place| (place.file, place.offset) >= first_new);
        self.packs.retain(|pack| !written.files.contains(pack.id));
        self.roots.retain(|name, value| written.roots.get(name) != Some(value));
        self.weight = self.weight.saturating_sub(written.weight);
        (self.runs, self.due_at) = (runs, self.directory.sizes.tail);
    }

    /// Checkpoints a view that is not shared yet. Failing only costs memory and time.
    pub(super) fn try_checkpoint(&mut self) {
        let lock = self.directory.try_lock(INDEX).ok().flatten();
        match lock.as_ref().map(|_| self.snapshot().write(false)) {
            Some(Ok(runs)) => *self = View::from_runs(&self.directory, runs),
            _ => self.postpone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            directory: self.directory.clone(),
            end: self.end,
            weight: self.weight,
            files: self.files.clone(),
            runs: self.runs.clone(),
            blocks: self.blocks.iter().collect(),
            packs: self.packs.clone(),
            roots: self.roots.clone(),
            is_reindexed: false,
        }
    }
}

pub(super) fn merged_roots<'a>(
    runs: &'a [Arc<Run>],
    tail: &'a BTreeMap<String, Option<Bytes>>,
    prefix: &'a str,
) -> Result<impl Iterator<Item = Result<(String, Option<Bytes>)>>> {
    let tail = with_prefix(tail, prefix);
    let mut sources: Vec<Stream<'a, _, _>> =
        vec![Box::new(tail.map(|(n, v)| Ok((n.clone(), v.clone()))))];
    for run in runs.iter().rev() {
        sources.push(Box::new(run.roots_from(prefix)?));
    }
    Ok(merge(sources, true)
        .take_while(move |root| !matches!(root, Ok((n, _)) if !n.starts_with(prefix))))
}
