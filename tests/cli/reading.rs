//! The flags that say how a file is read, and what becomes of a bad one.

use serde_json::json;

use crate::support::{Sandbox, assert_has, readings, table};

#[test]
fn each_flag_gives_the_rows_of_the_clean_file() {
    let clean = "town,rain\nKöln,7\nGraz,\n";
    let sandbox = Sandbox::new();
    sandbox.create("later", "town,rain\n");
    let spellings: [(&str, &[u8]); 9] = [
        ("", "\u{feff}town;rain\r\n\"Köln\";7\r\n\r\nGraz;".as_bytes()),
        ("--format tsv", "town\train\nKöln\t7\nGraz\t\n".as_bytes()),
        ("--delimiter :", "town:rain\nKöln:7\nGraz:\n".as_bytes()),
        ("--encoding windows-1252", b"town,rain\nK\xf6ln,7\nGraz,\n"),
        ("--skip-rows 2", "a,b\nc,d\ntown,rain\nKöln,7\nGraz,\n".as_bytes()),
        ("--columns town,rain", "Stadt,Regen\nKöln,7\nGraz,\n".as_bytes()),
        ("--no-header --columns town,rain", "Köln,7\nGraz,\n".as_bytes()),
        ("--empty-is-null", "\"town\",\"rain\"\n\"Köln\",\"7\"\n\"Graz\",\"\"\n".as_bytes()),
        ("--exact", clean.as_bytes()),
    ];
    for (at, (flags, bytes)) in spellings.into_iter().enumerate() {
        sandbox.write("rain.csv", bytes);
        sandbox.report(format!("create t{at} rain.csv {flags}"));
        assert_eq!(sandbox.output(format!("export t{at}")), clean, "{flags}");
        sandbox.feed(format!("append later - {flags}"), bytes);
    }
    assert_eq!(
        sandbox.output("export later"),
        "town,rain\n".to_owned() + &"Köln,7\nGraz,\n".repeat(9)
    );
}

#[test]
fn a_guess_is_reported_and_exact_makes_none() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "a;b\n1;2\n");
    sandbox.cullet("create guessed a.csv").ok().says("semicolon");
    assert_eq!(sandbox.cullet("create exact a.csv --exact").ok().stderr, "");
    assert_eq!(sandbox.report("show guessed")["columns"], json!(["a", "b"]));
    assert_eq!(sandbox.report("show exact")["columns"], json!(["a;b"]));
}

#[test]
fn pointer_and_sheet_find_the_rows_in_a_document() {
    let sandbox = Sandbox::new();
    sandbox.write("d.json", r#"{"page": 1, "data": {"items": [{"n": 1.10}, {"n": null}]}}"#);
    sandbox.report("create d d.json --pointer /data/items");
    assert_eq!(sandbox.output("export d"), "{\"n\":1.10}\n{\"n\":null}\n");
    sandbox.refuses(sandbox.cullet("append d d.json")).says("--pointer");
    sandbox.refuses(sandbox.cullet("append d d.json --pointer /rows")).says("/rows");

    sandbox.create("t", table(0..2));
    sandbox.report("export t -o t.xlsx");
    sandbox.refuses(sandbox.cullet("append t t.xlsx --sheet Totals")).says("Totals").says("Sheet1");
    assert_has(&sandbox.report("append t t.xlsx --sheet Sheet1"), json!({"rows": 4}));
    let misplaced = sandbox.cullet("append t - --pointer /rows").stdin(table(0..1));
    sandbox.refuses(misplaced).says("--pointer");
}

#[test]
fn standard_input_is_in_the_datasets_own_format() {
    let sandbox = Sandbox::new();
    sandbox.feed("create events - --format ndjson", "{ \"n\" : 1 }\r\n");
    sandbox.feed("append events -", "{\"n\":2}");
    sandbox.feed("append events - --format json", "[{\"n\":3}]");
    assert_eq!(sandbox.output("export events"), "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
    sandbox.refuses(sandbox.cullet("create t -").stdin(table(0..1))).says("--format");
    sandbox.refuses(sandbox.cullet("append events - --format csv").stdin(table(0..1)));
}

#[test]
fn a_fault_deep_in_a_large_batch_is_refused_with_its_physical_line() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    // The quoted line break puts each later row one line further down than its number says.
    let good = table(1..2) + "2,\"two\nlines\",0\n" + &readings(3..60_000);
    let faults: [(&[u8], &str); 5] = [
        (b"1,2,3,4\n", "4 fields"),
        (b"1,2\n", "2 fields"),
        (b"1,\"open,3\n", "never closed"),
        (b"1,\"a\"b,3\n", "station"),
        (b"1,\xff,3\n", "UTF-8"),
    ];
    for (fault, cause) in faults {
        sandbox.write("bad.csv", [good.as_bytes(), fault, readings(0..9).as_bytes()].concat());
        sandbox
            .refuses(sandbox.cullet("append air bad.csv"))
            .says("bad.csv: line 60002")
            .says(cause);
    }
    assert_eq!(sandbox.output("export air"), table(0..1));
    sandbox.report("verify air");
}

#[test]
fn a_file_that_is_no_table_is_named() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    sandbox.write("empty.csv", "");
    sandbox.write("short.csv", "id,station\n1,a\n");
    std::fs::create_dir(sandbox.path("folder.csv")).unwrap();
    for file in ["empty.csv", "absent.csv", "folder.csv", "short.csv"] {
        sandbox.refuses(sandbox.cullet(format!("append air {file}"))).says(file);
    }
}

#[test]
fn a_name_that_holds_a_comma_is_given_in_quotes() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "\"a,b\",c\n1,2\n");
    sandbox.create(r#"named --columns "x,y",z"#, "a,b\n");
    assert_eq!(sandbox.report("show named")["columns"], json!(["x,y", "z"]));
    sandbox.refuses(sandbox.cullet("create t t.csv --key a,b")).says(r#"'"a,b"'"#);
    sandbox.report(r#"create t t.csv --key "a,b""#);
    assert_eq!(sandbox.report("show t")["key"], json!(["a,b"]));
    sandbox.report(r#"schema t --key c,"a,b""#);
    assert_eq!(sandbox.report("show t")["key"], json!(["c", "a,b"]));
}

#[test]
fn apply_has_the_flags_that_its_refusals_name() {
    let sandbox = Sandbox::new();
    sandbox.create("t", "a\n");
    let record = b"{\"row\":{\"a\":\"\xe9\"},\"bloklinx\":{\"op\":\"Assert\"}}\r";
    sandbox.write("r.jsonl", record.repeat(2));
    sandbox.refuses(sandbox.cullet("apply t r.jsonl")).says("--encoding");
    sandbox.refuses(sandbox.cullet("apply t r.jsonl --encoding latin1")).says("--format json");
    sandbox.report("apply t r.jsonl --encoding latin1 --format json");
    assert_eq!(sandbox.output("export t"), "a\né\né\n");
}

#[test]
fn a_schema_or_a_description_is_read_as_saved_or_refused_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.create("t", "a\n1\n");
    let utf16 = "\u{feff}{\"title\": \"é\"}\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    sandbox.write("d.json", utf16.collect::<Vec<_>>());
    sandbox.report("meta t --file d.json");
    assert_eq!(sandbox.report("meta t"), json!({"title": "é"}));
    for (text, cause) in [
        ("{\n\"type\": \"object\",\n}", "line 3: invalid JSON"),
        ("{\n// why\n}", "no comments"),
        ("{\"type\": \"object\"", "ends early"),
        ("{}\n{}", "line 2: invalid JSON: expected the end"),
        ("", "it is empty"),
    ] {
        sandbox.write("d.json", text);
        for words in ["schema t --schema d.json", "meta t --file d.json"] {
            sandbox.refuses(sandbox.cullet(words)).says("d.json: ").says(cause);
        }
    }
}

#[test]
fn a_row_that_no_table_can_hold_is_named_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.feed("create c - --format cbor", b"\xa1\x61a\x01\xa1\x61a\x02\xa1\x61a\x41\x00");
    let parquet = cfg!(feature = "parquet").then_some("parquet");
    for format in ["csv", "xlsx"].into_iter().chain(parquet) {
        let refused = sandbox.refuses(sandbox.cullet(format!("export c -o c.{format}")));
        refused.says("row 2").says("which a table cannot");
    }
}

#[test]
fn a_write_says_why_it_was_not_repeated_and_how_many_opaque_bytes_there_are() {
    let sandbox = Sandbox::new();
    sandbox.create("t --key a", "a\n");
    for (verb, rows) in [("append", "a\n1\n"), ("upsert", "a\n2\n")] {
        let write = || sandbox.cullet(format!("{verb} t - --id {verb}")).stdin(rows).ok();
        assert_eq!(write().stderr, "");
        write().says("an earlier write had this id");
    }
    assert_has(&sandbox.feed("create b - --format bytes", "12345"), json!({"size": 5}));
    sandbox.cullet("append b -").stdin("678").ok().prints("bytes        8\n");
    assert_has(&sandbox.report("compact b"), json!({"size": 8}));
}
