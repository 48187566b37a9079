//! One stream: its canonical state, and the tree of its events.

use std::collections::BTreeSet;

use bytes::Bytes;
use cullet_fragments::group::Desk;
use cullet_store::Cid;

use crate::index::{Admitted, Index, key};
use crate::tables::{Row, Table};
use crate::tips::{self, Branch, Head};
use crate::{Header, Pipeline, Result, StreamId, StreamType};

/// A stream as of its canonical tip.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamState {
    /// The stream.
    pub id: StreamId,
    /// Who may write to it.
    pub controller: String,
    /// As in the tables.
    pub dimensions: Vec<(&'static str, Vec<u8>)>,
    /// The canonical tip.
    pub event: Cid,
    /// 0 for an init or data event, and 1 for a time event.
    pub event_type: u8,
    /// How many ancestors the tip has.
    pub height: u32,
    /// The JSON `{"metadata", "content"}`.
    pub data: Bytes,
    /// The heads of all its branches.
    pub tips: Vec<Cid>,
}

/// One admitted event of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryEvent {
    /// Its CID.
    pub event: Cid,
    /// Its parent.
    pub previous: Option<Cid>,
    /// 0 for an init or data event, and 1 for a time event.
    pub event_type: u8,
    /// How many ancestors it has.
    pub height: u32,
    /// The rules that it breaks.
    pub errors: Vec<String>,
    /// Whether it waits for a model, and so has no verdict.
    pub waiting: bool,
    /// Whether it is the canonical tip or one of its ancestors.
    pub canonical: bool,
    /// Whether it is the head of a branch.
    pub tip: bool,
    /// A time event's block time, in Unix seconds.
    pub anchored_at: Option<i64>,
}

/// A stream that has been admitted.
struct Found {
    init: Admitted,
    branches: Vec<Branch>,
    /// The row of its canonical tip in `event_states`, and that event, if it has a valid one.
    tip: Option<(u64, Cid)>,
}

fn find(
    desk: &Desk<'_>,
    index: &mut Index,
    id: &StreamId,
) -> cullet_fragments::Result<Option<Found>> {
    let init = index.events.get(desk.shelf(), &key(&id.cid))?.filter(Admitted::is_init);
    let Some(init) = init else { return Ok(None) };
    let stream = Table::Streams.read_one(desk, init.stream, |row| row.stream())?;
    let branches = index.branches(desk.shelf(), &[init.stream])?.pop().unwrap_or_default().1;
    let tip = match id.kind {
        StreamType::Model => init.place.and(init.state).map(|row| (row, id.cid)),
        StreamType::Instance => {
            tips::canonical(&branches).map(|tip: Head| (tip.state, tip.cid.cid()))
        }
    };
    Ok((stream.header.stream_type() == id.kind).then_some(Found { init, branches, tip }))
}

impl Pipeline {
    /// Up to `limit` admitted streams, newest first, after the `skip` newest.
    pub fn newest_streams(&self, skip: u64, limit: u64) -> Result<Vec<(StreamId, Header)>> {
        Ok(self.read(|desk, _| {
            let end = desk.rows(Table::Streams.at()).saturating_sub(skip);
            let mut reader = desk.reader(Table::Streams.at());
            let named = |row| {
                let stream = Table::Streams.read(&mut reader, row, |row| row.stream())?;
                Ok((StreamId { kind: stream.header.stream_type(), cid: stream.cid }, stream.header))
            };
            (end.saturating_sub(limit)..end).rev().map(named).collect()
        })?)
    }

    /// The stream's canonical state. It has none if its init is unknown, waits or is invalid.
    pub fn stream(&self, id: &StreamId) -> Result<Option<StreamState>> {
        Ok(self.read(|desk, index| {
            let Some(Found { branches, tip: Some((row, event)), .. }) = find(desk, index, id)?
            else {
                return Ok(None);
            };
            Table::EventStates.read_one(desk, row, |row| {
                let (header, state) = (row.stream()?.header, row.state()?);
                Ok(Some(StreamState {
                    id: *id,
                    dimensions: header.dimensions().into(),
                    controller: header.controller,
                    event,
                    event_type: row.event_type()?,
                    height: state.height,
                    data: state.data.unwrap_or_default(),
                    tips: tips::heads(&branches),
                }))
            })
        })?)
    }

    /// The last `limit` of the stream's admitted events, valid or not, parents first.
    pub fn history(&self, id: &StreamId, limit: usize) -> Result<Vec<HistoryEvent>> {
        Ok(self.read(|desk, index| {
            let Some(Found { init, branches, tip }) = find(desk, index, id)? else {
                return Ok(Vec::new());
            };
            let mut rows = BTreeSet::new();
            index.members(desk.shelf(), init.stream, |row| {
                rows.insert(row);
                if rows.len() > limit {
                    rows.pop_first();
                }
            })?;
            let [mut conclusions, mut states] =
                [Table::ConclusionEvents, Table::EventStates].map(|table| desk.reader(table.at()));
            let (heads, mut wanted, mut events) =
                (tips::heads(&branches), tip.map(|tip| tip.1), Vec::new());
            for row in rows.into_iter().rev() {
                let links = |row: &Row<'_>| Ok((row.event_cid()?, row.previous()?));
                let (event, previous) =
                    Table::ConclusionEvents.read(&mut conclusions, row, links)?;
                let Some(admitted) = index.events.get(desk.shelf(), &key(&event))? else {
                    continue;
                };
                let faulty = admitted.state.filter(|_| admitted.place.is_none());
                let state =
                    faulty.map(|row| Table::EventStates.read(&mut states, row, |row| row.state()));
                let canonical = wanted == Some(event);
                wanted = if canonical { previous } else { wanted };
                events.push(HistoryEvent {
                    event,
                    previous,
                    event_type: admitted.time.is_some().into(),
                    height: admitted.height,
                    errors: state.transpose()?.map(|state| state.errors).unwrap_or_default(),
                    waiting: admitted.state.is_none(),
                    canonical,
                    tip: heads.binary_search(&event).is_ok(),
                    anchored_at: admitted.time,
                });
            }
            events.reverse();
            Ok(events)
        })?)
    }
}
