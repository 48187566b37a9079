//! Descriptions, schemas, tags, names and settings.

use serde_json::json;

use crate::support::{Sandbox, assert_has, column, field, table};

#[test]
fn a_description_changes_as_a_new_version() {
    let sandbox = Sandbox::new();
    sandbox.write("meta.json", r#"{"title": "Air", "source": {"sensors": 3}}"#);
    let created = sandbox.create("air --meta meta.json -m first", table(0..3));
    let first = json!({"title": "Air", "source": {"sensors": 3}});
    assert_eq!(sandbox.report("meta air"), first);
    assert_eq!(sandbox.report("log air")[0]["message"], "first");

    let change = "meta air --title T --description D --license CC0-1.0 --keywords a,b \
                  --set home=x=y --unset source";
    assert_has(&sandbox.report(change), json!({"height": 2, "body": created["body"]}));
    assert_eq!(
        sandbox.report("meta air"),
        json!({"title": "T", "description": "D", "license": "CC0-1.0", "keywords": ["a", "b"], "home": "x=y"})
    );
    sandbox.cullet("meta air").ok().prints("license      CC0-1.0\n");
    assert_has(&sandbox.report(change), json!({"height": 2, "committed": false}));
    assert_eq!(sandbox.report("meta air@1"), first);
    sandbox.report("meta air --file meta.json");
    assert_eq!(sandbox.report("show air")["meta"], first);
    sandbox.refuses(sandbox.cullet("meta air --file -").stdin("[1]")).says("object");
    sandbox.refuses(sandbox.cullet("meta air@1 --title Old"));
    assert_eq!(sandbox.report("verify air")["versions"], 3);
}

#[test]
fn declared_types_hold_on_every_write_and_cast_nothing() {
    let sandbox = Sandbox::new();
    let kinds = ["string", "integer", "number", "boolean", "date", "timestamp"];
    let good = ["x", "007", "1.10", "TRUE", "2024-02-29", "2024-03-04T09:30:00Z"];
    let bad = ["", "7.0", "NaN", "yes", "2023-02-29", "2024-03-04"];
    let csv = |row: [&str; 6]| format!("{}\n{}\n", kinds.join(","), row.join(","));
    let types = kinds.map(|kind| format!("--type {kind}={kind}")).join(" ");
    sandbox.create(&format!("t --key string {types}"), csv(good));
    assert_eq!(sandbox.output("export t"), csv(good));
    for (at, command) in (1..6).zip(["append", "upsert", "snapshot"].iter().cycle()) {
        let mut row = good;
        (row[0], row[at]) = ("y", bad[at]);
        let run = sandbox.cullet(format!("{command} t -")).stdin(csv(row));
        sandbox.refuses(run).says("line 2").says(format!("column {:?}", kinds[at]));
    }
}

#[test]
fn a_json_schema_is_enforced_and_may_not_reach_outside() {
    let sandbox = Sandbox::new();
    let schema = json!({"required": ["n"], "properties": {"n": {"type": "integer", "minimum": 0}}});
    sandbox.write("schema.json", schema.to_string());
    sandbox.feed("create t - --format ndjson --schema schema.json", "{\"n\":1}\n");
    assert_eq!(sandbox.report("schema t")["schema"], schema);
    let append = |rows| sandbox.cullet("append t -").stdin(rows);
    sandbox.refuses(append("{\"n\":2}\n{\"n\":-1}\n")).says("line 2");
    sandbox.refuses(append("{}\n")).says("line 1");
    sandbox.write("outer.json", r#"{"$ref": "schema.json"}"#);
    sandbox.refuses(sandbox.cullet("schema t --schema outer.json")).says("outside it");

    sandbox.report("schema t --no-schema");
    append("{\"n\":-1}\n").ok();
    sandbox.refuses(sandbox.cullet("schema t --schema schema.json")).says("row 1");
    sandbox.report("verify t");
}

#[test]
fn columns_types_and_key_change_as_new_versions() {
    let sandbox = Sandbox::new();
    sandbox.create("t --key a", "a,b,c\n1,x,5\n2,y,5\n");
    sandbox.feed("append t -", "a,b,c\n3,z,6\n");
    let provenance = |key: &str| {
        let record = sandbox.cullet(format!("get t --key {key} --lineage")).ok().json();
        record["bloklinx"]["provenance"].clone()
    };
    let before = provenance("2");
    sandbox.report("schema t --rename c=count --add note --key b --drop a --type count=integer");
    assert_eq!(sandbox.output("export t"), "b,count,note\nx,5,\ny,5,\nz,6,\n");
    assert_eq!(provenance("y"), before);
    assert_eq!(
        sandbox.output("schema t"),
        "format       csv\ncolumns      b, count, note\nkey          b\n\
         schema       {\"properties\":{\"count\":{\"type\":[\"integer\",\"null\"]}},\"type\":\"object\"}\n"
    );
    for (flags, named) in [
        ("--key count", "5"),
        ("--type b=integer", "\"b\""),
        ("--drop b", "key"),
        ("--drop nothing", "nothing"),
        ("--add count", "count"),
        ("--rename b=note", "note"),
    ] {
        sandbox.refuses(sandbox.cullet(format!("schema t {flags}"))).says(named);
    }
    sandbox.report("schema t --no-key");
    sandbox.feed("append t -", "b,count,note\nx,5,\n");
    assert_eq!(sandbox.output("export t@1"), "a,b,c\n1,x,5\n2,y,5\n");
    sandbox.report("verify t");
}

#[test]
fn a_tag_moves_only_by_force() {
    let sandbox = Sandbox::new();
    let first = sandbox.create("air", table(0..1))["head"].take();
    let second = sandbox.feed("append air -", table(1..2))["head"].take();
    assert_eq!(sandbox.report("tag air@1 paper")["head"], first);
    sandbox.refuses(sandbox.cullet("tag air paper")).says("--force");
    assert_eq!(sandbox.report("tag air"), json!([{"name": "paper", "head": first}]));
    sandbox.report("tag air paper --force");
    assert_eq!(sandbox.report("show air@paper")["head"], second);
    for name in ["3", "2026-03-01", "a@b"] {
        sandbox.refuses(sandbox.cullet(format!("tag air {name}"))).says(name);
    }
    assert_eq!(sandbox.report("tag air paper --delete"), json!([]));
    sandbox.refuses(sandbox.cullet("tag air paper --delete")).says("paper");
}

#[test]
fn revert_brings_a_state_back_and_keeps_the_one_it_leaves() {
    let sandbox = Sandbox::new();
    let first = sandbox.create("air --key id", table(0..3));
    sandbox.feed("redact air -", table(0..1));
    let left = field(&sandbox.feed("append air -", table(3..5)), "head");
    let reverted = sandbox.report("revert air@1 -m undo");
    assert_has(&reverted, json!({"body": first["body"], "rows": 3, "fragments": 0}));
    assert_has(&sandbox.report("log air")[0], json!({"kind": "revert", "message": "undo"}));
    assert_eq!(sandbox.output("get air --key 0"), table(0..1));
    assert_eq!(sandbox.output(format!("export {left}")), table(1..5));
    sandbox.feed("append air -", table(3..4));
    assert_eq!(sandbox.output("export air"), table(0..4));
    sandbox.report("verify air");
}

#[test]
fn a_name_is_never_taken_from_another_dataset() {
    let sandbox = Sandbox::new();
    let air = sandbox.create("air", table(0..1))["head"].take();
    sandbox.create("water", table(0..2));
    sandbox.refuses(sandbox.cullet("create air - --format csv").stdin(table(0..3))).says("air");
    sandbox.refuses(sandbox.cullet("rename air water")).says("water");
    for name in ["../up", "a/b", "a@1", ".hidden", "", air.as_str().unwrap()] {
        sandbox.refuses(sandbox.cullet("rename air").arg(name)).says("cannot be the name");
    }
    assert_eq!(sandbox.report("rename air luft"), json!({"name": "luft"}));
    assert_eq!(column(&sandbox.report("list"), "name"), ["luft", "water"]);

    let removed = sandbox.report("remove luft");
    assert_eq!(sandbox.report("list --removed"), json!([removed]));
    sandbox.refuses(sandbox.cullet("show luft")).says("luft");
    sandbox.report("rename water luft");
    sandbox.refuses(sandbox.cullet("remove luft --undo")).says("rename");
    sandbox.report("rename luft water");
    assert_eq!(sandbox.report("remove luft --undo")["head"], air);
    assert_eq!(sandbox.report("list --removed"), json!([]));
}

#[test]
fn a_write_compacts_when_the_settings_say_so() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    let defaults = json!({"fragments": 256, "bytes": 16 << 20, "seconds": 3600});
    assert_eq!(sandbox.report("config air"), defaults);
    sandbox.report("config air compact-after-fragments 3");
    let append = |rows| sandbox.feed("append air -", table(rows))["fragments"].take();
    assert_eq!([1, 2, 3, 4].map(|row| append(row..row + 1)), [1, 2, 0, 1]);
    sandbox.report("config air compact-after-bytes 1KiB");
    assert_eq!(append(5..200), 0);
    assert_eq!(
        sandbox.report("config air compact-after-age 2h"),
        json!({"fragments": 3, "bytes": 1024, "seconds": 7200})
    );
    assert_eq!(sandbox.output("config air compact-after-age"), "2h\n");
    assert_eq!(sandbox.report("config air compact-after-bytes"), 1024);
    sandbox.refuses(sandbox.cullet("config air compact-after-age soon")).says("soon");
    assert_eq!(sandbox.output("export air"), table(0..200));
}

#[test]
fn compact_takes_every_dataset_or_those_that_are_due() {
    let sandbox = Sandbox::new();
    for name in ["due", "idle", "pending"] {
        sandbox.create(name, table(0..1));
    }
    sandbox.feed("append due -", table(1..2));
    sandbox.feed("append pending -", table(1..2));
    assert_eq!(sandbox.report("compact --due"), json!([]));
    sandbox.report("config due compact-after-fragments 1");
    assert_eq!(column(&sandbox.report("compact --due"), "name"), ["due"]);
    assert_eq!(column(&sandbox.report("compact --all"), "name"), ["pending"]);
    assert_eq!(column(&sandbox.report("list"), "height"), [2, 1, 2]);
}
