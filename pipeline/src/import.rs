//! Takes many events, in any order, and moves on those that wait for a chain.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::Serialize;

use crate::batches::{in_batches, on_all_cores};
use crate::work::{Checked, Effects, Route, Work};
use crate::{Error, Fault, Outcome, Pipeline, Reason, Refusal, Result, Unconfirmed};

/// Imports that follow one another sooner than this ask the chains about waiting events only once.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
const RETRIED_BYTES: usize = 4 << 20;

/// An event to import.
pub struct Incoming {
    /// Where it came from, for messages.
    pub source: String,
    /// The event.
    pub car: Bytes,
}

/// An event that was left out.
#[derive(Clone, Debug, Serialize)]
pub struct Refused {
    /// Where it came from or, if it had been waiting, its CID.
    pub source: String,
    /// Why.
    pub reason: String,
    /// The check that it failed.
    #[serde(skip)]
    pub fault: Fault,
}

/// What an import did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Imported {
    /// Events given.
    pub read: u64,
    /// Events that entered the tables, those that had been waiting included.
    pub admitted: u64,
    /// New rows with `validation_errors`.
    pub invalid: u64,
    /// Events that were here already.
    pub duplicates: u64,
    /// Events that were left out, those that had been waiting included.
    pub refused: u64,
    /// Events that wait now, in the whole store.
    pub waiting: u64,
}

impl AddAssign for Imported {
    /// Adds a later import.
    fn add_assign(&mut self, later: Self) {
        self.read += later.read;
        self.admitted += later.admitted;
        self.invalid += later.invalid;
        self.duplicates += later.duplicates;
        self.refused += later.refused;
        self.waiting = later.waiting;
    }
}

/// Keeps count of an import, and tells its caller of each refusal.
struct Tally<F> {
    imported: Imported,
    report: F,
}

impl<F: FnMut(Refused)> Tally<F> {
    fn refuse(&mut self, source: String, Refusal { fault, reason }: Refusal) {
        self.imported.refused += 1;
        (self.report)(Refused { source, reason, fault });
    }

    /// Commits `change`, and counts what it did.
    fn commit<T>(
        &mut self,
        pipeline: &Pipeline,
        mut change: impl FnMut(&mut Work<'_, '_>) -> cullet_fragments::Result<T>,
    ) -> cullet_fragments::Result<T> {
        let (value, effects, waiting) = pipeline
            .write(|work| Ok((change(work)?, std::mem::take(&mut work.effects), work.waiting())))?;
        let Effects { admitted, invalid, dropped } = effects;
        self.imported += Imported { admitted, invalid, waiting, ..Imported::default() };
        dropped.into_iter().for_each(|(cid, refusal)| self.refuse(cid.to_string(), refusal));
        Ok(value)
    }
}

impl Pipeline {
    /// Takes `events` in large commits. One that comes before what it needs waits, and one that is
    /// wrong is reported to `refused` and left out. An error among `events`, or no room to wait, ends
    /// the import; what was committed by then stays.
    pub fn import(
        &self,
        mut events: impl Iterator<Item = Result<Incoming>> + Send,
        refused: impl FnMut(Refused),
    ) -> Result<Imported> {
        let mut tally = Tally { imported: Imported::default(), report: refused };
        if self.shared.retried.lock().is_none_or(|last| last.elapsed() >= RETRY_PAUSE) {
            self.retry(&mut tally)?;
        }
        let (mut failure, mut full) = (None, None);
        let next = || {
            let event = events.next().transpose().unwrap_or_else(|error| {
                failure = Some(error);
                None
            });
            let size = event.as_ref().map(|event| event.car.len());
            Ok(event.zip(size))
        };
        let check = |Incoming { source, car }| (source, self.check(car).map(Arc::new));
        let taken = in_batches(next, self.limits.batch_events, check, |batch| {
            let answers: Vec<_> = tally.commit(self, |work| {
                work.prefetch(batch.iter().filter_map(|(_, checked)| checked.as_deref().ok()))?;
                let offer = |(_, checked): &(_, Result<Arc<Checked>, Refusal>)| match checked {
                    Ok(checked) => work.offer(checked, Route::Import),
                    Err(refusal) => Ok(Err(refusal.clone())),
                };
                batch.iter().map(offer).collect()
            })?;
            for ((source, _), answer) in batch.into_iter().zip(answers) {
                tally.imported.read += 1;
                match answer {
                    Ok(outcome) => {
                        tally.imported.duplicates += u64::from(outcome == Outcome::Duplicate)
                    }
                    Err(refusal) if refusal.fault == Fault::Full => {
                        full.get_or_insert(Refusal {
                            reason: format!("{source}: {refusal}"),
                            ..refusal
                        });
                    }
                    Err(refusal) => tally.refuse(source, refusal),
                }
            }
            full.as_ref().map_or(Ok(()), |_| Err(cullet_store::parallel::Stopped.into()))
        });
        if let Some(full) = full {
            return Err(Error::Refused(full));
        }
        taken?;
        if tally.imported.read == 0 {
            tally.commit(self, |_| Ok(()))?;
        }
        failure.map_or(Ok(tally.imported), Err)
    }

    /// Asks the chains again about the time events that wait for them.
    pub fn retry_waiting(&self, refused: impl FnMut(Refused)) -> Result<Imported> {
        let mut tally = Tally { imported: Imported::default(), report: refused };
        self.retry(&mut tally)?;
        Ok(tally.imported)
    }

    fn retry(&self, tally: &mut Tally<impl FnMut(Refused)>) -> cullet_fragments::Result<()> {
        let (keys, waiting) = self.read(|desk, index| {
            let mut keys = Vec::new();
            if index.room.has_any(Reason::Chain) && !self.chains().is_empty() {
                for entry in index.room.stored(desk.shelf())? {
                    let (key, parked) = entry?;
                    keys.extend((parked.reason == Reason::Chain).then_some(key));
                }
            }
            Ok((keys, index.room.len() + index.stateless))
        })?;
        tally.imported.waiting = waiting;
        let mut keys = keys.as_slice();
        while !keys.is_empty() {
            *self.shared.retried.lock() = Some(Instant::now());
            let mut events = self.read(|desk, index| {
                let (mut events, mut bytes) = (Vec::new(), 0);
                while let Some(key) = keys.get(events.len()).filter(|_| bytes < RETRIED_BYTES) {
                    let checked = index.room.load(desk.shelf(), key)?;
                    bytes += checked.as_ref().map_or(0, |it| it.event.car().len());
                    events.push(checked);
                }
                Ok(events)
            })?;
            keys = &keys[events.len()..];
            let anchors: Vec<_> = events.iter().map(|it| it.as_ref()?.event.anchor()).collect();
            let answers = on_all_cores(&anchors, |anchors| {
                Ok(anchors
                    .iter()
                    .map(|anchor| anchor.map(|it| self.chains().confirm(it)))
                    .collect())
            })?;
            let mut decided = Vec::new();
            for (checked, answer) in events.drain(..).zip(answers).filter_map(|(a, b)| a.zip(b)) {
                match answer {
                    Ok(found) => decided.push((Arc::new(checked.concluded(found)), None)),
                    Err(Unconfirmed::Wrong(refusal)) => {
                        decided.push((Arc::new(checked), Some(refusal)))
                    }
                    Err(_) => {}
                }
            }
            tally.commit(self, |work| {
                decided.iter().try_for_each(|(checked, wrong)| {
                    let refusal = match wrong {
                        Some(refusal) => Some(refusal.clone()),
                        None => work.offer(checked, Route::Import)?.err(),
                    };
                    refusal.map_or(Ok(()), |refusal| work.drop_waiting(checked, refusal))
                })
            })?;
        }
        Ok(())
    }

    /// Drops every event that waits to be admitted, and says how many there were. Those that wait
    /// for a model are in the tables, and stay.
    pub fn discard_waiting(&self) -> Result<u64> {
        Ok(self.write(|work| Ok(work.discard_waiting()))?)
    }
}
