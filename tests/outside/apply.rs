//! `cullet apply --bfbs`, from the real `flatc` to the rows that come out.

use serde_json::{Value, json};

use crate::flatbuffers::{Flatc, READING};
use crate::support::{Sandbox, assert_changes, assert_has, field};

/// The bytes of a hex field of a printed record.
fn bytes(record: &Value, name: &str) -> Vec<u8> {
    let hex = field(&record["bloklinx"], name);
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn buffers_assert_update_and_redact_rows() {
    let (sandbox, flatc) = (Sandbox::new(), Flatc::new(READING));
    sandbox.write("reading.bfbs", flatc.bfbs());
    sandbox.create("air --key station", "station,celsius,count\nnorth,1.5,2\n");
    let buffers = |records: &[&Value]| -> Vec<u8> {
        records.iter().flat_map(|record| flatc.buffer(&record.to_string())).collect()
    };
    let apply = |bytes: &[u8]| sandbox.cullet("apply air - --bfbs reading.bfbs").stdin(bytes);
    let lineage = || sandbox.cullet("get air --key south --lineage").ok().json();

    let south =
        json!({"station": "south", "celsius": -0.25, "change": {"op": "Assert", "sid": [1]}});
    let east = json!({"station": "east, upper", "count": 7, "change": {"op": "Assert"}});
    let asserts = buffers(&[&south, &json!({"station": "smoke test", "change": {}}), &east]);
    sandbox.refuses(apply(&asserts[..asserts.len() - 1])).says("record 3");
    assert_changes(&apply(&asserts).json(), [2, 0, 0]);

    let (etag, provenance) = (bytes(&lineage(), "etag"), bytes(&lineage(), "provenance"));
    let before = json!({"station": "south", "celsius": -0.25,
        "change": {"op": "PutRedact", "etag": etag, "provenance": provenance, "delta": 1}});
    let after =
        json!({"station": "south", "celsius": 3.5, "change": {"op": "PutAssert", "delta": 1}});
    let north = json!({"station": "north", "celsius": 1.5, "count": 2, "change": {"op": "Redact"}});
    sandbox.refuses(apply(&buffers(&[&north, &before]))).says("record 2");
    sandbox.write("edits.bin", buffers(&[&before, &after, &north]));
    assert_changes(&sandbox.report("apply air edits.bin --bfbs reading.bfbs"), [0, 1, 1]);
    sandbox.refuses(apply(&sandbox.read("edits.bin"))).says("record 1").says("3.5");

    for _ in 0..2 {
        let rows = "station,celsius,count\nsouth,3.5,1\n\"east, upper\",,7\n";
        assert_eq!(sandbox.output("export air"), rows);
        assert_has(&lineage()["bloklinx"], json!({"delta": 1}));
        assert_eq!(bytes(&lineage(), "provenance"), provenance);
        sandbox.report("verify air");
        sandbox.report("compact air");
    }
}
