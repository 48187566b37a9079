//! What other dialects spell otherwise, and what a mistake is told.

use cullet_query::sql::{Options, Output};
use datafusion::common::ScalarValue;

use crate::support::Store;

const ROW: &str = r#"{"v":"NA","day":"2026-01-01","Name":1,"name":2,"o":{"s":"x","mag":1.6,"a":[1,{"b":2}],"a.b":3,"$ref":4,"$.s":5}}"#;

fn store() -> Store {
    let store = Store::new();
    store.create("j.ndjson", ROW).create("empty.csv", "v\n");
    store
}

#[test]
fn a_json_path_is_followed_or_refused() {
    let store = store();
    for (select, expected) in [
        ("o->>'$.s', o->>'$.a[1].b', o->'$.a'->>'$[0]', o->>'$.none'", "x,2,1,"),
        ("o->>'$.a[-2]', o->>'$.a[#-1].b'", "1,2"),
        (r#"o->>'$."a.b"', o->>'a.b', o->>'$ref', o->>'$."$.s"', o->'$."$.s"'"#, "3,3,4,5,5"),
        ("json_get_int(o, '$.a', 0), json_length(o, '$.a'), json_contains(o, '$.s')", "1,2,true"),
        ("sum((o->'$.mag')::double)", "1.6"),
    ] {
        assert_eq!(store.rows(&format!("SELECT {select} FROM j")), expected, "{select}");
    }
    assert_eq!(store.rows("SELECT o->>'$.s' FROM j WHERE o->>'$.s' = 'x' GROUP BY 1"), "x");
    for path in ["$", "$.", "$..s", "$.*", "$.a[*]", "$.a[0:1]", "$.a[#]", "$.a[0]b", "$.\"s"] {
        store.refuses(&format!("SELECT o->>'{path}' FROM j"), "each step names one member");
    }
    for computed in ["'$.' || v", "concat('$.', v)"] {
        store.refuses(&format!("SELECT o->>({computed}) FROM j"), "cannot be computed");
    }
    store.refuses("SELECT o #>> '{a,0}' FROM j", "'$.a[0]'");
}

#[test]
fn a_mistake_is_told_in_the_terms_of_the_manual() {
    let store = store();
    for (select, words) in [
        ("1 FROM j WHERE (o->>'mag')::bigint > 4", "cast it to double"),
        ("v::date FROM j", "'NA' to date; TRY_CAST"),
        ("o['s'] FROM j", "data->>'name'"),
        ("o.s FROM j", "data->>'name'"),
        ("o:s FROM j", "data->>'name'"),
        ("json_extract(o, '$.s') FROM j", "data->>'name'"),
        ("sum(v) FROM j", "as sum(text)"),
        ("sum(v) OVER () FROM j", "TRY_CAST"),
        ("avg(v) FROM empty", "TRY_CAST"),
        ("avg(o->'mag') FROM j", "TRY_CAST"),
        ("round(v) FROM j", "TRY_CAST"),
        ("v + 1 FROM j", "TRY_CAST"),
        ("sum(day) FROM j", "as sum(date)"),
        ("date_trunc('day', name) FROM j", "as date_trunc(text, int64)"),
        ("1 FROM j WHERE v", "returning text"),
        ("substr(v) FROM j", "needs a start"),
        ("[1, 2]", "no array literals"),
        ("array_length(o) FROM j", "json_length"),
        ("NAME FROM j", r#""NAME" is ambiguous; write "Name" or "name""#),
        ("j.NAME FROM j", "is ambiguous"),
    ] {
        let refusal = store.run(&format!("SELECT {select}"), &Options::default(), Output::Csv);
        let said = refusal.unwrap_err().to_string();
        assert!(said.contains(words) && said.len() < 500, "{select}: {said}");
        for foreign in ["bug", "Utf8", "DataFusion", "Internal", " { "] {
            assert!(!said.contains(foreign), "{select}: {said}");
        }
    }
}

#[test]
fn a_query_takes_no_more_values_than_it_has_parameters() {
    let store = store();
    let parameters = vec![ScalarValue::from("$.s"), ScalarValue::from(1_i64)];
    let two = Options { parameters, ..Options::default() };
    assert_eq!(store.text("SELECT o->>(?::text) AS s FROM j LIMIT ?", &two, Output::Csv), "s\nx\n");
    for (sql, words) in [("SELECT $1", "takes 1, and was given 2"), ("DESCRIBE j", "takes 0")] {
        let said = store.run(sql, &two, Output::Csv).unwrap_err().to_string();
        assert!(said.contains(words), "{sql}: {said}");
    }
}
