//! Which type a column gets, and that no value changes by it.

use cullet_fragments::Repository;
use cullet_fragments::rows::Format;
use cullet_query::sql::{Options, Output};

use crate::support::Store;

const WIDE: &str = "123456789012345678901234567890";

#[test]
fn a_column_gets_the_narrowest_type_that_changes_no_value() {
    let too_wide = format!("{WIDE}{WIDE} 1");
    let cases = [
        ("1 -20 9223372036854775807", "int64", None),
        ("1 9223372036854775808", "decimal(38,0)", None),
        (&format!("{WIDE} -1"), "decimal(38,0)", None),
        (&too_wide, "text", None),
        ("007 8", "text", None),
        ("+4712345678 1", "text", None),
        ("00.5 1.5", "text", None),
        ("1 NA", "text", None),
        ("1 \"\"", "text", None),
        ("Infinity nan", "text", None),
        ("1.10 2 -0 1e3 .5", "float64", Some("1.1 2.0 -0.0 1000.0 0.5")),
        ("0.30000000000000004 NaN -inf", "float64", None),
        ("9007199254740993 0.5", "decimal(38,1)", Some("9007199254740993.0 0.5")),
        ("0.10000000000000001 0.20000000000000000", "decimal(38,17)", None),
        ("1e999 1", "text", None),
        ("true False", "boolean", Some("true false")),
        ("true 1", "text", None),
        ("2026-03-01 0001-01-01", "date", None),
        ("2026-03-01 2026-02-30", "text", None),
        ("2026-03-01 2026-03-01T00:00:00", "text", None),
        ("2026-03-01T08:30:00 9999-12-31T23:59:59.999999", "timestamp(us)", None),
        ("2026-03-01T08:30:00+02:00", "timestamp(us,UTC)", Some("2026-03-01T06:30:00Z")),
        ("2026-03-01T08:30:00Z 2026-03-01T08:30:00.123456789Z", "timestamp(ns,UTC)", None),
        ("1500-03-01T08:30:00Z 2026-03-01T08:30:00.123456789Z", "text", None),
        ("2026-03-01T08:30:00 2026-03-01T08:30:00Z", "text", None),
        ("2016-12-31T23:59:60Z", "text", None),
    ];
    let store = Store::new();
    for (at, (cells, kind, shown)) in cases.into_iter().enumerate() {
        store.create(&format!("t{at}.csv"), format!("v,w\n{},\n", cells.replace(' ', ",\n")));
        let described = store.rows(&format!("DESCRIBE t{at}")).replace('"', "");
        assert_eq!(described, format!("v,{kind} w,text"), "{cells}");
        assert_eq!(store.rows(&format!("SELECT v FROM t{at}")), shown.unwrap_or(cells));
    }
}

#[test]
fn declared_types_win() {
    let store = Store::new();
    store.create_typed(
        "t.csv",
        "zip,n,x,small,price,day\n123,007,1,5,1.10,\n456,+8,2,-6,20.00,\n",
        r#"{"zip": {"type": "string"}, "n": {"type": "integer"}, "x": {"type": "number"},
            "small": {"type": "integer", "storage": "int8"},
            "price": {"type": "number", "storage": "decimal(6,2)"},
            "day": {"type": ["string", "null"], "format": "date"}}"#,
    );
    let described = "zip,text n,int64 x,float64 small,int8 price,\"decimal(6,2)\" day,date";
    assert_eq!(store.rows("DESCRIBE t"), described);
    assert_eq!(store.rows("SELECT * FROM t"), "123,7,1.0,5,1.10, 456,8,2.0,-6,20.00,");
    assert_eq!(store.rows("SELECT n FROM t WHERE price = 1.1 AND small > 4 AND zip < '2'"), "7");
}

#[test]
fn types_follow_the_live_rows_whether_or_not_they_are_compacted() {
    let store = Store::new();
    store.create_keyed("t.csv", "id,v\n1,10\n2,20\n", "id");
    let steps = [
        (
            Repository::append as fn(&_, &_, cullet_fragments::rows::Input<'_>, &_) -> _,
            "3,0.5",
            "float64",
        ),
        (Repository::upsert, "1,007", "text"),
        (Repository::redact, "1,007", "float64"),
        (Repository::upsert, "3,30", "int64"),
    ];
    for (how, row, kind) in steps {
        store.change(how, "t.csv", &format!("id,v\n{row}\n"));
        assert_eq!(store.rows("DESCRIBE t"), format!("id,int64 v,{kind}"), "{row}");
        store.repository.compact("t").unwrap();
        assert_eq!(store.rows("DESCRIBE t"), format!("id,int64 v,{kind}"), "{row}");
    }
}

#[test]
fn a_long_number_in_a_query_is_not_rounded() {
    let store = Store::new();
    store.create("t.csv", format!("id\n{WIDE}\n{}1\n", &WIDE[..29]));
    assert_eq!(store.rows(&format!("SELECT id FROM t WHERE id = {WIDE}")), WIDE);
}

#[test]
fn a_timestamp_is_compared_with_text_of_any_year() {
    let store = Store::new();
    store.create("t.csv", "id,until\n1,2026-03-01 00:00:00\n2,9999-12-31 00:00:00\n");
    for (filter, ids) in [
        ("= '9999-12-31'", "2"),
        ("> '2026-01-01'", "1 2"),
        ("BETWEEN '2026-01-01' AND '2030-01-01'", "1"),
        ("IN ('2026-03-01', '1000-01-01')", "1"),
        ("> DATE '2026-03-02'", "2"),
        ("BETWEEN '1000-01-01' AND '2030-01-01'", "1"),
    ] {
        assert_eq!(store.rows(&format!("SELECT id FROM t WHERE until {filter}")), ids);
    }
}

#[test]
fn members_of_json_and_cbor_rows_are_columns() {
    let lines = r#"{"id":1,"at":"2026-03-01","tag":"12","geo":{"city":"Köln","at":[50.9,6.9]},"any":1}
{"tag":"a\"b\n","id":2,"geo":null,"any":"one","say \"hi\"":true}
[3]
"#;
    let store = Store::new();
    store.create("j.ndjson", lines);
    let mut cbor = Vec::new();
    store.repository.state("j").unwrap().export(Some(Format::Cbor), &mut cbor).unwrap();
    store.create_with("c.cbor", cbor, |_| {});
    for table in ["j", "c"] {
        assert_eq!(
            store.rows(&format!("DESCRIBE {table}")),
            r#"id,int64 at,date tag,text geo,json any,json "say ""hi""",boolean value,json"#
        );
        let sql = format!("SELECT id, tag, geo, \"any\", value FROM {table}");
        assert_eq!(
            store.text(&sql, &Options::default(), Output::Ndjson),
            r#"{"id":1,"tag":"12","geo":{"city":"Köln","at":[50.9,6.9]},"any":1,"value":null}
{"id":2,"tag":"a\"b\n","geo":null,"any":"one","value":null}
{"id":null,"tag":null,"geo":null,"any":null,"value":[3]}
"#
        );
        let nested = format!(
            "SELECT geo->'at', (geo->'at'->0)::double + 1, json_length(geo, 'at') FROM {table} \
             WHERE geo->>'city' = 'Köln'"
        );
        assert_eq!(store.rows(&nested), "\"[50.9,6.9]\",51.9,2");
    }
}

#[test]
fn nested_numbers_keep_their_digits_and_are_compared_only_with_a_type() {
    let store = Store::new();
    let rows = ["9", "10", "9.50", "null", WIDE].map(|n| format!("{{\"d\":{{\"n\":{n}}}}}\n"));
    store.create("j.ndjson", rows.concat());
    assert_eq!(store.rows("SELECT d->'n' FROM j"), format!("9 10 9.50  {WIDE}"));
    let sorted = "SELECT (d->'n')::double AS n FROM j WHERE (d->'n')::double < 99 ORDER BY n";
    assert_eq!(store.rows(sorted), "9.0 9.5 10.0");
    store.refuses("SELECT (d->'n')::bigint FROM j", "cast");
    for untyped in [
        "SELECT 1 FROM j WHERE d->'n' > 9",
        "SELECT d->'n' AS n FROM j ORDER BY n",
        "SELECT max(json_get(d, 'n')) FROM j",
    ] {
        store.refuses(untyped, "use ->>");
    }
}

#[test]
fn a_dataset_with_no_rows_has_its_declared_columns() {
    let store = Store::new();
    store.create("t.csv", "a,b\n").create_typed("j.ndjson", "", r#"{"n": {"type": "integer"}}"#);
    assert_eq!(store.csv("SELECT * FROM t"), "a,b\n");
    assert_eq!(store.rows("SELECT count(*), sum(n) FROM j"), "0,");
}
