//! Collection: marks from the roots in the log, then rewrites the files that hold anything else.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::relocate::{Contents, Relocation};
use super::{LOCK, Marks, References};
use crate::directory::LOG;
use crate::hash::Key;
use crate::index::Need;
use crate::log::{Change, Position, Reader, Stored, restate};
use crate::place::FileId;
use crate::record::HEADER;
use crate::{Pin, Result, Store, pin};

/// What a collection did or, in a dry run, would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GcReport {
    /// Blocks that something refers to.
    pub kept_blocks: u64,
    /// Blocks that nothing refers to, and spare or damaged copies of the others.
    pub removed_blocks: u64,
    /// The size of the files removed, less that of the files written. A dry run estimates it.
    pub freed_bytes: u64,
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
        let mut freed = shared.remove_leftovers(dry_run)?;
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

        let (mut report, mut estimate, mut condemned) =
            (GcReport::default(), -base_size, Vec::new());
        let small = shared.small_packs(&files);
        let segments = shared.segments_below(start.next_segment().segment);
        for &id in files.packs.keys().chain(&segments) {
            let mut contents = shared.contents(id)?;
            if live.may_hide_something(id, &contents)? {
                continue;
            }
            let needed = live.take_needed(id, &mut contents.records)?;
            let bytes: i64 =
                needed.iter().map(|(header, _)| i64::from(header.length()) + HEADER as i64).sum();
            report.kept_blocks += needed.len() as u64;
            report.removed_blocks += contents.records.len() as u64;
            if id.as_segment().is_some() {
                estimate -= bytes;
            } else if !contents.records.is_empty()
                || !contents.sound
                || small.len() > 1 && small.contains(&id)
            {
                estimate += shared.size_of(id)? as i64 - bytes;
                condemned.push((bytes, id));
            }
        }
        // The zeros at the end of the log come back in its next segment.
        let prewritten = i64::from(directory.sizes.prewritten);
        if dry_run {
            for id in directory.files_in(LOG)? {
                estimate += shared.size_of(id)? as i64;
            }
            return Ok(GcReport {
                freed_bytes: (freed + estimate - prewritten).max(0) as u64,
                ..report
            });
        }

        condemned.sort_unstable();
        let mut sweep =
            Sweep { live, round: Relocation::new(shared), left: Vec::new(), removed: 0, freed: 0 };
        let mut copying = false;
        for (bytes, id) in condemned {
            // Packs with nothing to keep go in a round of their own, which needs no room.
            if sweep.is_round_full() || bytes > 0 && !std::mem::replace(&mut copying, true) {
                sweep.end_round()?;
            }
            let contents = shared.contents(id)?;
            sweep.round.drop_pack(id);
            sweep.empty(id, contents.records)?;
        }
        if !copying {
            sweep.end_round()?;
        }
        let floor = self.end_segment(start)?;
        sweep.round.raise_floor(floor);
        for id in shared.segments_below(floor) {
            sweep.empty(id, shared.contents(id)?.records)?;
        }
        sweep.end_round()?;
        // The index is disposable, so a failure to shrink it is not a failure to collect.
        let _ = shared.index.checkpoint(Need::Whole);
        freed += sweep.freed + shared.remove_old_segments()? - prewritten;
        Ok(GcReport { removed_blocks: sweep.removed, freed_bytes: freed.max(0) as u64, ..report })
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
