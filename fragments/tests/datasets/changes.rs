//! Keys, Bloklinx records, snapshots and schemas: what they refuse, and what they keep.

use cullet_fragments::rows::Input;
use cullet_fragments::schema::ColumnType;
use cullet_fragments::{CreateOptions, ErrorKind, SchemaChange, SnapshotOptions, WriteOptions};
use serde_json::{Value, json};

use crate::support::{TestStore, assert_refused, counts, csv, keyed, plain};

const METERS: &str = "meter,kwh\nm1,100\nm2,200\n";

fn record(op: &str, meter: &str, kwh: &str, mut fields: Value) -> Value {
    fields["op"] = op.into();
    json!({"row": {"meter": meter, "kwh": kwh}, "bloklinx": fields})
}

fn many(ids: impl IntoIterator<Item = u32>) -> String {
    "meter,kwh\n".to_owned()
        + &ids.into_iter().map(|id| format!("m{id},{}\n", id * 7919)).collect::<String>()
}

#[test]
fn an_update_keeps_the_provenance_and_the_place() {
    let store = TestStore::with(METERS, &["meter"]);
    let first = store.lineage("d")[0]["bloklinx"].clone();
    assert_eq!((&first["etag"], &first["delta"]), (&first["provenance"], &json!(0)));
    let pair = [
        record("PutRedact", "m1", "100", json!({"etag": first["etag"], "delta": 1})),
        record("PutAssert", "m1", "101", json!({"delta": 1, "provenance": first["provenance"]})),
    ];
    assert_eq!(counts(store.apply_records(&pair)), [0, 1, 0]);
    let updated = store.lineage("d")[0].clone();
    assert_eq!(updated["row"]["kwh"], "101");
    assert_eq!(
        (&updated["bloklinx"]["provenance"], &updated["bloklinx"]["delta"]),
        (&first["provenance"], &json!(1))
    );
    assert_ne!(updated["bloklinx"]["etag"], first["etag"]);
    store.compact("d").unwrap();
    assert_eq!(store.lineage("d")[0], updated);
}

#[test]
fn one_bad_record_refuses_the_whole_batch_with_its_line_and_cause() {
    let other = "ab".repeat(32);
    let cases = [
        (vec![record("Redact", "m1", "99", json!({}))], "quoted whole"),
        (vec![record("Redact", "m9", "100", json!({}))], "no row has"),
        (vec![record("Redact", "m1", "100", json!({"etag": other}))], "etag"),
        (vec![record("Redact", "m1", "100", json!({"provenance": other}))], "provenance"),
        (vec![record("Redact", "m1", "100", json!({"delta": 0}))], "must be 1"),
        (vec![record("Assert", "m4", "1", json!({"delta": 1}))], "must be 0"),
        (vec![record("Assert", "m4", "1", json!({"etag": other}))], "etag"),
        (vec![record("PutRedact", "m1", "100", json!({}))], "half a pair"),
        (vec![record("PutAssert", "m1", "101", json!({}))], "half a pair"),
        (
            vec![
                record("PutRedact", "m1", "100", json!({})),
                record("Assert", "m5", "1", json!({})),
            ],
            "half a pair",
        ),
        (vec![json!({"row": {"meter": "m1"}, "bloklinx": {"op": "Redact"}})], "kwh"),
    ];
    for key in [&["meter"][..], &[]] {
        let store = TestStore::with(METERS, key);
        let before = store.state("d").unwrap().status();
        for (records, cause) in &cases {
            let batch = [&[record("Assert", "m3", "300", json!({}))], records.as_slice()].concat();
            let cause =
                if key.is_empty() && *cause == "quoted whole" { "no row has" } else { cause };
            assert_refused(store.apply_records(&batch), &["line 2", cause]);
        }
        let incremented = [
            record("PutRedact", "m1", "100", json!({"delta": 1})),
            record("PutAssert", "m1", "1", json!({"delta": 2})),
        ];
        assert_refused(store.apply_records(&incremented), &["line 2", "same delta"]);
        assert_eq!(store.state("d").unwrap().status(), before);
    }
}

#[test]
fn of_two_writers_from_one_etag_the_second_is_told_the_present_row() {
    for key in [&["meter"][..], &[]] {
        let store = TestStore::with(METERS, key);
        let etag = store.lineage("d")[1]["bloklinx"]["etag"].clone();
        let change = |kwh| {
            store.apply_records(&[
                record("PutRedact", "m2", "200", json!({"etag": etag})),
                record("PutAssert", "m2", kwh, json!({})),
            ])
        };
        change("201").unwrap();
        let present = store.lineage("d")[1]["bloklinx"]["etag"].clone();
        assert_eq!(change("202").unwrap_err().kind(), ErrorKind::Conflict);
        assert_refused(change("202"), &["\"201\"", present.as_str().unwrap()]);
    }
}

#[test]
fn a_provenance_is_asserted_only_once_and_a_sid_is_never_stored() {
    let store = TestStore::with(METERS, &[]);
    let sid = "c0ffee".repeat(4);
    let assert = [record("Assert", "m3", "300", json!({"sid": sid}))];
    store.apply_records(&assert).unwrap();
    assert_refused(store.apply_records(&assert), &["new sid"]);
    store.redact("d", csv("meter,kwh\nm3,300\n"), &plain()).unwrap();
    store.compact("d").unwrap();
    assert_refused(store.apply_records(&assert), &["new sid"]);
    assert_refused(store.apply_records(&store.lineage("d")[..1]), &["new sid"]);
    assert_eq!(
        counts(store.apply_records(&[record("Assert", "m3", "300", json!({"sid": "01"}))])),
        [1, 0, 0]
    );

    let mut archive = Vec::new();
    store.state("d").unwrap().export_car(true, &mut archive).unwrap();
    for spelling in [hex::decode(&sid).unwrap(), sid.into_bytes()] {
        assert!(memchr::memmem::find(&archive, &spelling).is_none());
    }
}

#[test]
fn printed_records_rebuild_the_same_identities_elsewhere() {
    let (store, copy) =
        (TestStore::with("meter,kwh\nm1,1\nm1,1\n", &[]), TestStore::with("kwh,meter\n", &[]));
    copy.apply_records(&store.lineage("d")).unwrap();
    assert_eq!(copy.lineage("d"), store.lineage("d"));
}

#[test]
fn a_write_that_changes_nothing_commits_nothing() {
    let store = TestStore::with(METERS, &["meter"]);
    let same =
        [record("PutRedact", "m1", "100", json!({})), record("PutAssert", "m1", "100", json!({}))];
    let writes = [
        store.append("d", csv("meter,kwh\n"), &plain()),
        store.upsert("d", csv("kwh,meter\n200,m2\n"), &plain()),
        store.replace("d", METERS),
        store.apply_records(&same),
        store.apply_records(&[json!({"bloklinx": {"op": "NOOP"}})]),
        store.alter("d", &[SchemaChange::Key(vec!["meter".to_owned()])], &plain()),
        store.describe("d", |_| (), &plain()),
        store.revert("d@1", &plain()),
        store.compact("d"),
    ];
    assert!(writes.into_iter().all(|written| !written.unwrap().committed));
    assert_eq!(store.state("d").unwrap().log().count(), 1);
}

#[test]
fn a_repeated_key_is_refused_at_its_line_on_every_path() {
    let store = TestStore::with(&many(0..9000), &["meter"]);
    let twice = many((10_000..19_000).chain([10_007, 10_003]));
    assert_refused(
        store.create("e", csv(&twice), &keyed(&["meter"])),
        &["line 9002", "m10007", "line 9"],
    );
    assert_refused(store.append("d", csv(&twice), &plain()), &["line 9002", "m10007"]);
    assert_refused(store.upsert("d", csv(&twice), &plain()), &["line 9002", "m10007"]);
    assert_refused(store.replace("d", &twice), &["line 9002", "m10007"]);
    assert_refused(store.append("d", csv(&many([9001, 9001])), &plain()), &["line 3", "m9001"]);
    assert_refused(
        store.append("d", csv(&many([9001, 17])), &plain()),
        &["line 3", "m17", "upsert"],
    );
    assert_refused(
        store.append("d", csv(&many((10_000..19_000).chain([17]))), &plain()),
        &["line 9002", "m17"],
    );
    // Here the first of the two is in a leaf that the snapshot shares, and so never reads.
    assert_refused(
        store.replace("d", &many((0..9000).chain([4000]))),
        &["line 9002", "m4000", "line 4002"],
    );
    assert_refused(
        store.append("d", csv("meter,kwh\n\"a\nb\",1\n,2\n"), &plain()),
        &["line 4", "meter"],
    );

    store.append("d", csv(&many(10_000..19_000)), &plain()).unwrap();
    assert_refused(store.append("d", csv(&many([18_000])), &plain()), &["m18000"]);
    assert_refused(
        store.alter(
            "d",
            &[SchemaChange::Add("x".to_owned()), SchemaChange::Key(vec!["x".to_owned()])],
            &plain(),
        ),
        &["row 0"],
    );
}

#[test]
fn redacting_many_identical_rows_takes_one_each() {
    let twins = |count| format!("a,b\n{}", "x,y\n".repeat(count));
    let store = TestStore::with(&twins(5000), &[]);
    let version = store.state("d").unwrap().status().version;
    let newest = store.lineage("d").pop().unwrap();
    let written = store.redact("d", csv(&twins(4999)), &plain()).unwrap();
    assert_eq!((written.status.rows, written.status.version), (1, version));
    assert_eq!(store.lineage("d"), [newest]);
    assert_refused(store.redact("d", csv(&twins(2)), &plain()), &["line 3"]);
    assert_eq!(store.state("d").unwrap().verify().unwrap().indexes, 2);
}

#[test]
fn a_snapshot_guards_against_mass_removal_and_can_be_tried() {
    let store = TestStore::with(&many(0..10), &["meter"]);
    let snapshot = |rows, dry_run| {
        store.snapshot(
            "d",
            csv(&many(rows)),
            &SnapshotOptions { dry_run, ..SnapshotOptions::default() },
        )
    };
    assert_refused(snapshot(0..4, false), &["6 of the 10", "--allow-mass-removal"]);
    assert_eq!(counts(snapshot(5..11, true)), [1, 0, 5]);
    assert_eq!(store.state("d").unwrap().status().height, 1);
    let reordered = store.replace("d", &many((0..10).rev()));
    assert!(reordered.as_ref().unwrap().committed);
    assert_eq!(counts(reordered), [0, 0, 0]);
}

#[test]
fn member_order_is_no_change() {
    let store = TestStore::new();
    let json = |text: &'static str| Input::bytes("rows.ndjson", text.as_bytes());
    store.create("d", json("{\"id\":1,\"box\":{\"w\":1,\"h\":2}}\n"), &keyed(&["id"])).unwrap();
    let reordered = "{\"box\":{\"h\":2,\"w\":1},\"id\":1}\n";
    assert!(!store.snapshot("d", json(reordered), &SnapshotOptions::default()).unwrap().committed);
    assert_eq!(counts(store.redact("d", json(reordered), &plain())), [0, 0, 1]);
}

#[test]
fn a_type_is_enforced_on_every_write() {
    let store = TestStore::new();
    let options =
        CreateOptions { types: vec![("kwh".to_owned(), ColumnType::Integer)], ..keyed(&["meter"]) };
    let bad = "meter,kwh\nm1,100\nm7,7.5\n";
    assert_refused(store.create("d", csv(bad), &options), &["line 3", "kwh"]);
    store.create("d", csv(METERS), &options).unwrap();
    assert_refused(store.append("d", csv(bad), &plain()), &["line 3", "kwh"]);
    assert_refused(store.upsert("d", csv(bad), &plain()), &["line 3", "kwh"]);
    assert_refused(store.replace("d", bad), &["line 3", "kwh"]);
    assert_refused(
        store.apply_records(&[record("Assert", "m7", "7.5", json!({}))]),
        &["line 1", "kwh"],
    );
    assert_refused(
        store.alter("d", &[SchemaChange::Type("meter".to_owned(), ColumnType::Date)], &plain()),
        &["row 0", "meter"],
    );
    store
        .alter("d", &[SchemaChange::Rename("kwh".to_owned(), "energy".to_owned())], &plain())
        .unwrap();
    assert_refused(
        store.append("d", csv("meter,energy\nm7,7.5\n"), &plain()),
        &["line 2", "energy"],
    );
}

#[test]
fn a_retry_id_outlives_compaction_and_reverts() {
    let mut store = TestStore::with(METERS, &["meter"]);
    let once = WriteOptions { id: Some("week-41".to_owned()), ..plain() };
    assert_eq!(counts(store.append("d", csv(&many([3])), &once)), [1, 0, 0]);
    for step in 0..3 {
        assert_eq!(counts(store.append("d", csv("kwh,meter\r\n23757,\"m3\""), &once)), [0, 0, 0]);
        assert_refused(store.append("d", csv(&many([4])), &once), &["other rows"]);
        if step == 0 { store.compact("d") } else { store.revert("d@1", &plain()) }.unwrap();
        store.reopen();
    }
}

#[test]
fn an_expected_head_survives_compaction_but_not_a_write() {
    let store = TestStore::with(METERS, &[]);
    let expect = WriteOptions {
        expect: Some(store.append("d", csv(&many([3])), &plain()).unwrap().status.head),
        ..plain()
    };
    store.compact("d").unwrap();
    store.append("d", csv(&many([4])), &expect).unwrap();
    assert_eq!(
        store.append("d", csv(&many([5])), &expect).unwrap_err().kind(),
        ErrorKind::Unexpected
    );
}

#[test]
fn a_retry_of_an_upsert_that_changed_nothing_undoes_no_later_write() {
    let store = TestStore::with(METERS, &["meter"]);
    let once = WriteOptions { id: Some("first".to_owned()), ..plain() };
    assert_eq!(counts(store.upsert("d", csv(METERS), &once)), [0, 0, 0]);
    store.upsert("d", csv("meter,kwh\nm1,5\n"), &plain()).unwrap();
    assert_eq!(counts(store.upsert("d", csv(METERS), &once)), [0, 0, 0]);
    assert_eq!(store.text("d"), "meter,kwh\nm1,5\nm2,200\n");
    store.state("d").unwrap().verify().unwrap();
}

#[test]
fn a_snapshot_guards_opaque_bytes_against_mass_removal() {
    let store = TestStore::new();
    store.create("d", Input::bytes("f.bin", b"0123456789"), &CreateOptions::default()).unwrap();
    let emptied = store.snapshot("d", Input::bytes("f.bin", b""), &SnapshotOptions::default());
    assert_refused(emptied, &["10 of the 10 bytes"]);
}

#[test]
fn a_batch_too_large_for_one_fragment_is_still_one_commit() {
    let store = TestStore::with("k,v\n0,old\n", &["k"]);
    let value = "x".repeat(1 << 20);
    let rows: String = (0..50).map(|key| format!("{key},{value}\n")).collect();
    assert_refused(
        store.upsert("d", csv(&format!("k,v\n{rows}1,again\n")), &plain()),
        &["line 52", "repeated"],
    );
    assert_eq!(store.state("d").unwrap().log().count(), 1);
    assert_eq!(counts(store.upsert("d", csv(&format!("k,v\n{rows}")), &plain())), [49, 1, 0]);
    assert!(store.text("d") == format!("k,v\n{rows}"));
    assert_eq!(store.state("d").unwrap().verify().unwrap().changes, 2);
}

#[test]
fn a_conversion_that_would_lose_something_names_the_row() {
    let store = TestStore::new();
    let json = |text: &str| {
        store.append("d", Input::bytes("f.ndjson", text.as_bytes()), &plain()).unwrap()
    };
    store
        .create(
            "d",
            Input::bytes("f.ndjson", "{\"t\":1}\n".repeat(90_000).as_bytes()),
            &CreateOptions::default(),
        )
        .unwrap();
    json("{\"t\":2}\n{\"t\":[3]}\n");
    let csv = Some(cullet_fragments::rows::Format::Csv);
    assert_refused(
        store.state("d").unwrap().write_rows(7..u64::MAX, csv, &mut Vec::new()),
        &["row 90001", "array"],
    );
}
