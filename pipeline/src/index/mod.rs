//! The pipeline's state beside its tables: where each event and stream is, and what waits.
//!
//! All of it is blocks that are committed with the rows, so it is never behind them and no process
//! has anything to catch up on. `docs/format-pipeline.md` has the bytes.

mod fields;
mod kept;
mod map;
mod room;
mod settings;

use std::collections::BTreeMap;

use cullet_fragments::Result;
use cullet_fragments::group::{Desk, Shelf};
use cullet_store::Cid;
use serde::{Deserialize, Serialize};

pub(crate) use fields::{Fields, Packer, ShortCid, Unpacker, fields, spelled_as};
pub(crate) use kept::Kept;
use map::Map;
pub use room::Reason;
pub(crate) use room::Room;
pub use settings::Interest;
pub(crate) use settings::Settings;

use crate::tips::{Branch, Mark};

/// Stands for an event's CID.
pub(crate) type Key = [u8; 16];

pub(crate) fn digest(bytes: &[u8]) -> Key {
    blake3::hash(bytes).as_bytes().first_chunk().copied().unwrap_or_default()
}

pub(crate) fn key(cid: &Cid) -> Key {
    digest(&cid.to_bytes())
}

/// An admitted event.
#[derive(Clone, Copy)]
pub(crate) struct Admitted {
    /// In `raw_events` and `conclusion_events`.
    pub row: u64,
    /// Its stream's row in `streams`.
    pub stream: u64,
    pub height: u32,
    pub has_child: bool,
    /// For an init, how many events of its stream have an elder sibling.
    pub forks: u32,
    /// A time event's block time.
    pub time: Option<i64>,
    /// Its row in `event_states`, unless it waits for a model.
    pub state: Option<u64>,
    /// Where it is among its stream's valid events, if it is one.
    pub place: Option<Place>,
}
fields!(Admitted: row, stream, height, has_child, forks, time, state, place);

impl Admitted {
    pub fn is_init(&self) -> bool {
        self.height == 0
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub branch: u32,
    /// How many time events there are among it and its ancestors.
    pub anchors: u32,
}
fields!(Place: branch, anchors);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Tag {
    #[default]
    #[serde(rename = "cullet/pipeline/1")]
    V1,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Index {
    #[serde(rename = "type")]
    tag: Tag,
    pub events: Map<Admitted, 16, 62>,
    /// A stream, and the row of one of its events.
    members: Map<(), 12, 12>,
    /// By stream and number.
    branches: Map<Branch, 10, 88>,
    /// By [`anchor_key`].
    anchors: Map<Mark, 16, 28>,
    /// An init, and the row of an event that had to wait for its state.
    deferred: Map<(), 22, 22>,
    /// How many admitted events have no state yet.
    pub stateless: u64,
    pub invalid: u64,
    /// The blocks of admitted events.
    pub blocks: Kept,
    pub room: Room,
    pub settings: Option<Cid>,
}

fn anchor_key(stream: u64, place: Place) -> Key {
    digest(&Packer::record::<14>(&(stream, place)))
}

impl Index {
    pub fn load(desk: &Desk<'_>) -> Result<Self> {
        let load = |cid| Ok(Index::clone(&*desk.shelf().load(&cid)?));
        desk.state().map_or_else(|| Ok(Index::default()), load)
    }

    pub fn add_member(&mut self, event: &Admitted) {
        self.members.put(Packer::record(&(event.stream, event.row)), ());
    }

    /// Visits the row of each of a stream's events, in no order.
    pub fn members(&self, shelf: Shelf<'_>, stream: u64, mut visit: impl FnMut(u64)) -> Result<()> {
        let prefix: [u8; 6] = Packer::record(&stream);
        self.members.scan(shelf, [prefix], |key, ()| visit(Unpacker(&key[6..]).take()))
    }

    pub fn put_branch(&mut self, stream: u64, number: usize, branch: Branch) {
        self.branches.put(Packer::record(&(stream, number as u32)), branch);
    }

    /// The branches of each of `streams` that has a valid event, by number.
    pub fn branches(&self, shelf: Shelf<'_>, streams: &[u64]) -> Result<Vec<(u64, Vec<Branch>)>> {
        let (mut found, mut each) = (BTreeMap::new(), Vec::<(u64, Vec<Branch>)>::new());
        self.branches.scan(shelf, streams.iter().map(Packer::record::<6>), |key, branch| {
            found.entry(Unpacker(&key).take::<(u64, u32)>()).or_insert(branch);
        })?;
        for ((stream, _), branch) in found {
            match each.last_mut() {
                Some((last, branches)) if *last == stream => branches.push(branch),
                _ => each.push((stream, vec![branch])),
            }
        }
        Ok(each)
    }

    pub fn put_anchor(&mut self, stream: u64, place: Place, mark: Mark) {
        self.anchors.put(anchor_key(stream, place), mark);
    }

    /// The first time event after `place` on its own branch.
    pub fn next_anchor(
        &mut self,
        shelf: Shelf<'_>,
        stream: u64,
        place: Place,
    ) -> Result<Option<Mark>> {
        self.anchors.get(shelf, &anchor_key(stream, Place { anchors: place.anchors + 1, ..place }))
    }

    pub fn defer(&mut self, init: Key, row: u64) {
        self.deferred.put(Packer::record(&(init, row)), ());
    }

    /// The rows of the events that wait for the state of `init`, in order.
    pub fn deferred_on(&self, shelf: Shelf<'_>, init: &Key) -> Result<Vec<u64>> {
        let mut rows = Vec::new();
        self.deferred.scan(shelf, [init], |key, ()| rows.push(Unpacker(&key[16..]).take()))?;
        rows.sort_unstable();
        Ok(rows)
    }

    /// The rows of up to `limit` events that have no state yet.
    pub fn some_deferred(&mut self, shelf: Shelf<'_>, limit: usize) -> Result<Vec<u64>> {
        let (mut rows, mut entries) = (Vec::new(), self.deferred.stored(shelf)?);
        while rows.len() < limit
            && let Some((key, ())) = entries.next().transpose()?
        {
            let (init, row): (Key, u64) = Unpacker(&key).take();
            let init = self.events.get(shelf, &init)?.filter(Admitted::is_init);
            rows.extend(init.is_none_or(|init| init.state.is_none()).then_some(row));
        }
        Ok(rows)
    }

    /// About how many entries are in memory.
    pub fn held(&self) -> usize {
        self.events.held() + self.room.held()
    }

    pub fn flush(&mut self, shelf: Shelf<'_>) -> Result<()> {
        if self.stateless == 0 {
            self.deferred = Map::default();
        }
        self.events.flush(shelf)?;
        self.members.flush(shelf)?;
        self.branches.flush(shelf)?;
        self.anchors.flush(shelf)?;
        self.deferred.flush(shelf)?;
        self.room.flush(shelf)
    }
}
