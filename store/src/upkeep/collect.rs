//! Collection: marks from the roots in the log, then rewrites the files that hold anything else.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::relocate::{Contents, Relocation};
use super::{LOCK, Marks, References};
use crate::directory::{INDEX, LOG};
use crate::hash::Key;
use crate::index::{Files, Need};
use crate::log::{Change, Position, Reader, Stored, restate};
use crate::place::FileId;
use crate::record::HEADER;
use crate::{Error, Pin, Result, Store, pin};

/// What a collection did or, in a dry run, would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GcReport {
    /// Blocks that something refers to.
    pub kept_blocks: u64,
    /// Blocks that nothing refers to, and spare or damaged copies of the others.
    pub removed_blocks: u64,
    /// The size of the files removed, less that of the files written. A dry run estimates it.
    pub freed_bytes: i64,
}

/// The files that a collection will rewrite.
#[derive(Default)]
struct Plan {
    /// Each with the bytes that stay, fewest first.
    packs: Vec<(i64, FileId)>,
    log: bool,
    /// The free space that the copying needs, at most.
    room: u64,
    report: GcReport,
}

impl Plan {
    fn is_empty(&self) -> bool {
        self.packs.is_empty() && !self.log
    }
}

/// Marks that can be brought up to date with the log.
struct Liveness<'a> {
    store: &'a Store,
    references: &'a dyn References,
    log: Reader,
    roots: BTreeMap<String, Bytes>,
    /// Apart from the others, so that `references` never mistakes a pinned block for one it has walked.
    pinned: Marks,
    referenced: Marks,
}

impl Liveness<'_> {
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

    fn catch_up(&mut self) -> Result<()> {
        self.store.0.refresh()?;
        let (end, mut moved) = (self.store.0.index.view().end, false);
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
        shared.places(&header.key, true, &mut places)?;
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
    fn take_needed(&self, file: FileId, records: &mut Vec<Stored>) -> Result<Vec<Stored>> {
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
            self.store.0.places(key, true, &mut places)?;
            if places.iter().all(|place| place.file == file) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn plan(&self, files: &Files, start: Position, base_size: i64) -> Result<Plan> {
        let (shared, mut plan) = (&self.store.0, Plan::default());
        let (small, mut merged, mut from_log) = (shared.small_packs(files), Vec::new(), base_size);
        let segments = shared.segments_below(start.next_segment().segment);
        for &id in files.packs.keys().chain(&segments) {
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

/// Rewrites files in rounds of about one pack, so that it needs little free space.
struct Sweep<'a> {
    live: Liveness<'a>,
    round: Relocation<'a>,
    /// The records of this round's files that were not needed when last looked at.
    left: Vec<(FileId, Vec<Stored>)>,
    removed: u64,
    freed: i64,
}

impl Sweep<'_> {
    fn run(&mut self, plan: &Plan, start: Position) -> Result<()> {
        let (store, mut copying) = (self.live.store, false);
        let shared = &store.0;
        for &(bytes, id) in &plan.packs {
            // Packs with nothing to keep go in a round of their own, which needs no room.
            if self.is_round_full() || bytes > 0 && !std::mem::replace(&mut copying, true) {
                self.end_round()?;
            }
            let contents = shared.contents(id)?;
            self.round.drop_pack(id);
            self.empty(id, contents.records)?;
        }
        if plan.log {
            if !copying {
                self.end_round()?;
            }
            let floor = store.end_segment(start)?;
            self.round.raise_floor(floor);
            for id in shared.segments_below(floor) {
                self.empty(id, shared.contents(id)?.records)?;
            }
        }
        if !plan.is_empty() {
            self.end_round()?;
            // A store that does without an index is not given one. An index is disposable, so a
            // failure to shrink it is not a failure to collect.
            if shared.folder_size(INDEX)? > 0 {
                let _ = shared.index.checkpoint(Need::Whole);
            }
        }
        shared.remove_old_segments()
    }

    fn empty(&mut self, file: FileId, mut records: Vec<Stored>) -> Result<()> {
        self.round.copy(file, &self.live.take_needed(file, &mut records)?)?;
        self.left.push((file, records));
        Ok(())
    }

    fn is_round_full(&self) -> bool {
        let left: usize = self.left.iter().map(|(_, records)| records.len() * HEADER).sum();
        self.round.copied + left as u64 * 16 >= self.live.store.0.directory.sizes.pack.into()
    }

    fn end_round(&mut self) -> Result<()> {
        let mut round = std::mem::replace(&mut self.round, Relocation::new(&self.live.store.0));
        let mut rescue = |round: &mut Relocation<'_>| {
            let marked = |live: &Liveness<'_>| (live.pinned.keys.len(), live.referenced.keys.len());
            let before = marked(&self.live);
            self.live.catch_up()?;
            if marked(&self.live) != before {
                for (file, records) in &mut self.left {
                    round.copy(*file, &self.live.take_needed(*file, records)?)?;
                }
            }
            Ok(())
        };
        // Most of the catching up happens before the writer lock is taken.
        rescue(&mut round)?;
        self.freed += round.commit(rescue)?;
        self.removed += self.left.drain(..).map(|(_, records)| records.len() as u64).sum::<u64>();
        Ok(())
    }
}

impl Store {
    /// Removes the blocks that no pin and no root refers to, and the leftovers of crashes. Other
    /// threads and processes may go on reading and committing. If marking fails at the start,
    /// nothing is removed.
    pub fn gc(&self, references: &dyn References, dry_run: bool) -> Result<GcReport> {
        let (shared, directory) = (&*self.0, &self.0.directory);
        let _lock = directory.lock(LOCK)?;
        // These go first because they make room on a full disk, and no mark can depend on them.
        let leftovers = shared.remove_leftovers(dry_run)?;
        let turn = shared.take_turn(true)?;
        let start = shared.index.view().end;
        drop(turn);

        let (log, roots) = (Reader::new(directory, start), BTreeMap::new());
        let (pinned, referenced) = Default::default();
        let mut live = Liveness { store: self, references, log, roots, pinned, referenced };
        let mut base_size = 0;
        let files = restate(directory, start, |name, value| {
            base_size += (name.len() + value.len() + 3) as i64;
            live.take_root(name, Some(value)).map(drop)
        })?;
        live.mark()?;

        let plan = live.plan(&files, start, base_size)?;
        let mut report =
            GcReport { freed_bytes: leftovers + plan.report.freed_bytes, ..plan.report };
        if dry_run {
            return Ok(report);
        }

        let log_and_index =
            || Ok::<_, Error>(shared.folder_size(LOG)? + shared.folder_size(INDEX)?);
        let before = log_and_index()?;
        let (round, left) = (Relocation::new(shared), Vec::new());
        let mut sweep = Sweep { live, round, left, removed: 0, freed: leftovers };
        sweep.run(&plan, start).map_err(|cause| match cause.is_no_room() {
            true => {
                let freed = sweep.freed.max(0) as u64;
                Error::NoRoom { cause: cause.into(), freed, needed: plan.room }
            }
            false => cause,
        })?;
        // Other writers may lengthen the log meanwhile, which a collection that did nothing must not count.
        let shrunk = before - log_and_index()?;
        report.freed_bytes = sweep.freed + if plan.is_empty() { shrunk.max(0) } else { shrunk };
        Ok(GcReport { removed_blocks: sweep.removed, ..report })
    }

    /// Ends the segment that `position` is in, unless it has ended, and returns the next one.
    fn end_segment(&self, position: Position) -> Result<u32> {
        let _turn = self.0.take_turn(true)?;
        if self.0.index.view().end.segment == position.segment {
            self.0.append(Vec::new(), &[], true)?;
        }
        Ok(position.next_segment().segment)
    }
}
