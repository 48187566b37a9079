//! The main job: import, append, read any row, compact, verify, export.

use serde_json::{Value, json};

use crate::support::{
    READINGS_HEADER, Sandbox, assert_changes, assert_has, column, field, readings, table,
};

#[test]
fn rows_go_in_and_come_out() {
    let sandbox = Sandbox::new();
    sandbox.write("first.csv", table(0..20_000));
    sandbox.write("more.csv", table(20_000..20_050));

    let created = sandbox.report("create air first.csv");
    assert_has(&created, json!({"head": created["version"], "rows": 20_000, "fragments": 0}));
    assert_changes(&created, [20_000, 0, 0]);

    let appended = sandbox.report("append air more.csv");
    assert_has(&appended, json!({"version": created["version"], "body": created["body"]}));
    assert_has(&appended, json!({"rows": 20_050, "fragments": 1, "committed": true}));
    assert_changes(&appended, [50, 0, 0]);
    assert_ne!(appended["head"], created["head"]);

    let read = || {
        for row in [0, 9_000, 19_999, 20_000, 20_049] {
            assert_eq!(sandbox.output(format!("get air --row {row}")), table(row..row + 1));
        }
        assert_eq!(sandbox.output("get air --rows 19990..20010"), table(19_990..20_010));
        assert_eq!(sandbox.output("export air"), table(0..20_050));
    };
    read();
    let compacted = sandbox.report("compact air");
    assert_has(&compacted, json!({"head": compacted["version"], "rows": 20_050, "fragments": 0}));
    read();

    let verified = sandbox.report("verify air");
    assert_has(&verified, json!({"head": compacted["head"], "versions": 2, "changes": 1}));
    assert_has(&verified, json!({"history_starts_at": 1, "signers": verified["owners"]}));

    assert_eq!(sandbox.report("export air -o all.csv")["head"], compacted["head"]);
    assert_eq!(sandbox.read("all.csv"), table(0..20_050).as_bytes());
    assert_eq!(Sandbox::new().create("fresh", sandbox.read("all.csv"))["body"], compacted["body"]);
}

#[test]
fn reports_for_people_say_what_the_json_says() {
    let sandbox = Sandbox::new();
    let did = field(&sandbox.report("init"), "did");
    sandbox.write("a.csv", table(0..1200));
    let created = sandbox.output("create air a.csv --key id");
    let shown = sandbox.report("show air");
    let [head, body, time] = ["head", "body", "created"].map(|name| field(&shown, name));
    let status = format!(
        "head         {head}\nversion      {head} (number 1)\nbody         {body}\n\
         rows         1,200\nfragments    0\n"
    );
    assert_eq!(created, format!("{status}changes      1,200 added, 0 updated, 0 removed\n"));
    assert_has(&shown, json!({"name": "air", "format": "csv", "key": ["id"], "author": did}));
    assert_has(&shown, json!({"bytes": table(0..1200).len(), "hash": "blake3", "schema": null}));
    sandbox.cullet("show air").ok().prints(&status).prints("columns      id, station, reading\n");
    assert_eq!(
        sandbox.output("log air"),
        format!(
            "{head}  version 1, create\n    {time} by {did}\n    \
             1,200 rows; 1,200 added, 0 updated, 0 removed\n"
        )
    );
    sandbox.cullet("list").ok().prints("air").prints("1,200 rows");
    assert_eq!(sandbox.report("list"), json!([shown]));
    sandbox.cullet("verify air").ok().prints(&status).prints(&did).prints("\nverified\n");
    sandbox.cullet("compact air").ok().prints(format!("{status}nothing was committed\n"));
}

#[test]
fn ranges_are_half_open_and_a_row_past_the_end_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..10));
    for (range, rows) in [("2..5", 2..5), ("..2", 0..2), ("8..", 8..10), ("8..99", 8..10)] {
        assert_eq!(sandbox.output(format!("get air --rows {range}")), table(rows));
    }
    assert_eq!(sandbox.output("get air --rows 3..3"), READINGS_HEADER);
    assert_eq!(sandbox.report("get air --rows 20..30"), json!([]));
    sandbox.refuses(sandbox.cullet("get air --row 10")).says("the rows are 0 to 9");
    sandbox
        .refuses(sandbox.cullet(format!("get air --row {}", u64::MAX)))
        .says("the rows are 0 to 9");
    sandbox.refuses(sandbox.cullet("get air --key 1")).says("no key");
}

#[test]
fn a_table_is_written_in_each_format_and_read_back() {
    let sandbox = Sandbox::new();
    let csv = "code,note\n007,\"a,b\"\n1.10,\nNA,=1+1\n";
    let body = sandbox.create("t", csv)["body"].take();
    let objects = [
        r#"{"code":"007","note":"a,b"}"#,
        r#"{"code":"1.10","note":null}"#,
        r#"{"code":"NA","note":"=1+1"}"#,
    ];
    assert_eq!(sandbox.output("export t --format ndjson"), objects.join("\n") + "\n");
    let array: Value = serde_json::from_str(&format!("[{}]", objects.join(","))).unwrap();
    assert_eq!(sandbox.cullet("export t --format json").ok().json(), array);
    assert_eq!(sandbox.report("get t --row 0"), json!([array[0]]));
    assert_eq!(sandbox.output("get t --row 0 --format tsv"), "code\tnote\n007\ta,b\n");
    assert_eq!(
        sandbox.cullet("get t --row 1 --format cbor").ok().stdout,
        b"\xa2\x64code\x641.10\x64note\xf6"
    );
    for format in ["csv", "tsv", "xlsx", "ndjson", "json", "cbor"] {
        sandbox.cullet(format!("export t -o out.{format}")).ok().says("wrote 3 rows to out.");
        let again = sandbox.report(format!("create {format} out.{format}"));
        assert_eq!(sandbox.output(format!("export {format} --format csv")), csv);
        assert_eq!(again["body"] == body, ["csv", "tsv", "xlsx"].contains(&format));
    }
    assert_eq!(sandbox.output("export t -o -"), csv);
    sandbox.refuses(sandbox.cullet("export t --history")).says("--format car");
}

#[test]
fn any_other_file_is_kept_and_extended_as_bytes() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..400_000).map(|_| random.u8(..)).collect();
    sandbox.write("head.bin", &bytes[..300_000]);
    sandbox.write("whole.bin", &bytes);
    sandbox.report("create blob head.bin");
    sandbox.feed("append blob -", &bytes[300_000..]);
    assert!(sandbox.cullet("export blob").ok().stdout == bytes);
    let fresh = sandbox.report("create fresh whole.bin");
    assert_eq!(sandbox.report("compact blob")["body"], fresh["body"]);
    sandbox.report("export blob -o blob.csv");
    assert!(sandbox.read("blob.csv") == bytes);
    sandbox.report("verify blob");
}

#[test]
fn every_form_of_reference_names_its_state() {
    let sandbox = Sandbox::new();
    let first = field(&sandbox.create("air", table(0..1)), "head");
    let fragment = field(&sandbox.feed("append air - -m second", table(1..2)), "head");
    sandbox.report("tag air two");
    let second = field(&sandbox.report("compact air"), "head");
    let last = field(&sandbox.feed("append air -", table(2..3)), "head");

    let log = sandbox.report("log air");
    assert_eq!(column(&log, "cid"), [&last, &second, &fragment, &first].map(|cid| json!(cid)));
    assert_eq!(column(&log, "kind"), ["append", "compaction", "append", "create"]);
    assert_eq!(column(&log, "rows"), [3, 2, 2, 1]);
    assert_has(&log[2], json!({"message": "second", "added": 1}));
    assert_eq!(sandbox.report("log air -n 1"), json!([log[0]]));
    assert_eq!(sandbox.report("log air --versions"), json!([log[1], log[3]]));

    for (reference, head, rows) in [
        ("air".to_owned(), &last, 3),
        ("air@1".to_owned(), &first, 1),
        ("air@2".to_owned(), &second, 2),
        ("air@two".to_owned(), &fragment, 2),
        ("air@2999-01-01".to_owned(), &last, 3),
        (format!("air@{}", field(&log[3], "created")), &first, 1),
        (format!("air@{}", field(&log[2], "created")), &fragment, 2),
        (format!("air@{fragment}"), &fragment, 2),
        (first.clone(), &first, 1),
        (fragment.clone(), &fragment, 2),
    ] {
        assert_eq!(&field(&sandbox.report(format!("show {reference}")), "head"), head);
        assert_eq!(sandbox.output(format!("export {reference}")), table(0..rows));
        sandbox.report(format!("verify {reference}"));
    }
    let stranger = field(&sandbox.create("other", table(0..1)), "head");
    for reference in ["air@0", "air@3", "air@none", "air@2001-01-01", "water", "air@"] {
        sandbox.refuses(sandbox.cullet(format!("show {reference}")));
    }
    sandbox.refuses(sandbox.cullet(format!("show air@{stranger}"))).says(&stranger);
    let unknown = field(&Sandbox::new().create("air", table(0..1)), "head");
    sandbox.refuses(sandbox.cullet(format!("show {unknown}"))).says(&unknown);
}

#[test]
fn compression_changes_no_cid_and_the_hash_is_a_choice() {
    let create = |flags: &str| {
        let sandbox = Sandbox::new();
        sandbox.report(format!("init {flags}"));
        sandbox.create("air", READINGS_HEADER.to_owned() + &readings(0..1).repeat(3000));
        sandbox.refuses(sandbox.cullet("init")).says("already a store");
        let shown = sandbox.report("show air");
        sandbox.report("verify air");
        (field(&shown, "body"), field(&shown, "hash"))
    };
    let (default, sha) = (create(""), create("--hash sha2-256"));
    assert_eq!(default, create("--hash blake3 --compression none"));
    assert_eq!((&default.0[..7], &*default.1), ("bafyb4i", "blake3"));
    assert_eq!((&sha.0[..7], &*sha.1), ("bafybei", "sha2-256"));
}
