//! Takes the events of `raw_events` through the pipeline again, and holds every row that comes out
//! against the stored one.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cullet_fragments::group::Desk;
use cullet_fragments::{Error, Result};
use cullet_store::Cid;

use super::judge::Verdict;
use super::stamp::{Stamp, Times};
use super::{Checked, Route, Work};
use crate::batches::in_batches;
use crate::index::{Index, Key};
use crate::tables::{Scan, Table};
use crate::{Life, Limits, Models, Verifier};

/// How many rows a replay gave each table, beside how many it has.
pub(crate) struct Replayed {
    made: [u64; 7],
    stored: [u64; 7],
    /// Whether it had been given just its rows by the event that its last fragment names.
    was_whole: [bool; 7],
}

impl Replayed {
    /// Refuses a table that has other rows than all the events give.
    pub fn require_current(&self, desk: &Desk<'_>, table: Table) -> Result<()> {
        let (made, stored) = (self.made[table.at()], self.stored[table.at()]);
        let advice = match stored.cmp(&made) {
            Ordering::Equal => return Ok(()),
            Ordering::Less => {
                "if it was copied before raw_events, pull it again; a \
                 store that may write to it can also complete it with `events rebuild`"
            }
            Ordering::Greater => "if it was copied after raw_events, pull raw_events again",
        };
        Err(desk
            .fault(table.at(), &format!("has {stored} rows, and a replay gives {made}; {advice}")))
    }

    /// The same, but it may be an earlier state, as when busy tables are copied one by one.
    pub fn require_whole(&self, desk: &Desk<'_>, table: Table) -> Result<()> {
        if self.was_whole[table.at()] { Ok(()) } else { self.require_current(desk, table) }
    }
}

/// Events that were admitted with an expired capability, and whose anchors are yet to come.
#[derive(Default)]
struct Debts {
    owed: HashMap<Key, (Cid, Life)>,
    /// The parent of each of those, and of their descendants up to the next time event.
    parents: HashMap<Key, Option<Key>>,
}

impl Debts {
    fn note(&mut self, checked: &Checked, expired: Option<Life>) {
        let Some(found) = checked.conclusion else {
            self.owed.extend(expired.map(|life| (checked.key, (checked.event.cid(), life))));
            if expired.is_some() || checked.parent.is_some_and(|it| self.parents.contains_key(&it))
            {
                self.parents.insert(checked.key, checked.parent);
            }
            return;
        };
        let mut next = checked.parent;
        while let Some((key, parent)) = next.and_then(|key| self.parents.get_key_value(&key)) {
            if self.owed.get(key).is_some_and(|(_, life)| life.contains(found.time)) {
                self.owed.remove(key);
            }
            next = *parent;
        }
        if self.owed.is_empty() {
            self.parents.clear();
        }
    }
}

impl<'w, 'a> Work<'w, 'a> {
    /// Fails unless each row that the events give is the stored one, as far as the tables go.
    pub fn verify(desk: &mut Desk<'_>) -> Result<Replayed> {
        let models = Models::default();
        let work = Work::new(desk, Index::default(), &models, Limits::default(), 0);
        Work { stores_blocks: false, ..work }.replay()
    }

    /// Makes the index anew from the tables, and keeps the interests and waiting events of the one
    /// that it had. The feeds are read from their start again, since the tables may lack events.
    /// To mend is also to complete tables that are behind, and to pass over damage to that index.
    pub fn rebuild(&mut self, mends: bool) -> Result<()> {
        let Index { room, settings, .. } = std::mem::take(&mut self.index);
        let replayed = self.replay()?;
        for table in Table::ALL {
            if !mends || replayed.stored[table.at()] > replayed.made[table.at()] {
                replayed.require_current(self.desk, table)?;
            }
        }
        self.effects = Default::default();
        self.index.settings = settings;
        let has_cursors =
            |it: &mut crate::index::Settings| Ok(!std::mem::take(&mut it.cursors).is_empty());
        match self.change_settings(has_cursors) {
            Err(_) if mends => self.index.settings = None,
            outcome => outcome?,
        }
        self.touch();
        self.offer_again(&room, mends)
    }

    fn replay(&mut self) -> Result<Replayed> {
        let (times, mut debts, now) = (Times::of(self.desk)?, Debts::default(), self.now);
        let (mut raw, verifier) = (Scan::new(self.desk, Table::RawEvents, 0)?, Verifier::default());
        let (stored, mut was_whole) = (Table::ALL.map(|it| self.desk.stored(it.at())), [false; 7]);
        let ends = Table::ALL.map(|table| Stamp::last(self.desk, table));
        let ends = ends.into_iter().collect::<Result<Vec<_>>>()?;
        self.desk.start_replay()?;
        let next = || raw.next()?.map(|(row, bytes)| Ok((row.car()?, bytes.len()))).transpose();
        let check = |car| verifier.read(car).map(|event| Checked::new(event, None));
        in_batches(next, self.limits.batch_events, check, |batch| {
            self.prefetch(batch.iter().flatten())?;
            for checked in batch {
                let row = self.desk.rows(Table::RawEvents.at());
                let fault = match checked {
                    Ok(checked) => self.readmit(checked, times.at(row), &mut debts)?,
                    Err(refusal) => Some(refusal.reason),
                };
                if let Some(fault) = fault {
                    return Err(self.blame(&format!("in row {row}"), &fault));
                }
                for (at, end) in ends.iter().enumerate() {
                    let is_end = end.is_some_and(|end| end.events == row + 1);
                    was_whole[at] |= is_end && self.desk.rows(at) == stored[at];
                }
                self.flush_if_full()?;
            }
            Ok(())
        })?;
        if let Some((cid, _)) = debts.owed.values().min_by_key(|(cid, _)| *cid) {
            let fault = "its capability had expired, and no time event shows that it is older";
            return Err(self.blame(&cid.to_string(), fault));
        }
        self.now = now;
        Ok(Replayed { made: Table::ALL.map(|it| self.desk.rows(it.at())), stored, was_whole })
    }

    fn blame(&self, which: &str, fault: &str) -> Error {
        let fault = format!("has an event, {which}, that cannot be admitted: {fault}");
        self.desk.fault(Table::RawEvents.at(), &fault)
    }

    /// Gives the reason if the event cannot be admitted.
    fn readmit(
        &mut self,
        mut checked: Checked,
        judged: Option<Option<i64>>,
        debts: &mut Debts,
    ) -> Result<Option<String>> {
        if checked.event.life().is_some() {
            let reason = "this copy of raw_events lacks the fragments that say when its events were \
                          judged, so it cannot be replayed; fetch it with its whole history";
            match judged.ok_or_else(|| Error::Refused(reason.to_owned()))? {
                Some(time) => self.now = time,
                None => return Ok(Some("its fragment does not say when it was judged".to_owned())),
            }
        }
        let (times, next) = (Table::TimeConclusions, self.desk.rows(Table::TimeConclusions.at()));
        if checked.event.anchor().is_some() && next < self.desk.stored(times.at()) {
            checked.conclusion = Some(times.read_one(self.desk, next, |row| row.conclusion())?);
        }
        let (seat, expired) = match self.judge(&checked, Route::Replay)? {
            Verdict::Admit(seat) => (seat, None),
            Verdict::Expired(seat, life) => (seat, Some(life)),
            Verdict::Refuse(refusal) => return Ok(Some(refusal.reason)),
            Verdict::Duplicate => return Ok(Some("it is there twice".to_owned())),
            Verdict::Wait(_) => {
                return Ok(Some(
                    "time_conclusions has no row for it; fetch that table last".to_owned(),
                ));
            }
        };
        debts.note(&checked, expired);
        self.admit(&Arc::new(checked), seat).map(|_| None)
    }
}
