//! The log on a bucket: taking in the commits of others, and making the next one.
//!
//! Old commits are deleted, so a node that slept can create an object under a number that was used
//! long ago, and another can read it. Both therefore read the floor afterwards, and believe the
//! object only if the floor has not passed it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Remote, file_name};
use crate::directory::{Directory, LOG, random};
use crate::disk::Mode;
use crate::error::if_found;
use crate::index::{Index, View};
use crate::log::{Change, Frame, Position};
use crate::place::FileId;
use crate::{Error, Result};

/// A commit is tried without looking for others first if the last look is younger than this.
const FRESH: Duration = Duration::from_millis(500);
const AT_ONCE: u32 = 8;
/// How many commits are held before the floor is read to vouch for them.
const ROUND: usize = 64;
const LAST_SEGMENT: u32 = u32::MAX - 2 * (ROUND as u32 + 2 * AT_ONCE);

#[derive(Default)]
pub(super) struct Following {
    /// How many looks at the log have begun.
    begun: AtomicU64,
    /// Held during a look. The number of the last that succeeded.
    done: Mutex<u64>,
    fresh_at: Mutex<Option<Instant>>,
    is_probed: AtomicBool,
}

fn name_of(segment: u32) -> String {
    format!("{LOG}/{}", FileId::segment(segment).name())
}

/// The commits from `first` on, and whether they are all that there are.
fn fetch(directory: &Directory, first: u32) -> Result<(Vec<Vec<u8>>, bool)> {
    let read = |segment| {
        let file = directory.open_file(directory.segment_path(segment), Mode::Read);
        if_found(file.and_then(|file| file.read_from(0, u32::MAX.into())))
    };
    let mut commits = Vec::new();
    while commits.len() < ROUND {
        let next = first.saturating_add(2 * commits.len() as u32).min(LAST_SEGMENT + 2);
        let more = (commits.len() as u32).clamp(1, AT_ONCE) - 1;
        let replies: Vec<_> = thread::scope(|scope| {
            let others: Vec<_> =
                (1..=more).map(|n| scope.spawn(move || read(next + 2 * n))).collect();
            let others = (others.into_iter())
                .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            std::iter::once(read(next)).chain(others).collect()
        });
        for reply in replies {
            let Some(bytes) = reply? else { return Ok((commits, true)) };
            commits.push(bytes);
        }
    }
    Ok((commits, false))
}

impl Remote {
    /// Takes in every commit that was acknowledged before this call. Callers share their requests.
    pub fn follow(&self, index: &Index) -> Result<()> {
        let following = &self.following;
        let begun_before = following.begun.load(Ordering::SeqCst);
        let mut done = following.done.lock();
        if *done > begun_before {
            return Ok(());
        }
        let number = following.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let directory = index.directory();
        loop {
            self.adopt_checkpoints(index, false)?;
            let mut at = index.view().end;
            let (commits, are_all) = fetch(directory, at.segment)?;
            if self.floors.read()?.segment > at.segment {
                continue;
            }
            for bytes in commits {
                let frame = Frame::decode(directory.salt, &bytes, at)
                    .filter(|frame| frame.next() == at.next_segment())
                    .ok_or_else(|| directory.damaged_log(at, "a committed frame is broken"))?;
                at = frame.next();
                index.apply_commit(frame);
            }
            self.adopt_checkpoints(index, false)?;
            if are_all {
                break;
            }
        }
        *done = number;
        *following.fresh_at.lock() = Some(Instant::now());
        Ok(())
    }

    /// Moves the index on to the newest checkpoints that this node has heard of.
    pub(super) fn adopt_checkpoints(&self, index: &Index, reopen: bool) -> Result<()> {
        let mut checkpoints = self.floors.seen().checkpoints;
        while let Err(error) = index.adopt(&checkpoints, reopen) {
            // They may have been replaced, and deleted, since.
            let newer = self.floors.read()?.checkpoints;
            if std::mem::replace(&mut checkpoints, newer) == checkpoints {
                return Err(error.into_missing_file());
            }
        }
        Ok(())
    }

    /// Repeats a question that a checkpoint failed to answer, most likely because it was replaced.
    pub fn ask_again<T>(
        &self,
        index: &Index,
        mut ask: impl FnMut(&View) -> Result<T>,
    ) -> Result<T> {
        let mut tried = None;
        loop {
            let checkpoints = self.floors.read()?.checkpoints;
            self.adopt_checkpoints(index, true)?;
            let answer = ask(&index.view());
            let is_hopeless = tried.replace(checkpoints.clone()) == Some(checkpoints);
            if is_hopeless || !matches!(answer, Err(Error::Index(_))) {
                return answer;
            }
        }
    }

    /// A lost commit looks like the end of the log, and a new one in its place would be joined to
    /// those after it.
    pub(super) fn require_no_gap(&self, index: &Index) -> Result<()> {
        let end = || index.view().end.segment;
        let later = self.bucket.list(LOG, &name_of(end()))?;
        let Some(last) = later.iter().filter_map(|it| FileId::parse(file_name(it))).max() else {
            return Ok(());
        };
        self.follow(index)?;
        if FileId::segment(end()) <= last {
            return Err(Error::MissingFile { path: self.bucket.path_of(&name_of(end())) });
        }
        Ok(())
    }

    /// Readies the node for a row of commits, and returns where the first is to go.
    pub fn begin(&self, index: &Index) -> Result<Position> {
        if self.following.fresh_at.lock().is_none_or(|at| at.elapsed() > FRESH) {
            self.follow(index)?;
        }
        if self.wait_for_claimant()? {
            self.follow(index)?;
        }
        Ok(index.view().end)
    }

    /// Makes the commit at `at`, or fails with [`Error::Raced`] if another node did.
    pub fn append(
        &self,
        index: &Index,
        at: Position,
        mut changes: Vec<u8>,
        records: &[u8],
    ) -> Result<()> {
        if index.view().end != at {
            return Err(Error::Raced);
        }
        if at.segment > LAST_SEGMENT {
            let reason = "it has had 2 billion commits; pull its datasets into a new store".into();
            return Err(Error::UnusableBucket { url: self.bucket.url().into(), reason });
        }
        if !self.following.is_probed.load(Ordering::Relaxed) {
            self.bucket.probe()?;
            self.require_no_gap(index)?;
            self.following.is_probed.store(true, Ordering::Relaxed);
        }
        let (directory, receipt) = (index.directory(), random()?);
        Change::Receipt(at.segment, receipt).encode(&mut changes);
        Change::EndSegment.encode(&mut changes);
        let bytes = Bytes::from(Frame::sealed(directory.salt, at, &changes, records));
        let frame = Frame::decode_new(directory, &bytes, at)?;

        let name = name_of(at.segment);
        let created = self.bucket.create(&name, bytes.clone())?;
        let has_won = || {
            if created && self.floors.read()?.segment <= at.segment {
                self.cache.keep(&name, &bytes);
                index.apply_commit(frame);
                *self.following.fresh_at.lock() = Some(Instant::now());
                return Ok(true);
            }
            self.follow(index)?;
            let winner = index.view().files.receipt(at.segment);
            winner.map(|winner| winner == receipt).ok_or(Error::Overslept)
        };
        match has_won() {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::Raced),
            Err(cause) => Err(Error::InDoubt(cause.into())),
        }
    }
}
