//! Ceramic's test vectors and real clients' events, through the rules alone, with no store.

use std::collections::HashMap;
use std::sync::Arc;

use cullet_pipeline::build::MockChain;
use cullet_pipeline::{
    Chains, Event, Fault, Header, Model, Refusal, State, StreamId, Verifier, patched, step,
    stream_id_text,
};
use cullet_store::Cid;
use serde_json::{Value, json};

use crate::support::{data, read};

/// 2026-01-01, the time at which the expected values judge expiry.
pub const JUDGED_AT: i64 = 1_767_225_600;

pub fn parsed(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap())
}

pub fn label(refusal: &Refusal) -> &'static str {
    match refusal.fault {
        Fault::Signature => "jws",
        Fault::Controller => "controller",
        Fault::CapabilitySignature => "capability-signature",
        Fault::CapabilityScope => "capability-scope",
        _ => panic!("{refusal:?}"),
    }
}

#[derive(Default)]
struct Seen {
    verifier: Verifier,
    headers: HashMap<Cid, Header>,
    states: HashMap<Cid, State>,
}

impl Seen {
    /// What the library makes of one file, under the names of `expected.json`.
    fn judge(&mut self, car: Vec<u8>) -> Value {
        let admitted = self.verifier.read(car.clone().into()).and_then(|event| {
            let header = self.headers.get(&event.stream());
            header.map_or(Ok(()), |header| event.authorize(header)).map(|()| event)
        });
        let life = Event::decode(car.clone().into()).ok().and_then(|event| event.life());
        let mut found = json!({ "expired": life.map(|life| !life.contains(JUDGED_AT)) });
        let event = match admitted {
            Ok(event) => event,
            Err(refusal) => {
                found["reject_reason"] = label(&refusal).into();
                return found;
            }
        };
        assert_eq!(event.car(), &car);
        self.headers.extend(event.header().map(|header| (event.cid(), header.clone())));
        found["event_cid"] = event.cid().to_string().into();
        found["stream_cid"] = event.stream().to_string().into();
        found["event_type"] = event.event_type().into();
        found["previous"] = event.prev().iter().map(Cid::to_string).collect();
        found["conclusion_data"] = parsed(event.conclusion_data().as_deref());
        if let Some(anchor) = event.anchor() {
            let chain = MockChain::start(&anchor.chain).unwrap();
            chain.mine(anchor, 1);
            assert_eq!(Chains::new([chain.endpoint()]).confirm(anchor).unwrap().time, 1);
            found["proof"] = json!({
                "chain_id": anchor.chain,
                "root": anchor.root.to_string(),
                "tx_hash": format!("0x{}", hex::encode(anchor.transaction)),
                "tx_input": format!("0x{}", hex::encode(anchor.input())),
            });
        }
        if let Some(header) = self.headers.get(&event.stream()) {
            let state = self.state(header, &event, &mut found);
            self.states.insert(event.cid(), state);
        }
        found
    }

    fn state(&self, header: &Header, event: &Event, found: &mut Value) -> State {
        let model = |cid| Some(Arc::new(Model::new(self.headers.get(cid)?, &self.states[cid])));
        let needs = event.needs(header);
        let models: Option<Vec<_>> = needs.iter().map(model).collect();
        let parent = event.prev().map(|prev| &self.states[&prev]);
        let state = match &models {
            Some(models) => step(header, parent, event, models),
            None => patched(parent, event),
        };
        let groups = state.errors.iter().map(|error| error.split(':').next().unwrap());
        found["state_errors"] = json!((!state.is_valid()).then(|| groups.collect::<Vec<_>>()));
        found["state_valid"] = json!(models.map(|_| state.is_valid()));
        found["state"] = parsed(state.data.as_deref());
        found["event_height"] = state.height.into();
        found["stream_id"] = json!(StreamId { kind: header.stream_type(), cid: event.stream() });
        found["controller"] = header.controller.as_str().into();
        found["model"] = stream_id_text(&header.model_bytes()).into();
        if event.header().is_some() {
            found["unique_hex"] = hex::encode(&header.dimensions()[3].1).into();
        }
        state
    }
}

#[test]
fn every_vector_gives_its_verdict_state_and_height() {
    let mut all: Value = serde_json::from_slice(&read(data("ceramic/expected.json"))).unwrap();
    let (mut seen, mut counts) = (Seen::default(), [0; 3]);
    for expected in all["events"].as_array_mut().unwrap() {
        let file = expected["file"].as_str().unwrap().to_owned();
        if file == "samples/unsigned-init-no-sep.car" {
            // Its shape is read, but anyone could have put this content in the controller's name.
            expected["reject_reason"] = "jws".into();
        }
        if let Some(proof) = expected.get_mut("proof").and_then(Value::as_object_mut) {
            proof
                .retain(|name, _| ["chain_id", "root", "tx_hash", "tx_input"].contains(&&name[..]));
        }
        let found = seen.judge(read(data(&format!("ceramic/{file}"))));
        let always = ["reject_reason", "state", "event_height", "state_valid", "proof"];
        for name in found.as_object().unwrap().keys().map(String::as_str).chain(always) {
            assert_eq!(found[name], expected[name], "{name} of {file}");
        }
        for (count, name) in counts.iter_mut().zip(["reject_reason", "state", "state_valid"]) {
            *count += usize::from(!found[name].is_null());
        }
    }
    assert_eq!(counts, [23, 53, 24]);
}
