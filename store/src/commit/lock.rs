//! The right to write the log: taking it, mending what its last holder left, and using it.

use std::sync::Arc;

use crate::directory::Directory;
use crate::handle::Handle;
use crate::index::shortened;
use crate::log::{Appender, Position, Step};
use crate::store::Shared;
use crate::{Error, Result};

pub(super) struct Log {
    appender: Appender,
    /// The turnstile and the writer lock. A process waits for the second while holding the first,
    /// so one that has just let go cannot jump the line.
    locks: Option<[Handle; 2]>,
    /// Whether the log was seen to have only zeros after its end, with no failure since.
    clean: bool,
    /// On a bucket: where the next frame goes, if no other node commits first.
    pub next: Position,
}

impl Log {
    pub fn new(directory: &Arc<Directory>) -> Log {
        Log { appender: Appender::new(directory), locks: None, clean: false, next: Position::FIRST }
    }

    pub fn unlock(&mut self) {
        if self.locks.as_ref().is_some_and(|[_, writer]| writer.unlock().is_err()) {
            // Closing the file ends its lock too.
            self.locks = None;
        }
    }
}

impl Shared {
    /// Waits for the writer lock, and catches up. A bucket has no lock: its writers race instead.
    pub(super) fn lock_log(&self, log: &mut Log) -> Result<()> {
        if let Some(remote) = self.remote() {
            log.next = remote.begin(&self.index)?;
            return Ok(());
        }
        if log.appender.is_stopped() {
            return Err(Error::WritingStopped);
        }
        let locks = match log.locks.take() {
            Some(locks) => locks,
            None => [self.directory.lock_file("queue")?, self.directory.lock_file("writer")?],
        };
        if !log.clean {
            // It may still be held from a failed write, and the turnstile must not be awaited with it.
            locks[1].unlock()?;
        }
        locks[0].lock()?;
        locks[1].lock()?;
        locks[0].unlock()?;
        log.locks = Some(locks);
        self.recover(log)
    }

    /// Catches up, and deals with what a dead writer left. The caller holds the writer lock.
    fn recover(&self, log: &mut Log) -> Result<()> {
        loop {
            match self.index.catch_up(!log.clean)? {
                Step::Durable(_) | Step::End => break,
                Step::Unsealed(frame) => {
                    log.appender.adopt(&frame)?;
                    self.index.apply(&frame);
                }
                Step::Torn => {
                    let end = self.index.view().end;
                    log.appender.set_aside(end)?;
                }
            }
        }
        log.clean = true;
        Ok(())
    }

    /// A power cut can take the seal of an acknowledged commit, so the first process to open the
    /// store after it must put that back before anyone reads. Openers take turns at this. If the
    /// writer lock is busy, its holder has been through here already, and the frame is its own.
    pub fn recover_on_open(&self, end: &Step, claimed: Position) -> Result<()> {
        let short = || Some(self.index.view().end).filter(|end| *end < claimed);
        if matches!(end, Step::Unsealed(_)) || matches!(end, Step::Torn) && short().is_none() {
            let recovered = self.directory.lock("open").and_then(|_open| {
                match self.directory.try_lock("writer")? {
                    Some(_writer) => self.recover(&mut self.writer.log.lock()),
                    None => self.index.catch_up(false).map(drop),
                }
            });
            if let Err(error) = recovered {
                match self.index.catch_up(true)? {
                    Step::Unsealed(frame) if error.is_read_only() => {
                        let segment = crate::place::FileId::segment(frame.start.segment);
                        // Read-only media have nothing to sync, and may say so with an error.
                        let _ = self.directory.reader(segment)?.sync();
                        self.index.apply(&frame);
                    }
                    Step::Unsealed(_) => return Err(error),
                    // Torn bytes hide no commit, so they can wait for a writer with room for them.
                    _ => {}
                }
            }
        }
        short().map_or(Ok(()), |end| Err(shortened(&self.directory, end)))
    }

    /// Writes one frame. The caller holds the writer lock, and no other frame is in flight.
    pub fn append(&self, changes: Vec<u8>, records: &[u8], end_segment: bool) -> Result<()> {
        let mut log = self.writer.log.lock();
        if let Some(remote) = self.remote() {
            remote.append(&self.index, log.next, changes, records)?;
            log.next = log.next.next_segment();
            return Ok(());
        }
        let end = self.index.view().end;
        let appended = log.appender.append(end, changes, records, end_segment);
        log.clean = appended.is_ok();
        self.index.apply(&appended?);
        Ok(())
    }

    /// A write that reports failure may still have left a whole frame, which the next writer adopts.
    pub fn is_in_doubt(&self, failure: &Error) -> bool {
        if self.remote().is_some() {
            return matches!(failure, Error::InDoubt(_));
        }
        self.writer.log.lock().appender.is_stopped()
            || !matches!(self.index.catch_up(false), Ok(Step::End | Step::Torn))
    }
}
