//! Runs events through the rules, with no store.

use std::collections::HashMap;
use std::sync::Arc;

use cullet_pipeline::build::{self, Built, Signer, list_model};
use cullet_pipeline::{Event, Fault, Header, Model, Refusal, State, StreamId, Verifier, step};
use cullet_store::{Bytes, Cid};
use ipld_core::ipld::Ipld;
use serde_json::{Value, json};

pub fn alice() -> Signer {
    Signer::ed25519([1; 32])
}

/// A model that accepts any document.
pub fn any_model() -> StreamId {
    alice().model(&list_model("Any", json!({}))).stream
}

pub fn read(car: &Bytes) -> Result<Event, Refusal> {
    Verifier::default().read(car.clone())
}

/// The CAR of any payload, signed by Alice.
pub fn signed(payload: &Ipld) -> Bytes {
    let (cid, blocks) = alice().sign(payload);
    build::car(cid, &blocks)
}

#[track_caller]
pub fn assert_refused(car: &Bytes, fault: Fault, words: &str) {
    let refusal = read(car).unwrap_err();
    assert!(refusal.fault == fault && refusal.reason.contains(words), "{refusal:?}");
}

/// A closed object with these properties.
pub fn object(properties: Value) -> Value {
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

/// `base`, with each member of `changes` set, or removed if it is null.
pub fn with(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

pub fn content(state: &State) -> Value {
    serde_json::from_slice::<Value>(state.data.as_ref().unwrap()).unwrap()["content"].take()
}

/// Requires validity if `words` is empty, and otherwise one error that holds them.
#[track_caller]
pub fn assert_verdict(state: &State, words: &str) {
    match &state.errors[..] {
        [] if words.is_empty() => {}
        [error] if !words.is_empty() && error.contains(words) => {}
        errors => panic!("expected {words:?}, found {errors:?}"),
    }
}

#[derive(Default)]
pub struct Judge {
    headers: HashMap<Cid, Header>,
    states: HashMap<Cid, State>,
}

impl Judge {
    pub fn add(&mut self, event: &Built) -> State {
        self.add_car(&event.car)
    }

    pub fn add_car(&mut self, car: &Bytes) -> State {
        let event = read(car).unwrap();
        self.headers.extend(event.header().map(|header| (event.cid(), header.clone())));
        let header = &self.headers[&event.stream()];
        event.authorize(header).unwrap();
        let model = |cid| Arc::new(Model::new(&self.headers[cid], &self.states[cid]));
        let needs = event.needs(header);
        let models: Vec<_> = needs.iter().map(model).collect();
        let state = step(header, event.prev().map(|prev| &self.states[&prev]), &event, &models);
        self.states.insert(event.cid(), state.clone());
        state
    }

    /// Adds a model that must be valid.
    #[track_caller]
    pub fn define(&mut self, definition: &Value) -> StreamId {
        let model = alice().model(definition);
        assert_verdict(&self.add(&model), "");
        model.stream
    }

    /// The state of a new document.
    pub fn create(&mut self, model: StreamId, document: &Value) -> State {
        self.add(&alice().init(model, b"unique", document))
    }

    /// The state of a new document after one patch.
    pub fn patch(&mut self, model: StreamId, document: &Value, patch: &Value) -> State {
        let init = alice().init(model, b"unique", document);
        assert_verdict(&self.add(&init), "");
        self.add(&alice().data(&init, patch))
    }
}
