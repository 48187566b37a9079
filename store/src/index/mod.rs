//! This process's picture of the store: checkpoints up to some position of the log, and the tail after it.

mod checked;
mod run;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::directory::{Directory, INDEX};
use crate::log::{Frame, Position, Reader, Step, first_position};
use crate::{Error, Result};
use run::{Run, Span};
pub(crate) use view::{Files, View};

pub(crate) struct Index {
    directory: Arc<Directory>,
    /// Stands where the view ends. Whoever moves that end holds this, though never during a sync.
    reader: Mutex<Reader>,
    view: RwLock<View>,
    /// Rises whenever blocks may have left the store.
    removals: AtomicU64,
}

/// Whether a load may use the checkpoints that are on disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Checkpoints {
    Use,
    Ignore,
}

/// Why a checkpoint is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// The tail may be long. Someone else who is already writing one will do.
    IfDue,
    /// One must reach the present end of the log.
    Now,
    /// All of them are to be rewritten as one, without the entries of dropped files.
    Whole,
}

impl Index {
    /// Returns the index, how the log ends, and how far any checkpoint claims that it once went.
    pub fn open(
        directory: &Arc<Directory>,
        checkpoints: Checkpoints,
    ) -> Result<(Index, Step, Position)> {
        let loaded = load(directory, checkpoints, &[], true)?;
        let (reader, view) = (Mutex::new(loaded.reader), RwLock::new(loaded.view));
        let index =
            Index { directory: directory.clone(), reader, view, removals: AtomicU64::new(0) };
        Ok((index, loaded.end, loaded.claimed))
    }

    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read()
    }

    pub fn removals(&self) -> u64 {
        self.removals.load(Ordering::Acquire)
    }

    /// Asks the view a question. If a checkpoint turns out damaged, the log answers instead.
    pub fn query<T>(&self, mut ask: impl FnMut(&View) -> Result<T>) -> Result<T> {
        let answer = ask(&self.view());
        if !matches!(answer, Err(Error::Index(_))) {
            return answer;
        }
        let mut reader = self.reader.lock();
        let answer = ask(&self.view());
        if !matches!(answer, Err(Error::Index(_))) {
            return answer;
        }
        self.reload(&mut reader, Checkpoints::Ignore)?;
        ask(&self.view())
    }

    /// Lists roots without holding the view, so that a million of them hold up no commit.
    pub fn roots(&self, prefix: &str) -> Result<Vec<(String, Bytes)>> {
        let listing = self.view().listing(prefix);
        match listing() {
            Err(Error::Index(_)) => self.query(|view| view.listing(prefix)()),
            roots => roots,
        }
    }

    /// Applies the durable frames that others have added, and says what follows them.
    pub fn catch_up(&self, thorough: bool) -> Result<Step> {
        let mut reader = self.reader.lock();
        loop {
            match reader.step(thorough) {
                Ok(Step::Durable(frame)) => {
                    if self.advance(&frame).is_overdue() {
                        self.reload(&mut reader, Checkpoints::Use)?;
                    }
                }
                // The next segment was folded away while this process was idle.
                Err(error) if error.is_not_found() => self.reload(&mut reader, Checkpoints::Use)?,
                other => return other,
            }
        }
    }

    /// Applies a frame that the caller knows to be durable, unless a reader was quicker.
    pub fn apply(&self, frame: &Frame) {
        let mut reader = self.reader.lock();
        if reader.position() == frame.start {
            reader.skip(frame);
            drop(self.advance(frame));
        }
    }

    fn advance(&self, frame: &Frame) -> parking_lot::RwLockWriteGuard<'_, View> {
        let mut view = self.view.write();
        if view.apply(frame) {
            self.note_removals(&view);
        }
        view
    }

    fn note_removals(&self, view: &View) {
        self.removals.fetch_add(1, Ordering::AcqRel);
        self.directory.close_unless(|id| view.files.contains(id));
    }

    fn reload(&self, reader: &mut Reader, checkpoints: Checkpoints) -> Result<()> {
        let open = self.view().runs.clone();
        let mut loaded = load(&self.directory, checkpoints, &open, false)?;
        while loaded.reader.position() < reader.position() {
            // Only a store that cannot be written goes past a frame with no seal.
            let Step::Unsealed(frame) = loaded.end else {
                return Err(shortened(&self.directory, loaded.reader.position()));
            };
            loaded.reader.skip(&frame);
            loaded.view.apply(&frame);
            loaded.end = Step::End;
        }
        let mut view = self.view.write();
        if !view.files.is_within(&loaded.view.files) {
            self.note_removals(&loaded.view);
        }
        let old = std::mem::replace(&mut *view, loaded.view);
        *reader = loaded.reader;
        drop(view);
        drop(old);
        Ok(())
    }

    /// Writes the tail to a checkpoint.
    pub fn checkpoint(&self, need: Need) -> Result<()> {
        // Once checkpoints have fallen far behind, writers wait for them, which bounds the tail.
        let wait = need != Need::IfDue || self.view().is_overdue();
        let lock = if wait {
            Some(self.directory.lock(INDEX)?)
        } else {
            self.directory.try_lock(INDEX)?
        };
        let Some(lock) = lock else { return Ok(()) };
        let ours = self.view().checkpointed();
        if spans(&self.directory)?.iter().any(|span| span.to > ours) {
            self.reload(&mut self.reader.lock(), Checkpoints::Use)?;
        }
        let snapshot = {
            let view = self.view();
            if need == Need::IfDue && !view.is_due() {
                return Ok(());
            }
            view.snapshot()
        };
        match snapshot.write(need == Need::Whole) {
            Ok(runs) => {
                self.view.write().adopt(&snapshot, runs);
                Ok(())
            }
            Err(Error::Index(_)) => {
                drop(lock);
                self.reload(&mut self.reader.lock(), Checkpoints::Ignore)
            }
            Err(error) => {
                self.view.write().postpone();
                Err(error)
            }
        }
    }
}

pub(crate) fn shortened(directory: &Directory, end: Position) -> Error {
    let reason = "the log ends here, but it is known to have held later commits";
    Error::DamagedFile {
        path: directory.segment_path(end.segment),
        offset: end.offset.into(),
        reason,
    }
}

/// How far the log once went, by the names of the checkpoints that this store wrote.
pub(crate) fn furthest_checkpoint(directory: &Directory) -> Result<Position> {
    let genuine = spans(directory)?.into_iter().filter(|span| span.is_genuine(directory));
    Ok(genuine.map(|span| span.to).max().unwrap_or_default())
}

type Roots = Vec<(String, Bytes)>;

/// Where the checkpoints end, with the roots and files as of there. This writes nothing.
pub(crate) fn checkpointed(directory: &Arc<Directory>) -> Result<(Position, Roots, Files)> {
    let view = View::from_runs(directory, chain(directory, &[])?.0);
    Ok((view.end, view.listing("")()?, view.files))
}

fn spans(directory: &Directory) -> Result<Vec<Span>> {
    Ok(directory.list(INDEX)?.iter().filter_map(|name| Span::parse(name)).collect())
}

struct Loaded {
    view: View,
    reader: Reader,
    end: Step,
    claimed: Position,
}

fn load(
    directory: &Arc<Directory>,
    checkpoints: Checkpoints,
    open: &[Arc<Run>],
    thorough: bool,
) -> Result<Loaded> {
    let (mut runs, claimed) = match checkpoints {
        Checkpoints::Use => chain(directory, open)?,
        Checkpoints::Ignore => Default::default(),
    };
    let mut rebuilding = runs.is_empty();
    let mut start = match runs.last() {
        Some(run) => run.span.to,
        None => first_position(directory)?,
    };
    loop {
        let mut view = View::from_runs(directory, std::mem::take(&mut runs));
        view.end = start;
        let mut reader = Reader::new(directory, start);
        let end = loop {
            match reader.step(thorough) {
                Ok(Step::Durable(frame)) => drop(view.apply(&frame)),
                other => break other,
            }
            if view.is_overdue() {
                view.try_checkpoint();
            }
        };
        match end {
            Err(error) if error.is_not_found() => {
                let first = first_position(directory)?;
                if first <= reader.position() {
                    let path = directory.segment_path(reader.position().segment);
                    return Err(Error::MissingFile { path });
                }
                (start, rebuilding) = (first, true);
            }
            end => {
                let end = end?;
                let replace_bad =
                    checkpoints == Checkpoints::Ignore && !spans(directory)?.is_empty();
                if rebuilding && (replace_bad || view.is_due()) {
                    view.try_checkpoint();
                }
                return Ok(Loaded { view, reader, end, claimed });
            }
        }
    }
}

/// The longest usable row of checkpoints, and the furthest position that a sound one speaks of.
fn chain(directory: &Arc<Directory>, open: &[Arc<Run>]) -> Result<(Vec<Arc<Run>>, Position)> {
    let mut listed = spans(directory)?;
    let mut runs: Vec<Arc<Run>> = Vec::new();
    let mut unusable = Vec::new();
    loop {
        let from = runs.last().map_or(Position::default(), |run| run.span.to);
        let usable = listed.iter().filter(|span| span.from == from && !unusable.contains(*span));
        let Some(span) = usable.max_by_key(|span| span.to).copied() else { break };
        let run = match open.iter().find(|run| run.span == span) {
            Some(run) => Ok(run.clone()),
            None => Run::open(directory, span),
        };
        match run {
            Ok(run) => runs.push(run),
            Err(error) => {
                unusable.push(span);
                if error.is_not_found() {
                    // Another process has just merged it into a longer one.
                    (listed, runs) = (spans(directory)?, Vec::new());
                }
            }
        }
    }
    let claimed = runs.last().map_or(Position::default(), |run| run.span.to);
    while let Some(last) = runs.last()
        && !Reader::reached(directory, last.span.to)?
    {
        runs.pop();
    }
    Ok((runs, claimed))
}
