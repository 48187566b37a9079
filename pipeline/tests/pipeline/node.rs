//! A pipeline on a simulated disk, and events to give it.

use std::sync::Arc;

use cullet_fragments::{Expected, Repository, Verified};
use cullet_pipeline::build::{Built, MockChain, Signer, list_model};
use cullet_pipeline::{
    Chains, Error, Fault, Imported, Incoming, Limits, Pipeline, Reason, Refused, Replays, StreamId,
    Table,
};
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Options, Store};
use serde_json::{Value, json};

pub const CHAIN: &str = "eip155:1337";
/// What the clock of every node says.
pub const NOW: i64 = 1_800_000_000;

/// Writes documents `{"n": integer}`.
pub struct Author {
    pub signer: Signer,
    pub model: Built,
}

impl Author {
    pub fn new() -> Self {
        let signer = Signer::ed25519([7; 32]);
        let n = json!({"n": {"type": "integer"}});
        let schema = json!({"type": "object", "properties": n, "additionalProperties": false});
        Author { model: signer.model(&list_model("counter", schema)), signer }
    }

    pub fn init(&self, unique: u64) -> Built {
        self.signer.init(self.model.stream, &unique.to_be_bytes(), &json!({"n": 0}))
    }

    /// Anything but an integer breaks the model's schema.
    pub fn set(&self, prev: &Built, n: impl Into<Value>) -> Built {
        self.signer.data(prev, &setting(n))
    }

    /// `count` events after `prev`, which set `first` and the numbers after it.
    pub fn run(&self, prev: &Built, first: i64, count: i64) -> Vec<Built> {
        let mut run = Vec::<Built>::new();
        for n in first..first + count {
            run.push(self.set(run.last().unwrap_or(prev), n));
        }
        run
    }
}

pub fn setting(n: impl Into<Value>) -> Value {
    json!([{"op": "replace", "path": "/n", "value": n.into()}])
}

pub fn anchor(chain: &MockChain, event: &Built, time: i64) -> Built {
    chain.anchor(&[event], time).remove(0)
}

pub fn incoming<'a>(
    events: impl IntoIterator<Item = &'a Built>,
) -> impl Iterator<Item = Result<Incoming, Error>> + Send {
    let one =
        |event: &Built| Ok(Incoming { source: event.cid.to_string(), car: event.car.clone() });
    events.into_iter().map(one).collect::<Vec<_>>().into_iter()
}

pub fn open(disk: Arc<SimulatedDisk>) -> Result<Pipeline, cullet_store::Error> {
    Ok(Pipeline::new(Store::open_on(disk, sim::path())?.into()).with_clock(|| NOW))
}

pub struct Node {
    pub disk: Arc<SimulatedDisk>,
    pub pipeline: Pipeline,
}

impl Node {
    pub fn new() -> Self {
        let disk = SimulatedDisk::new(1);
        Store::init_on(disk.clone(), sim::path(), Options::default()).unwrap();
        Node::on(disk)
    }

    /// Another process, if the disk is in use.
    pub fn on(disk: Arc<SimulatedDisk>) -> Self {
        Node { pipeline: open(disk.clone()).unwrap(), disk }
    }

    pub fn asking(self, chain: &MockChain) -> Self {
        Node { pipeline: self.pipeline.with_chains(Chains::new([chain.endpoint()])), ..self }
    }

    pub fn limited(self, limits: Limits) -> Self {
        Node { pipeline: self.pipeline.with_limits(limits), ..self }
    }

    pub fn repository(&self) -> &Repository {
        self.pipeline.repository()
    }

    pub fn try_import<'a>(
        &self,
        events: impl IntoIterator<Item = &'a Built>,
    ) -> (Imported, Vec<Refused>) {
        let mut refused = Vec::new();
        (self.pipeline.import(incoming(events), |it| refused.push(it)).unwrap(), refused)
    }

    /// None may be refused.
    pub fn import<'a>(&self, events: impl IntoIterator<Item = &'a Built>) -> Imported {
        let (imported, refused) = self.try_import(events);
        assert!(refused.is_empty(), "{refused:?}");
        imported
    }

    /// Why a live write is refused, which must leave every root as it was.
    pub fn refusal(&self, event: &Built) -> Fault {
        let before = self.roots();
        let Err(Error::Refused(refusal)) = self.pipeline.submit(event.car.clone()) else {
            panic!("{} was not refused", event.cid)
        };
        assert_eq!(self.roots(), before);
        refusal.fault
    }

    pub fn roots(&self) -> Vec<(String, bytes::Bytes)> {
        self.repository().store().roots("").unwrap()
    }

    /// `n` in the stream's canonical state.
    pub fn n(&self, stream: &StreamId) -> Option<i64> {
        let state = self.pipeline.stream(stream).unwrap()?;
        serde_json::from_slice::<Value>(&state.data).unwrap()["content"]["n"].as_i64()
    }

    pub fn reasons(&self) -> Vec<(Reason, u64)> {
        self.pipeline.status().unwrap().reasons.into_iter().collect()
    }

    pub fn bytes(&self, table: Table) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.repository().state(table.name()).unwrap().export(None, &mut bytes).unwrap();
        bytes
    }

    pub fn verify(&self, reference: &str) -> cullet_fragments::Result<Verified> {
        let repository = self.repository();
        repository.verify_recursively(reference, &Expected::default(), &[&Replays::of(repository)])
    }

    pub fn assert_replays(&self) {
        assert_eq!(self.verify("stream_states").unwrap().recursion.unwrap().replayed, 1);
    }
}
