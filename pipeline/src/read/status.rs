//! How much the pipeline holds, and what waits for what.

use std::collections::BTreeMap;

use cullet_fragments::group::Desk;
use cullet_store::Cid;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::index::Index;
use crate::tables::Table;
use crate::{Event, Pipeline, Reason, Result};

/// For each reason.
const EXAMPLES: usize = 5;
/// How many waiting events are looked at to find them.
const SEARCHED: usize = 100_000;

/// Where a pipeline stands.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// Admitted events.
    pub events: u64,
    /// Admitted init events.
    pub streams: u64,
    /// Events with `validation_errors`.
    pub invalid: u64,
    /// Events that wait.
    pub waiting: u64,
    /// How many of those wait for what.
    pub reasons: BTreeMap<Reason, u64>,
    /// A few of them for each reason.
    pub examples: Vec<WaitingEvent>,
    /// The rows of each table.
    pub tables: BTreeMap<&'static str, u64>,
}

/// An event that waits.
#[derive(Clone, Debug, Serialize)]
pub struct WaitingEvent {
    /// Its CID.
    #[serde(serialize_with = "as_text")]
    pub event: Cid,
    /// What kind of thing it waits for.
    pub reason: Reason,
    /// Which: a CID, a StreamID, a chain, or the time by which it must have been anchored.
    pub needs: String,
}

fn as_text<S: Serializer>(cid: &Cid, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(cid)
}

fn parked_needs(event: &Event, reason: Reason) -> Option<String> {
    Some(match reason {
        Reason::Chain => event.anchor()?.chain.clone(),
        Reason::Anchor => {
            format!("a time event by {}", Timestamp::from_second(event.life()?.until?).ok()?)
        }
        _ => event.prev()?.to_string(),
    })
}

fn examples(desk: &Desk<'_>, index: &mut Index) -> cullet_fragments::Result<Vec<WaitingEvent>> {
    let mut examples = Vec::<WaitingEvent>::new();
    for entry in index.room.stored(desk.shelf())?.take(SEARCHED) {
        let parked = entry?.1;
        let reason = parked.reason;
        if examples.iter().filter(|it| it.reason == reason).count() < EXAMPLES {
            let event = index.room.read(desk.shelf(), &parked)?.event;
            let needs = parked_needs(&event, reason).unwrap_or_default();
            examples.push(WaitingEvent { event: event.cid(), reason, needs });
        }
    }
    for row in index.some_deferred(desk.shelf(), EXAMPLES)? {
        examples.push(Table::ConclusionEvents.read_one(desk, row, |row| {
            let model = row.stream()?.header.model;
            let needs = model
                .map_or("the interfaces that its model implements".into(), |id| id.to_string());
            Ok(WaitingEvent { event: row.event_cid()?, reason: Reason::Model, needs })
        })?);
    }
    examples.sort_by_key(|example| example.reason);
    Ok(examples)
}

impl Pipeline {
    /// Counts what is admitted, and says what waits.
    pub fn status(&self) -> Result<Status> {
        Ok(self.read(|desk, index| {
            let mut reasons = index.room.counts().clone();
            reasons.extend((index.stateless > 0).then_some((Reason::Model, index.stateless)));
            Ok(Status {
                events: desk.rows(Table::RawEvents.at()),
                streams: desk.rows(Table::Streams.at()),
                invalid: index.invalid,
                waiting: reasons.values().sum(),
                reasons,
                examples: examples(desk, index)?,
                tables: Table::ALL.map(|table| (table.name(), desk.rows(table.at()))).into(),
            })
        })?)
    }
}
