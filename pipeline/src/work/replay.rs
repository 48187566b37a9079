//! Takes the events of `raw_events` through the pipeline again, and holds every row that comes out
//! against the stored one.

use std::collections::HashMap;
use std::sync::Arc;

use cullet_fragments::group::Desk;
use cullet_fragments::{CommitKind, Error, Result};
use cullet_store::Cid;
use jiff::Timestamp;

use super::judge::Verdict;
use super::{Checked, Route, Work};
use crate::batches::in_batches;
use crate::index::{Index, Key};
use crate::tables::{Scan, Table};
use crate::{Life, Limits, Models, Verifier};

const JUDGED_AT: &str = "judged at ";

/// The message of a fragment of `raw_events`.
pub(super) fn judged_at(now: i64) -> String {
    format!("{JUDGED_AT}{}", Timestamp::from_second(now).unwrap_or_default())
}

/// When the rows of `raw_events` were judged: where each run of them starts, and its time. The last
/// run comes first.
struct Times(Vec<(u64, Option<i64>)>);

impl Times {
    fn of(desk: &Desk<'_>) -> Result<Self> {
        let (raw, mut runs) = (desk.table(Table::RawEvents.at()), Vec::new());
        for commit in raw.iter().flat_map(|raw| raw.log()) {
            let commit = commit?;
            let Some(changes) = commit.changes.filter(|_| commit.kind == CommitKind::Append) else {
                continue;
            };
            let text = commit.message.as_deref().and_then(|text| text.strip_prefix(JUDGED_AT));
            let time = text.and_then(|text| text.parse().ok()).map(Timestamp::as_second);
            runs.pop_if(|(_, later)| *later == time);
            runs.push((commit.rows.saturating_sub(changes.added), time));
        }
        Ok(Times(runs))
    }

    /// `None` if this copy lacks the row's fragment.
    fn at(&self, row: u64) -> Option<Option<i64>> {
        self.0.get(self.0.partition_point(|(first, _)| *first > row)).map(|(_, time)| *time)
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
    /// Fails unless the tables are what their events give.
    pub fn verify(desk: &mut Desk<'_>) -> Result<()> {
        let models = Models::default();
        let work = Work::new(desk, Index::default(), &models, Limits::default(), 0);
        Work { stores_blocks: false, ..work }.replay()
    }

    /// Makes the index anew from the tables, and keeps the interests and waiting events of the one
    /// that it had. The feeds are read from their start again, since the tables may lack events.
    pub fn rebuild(&mut self, skips_damage: bool) -> Result<()> {
        let Index { room, settings, .. } = std::mem::take(&mut self.index);
        self.replay()?;
        self.effects = Default::default();
        self.index.settings = settings;
        let has_cursors =
            |it: &mut crate::index::Settings| Ok(!std::mem::take(&mut it.cursors).is_empty());
        match self.change_settings(has_cursors) {
            Err(_) if skips_damage => self.index.settings = None,
            outcome => outcome?,
        }
        self.touch();
        self.offer_again(&room, skips_damage)
    }

    fn replay(&mut self) -> Result<()> {
        let (times, mut debts, now) = (Times::of(self.desk)?, Debts::default(), self.now);
        let (mut raw, verifier) = (Scan::new(self.desk, Table::RawEvents, 0)?, Verifier::default());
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
                self.flush_if_full()?;
            }
            Ok(())
        })?;
        if let Some((cid, _)) = debts.owed.values().min_by_key(|(cid, _)| *cid) {
            let fault = "its capability had expired, and no time event shows that it is older";
            return Err(self.blame(&cid.to_string(), fault));
        }
        self.now = now;
        self.desk.end_replay()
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
        if checked.event.anchor().is_some()
            && self.desk.table(times.at()).is_some_and(|table| next < table.rows())
        {
            checked.conclusion = Some(times.read_one(self.desk, next, |row| row.conclusion())?);
        }
        let (seat, expired) = match self.judge(&checked, Route::Replay)? {
            Verdict::Admit(seat) => (seat, None),
            Verdict::Expired(seat, life) => (seat, Some(life)),
            Verdict::Refuse(refusal) => return Ok(Some(refusal.reason)),
            Verdict::Duplicate => return Ok(Some("it is there twice".to_owned())),
            Verdict::Wait(_) => return Ok(Some("time_conclusions has no row for it".to_owned())),
        };
        debts.note(&checked, expired);
        self.admit(&Arc::new(checked), seat).map(|_| None)
    }
}
