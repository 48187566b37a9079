//! Commits: the writer lock, recovery, and the queue in which commits share a sync.
//!
//! Transactions run one at a time and join the group that is filling. One of its members writes
//! and syncs it as soon as the group before it is durable. The process keeps the writer lock while
//! it has work in flight, but for a bounded number of groups, so that other processes get turns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::deferred;
use crate::directory::{Directory, Handle};
use crate::index::shortened;
use crate::log::{Appender, Change, Position, Step};
use crate::stage::Batch;
use crate::store::Shared;
use crate::transaction::RootChanges;
use crate::{Error, MAX_ROOT_NAME, MAX_ROOT_VALUE, Result, Stage, Store, Transaction};

const GROUPS_PER_TURN: u32 = 16;
const FULL_GROUP_BYTES: usize = 8 << 20;
const MAX_CHANGE_BYTES: usize = 1 << 30;

/// A transaction that has run but is not durable yet.
pub(crate) struct Pending {
    pub roots: RootChanges,
    pub batch: Arc<Batch>,
}

/// How a group ended, and where its members wait for that.
#[derive(Default)]
pub(crate) struct Ticket {
    outcome: OnceLock<Result<(), Arc<Error>>>,
    wake: Condvar,
}

#[derive(Default)]
struct Group {
    ticket: Arc<Ticket>,
    members: usize,
    changes: Vec<u8>,
    records: Vec<u8>,
}

#[derive(Default)]
struct Queue {
    /// The members of the group that is syncing, then those of the one that is filling.
    pending: Vec<Arc<Pending>>,
    syncing: Option<Arc<Ticket>>,
    filling: Group,
    /// Whether a transaction is running.
    running: bool,
    /// Groups started since the writer lock was taken.
    groups: u32,
}

impl Queue {
    /// The group of the latest commit that is not durable yet.
    fn last_ticket(&self) -> Option<Arc<Ticket>> {
        let filling = (self.filling.members > 0).then_some(&self.filling.ticket);
        filling.or(self.syncing.as_ref()).cloned()
    }
}

struct Log {
    appender: Appender,
    /// The turnstile and the writer lock. A process waits for the second while holding the first,
    /// so one that has just let go cannot jump the line.
    locks: Option<[Handle; 2]>,
    /// Whether the log was seen to have only zeros after its end, with no failure since.
    clean: bool,
}

pub(crate) struct Writer {
    /// Held while a transaction runs.
    turn: Mutex<()>,
    queue: Mutex<Queue>,
    log: Mutex<Log>,
    /// Whether this process holds the writer lock and has caught up.
    current: AtomicBool,
}

impl Writer {
    pub fn new(directory: &Arc<Directory>) -> Writer {
        let log = Log { appender: Appender::new(directory), locks: None, clean: false };
        Writer {
            turn: Mutex::new(()),
            queue: Mutex::default(),
            log: Mutex::new(log),
            current: AtomicBool::new(false),
        }
    }

    pub fn is_current(&self) -> bool {
        self.current.load(Ordering::Acquire)
    }

    fn release_if_idle(&self, queue: &mut Queue) {
        if !queue.running && queue.pending.is_empty() {
            self.current.store(false, Ordering::Release);
            queue.groups = 0;
            let mut log = self.log.lock();
            if log.locks.as_ref().is_some_and(|[_, writer]| writer.unlock().is_err()) {
                // Closing the file ends its lock too.
                log.locks = None;
            }
        }
    }
}

/// The right to run a transaction. Dropping it, even in a panic, lets the next one in.
pub(crate) struct Turn<'a> {
    shared: &'a Shared,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = self.shared.writer.queue.lock();
        queue.running = false;
        self.shared.writer.release_if_idle(&mut queue);
    }
}

impl Shared {
    /// Waits for the writer lock and, if `alone`, until every earlier commit is durable.
    pub fn take_turn(&self, alone: bool) -> Result<Turn<'_>> {
        let writer = &self.writer;
        let turn = writer.turn.lock();
        let mut queue = writer.queue.lock();
        let full = queue.filling.changes.len() + queue.filling.records.len() >= FULL_GROUP_BYTES;
        if alone || full || queue.groups >= GROUPS_PER_TURN {
            // A deferred commit may have nobody else to write its group. Its owner hears of a failure.
            while let Some(ticket) = queue.last_ticket() {
                let _ = MutexGuard::unlocked(&mut queue, || self.await_group(&ticket));
            }
        }
        queue.running = true;
        drop(queue);
        let turn = Turn { shared: self, _turn: turn };
        if !writer.is_current() {
            let mut log = writer.log.lock();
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
            self.recover(&mut log)?;
            writer.current.store(true, Ordering::Release);
        }
        Ok(turn)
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
        let end = self.index.view().end;
        let appended = log.appender.append(end, changes, records, end_segment);
        log.clean = appended.is_ok();
        self.index.apply(&appended?);
        Ok(())
    }

    /// Waits for every commit that has run so far. Their owners hear of a failure.
    pub fn write_pending(&self) {
        let last = self.writer.queue.lock().last_ticket();
        let _ = last.map(|ticket| self.await_group(&ticket));
    }

    /// Waits until a group is durable, and writes it if nobody else does. Returns whether it did.
    fn await_group(&self, ticket: &Arc<Ticket>) -> Result<bool> {
        let writer = &self.writer;
        let mut queue = writer.queue.lock();
        let mut led = false;
        loop {
            if let Some(outcome) = ticket.outcome.get() {
                return outcome.clone().map(|()| led).map_err(Error::Shared);
            }
            if queue.syncing.is_some() {
                ticket.wake.wait(&mut queue);
                continue;
            }
            let Group { members, changes, records, .. } = std::mem::take(&mut queue.filling);
            (queue.syncing, led) = (Some(ticket.clone()), true);
            queue.groups += 1;
            queue.pending.iter().for_each(|pending| pending.batch.packs.keep(true));
            let outcome =
                MutexGuard::unlocked(&mut queue, || self.append(changes, &records, false));
            let mut outcome = outcome.map_err(Arc::new);
            queue.syncing = None;
            if outcome.is_err() {
                let in_doubt = self.is_in_doubt();
                for (rank, pending) in queue.pending.drain(..).enumerate() {
                    pending.batch.packs.keep(rank < members && in_doubt);
                }
                // What ran after this group rests on it. Nothing more runs until the log is checked.
                writer.current.store(false, Ordering::Release);
                let next = std::mem::take(&mut queue.filling).ticket;
                let _ = next.outcome.set(outcome.clone());
                next.wake.notify_all();
                if in_doubt {
                    outcome = outcome.map_err(|cause| Arc::new(Error::InDoubt(cause)));
                }
            } else {
                queue.pending.drain(..members);
                queue.filling.ticket.wake.notify_one();
            }
            let _ = ticket.outcome.set(outcome);
            ticket.wake.notify_all();
            writer.release_if_idle(&mut queue);
        }
    }

    /// A write that reports failure may still have left a whole frame, which the next writer adopts.
    pub fn is_in_doubt(&self) -> bool {
        self.writer.log.lock().appender.is_stopped()
            || !matches!(self.index.catch_up(false), Ok(Step::End | Step::Torn))
    }
}

impl Store {
    /// Runs `change` and commits its root changes together with the stage's blocks, including those
    /// that `change` itself puts there. Returns once they are durable, leaving the stage empty.
    ///
    /// `change` runs on the calling thread while no other transaction of any process runs, so it
    /// should be short, and must not commit. If it fails, nothing is written and the stage can be
    /// used for another try.
    pub fn commit<T, E: From<Error>>(
        &self,
        stage: &Stage,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let shared = &*self.0;
        if !Arc::ptr_eq(&self.0, &stage.store().0) {
            let given = stage.store().path().display().to_string();
            return Err(
                Error::InvalidName { given, expected: "the store that made this stage" }.into()
            );
        }
        stage.batch.write().flush()?;
        let (turn, earlier, before) = loop {
            let turn = shared.take_turn(false)?;
            let queue = shared.writer.queue.lock();
            // Otherwise a group has failed since the turn began.
            if shared.writer.is_current() {
                break (turn, queue.pending.clone(), queue.last_ticket());
            }
        };
        let mut transaction = Transaction { stage, earlier, roots: RootChanges::new() };
        let result = change(&mut transaction);
        let Transaction { roots, .. } = transaction;
        let joined = match result {
            Ok(_) => self.join_group(stage, roots, before.as_deref()),
            Err(_) => Ok(None),
        };
        drop(turn);

        // Even a refusal may rest on an earlier transaction, and stands only if that one does.
        let joined = joined?;
        if let Some(ticket) = joined.as_ref().or(before.as_ref())
            && !deferred::take_over(self, ticket)
        {
            self.settle(ticket).map_err(|cause| {
                if joined.is_some() { stage.batch.read().lose(cause) } else { cause }
            })?;
        }
        result
    }

    /// Returns once a group is durable.
    pub(crate) fn settle(&self, ticket: &Arc<Ticket>) -> Result<()> {
        if self.0.await_group(ticket)? {
            self.tidy();
        }
        Ok(())
    }

    fn join_group(
        &self,
        stage: &Stage,
        roots: RootChanges,
        before: Option<&Ticket>,
    ) -> Result<Option<Arc<Ticket>>> {
        let mut changes = Vec::new();
        for (name, value) in &roots {
            Error::check_size("a root's name", name.len(), MAX_ROOT_NAME)?;
            Error::check_size(
                "a root's value",
                value.as_ref().map_or(0, |v| v.len()),
                MAX_ROOT_VALUE,
            )?;
            Change::Root(name.clone(), value.clone()).encode(&mut changes);
        }
        Error::check_size("a commit with roots", changes.len(), MAX_CHANGE_BYTES)?;
        let mut batch = stage.batch.write();
        batch.flush()?.into_iter().for_each(|pack| Change::AddPack(pack).encode(&mut changes));
        if changes.is_empty() && !batch.has_records() {
            return Ok(None);
        }
        let mut queue = self.0.writer.queue.lock();
        if let Some(Err(error)) = before.and_then(|ticket| ticket.outcome.get()) {
            return Err(Error::Shared(error.clone()));
        }
        let batch = std::mem::replace(&mut *batch, Batch::new(self));
        queue.filling.members += 1;
        queue.filling.changes.extend(changes);
        batch.copy_records_to(&mut queue.filling.records);
        queue.pending.push(Arc::new(Pending { roots, batch }));
        Ok(Some(queue.filling.ticket.clone()))
    }
}
