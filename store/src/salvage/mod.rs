//! Copies all that can still be read of a damaged store into a new one.

mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use cid::Cid;

use crate::directory::{Directory, LOG, OWN_NAMES, PACKS};
use crate::disk::{Disk, LocalDisk};
use crate::hash::Key;
use crate::index::{Files, checkpointed, furthest_checkpoint};
use crate::log::{Change, Position, first_position, rescue};
use crate::objects::{is_url, require_local};
use crate::place::FileId;
use crate::record::{HEADER, Header};
use crate::{Blocks, Error, Result, Stage, Store, pack, upkeep};
use files::{copy_privately, open_damaged, read_all, real_path};

const BATCH_BYTES: usize = 1 << 20;

/// What [`Store::salvage`] saved, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SalvageReport {
    /// The roots in the new store.
    pub roots: u64,
    /// The other files and folders that were copied, such as secrets.
    pub copied: Vec<String>,
    /// The bytes in which a flipped bit was put right, each as a file and an offset.
    pub repaired: Vec<(PathBuf, u64)>,
    /// The bytes that could not be read as what they were.
    pub lost: Vec<LostBytes>,
    /// The blocks that are known by name, but have no sound copy.
    pub lost_blocks: Vec<Cid>,
    /// Whether commits were lost, so that a root may be older than its last acknowledged write.
    pub roots_may_be_old: bool,
}

/// A part of a file that could not be salvaged. Sound blocks within it were.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LostBytes {
    /// The file.
    pub path: PathBuf,
    /// Where the part starts.
    pub offset: u64,
    /// Its length, unless it is all that the file once held from there on.
    pub length: Option<u64>,
    /// What is wrong.
    pub reason: &'static str,
}

struct Salvage {
    old: Arc<Directory>,
    stage: Stage,
    batch: Vec<(Key, u64, Vec<u8>)>,
    batch_bytes: usize,
    unsound: BTreeSet<Cid>,
    /// The roots and files come from the checkpoints up to here, and from the log after it.
    known_until: Position,
    roots: BTreeMap<String, Bytes>,
    files: Files,
    report: SalvageReport,
}

impl Store {
    /// Makes a store in the new or empty folder `to`, with every sound block of the store at `from`,
    /// the latest readable value of each root, and the other files of its folder. It writes nothing
    /// to `from`. The roots come last, so an interrupted salvage leaves a store that has none.
    pub fn salvage(from: &Path, to: &Path) -> Result<SalvageReport> {
        if let Some(url) = [from, to].iter().flat_map(|it| it.to_str()).find(|it| is_url(it)) {
            let reason = "salvage works only between folders; restore the damaged objects from the \
                          bucket's versions or a backup";
            return Err(Error::UnusableBucket { url: url.into(), reason: reason.into() });
        }
        require_local(to, "a folder")?;
        Store::salvage_on(Arc::new(LocalDisk), from, to)
    }

    /// Like [`Store::salvage`], on any disk.
    pub fn salvage_on(disk: Arc<dyn Disk>, from: &Path, to: &Path) -> Result<SalvageReport> {
        let mut report = SalvageReport::default();
        let old = Arc::new(open_damaged(disk.clone(), from, &mut report)?);
        let is_used = disk.list(to).is_ok_and(|names| !names.is_empty());
        if is_used || real_path(to)?.starts_with(real_path(from)?) {
            let expected = "a new or empty folder outside the damaged store";
            return Err(Error::InvalidName { given: to.display().to_string(), expected });
        }
        let _lock = old.lock_if_there(upkeep::LOCK)?;
        let new = Store::init_on(disk, to, old.options)?;
        for name in old.list("")? {
            if !name.starts_with('.') && !OWN_NAMES.contains(&&*name) {
                copy_privately(&old, &from.join(&name), &to.join(&name))?;
                report.copied.push(name);
            }
        }
        report.copied.sort_unstable();
        new.0.directory.sync_folder("")?;

        let first = first_position(&old)?;
        let (known_until, roots, files) =
            checkpointed(&old).ok().filter(|(end, ..)| *end > first).unwrap_or_default();
        let (roots, stage) = (roots.into_iter().collect(), new.stage());
        let (batch, batch_bytes, unsound) = Default::default();
        let mut salvage =
            Salvage { old, stage, batch, batch_bytes, unsound, known_until, roots, files, report };
        salvage.log(first)?;
        salvage.packs()?;
        let Salvage { stage, unsound, roots, mut report, .. } = salvage;
        for cid in unsound {
            report.lost_blocks.extend((!new.has(&cid)?).then_some(cid));
        }
        new.commit(&stage, |transaction| {
            roots.iter().for_each(|(name, value)| transaction.set_root(name, Some(value)));
            Ok::<_, Error>(())
        })?;
        Ok(SalvageReport { roots: roots.len() as u64, ..report })
    }
}

impl Salvage {
    fn log(&mut self, first: Position) -> Result<()> {
        let (mut expected, mut cut) = (first, false);
        for id in self.old.files_in(LOG)? {
            let Some(number) = id.as_segment().filter(|n| *n >= first.segment) else { continue };
            let (start, mut bytes) = (Position::start_of(number), read_all(&self.old, id)?);
            if bytes.is_empty() {
                continue;
            }
            if cut {
                self.lose_commits(expected, None, start, "the segment is cut short");
            }
            let next = if expected.offset == 0 { expected } else { expected.next_segment() };
            if next < start {
                self.lose_commits(next, None, start, "the log is missing from this file on");
            }
            let found = rescue::segment(self.old.salt, number, &mut bytes);
            let path = self.old.path_of(id);
            self.report.repaired.extend(found.repaired.iter().map(|at| (path.clone(), *at as u64)));
            for records in found.records {
                self.search(id, &bytes, records, true)?;
            }
            cut = found.gaps.last().is_none_or(|gap| gap.end < found.end);
            for gap in found.gaps {
                let (length, reason) = (Some(gap.len() as u64), "no commit can be read there");
                self.lose_commits(start.plus(gap.start), length, start.plus(gap.end), reason);
                self.search(id, &bytes, gap, false)?;
            }
            expected = start.plus(found.end);
            for (position, changes) in found.frames {
                if changes.last() == Some(&Change::EndSegment) {
                    (expected, cut) = (start.next_segment(), false);
                }
                if position >= self.known_until {
                    changes.into_iter().for_each(|change| self.apply(change));
                }
            }
            self.commit_blocks()?;
        }
        let claimed = furthest_checkpoint(&self.old)?;
        if expected < claimed
            || !self.old.files_in(LOG)?.contains(&FileId::segment(expected.segment))
        {
            self.lose_commits(
                expected,
                None,
                Position::start_of(u32::MAX),
                "the end of the log is gone",
            );
        }
        Ok(())
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Root(name, Some(value)) => drop(self.roots.insert(name, value)),
            Change::Root(name, None) => drop(self.roots.remove(&name)),
            other => drop(self.files.apply(&other)),
        }
    }

    /// Takes every pack on disk, since a lost commit may have named any of them.
    fn packs(&mut self) -> Result<()> {
        let ids = self.old.files_in(PACKS)?;
        for id in self.files.packs.clone().into_keys() {
            if ids.binary_search(&id).is_err() {
                self.lose(id, 0, None, "the file is missing");
            }
        }
        for id in ids {
            let (file, bytes) = (self.old.reader(id)?, read_all(&self.old, id)?);
            if let Ok(Some(records)) = pack::table_of_contents(&file) {
                for (header, offset) in records {
                    self.take(&header, &bytes, offset as usize)?;
                }
            } else {
                // One that no commit names is the unfinished work of a writer that died.
                let size = self.files.packs.get(&id).map(|pack| pack.size as usize);
                self.search(id, &bytes, pack::MAGIC.len()..bytes.len(), size.is_some())?;
                if size > Some(bytes.len()) {
                    self.lose(id, bytes.len(), None, "the pack is cut short");
                }
            }
            self.commit_blocks()?;
        }
        Ok(())
    }

    /// Takes the sound records in `range`. If it should hold nothing else, notes what else it holds.
    fn search(&mut self, id: FileId, bytes: &[u8], range: Range<usize>, note: bool) -> Result<()> {
        let (mut at, mut sound_until) = (range.start, range.start);
        loop {
            let sound = match bytes.get(at..range.end).and_then(Header::decode) {
                Some(header) => self.take(&header, bytes, at)?.then_some(header),
                None => None,
            };
            if note && sound_until < at && (sound.is_some() || at >= range.end) {
                let length = Some((at - sound_until) as u64);
                self.lose(id, sound_until, length, "no block can be read there");
            }
            match sound {
                Some(header) => {
                    at += header.length() as usize;
                    sound_until = at;
                }
                None if at >= range.end => return Ok(()),
                None => at += 1,
            }
        }
    }

    /// Stages the block of the record at `at`, and says whether it is sound.
    fn take(&mut self, header: &Header, bytes: &[u8], at: usize) -> Result<bool> {
        let (body, mut block) = (bytes.get(at + HEADER..at + header.length() as usize), Vec::new());
        if !body.is_some_and(|body| header.unpack(body, &mut block)) {
            self.unsound.insert(header.cid());
            return Ok(false);
        }
        self.batch_bytes += HEADER + block.len();
        self.batch.push((header.key, header.cid().codec(), block));
        if self.batch_bytes >= BATCH_BYTES {
            self.stage_batch()?;
        }
        Ok(true)
    }

    fn stage_batch(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        let batch = std::mem::take(&mut self.batch);
        self.stage.put_hashed(batch.iter().map(|(key, codec, block)| (*key, *codec, &block[..])))
    }

    fn commit_blocks(&mut self) -> Result<()> {
        self.stage_batch()?;
        self.stage.store().commit(&self.stage, |_| Ok(()))
    }

    fn lose(&mut self, id: FileId, offset: usize, length: Option<u64>, reason: &'static str) {
        let (path, offset) = (self.old.path_of(id), offset as u64);
        self.report.lost.push(LostBytes { path, offset, length, reason });
    }

    fn lose_commits(
        &mut self,
        from: Position,
        length: Option<u64>,
        to: Position,
        reason: &'static str,
    ) {
        self.report.roots_may_be_old |= to > self.known_until;
        self.lose(FileId::segment(from.segment), from.offset as usize, length, reason);
    }
}
