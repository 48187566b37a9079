//! Collection: marks from the roots in the log, then rewrites the files that hold anything else.

use super::liveness::{Liveness, Plan};
use super::relocate::Relocation;
use super::{LOCK, References};
use crate::directory::{INDEX, LOG};
use crate::index::Need;
use crate::log::{Position, Stored};
use crate::place::FileId;
use crate::record::HEADER;
use crate::{Error, Result, Store};

/// How often a collection on a bucket plans anew because another node moved its files.
const PLANS: u32 = 8;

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

/// Rewrites files in rounds of about one pack, so that it needs little free space.
struct Sweep<'a> {
    live: Liveness<'a>,
    round: Relocation<'a>,
    /// The records of this round's files that were not needed when last looked at.
    left: Vec<(FileId, Vec<Stored>)>,
    /// How the marks stood when those were first looked at.
    standing: (usize, usize, u64),
    removed: u64,
    freed: i64,
}

impl Sweep<'_> {
    /// Plans and, unless it is a dry run, rewrites.
    fn once(&mut self, start: Position, dry_run: bool) -> Result<Plan> {
        let shared = &self.live.store.0;
        let mut segments = shared.segments_below(start.next_segment().segment);
        if shared.remote().is_some() {
            shared.refresh()?;
            let end = shared.index.view().end.segment;
            segments = shared.segments_below(end);
            // Other nodes fold the log all the time, so the rounds could not count on it staying.
            if !dry_run && std::mem::take(&mut segments).len() > 1 {
                self.freed += shared.fold(Vec::new(), Some(end))?;
            }
            self.live.files = shared.index.view().files.clone();
            self.live.catch_up()?;
            (self.round, self.left) = (Relocation::new(shared), Vec::new());
        }
        let plan = self.live.plan(&segments)?;
        if !dry_run {
            self.run(&plan, start).map_err(|cause| match cause.is_no_room() {
                true => {
                    let freed = self.freed.max(0) as u64;
                    Error::NoRoom { cause: cause.into(), freed, needed: plan.room }
                }
                false => cause,
            })?;
        }
        Ok(plan)
    }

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
        if self.left.is_empty() {
            self.standing = self.live.standing();
        }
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
            self.live.catch_up()?;
            let standing = self.live.standing();
            if std::mem::replace(&mut self.standing, standing) != standing {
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

        let live = Liveness::new(self, references, start)?;
        let log_and_index =
            || Ok::<_, Error>(shared.folder_size(LOG)? + shared.folder_size(INDEX)?);
        let before = log_and_index()?;
        let (round, standing) = (Relocation::new(shared), live.standing());
        let mut sweep =
            Sweep { live, round, left: Vec::new(), standing, removed: 0, freed: leftovers };
        let plan = (0..PLANS)
            .map(|_| sweep.once(start, dry_run))
            .find(|outcome| !outcome.as_ref().is_err_and(Error::is_raced))
            .unwrap_or(Err(Error::Raced))?;
        if dry_run {
            return Ok(GcReport {
                freed_bytes: leftovers + plan.report.freed_bytes,
                ..plan.report
            });
        }
        // Other writers may lengthen the log meanwhile, which a collection that did nothing must not count.
        let shrunk = before - log_and_index()?;
        let freed_bytes = sweep.freed + if plan.is_empty() { shrunk.max(0) } else { shrunk };
        Ok(GcReport { removed_blocks: sweep.removed, freed_bytes, ..plan.report })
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
