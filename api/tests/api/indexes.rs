//! Adding, listing and dropping indexes, and the job that brings them forward.

use serde_json::json;

use crate::support::{RIVERS, Site, eventually};

const INDEXES: &str = "/v1/datasets/rivers/indexes";

#[test]
fn an_index_is_added_kept_up_and_dropped() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let before = site.get("/v1/datasets/rivers").json();
    let add = |body: &str| site.owner(format!("POST {INDEXES}")).send(body);
    let added = add(r#"{"kind": "sorted", "columns": ["km"], "name": "by-km"}"#).is(200).json();
    assert_eq!((&added["version"], &added["columns"]), (&before["version"], &json!(["km"])));
    assert_eq!(site.get(INDEXES).json()[0], added);
    assert_eq!(site.get("/v1/datasets/rivers").json(), before);

    add(r#"{"kind": "column", "name": "by-km"}"#).is(409);
    add(r#"{"kind": "sorted", "columns": ["miles"]}"#).is(400).says("no column");
    add(r#"{"kind": "btree"}"#).is(400).says("describes no index");
    add(r#"{"kind": "column", "column": "km"}"#).is(400).says("unknown field");

    site.repository.set_policy("rivers", |policy| policy.fragments = 1).unwrap();
    site.owner("POST /v1/datasets/rivers/rows").send("name,km\nAar,295\n").is(200);
    eventually("the index follows", || site.get(INDEXES).json()[0]["version"] != added["version"]);
    assert_eq!(site.get("/v1/datasets/rivers/verify").json()["unchecked_indexes"], json!([]));

    site.owner(format!("DELETE {INDEXES}/by-km")).call().is(204);
    site.owner(format!("DELETE {INDEXES}/by-km")).call().is(404);
}
