//! The waiting room: events that cannot be admitted yet, and are in no table.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use cullet_fragments::group::Shelf;
use cullet_fragments::{Error, Result};
use cullet_store::{Hash, codec};
use serde::{Deserialize, Serialize};

use super::{Kept, Key, Map, Packer, ShortCid, Unpacker, fields, spelled_as};
use crate::work::Checked;
use crate::{Conclusion, Event};

/// What an event weighs besides its CAR, when what has left is held against what is there.
const ENTRY_BYTES: u64 = 256;
const ENTRIES_PER_FLUSH: usize = 1 << 16;

/// What an event waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// Its stream's init event, which is its parent.
    Init,
    /// Any other parent.
    Parent,
    /// Its model or, for a model, an interface. It is admitted, but has no state.
    Model,
    /// Its chain, which has no endpoint, does not answer or has not mined the transaction.
    Chain,
    /// A time event that shows it to be older than its capability's expiry.
    Anchor,
}

const REASONS: [Reason; 5] =
    [Reason::Init, Reason::Parent, Reason::Model, Reason::Chain, Reason::Anchor];
spelled_as!(Reason, |reason: Reason| [reason as u8], |[code]: [u8; 1]| {
    REASONS[usize::from(code) % REASONS.len()]
});

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

spelled_as!(
    Conclusion,
    |it: Conclusion| (it.block_hash, (it.block_number.to_be_bytes(), it.time)),
    |(block_hash, (number, time))| Conclusion {
        block_hash,
        block_number: u64::from_be_bytes(number),
        time
    }
);

#[derive(Clone, Copy)]
pub(crate) struct Parked {
    pub reason: Reason,
    pub parent: Option<Key>,
    pub conclusion: Option<Conclusion>,
    car: ShortCid,
    size: u32,
}
fields!(Parked: reason, parent, conclusion, car, size);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Room {
    /// `None` for an event that has left.
    events: Map<Option<Parked>, 16, 122>,
    /// A parent, and a child that waits or once did.
    children: Map<(), 32, 32>,
    cars: Kept,
    counts: BTreeMap<Reason, u64>,
    bytes: u64,
    /// The weight of the events that have left since the room was last rewritten.
    left: u64,
    /// CARs that are not stored yet, and need not be if they leave first.
    #[serde(skip)]
    fresh: BTreeMap<ShortCid, Bytes>,
}

impl Room {
    pub fn counts(&self) -> &BTreeMap<Reason, u64> {
        &self.counts
    }

    pub fn len(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn has_any(&self, reason: Reason) -> bool {
        self.counts.contains_key(&reason)
    }

    pub fn get(&mut self, shelf: Shelf<'_>, key: &Key) -> Result<Option<Parked>> {
        Ok(if self.counts.is_empty() { None } else { self.events.get(shelf, key)?.flatten() })
    }

    pub fn load(&mut self, shelf: Shelf<'_>, key: &Key) -> Result<Option<Checked>> {
        self.get(shelf, key)?.map(|parked| self.read(shelf, &parked)).transpose()
    }

    /// A waiting event, whose signature was checked when it came.
    pub fn read(&self, shelf: Shelf<'_>, parked: &Parked) -> Result<Checked> {
        let stored = || shelf.read(&parked.car.cid()).map(Bytes::from);
        let event = Event::decode(self.fresh.get(&parked.car).cloned().map_or_else(stored, Ok)?)
            .map_err(|cause| {
                Error::Untrusted(format!("a waiting event cannot be read: {cause}"))
            })?;
        Ok(Checked::new(event, parked.conclusion))
    }

    /// The events that name `parent` as theirs. Some may have left.
    pub fn children(&self, shelf: Shelf<'_>, parent: &Key) -> Result<Vec<Key>> {
        let mut children = Vec::new();
        if !self.counts.is_empty() {
            self.children
                .scan(shelf, [parent], |key, ()| children.push(Unpacker(&key[16..]).take()))?;
        }
        children.sort_unstable();
        children.dedup();
        Ok(children)
    }

    /// The events that waited at the last flush.
    pub fn stored<'a>(
        &self,
        shelf: Shelf<'a>,
    ) -> Result<impl Iterator<Item = Result<(Key, Parked)>> + use<'a>> {
        let events = self.events.stored(shelf)?;
        Ok(events.filter_map(|entry| entry.map(|(key, it)| Some(key).zip(it)).transpose()))
    }

    /// Adds an event or, if it is there as `before`, changes what it waits for.
    pub fn park(&mut self, checked: &Checked, reason: Reason, before: Option<Parked>) {
        let (car, conclusion) = (checked.event.car(), checked.conclusion);
        if let Some(before) = before {
            self.uncount(&before);
            return self.enter(checked.key, Parked { reason, conclusion, ..before });
        }
        let (size, bytes) = (car.len() as u32, car.clone());
        let car = ShortCid::of(&Hash::Blake3.cid(codec::RAW, car));
        self.fresh.insert(car, bytes);
        self.enter(checked.key, Parked { reason, parent: checked.parent, conclusion, car, size });
    }

    fn enter(&mut self, key: Key, parked: Parked) {
        self.events.put(key, Some(parked));
        if let Some(parent) = parked.parent {
            self.children.put(Packer::record(&(parent, key)), ());
        }
        *self.counts.entry(parked.reason).or_default() += 1;
        self.bytes += u64::from(parked.size);
    }

    fn uncount(&mut self, parked: &Parked) {
        if let Some(count @ 2..) = self.counts.remove(&parked.reason) {
            self.counts.insert(parked.reason, count - 1);
        }
        self.bytes = self.bytes.saturating_sub(parked.size.into());
    }

    /// Whether the event was there.
    pub fn remove(&mut self, shelf: Shelf<'_>, key: &Key) -> Result<bool> {
        let Some(parked) = self.get(shelf, key)? else { return Ok(false) };
        self.uncount(&parked);
        self.events.put(*key, None);
        self.fresh.remove(&parked.car);
        self.left += ENTRY_BYTES + u64::from(parked.size);
        Ok(true)
    }

    pub fn held(&self) -> usize {
        self.events.held()
    }

    pub fn flush(&mut self, shelf: Shelf<'_>) -> Result<()> {
        if self.counts.is_empty() {
            *self = Room::default();
            return Ok(());
        }
        let fresh = std::mem::take(&mut self.fresh);
        let cars: Vec<_> = fresh.values().map(|car| (codec::RAW, &**car)).collect();
        self.cars.store(shelf, Hash::Blake3, &cars)?;
        self.events.flush(shelf)?;
        self.children.flush(shelf)?;
        if self.left > self.bytes + ENTRY_BYTES * self.len() { self.rewrite(shelf) } else { Ok(()) }
    }

    /// Drops every trace of the events that have left, so that collection can free them.
    fn rewrite(&mut self, shelf: Shelf<'_>) -> Result<()> {
        let mut staying = std::mem::take(self).stored(shelf)?.peekable();
        while staying.peek().is_some() {
            let mut cars = Vec::new();
            for entry in staying.by_ref().take(ENTRIES_PER_FLUSH) {
                let (key, parked) = entry?;
                cars.push(parked.car.cid());
                self.enter(key, parked);
            }
            self.cars.keep(shelf, &cars)?;
            self.flush(shelf)?;
        }
        Ok(())
    }
}
