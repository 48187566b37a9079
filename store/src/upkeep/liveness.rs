//! Which stored copies are still needed, and so which files collection must rewrite.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::relocate::Contents;
use super::{GcReport, Marks, References};
use crate::directory::LOG;
use crate::hash::Key;
use crate::index::{Effort, Files};
use crate::log::{Change, Position, Reader, Stored, restate};
use crate::place::FileId;
use crate::record::HEADER;
use crate::{Pin, Result, Store, pin};

/// The files that a collection will rewrite.
#[derive(Default)]
pub(super) struct Plan {
    /// Each with the bytes that stay, fewest first.
    pub packs: Vec<(i64, FileId)>,
    pub log: bool,
    /// The free space that the copying needs, at most.
    pub room: u64,
    pub report: GcReport,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.packs.is_empty() && !self.log
    }
}

/// Marks that can be brought up to date with the log.
pub(super) struct Liveness<'a> {
    pub store: &'a Store,
    references: &'a dyn References,
    /// Stands after the last commit that the marks cover.
    log: Reader,
    roots: BTreeMap<String, Bytes>,
    /// Apart from the others, so that `references` never mistakes a pinned block for one it has walked.
    pinned: Marks,
    referenced: Marks,
    /// About what the roots take up in a base.
    base_size: i64,
    /// The files as of the start.
    pub files: Files,
}

impl<'a> Liveness<'a> {
    /// Marks from the roots as of `start`, or later.
    pub fn new(store: &'a Store, references: &'a dyn References, start: Position) -> Result<Self> {
        let (log, (roots, pinned, referenced, base_size, files)) =
            (Reader::new(&store.0.directory, start), Default::default());
        let mut live =
            Liveness { store, references, log, roots, pinned, referenced, base_size, files };
        if store.0.remote().is_some() {
            live.take_all_roots()?;
        } else {
            live.files = restate(&store.0.directory, start, |name, value| {
                live.base_size += (name.len() + value.len() + 3) as i64;
                live.take_root(name, Some(value)).map(drop)
            })?;
        }
        live.mark().map(|()| live)
    }

    /// On a bucket, other nodes delete the commits that would say what has changed.
    fn take_all_roots(&mut self) -> Result<bool> {
        let shared = &self.store.0;
        self.log = Reader::new(&shared.directory, shared.index.view().end);
        let old = std::mem::take(&mut self.roots);
        for (name, value) in shared.index.roots("")? {
            self.take_root(name, Some(value))?;
        }
        Ok(self.roots != old)
    }

    /// Changes whenever a verdict on a copy may: with a new mark, or when another copy has gone.
    pub fn standing(&self) -> (usize, usize, u64) {
        (self.pinned.keys.len(), self.referenced.keys.len(), self.store.0.index.removals())
    }

    fn take_root(&mut self, name: String, value: Option<Bytes>) -> Result<bool> {
        match (name.starts_with(pin::PREFIX), value) {
            (true, Some(value)) => {
                self.pinned.keep_pinned(self.store, &pin::parse(&name)?, Pin::decode(&value))?
            }
            (false, Some(value)) => {
                self.roots.insert(name, value);
                return Ok(true);
            }
            (_, None) => drop(self.roots.remove(&name)),
        }
        Ok(false)
    }

    fn mark(&mut self) -> Result<()> {
        let roots: Vec<_> = self.roots.clone().into_iter().collect();
        self.references.mark(self.store, &roots, &mut self.referenced)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        self.store.0.refresh()?;
        let (end, mut moved) = (self.store.0.index.view().end, false);
        if self.store.0.remote().is_some() && self.log.position() < end {
            moved = self.take_all_roots()?;
        }
        while self.log.position() < end {
            for change in self.log.expect_frame()?.changes {
                if let Change::Root(name, value) = change {
                    moved |= self.take_root(name, value)?;
                }
            }
        }
        if moved { self.mark() } else { Ok(()) }
    }

    fn is_marked(&self, key: &Key) -> bool {
        self.referenced.keys.contains(key) || self.pinned.keys.contains(key)
    }

    /// Whether this copy must stay. Of several, the sound one with the highest place does. If none
    /// is sound they all stay.
    fn needs(&self, file: FileId, (header, offset): &Stored) -> Result<bool> {
        if !self.is_marked(&header.key) {
            return Ok(false);
        }
        let (shared, this) = (&self.store.0, header.locate(file, *offset).1);
        let mut places = Vec::new();
        shared.places(&header.key, Effort::All, &mut places)?;
        if places.iter().all(|place| *place == this) {
            return Ok(true);
        }
        places.push(this);
        places.sort_unstable();
        for place in places.into_iter().rev() {
            if shared.is_sound(place, &header.key)? {
                return Ok(place == this);
            }
        }
        Ok(true)
    }

    /// Takes the needed records out of `records`.
    pub fn take_needed(&self, file: FileId, records: &mut Vec<Stored>) -> Result<Vec<Stored>> {
        let (mut needed, mut rest) = (Vec::new(), Vec::new());
        for record in records.drain(..) {
            if self.needs(file, &record)? { &mut needed } else { &mut rest }.push(record);
        }
        *records = rest;
        Ok(needed)
    }

    /// Whether a damaged pack may hold the last trace of a block that is wanted.
    fn may_hide_something(&self, file: FileId, contents: &Contents) -> Result<bool> {
        if contents.complete {
            return Ok(false);
        }
        let legible: HashSet<_> = contents.records.iter().map(|(header, _)| header.key).collect();
        let mut places = Vec::new();
        for key in self
            .referenced
            .keys
            .iter()
            .chain(&self.pinned.keys)
            .filter(|key| !legible.contains(key))
        {
            self.store.0.places(key, Effort::All, &mut places)?;
            if places.iter().all(|place| place.file == file) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn plan(&self, segments: &[FileId]) -> Result<Plan> {
        let (shared, files, mut plan) = (&self.store.0, &self.files, Plan::default());
        let (small, mut merged, mut from_log) =
            (shared.small_packs(files), Vec::new(), self.base_size);
        for &id in files.packs.keys().chain(segments) {
            let mut contents = shared.contents(id)?;
            if self.may_hide_something(id, &contents)? {
                continue;
            }
            let needed = self.take_needed(id, &mut contents.records)?;
            let bytes: i64 =
                needed.iter().map(|(header, _)| i64::from(header.length()) + HEADER as i64).sum();
            plan.report.kept_blocks += needed.len() as u64;
            plan.report.removed_blocks += contents.records.len() as u64;
            if id.as_segment().is_some() {
                from_log += bytes;
                plan.log |= !contents.records.is_empty();
            } else if !contents.records.is_empty() || !contents.sound {
                plan.packs.push((bytes, id));
            } else if small.len() > 1 && small.contains(&id) {
                merged.push((bytes, id));
            }
        }
        // Merging frees nothing, so it only goes along with copying that does.
        if plan.log || plan.packs.iter().any(|(bytes, _)| *bytes > 0) {
            plan.packs.extend(merged);
        }
        plan.packs.sort_unstable();
        let sizes = shared.directory.sizes;
        for (bytes, id) in &plan.packs {
            plan.report.freed_bytes += shared.size_of(*id)? as i64 - bytes;
            plan.room = (plan.room + *bytes as u64).min(2 * u64::from(sizes.pack));
        }
        if plan.log {
            plan.report.freed_bytes += shared.folder_size(LOG)? - from_log;
            plan.room += from_log as u64;
        }
        plan.room += u64::from(sizes.prewritten);
        Ok(plan)
    }
}
