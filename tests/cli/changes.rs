//! Rows that change: keys, upserts, redactions, snapshots, records, and how to look at them.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_changes, assert_has, column, field};

const RIVERS: &str = "name,km\nNile,6650\nRhine,1233\nPo,652\n";

fn rivers() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.create("rivers --key name", RIVERS);
    sandbox
}

fn record(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.cullet(format!("get rivers --key {key} --lineage")).ok().json()
}

#[test]
fn an_update_keeps_its_place_and_an_insert_goes_last() {
    let sandbox = rivers();
    let changes = "name,km\nSeine,777\nNile,6853\nPo,652\n";
    assert_changes(&sandbox.feed("upsert rivers -", changes), [1, 1, 0]);
    assert_has(&sandbox.feed("upsert rivers -", changes), json!({"committed": false, "added": 0}));
    let redacted = sandbox.feed("redact rivers -", "km,name\n1233,Rhine\n");
    assert_has(&redacted, json!({"rows": 3, "removed": 1, "fragments": 2}));
    for _ in 0..2 {
        assert_eq!(sandbox.output("export rivers"), "name,km\nNile,6853\nPo,652\nSeine,777\n");
        assert_eq!(sandbox.output("get rivers --key Seine"), "name,km\nSeine,777\n");
        sandbox.refuses(sandbox.cullet("get rivers --key Rhine")).says("Rhine");
        let taken = sandbox.cullet("append rivers -").stdin("name,km\nElbe,1094\nPo,1\n");
        sandbox.refuses(taken).says("line 3").says("Po");
        sandbox.report("verify rivers");
        sandbox.report("compact rivers");
    }
    assert_eq!(sandbox.output("export rivers@1"), RIVERS);
}

#[test]
fn keys_are_whole_tuples_of_exact_text() {
    let sandbox = Sandbox::new();
    sandbox.create("t --key a,b", "a,b,v\n1,23,x\n12,3,y\n-1,\"a, b\",z\n");
    assert_eq!(sandbox.output("get t --key 12 3"), "a,b,v\n12,3,y\n");
    assert_eq!(sandbox.cullet("get t --key -1").arg("a, b").json()[0]["v"], "z");
    sandbox.refuses(sandbox.cullet("get t --key 1")).says(r#"the key is ["a", "b"]"#);
    sandbox.refuses(sandbox.cullet("get t --key 01 23"));
    let create = |key| sandbox.cullet(format!("create u - --format csv --key {key}"));
    sandbox.refuses(create("a").stdin("a,b\n1,x\n2,y\n1,z\n")).says("line 4");
    sandbox.refuses(create("a").stdin("a,b\n1,x\n,y\n")).says("line 3");
    sandbox.refuses(create("c").stdin("a,b\n1,x\n")).says("\"c\"");
}

#[test]
fn without_a_key_one_quoted_row_removes_one_of_its_twins() {
    let sandbox = Sandbox::new();
    sandbox.create("gate", "event\nopen\nshut\nopen\n");
    sandbox.refuses(sandbox.cullet("upsert gate -").stdin("event\nopen\n")).says("key");
    let too_many = sandbox.cullet("redact gate -").stdin("event\nopen\nopen\nopen\n");
    sandbox.refuses(too_many).says("line 4");
    assert_changes(&sandbox.feed("redact gate -", "event\nopen\n"), [0, 0, 1]);
    assert_eq!(sandbox.output("export gate"), "event\nshut\nopen\n");
    sandbox.report("verify gate");
}

#[test]
fn a_snapshot_is_the_whole_state_in_its_order() {
    let sandbox = rivers();
    let before = sandbox.report("show rivers");
    assert_has(&sandbox.feed("snapshot rivers -", RIVERS), json!({"committed": false}));
    let next = "name,km\nPo,652\nNile,6853\nSeine,777\n";
    let rehearsed = sandbox.feed("snapshot rivers - --dry-run", next);
    assert_changes(&rehearsed, [1, 1, 1]);
    assert_eq!((&rehearsed["committed"], sandbox.report("show rivers")), (&json!(false), before));

    assert_changes(&sandbox.feed("snapshot rivers - -m weekly", next), [1, 1, 1]);
    assert_eq!(sandbox.output("export rivers"), next);
    let sorted = sandbox.feed("snapshot rivers -", "name,km\nNile,6853\nPo,652\nSeine,777\n");
    assert_changes(&sorted, [0, 0, 0]);
    assert_has(&sorted, json!({"committed": true, "height": 3}));

    let few = "name,km\nPo,652\n";
    sandbox.refuses(sandbox.cullet("snapshot rivers -").stdin(few)).says("--allow-mass-removal");
    assert_changes(&sandbox.feed("snapshot rivers - --allow-mass-removal", few), [0, 0, 2]);
    assert_eq!(sandbox.report("verify rivers")["versions"], 4);
}

#[test]
fn a_printed_record_updates_its_row_once() {
    let sandbox = rivers();
    let read = record(&sandbox, "Nile");
    let (etag, provenance) = (&read["bloklinx"]["etag"], &read["bloklinx"]["provenance"]);
    assert_eq!((&read["row"], etag), (&json!({"name": "Nile", "km": "6650"}), provenance));
    assert_has(&read["bloklinx"], json!({"op": "Assert", "delta": 0}));

    let redact = json!({"row": read["row"], "bloklinx": {"op": "PutRedact", "etag": etag}});
    let assert = |km| json!({"row": {"name": "Nile", "km": km}, "bloklinx": {"op": "PutAssert"}});
    let apply = |records: String| sandbox.cullet("apply rivers -").stdin(records);
    sandbox.refuses(apply(format!("{redact}\n"))).says("line 1").says("PutAssert");
    assert_changes(&apply(format!("{redact}\n{}\n", assert("6853"))).json(), [0, 1, 0]);
    sandbox.refuses(apply(format!("{redact}\n{}\n", assert("7088")))).says("line 1").says("6853");

    let updated = record(&sandbox, "Nile");
    assert_has(&updated["bloklinx"], json!({"provenance": provenance, "delta": 1}));
    assert_ne!(&updated["bloklinx"]["etag"], etag);
    sandbox.report("compact rivers");
    assert_eq!(record(&sandbox, "Nile"), updated);
}

#[test]
fn records_assert_redact_or_do_nothing() {
    let sandbox = rivers();
    let records = r#"{"row": {"name": "Elbe", "km": "1094"}, "bloklinx": {"op": "Assert", "sid": "5ec2e7"}}
        {"row": {"name": "Styx", "km": "0"}, "bloklinx": {"op": "NOOP"}}
        {"row": {"name": "Po", "km": "652"}, "bloklinx": {"op": "Redact", "delta": 1}}"#;
    sandbox.write("records.ndjson", records);
    assert_changes(&sandbox.report("apply rivers records.ndjson --id a"), [1, 0, 1]);
    assert_eq!(sandbox.report("apply rivers records.ndjson --id a")["committed"], false);
    assert_eq!(sandbox.output("export rivers"), "name,km\nNile,6650\nRhine,1233\nElbe,1094\n");
    let lineage = record(&sandbox, "Elbe")["bloklinx"].take();
    assert_eq!((lineage.get("sid"), field(&lineage, "sid_hash").len()), (None, 64));
    sandbox.refuses(sandbox.cullet("apply rivers records.ndjson")).says("line 1");
    sandbox.write("row.bfbs", "not a schema");
    sandbox.refuses(sandbox.cullet("apply rivers records.ndjson --bfbs row.bfbs")).says("flatc");
}

#[test]
fn diff_shows_rows_cells_columns_and_description() {
    let sandbox = rivers();
    sandbox.feed("upsert rivers -", "name,km\nNile,6853\nSeine,777\n");
    sandbox.feed("redact rivers -", "name,km\nRhine,1233\n");
    sandbox.report("meta rivers --title Rivers");
    let diff = sandbox.report("diff rivers@1 rivers");
    assert_changes(&diff, [1, 1, 1]);
    assert_eq!(diff["fields"], json!([{"name": "meta.title", "from": null, "to": "Rivers"}]));
    let mut rows = diff["rows"].as_array().unwrap().clone();
    rows.sort_by_key(|row| field(row, "change"));
    let row = |name, km| json!({"name": name, "km": km});
    assert_eq!(
        rows,
        [
            json!({"change": "added", "position": 2, "key": ["Seine"], "row": row("Seine", "777")}),
            json!({"change": "removed", "position": 1, "key": ["Rhine"], "row": row("Rhine", "1233")}),
            json!({"change": "updated", "position": 0, "key": ["Nile"], "row": row("Nile", "6853"),
                "cells": [{"column": "km", "from": "6650", "to": "6853"}]}),
        ]
    );
    let summary = "1 added, 1 updated, 1 removed\n+ meta.title: Rivers\n";
    assert_eq!(sandbox.output("diff rivers@1 rivers -n 0"), summary);
    let shown = sandbox.cullet("diff rivers@1 rivers").ok();
    shown.prints("~ row 0, key Nile\n    km: \"6650\" -> \"6853\"\n");
    shown.prints("- row 1: {\"name\":\"Rhine\",\"km\":\"1233\"}\n");

    sandbox.report("schema rivers --add sea");
    assert_eq!(
        sandbox.output("diff rivers@2 rivers"),
        "0 added, 0 updated, 0 removed\n+ column: sea\n"
    );
}

#[test]
fn history_follows_one_row_through_compactions_and_snapshots() {
    let sandbox = rivers();
    let updated = sandbox.feed("upsert rivers - -m survey", "name,km\nNile,6853\n");
    sandbox.report("compact rivers");
    sandbox.feed("snapshot rivers -", "name,km\nPo,652\nRhine,1233\nNile,7088\n");
    assert_eq!(
        sandbox.report("history rivers --row 2"),
        sandbox.report("history rivers --key Nile")
    );
    sandbox.feed("redact rivers -", "name,km\nNile,7088\n");
    for _ in 0..2 {
        let events = sandbox.report("history rivers --key Nile");
        assert_eq!(column(&events, "change"), ["removed", "updated", "updated", "added"]);
        assert_eq!(column(&events, "delta"), [3, 2, 1, 0]);
        assert_eq!(column(&column(&events, "row").into(), "km"), ["7088", "7088", "6853", "6650"]);
        assert_has(&events[2]["commit"], json!({"cid": updated["head"], "message": "survey"}));
        assert!(column(&events, "provenance").iter().all(|name| *name == events[3]["etag"]));
        sandbox.report("compact rivers");
    }
    let shown = sandbox.cullet("history rivers --key Po").ok();
    shown.prints("    added (delta 0) {\"name\":\"Po\",\"km\":\"652\"}\n");
    sandbox.refuses(sandbox.cullet("history rivers --key Styx")).says("Styx");
}
