//! Any bytes as the CAR of an event. A fuzzer cannot guess hashes or signatures, so the bytes are
//! also read as a block with the right CID, and as JSON for a signed model, document and patch.

#![no_main]

use std::sync::{Arc, LazyLock};

use cullet_pipeline::build::{self, Built, Signer, list_model};
use cullet_pipeline::{DAG_JOSE, Event, Model, State, Verifier, patched, step};
use cullet_store::codec::DAG_CBOR;
use cullet_store::{Bytes, Hash};
use serde_json::Value;

static VERIFIER: LazyLock<Verifier> = LazyLock::new(Verifier::default);

fn read(car: Bytes) -> Option<Event> {
    let event = VERIFIER.read(car).ok()?;
    let again = Event::decode(event.car().clone()).expect("the kept CAR is whole");
    assert_eq!((again.cid(), again.car()), (event.cid(), event.car()));
    assert_eq!(patched(None, &again), patched(None, &event));
    Some(event)
}

fn judge(schema: Value, document: &Value, patch: &Value) -> Option<State> {
    let signer = Signer::ed25519([1; 32]);
    let event = |built: &Built| read(built.car.clone());
    let model = signer.model(&list_model("Fuzzed", schema));
    let init = signer.init(model.stream, b"unique", document);
    let (defining, first) = (event(&model)?, event(&init)?);
    let defined = step(defining.header()?, None, &defining, &[]);
    let models = [Arc::new(Model::new(defining.header()?, &defined))];
    let parent = step(first.header()?, None, &first, &models);
    Some(step(first.header()?, Some(&parent), &event(&signer.data(&init, patch))?, &models))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(Bytes::copy_from_slice(bytes));
    for codec in [DAG_CBOR, DAG_JOSE] {
        let cid = Hash::Sha2_256.cid(codec, bytes);
        read(build::car(cid, &[(cid, bytes.to_vec())]));
    }
    if let Ok((schema, document, patch)) = serde_json::from_slice(bytes)
        && let Some(State { data: Some(data), .. }) = judge(schema, &document, &patch)
    {
        serde_json::from_slice::<Value>(&data).expect("a state is JSON");
    }
});
