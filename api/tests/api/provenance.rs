//! Verification and proofs.

use cullet_fragments::{Expected, VerifiedFile, verify_file};
use cullet_pipeline::build::{Signer, list_model};
use cullet_pipeline::{Event, Pipeline};

use crate::support::{RIVERS, Site};

#[test]
fn verify_takes_a_trusted_key_and_a_known_head() {
    let (site, other) = (Site::new(), Site::new());
    site.create("rivers", RIVERS);
    let first = site.get("/v1/datasets/rivers").field("head");
    let added = site.owner("POST /v1/datasets/rivers/rows").send("name,km\nAar,295\n");
    let last = added.is(200).field("head");
    let verify = |rest: String| site.owner(format!("GET /v1/datasets/rivers{rest}")).call();
    let [ours, theirs] = [&site, &other].map(|site| site.repository.did().unwrap());

    let report = verify(format!("/verify?trust={ours}&since={first}")).is(200).json();
    assert_eq!([&report["versions"], &report["changes"]], [0, 1]);
    assert_eq!(report["trusted"], ours.to_string());
    verify(format!("/verify?trust={theirs}")).is(409).says("has signed no entry");
    verify(format!("@1/verify?since={last}")).is(409).says("rollback");
    verify("/verify?trust=me".into()).is(400);
    verify("/verify?since=yesterday".into()).is(400);
}

#[test]
fn a_proof_is_checked_with_no_server() {
    let site = Site::new();
    let create = site.owner("PUT /v1/datasets/rivers?key=name").header("content-type", "text/csv");
    create.send(RIVERS).is(201);
    for (query, position) in [("row=1", Some(1)), ("key=Po", Some(2)), ("key=Aar", None)] {
        let file = site.get(format!("/v1/datasets/rivers/proof?{query}")).body;
        let checked = verify_file(file.as_slice(), &Expected::default()).unwrap();
        assert!(matches!(checked, VerifiedFile::Proof(proven) if proven.position == position));
    }
    for (query, status) in [("row=3", 404), ("", 400), ("row=1&key=Po", 400), ("key=a&key=b", 400)]
    {
        site.owner(format!("GET /v1/datasets/rivers/proof?{query}")).call().is(status);
    }
}

#[test]
#[cfg(feature = "sql")]
fn verification_replays_a_derived_dataset_when_asked() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let engine = cullet_query::query_engine(&site.repository);
    let query = "SELECT sum(km) AS km FROM rivers";
    site.repository.derive("total", query, &engine, &Default::default()).unwrap();
    assert_eq!(site.get("/v1/datasets/total").json()["derivation"]["query"], query);
    let plain = site.get("/v1/datasets/total/verify").json();
    assert!(plain["unreplayed"][0]["derived"] == true && plain.get("replayed").is_none());
    let whole = site.get("/v1/datasets/total/verify?recursive").json();
    assert!(whole["replayed"] == 1 && whole["inputs"][0]["reference"] == "rivers", "{whole}");
}

#[test]
fn a_pipeline_is_replayed_and_its_events_blocks_are_served_after_a_collection() {
    let site = Site::new();
    let model = Signer::ed25519([1; 32]).model(&list_model("any", serde_json::json!({})));
    Pipeline::new(site.repository.clone()).submit(model.car.clone()).unwrap();
    site.repository.gc(false).unwrap();
    for (cid, block) in Event::decode(model.car).unwrap().blocks() {
        assert_eq!(site.get(format!("/v1/blocks/{cid}")).body, block);
    }
    let whole = site.get("/v1/datasets/stream_states/verify?recursive").json();
    assert!(whole["replayed"] == 1 && whole["inputs"][0]["reference"] == "raw_events", "{whole}");
}
