//! One stream as a report: its state, its branches and its history.

use std::collections::{BTreeMap, HashMap};

use cullet_fragments::Error;
use cullet_store::Cid;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{HistoryEvent, Pipeline, Result, StreamId, StreamState, StreamType, stream_id_text};

/// All that is known of a stream.
#[derive(Debug, Serialize)]
pub struct StreamReport {
    /// The stream.
    pub id: StreamId,
    /// `model` or `instance`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Its state, unless its init is invalid or waits for a model.
    #[serde(flatten)]
    pub state: Option<StateReport>,
    /// Its tips, the canonical one first.
    pub branches: Vec<BranchReport>,
    /// Its latest events, parents first.
    pub history: Vec<EventReport>,
    /// Whether `history` reaches back to the init.
    pub is_complete: bool,
}

/// A stream as of its canonical tip.
#[derive(Debug, Serialize)]
pub struct StateReport {
    /// Who may write to it.
    pub controller: String,
    /// The StreamID of its model.
    pub model: String,
    /// The canonical tip.
    pub event_cid: String,
    /// How many ancestors that has.
    pub height: u32,
    /// `metadata` and `content`, spelled as they are stored.
    #[serde(flatten)]
    pub data: BTreeMap<String, Box<RawValue>>,
}

/// A line of valid events that ends in a tip.
#[derive(Debug, Serialize)]
pub struct BranchReport {
    /// Its last event.
    pub tip: String,
    /// Whether it gives the stream its state.
    pub canonical: bool,
    /// The last event that it shares with the canonical branch, if the history reaches that.
    pub forks_from: Option<String>,
}

/// One event of a history.
#[derive(Debug, Serialize)]
pub struct EventReport {
    /// Its CID.
    pub event_cid: String,
    /// Its parent.
    pub previous: Option<String>,
    /// `init`, `data` or `time`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// How many ancestors it has.
    pub height: u32,
    /// `canonical`, `branch`, `invalid`, or `waiting` for its model.
    pub status: &'static str,
    /// The rules that it breaks.
    pub errors: Vec<String>,
    /// The time of a time event's block.
    pub block_time: Option<String>,
}

impl From<HistoryEvent> for EventReport {
    fn from(event: HistoryEvent) -> EventReport {
        let time = event.anchored_at.and_then(|seconds| Timestamp::from_second(seconds).ok());
        EventReport {
            event_cid: event.event.to_string(),
            previous: event.previous.map(|cid| cid.to_string()),
            kind: match (event.previous, event.event_type) {
                (None, _) => "init",
                (_, 0) => "data",
                _ => "time",
            },
            height: event.height,
            status: match event {
                HistoryEvent { waiting: true, .. } => "waiting",
                HistoryEvent { canonical: true, .. } => "canonical",
                _ if event.errors.is_empty() => "branch",
                _ => "invalid",
            },
            errors: event.errors,
            block_time: time.map(|time| time.to_string()),
        }
    }
}

impl StateReport {
    fn of(state: StreamState) -> Result<StateReport> {
        let model = state.dimensions.iter().find(|(name, _)| *name == "model");
        let data = serde_json::from_slice(&state.data).map_err(|error| {
            Error::Untrusted(format!("the state of stream {} is not JSON: {error}", state.id))
        })?;
        Ok(StateReport {
            model: model.map(|(_, id)| stream_id_text(id)).unwrap_or_default(),
            controller: state.controller,
            event_cid: state.event.to_string(),
            height: state.height,
            data,
        })
    }
}

fn branches(state: &StreamState, history: &[HistoryEvent]) -> Vec<BranchReport> {
    // Parents come first, so each event can take its fork from its parent.
    let mut forks = HashMap::<Cid, Cid>::new();
    for event in history {
        let inherited = event.previous.and_then(|parent| forks.get(&parent).copied());
        let fork = if event.canonical { Some(event.event) } else { inherited };
        forks.extend(fork.map(|fork| (event.event, fork)));
    }
    let branch = |tip: &Cid| {
        // A model's state is its init's, whatever time events follow.
        let canonical = *tip == state.event;
        let forks_from = forks.get(tip).filter(|_| !canonical).map(Cid::to_string);
        BranchReport { tip: tip.to_string(), canonical, forks_from }
    };
    let mut branches: Vec<_> = state.tips.iter().map(branch).collect();
    branches.sort_by_key(|branch| !branch.canonical);
    branches
}

impl Pipeline {
    /// Reports on a stream, with the last `limit` of its events.
    pub fn show(&self, id: &StreamId, limit: usize) -> Result<StreamReport> {
        let (state, history) = (self.stream(id)?, self.history(id, limit.max(1))?);
        let Some(first) = history.first() else {
            let advice = "`cullet events status` lists the events that wait for it";
            return Err(Error::NotFound(format!("there is no stream {id}; {advice}")).into());
        };
        Ok(StreamReport {
            id: *id,
            kind: if id.kind == StreamType::Model { "model" } else { "instance" },
            is_complete: first.previous.is_none(),
            branches: state.as_ref().map(|state| branches(state, &history)).unwrap_or_default(),
            state: state.map(StateReport::of).transpose()?,
            history: history.into_iter().map(EventReport::from).collect(),
        })
    }
}
