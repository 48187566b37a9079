//! A store's pipeline, and live writes to it.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use cullet_fragments::group::Desk;
use cullet_fragments::{ErrorKind, Repository};
use parking_lot::Mutex;

use crate::index::Index;
use crate::tables::GROUP;
use crate::work::{Checked, Route, Work};
use crate::{Chains, Limits, Models, Reason, Refusal, Result, Unconfirmed, Verifier};

/// What became of an event that was not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has its row in `event_states`, which may name rules that it breaks.
    Admitted,
    /// It was here already, admitted or waiting.
    Duplicate,
    /// It is stored, and goes on when this comes.
    Waiting(Reason),
}

/// A live event, and in time its answer.
struct Submission {
    checked: Arc<Checked>,
    answer: Mutex<Option<Result<Outcome, Refusal>>>,
}

#[derive(Default)]
pub(crate) struct Shared {
    verifier: Verifier,
    models: Models,
    /// Held for a write, so that this process does not race with itself.
    writing: Mutex<()>,
    submitted: Mutex<Vec<Arc<Submission>>>,
    /// When the chains were last asked about waiting events.
    pub retried: Mutex<Option<Instant>>,
}

/// The Ceramic pipeline of one store. Clones share their caches and their commits, and any number of
/// processes may use one store at once.
#[derive(Clone)]
pub struct Pipeline {
    repository: Repository,
    chains: Arc<Chains>,
    pub(crate) limits: Limits,
    replays_on_read: bool,
    clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    pub(crate) shared: Arc<Shared>,
}

impl Pipeline {
    /// The pipeline in `repository`. Its tables are created by its first write.
    pub fn new(repository: Repository) -> Self {
        let (chains, limits, shared) = Default::default();
        let clock = Arc::new(|| jiff::Timestamp::now().as_second());
        Pipeline { repository, chains, limits, replays_on_read: true, clock, shared }
    }

    /// A handle that asks `chains` about time events.
    pub fn with_chains(self, chains: Chains) -> Self {
        Pipeline { chains: Arc::new(chains), ..self }
    }

    /// A handle with other limits than the default ones.
    pub fn with_limits(self, limits: Limits) -> Self {
        Pipeline { limits, ..self }
    }

    /// A handle that judges capabilities by `clock`, in Unix seconds.
    pub fn with_clock(self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Pipeline { clock: Arc::new(clock), ..self }
    }

    /// A handle whose reads refuse tables that came from elsewhere, instead of replaying them.
    pub fn without_replay(self) -> Self {
        Pipeline { replays_on_read: false, ..self }
    }

    /// The datasets of its store.
    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// The chains that it asks.
    pub fn chains(&self) -> &Chains {
        &self.chains
    }

    /// Creates the seven tables, with no rows, unless they are there.
    pub fn create_tables(&self) -> Result<()> {
        if self.read(|desk, _| Ok(desk.state().is_none()))? {
            self.write(|work| {
                work.touch();
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Replays the tables to make the index and the events' blocks anew, as after damage to those.
    /// Waiting events and interests are kept as far as they can be read, and tables that are behind
    /// `raw_events` are completed.
    pub fn rebuild(&self) -> Result<()> {
        let _writing = self.shared.writing.lock();
        Ok(self.repository.write_group(&GROUP, |desk| {
            if desk.table(0).is_none() {
                return Ok(());
            }
            let index = match Index::load(desk) {
                Err(error) if error.kind() == ErrorKind::Damaged => Index::default(),
                index => index?,
            };
            let mut work = self.work(desk, index);
            work.rebuild(true)?;
            work.finish()
        })?)
    }

    /// Takes one event from a client. Its parent must be here and its capability valid now. It is
    /// durable, and in every table that it reaches, when this returns. Calls that overlap share a
    /// commit.
    pub fn submit(&self, car: Bytes) -> Result<Outcome> {
        let checked = Arc::new(self.check(car)?);
        let own = Arc::new(Submission { checked, answer: Mutex::default() });
        self.shared.submitted.lock().push(own.clone());
        let _writing = self.shared.writing.lock();
        loop {
            if let Some(answer) = own.answer.lock().take() {
                return Ok(answer?);
            }
            let mut batch = std::mem::take(&mut *self.shared.submitted.lock());
            // In case a thread that had taken it has panicked.
            if !batch.iter().any(|it| Arc::ptr_eq(it, &own)) {
                batch.push(own.clone());
            }
            let answers = self.write_in_turn(|work| {
                work.prefetch(batch.iter().map(|it| &*it.checked))?;
                batch.iter().map(|it| work.offer(&it.checked, Route::Live)).collect()
            });
            // After a failure, each of the others finds no answer, and tries for itself.
            let answers: Vec<_> = answers?;
            for (submission, answer) in batch.iter().zip(answers) {
                *submission.answer.lock() = Some(answer);
            }
        }
    }

    /// Every check that needs no other event. It may ask a chain.
    pub(crate) fn check(&self, car: Bytes) -> Result<Checked, Refusal> {
        let event = self.shared.verifier.read(car)?;
        match event.anchor().map(|anchor| self.chains.confirm(anchor)) {
            Some(Err(Unconfirmed::Wrong(refusal))) => Err(refusal),
            answer => Ok(Checked::new(event, answer.and_then(Result::ok))),
        }
    }

    fn work<'w, 'a>(&'w self, desk: &'w mut Desk<'a>, index: Index) -> Work<'w, 'a> {
        Work::new(desk, index, &self.shared.models, self.limits, (self.clock)())
    }

    /// Makes `change` one commit. It runs again if another process gets in first.
    pub(crate) fn write<T>(
        &self,
        change: impl FnMut(&mut Work<'_, '_>) -> cullet_fragments::Result<T>,
    ) -> cullet_fragments::Result<T> {
        let writing = self.shared.writing.lock();
        let outcome = self.write_in_turn(change);
        // Or a long import would keep live writes out.
        parking_lot::MutexGuard::unlock_fair(writing);
        outcome
    }

    fn write_in_turn<T>(
        &self,
        mut change: impl FnMut(&mut Work<'_, '_>) -> cullet_fragments::Result<T>,
    ) -> cullet_fragments::Result<T> {
        self.repository.write_group(&GROUP, |desk| {
            let (index, is_stale) = (Index::load(desk)?, desk.is_stale());
            let mut work = self.work(desk, index);
            if is_stale {
                work.rebuild(false)?;
            }
            let value = change(&mut work)?;
            work.finish().map(|()| value)
        })
    }

    /// Runs `read` on the tables and the index of one commit. Tables that came from elsewhere are
    /// first replayed, to give them an index.
    pub(crate) fn read<T>(
        &self,
        mut read: impl FnMut(&Desk<'_>, &mut Index) -> cullet_fragments::Result<T>,
    ) -> cullet_fragments::Result<T> {
        loop {
            let value = self.repository.read_group(&GROUP, |desk| {
                (!desk.is_stale()).then(|| read(desk, &mut Index::load(desk)?)).transpose()
            })?;
            match value {
                Some(value) => return Ok(value),
                None if self.replays_on_read => self.write(|_| Ok(()))?,
                None => {
                    let advice = "the Ceramic tables came from elsewhere and have no index yet; \
                                  `cullet events rebuild` makes it";
                    return Err(cullet_fragments::Error::Conflict(advice.to_owned()));
                }
            }
        }
    }
}
