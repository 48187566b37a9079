use std::fmt::Write;

use arrow_array::*;
use cullet_fragments::rows::Format;

use crate::support::*;

fn declared(kind: &str) -> String {
    match kind {
        "date" | "timestamp" => {
            format!(r#"{{"properties":{{"x":{{"type":["string","null"],"format":"{kind}"}}}}}}"#)
        }
        _ => format!(r#"{{"properties":{{"x":{{"type":["{kind}","null"]}}}}}}"#),
    }
}

#[test]
fn a_declared_type_is_used_only_if_every_cell_comes_back() {
    let store = Store::new();
    for (kind, cells, arrow, notice) in [
        ("string", "1|2", "Utf8", ""),
        ("integer", "1||-5", "Int64", ""),
        ("integer", "|", "Int64", ""),
        ("integer", "1|123456789012345678901234567890", "Decimal128(38, 0)", ""),
        ("integer", "1|1234567890123456789012345678901234567890", "Utf8", "out of range"),
        ("integer", "1|007", "Utf8", "\"007\" in row 1 does not fit int64: its leading zeros"),
        ("integer", "+5", "Utf8", "would read back as \"5\""),
        ("number", "1.5|2.0|1e-7", "Float64", ""),
        ("number", "25.56|26|0.00001", "Float64", ""),
        ("number", "1.25|1.10", "Decimal128(18, 2)", ""),
        ("number", "0.1000000000000000000001", "Decimal128(38, 22)", ""),
        ("number", "1.10|1.5", "Utf8", "\"1.5\" in row 1 would read back as \"1.50\""),
        ("boolean", "True||False", "Boolean", ""),
        ("boolean", "true|TRUE", "Utf8", "row 1"),
        ("date", "2024-02-29", "Date32", ""),
        ("timestamp", "2026-03-01 08:30:00.25|2026-03-01 08:30:01", "Timestamp(µs)", ""),
        (
            "timestamp",
            "2026-03-01T08:30:00.120Z|2026-03-01T08:30:01.000Z",
            "Timestamp(µs, \"UTC\")",
            "",
        ),
        ("timestamp", "2026-03-01T00:30:00.000000001-03:30", "Timestamp(ns, \"UTC\")", ""),
        ("timestamp", "2026-03-01T08:30:00+01:00|2026-07-01T08:30:00+02:00", "Utf8", "row 1"),
        ("timestamp", "2026-03-01T08:30:00|2026-03-01T08:30:00Z", "Utf8", "offset would be lost"),
    ] {
        let csv = format!("x\n{}\n", cells.replace('|', "\n"));
        let name = store.create("in.csv", csv.as_bytes(), Some(&declared(kind))).unwrap();
        let (parquet, notices) = store.parquet(&name);
        assert_eq!(store.csv(&store.import(&parquet)), csv);
        assert_eq!(arrays(parquet)[0].data_type().to_string(), arrow, "{cells}");
        assert_eq!(notices.is_empty(), notice.is_empty(), "{notices:?}");
        assert_says(notices.concat(), notice);
    }
}

#[test]
fn the_last_of_many_rows_counts_and_so_do_pending_ones() {
    let (store, mut csv) = (Store::new(), "x,padding\n".to_owned() + &",a\n".repeat(100));
    (100..20_000).for_each(|n| writeln!(csv, "{n},{n:0100}").unwrap());
    let name = store.create("in.csv", csv.as_bytes(), Some(&declared("integer"))).unwrap();
    let numbers = array((0..20_000).map(|n| (n >= 100).then_some(n)).collect::<Int64Array>());
    assert_eq!(&arrays(store.parquet(&name).0)[0], &numbers);

    store.append(&name, "b.csv", b"x,padding\n007,b\n").unwrap();
    let (parquet, notices) = store.parquet(&name);
    assert_says(&notices[0], "\"007\" in row 20000");
    assert_eq!(store.csv(&store.import(&parquet)), csv + "007,b\n");

    let (state, mut part) = (store.repository.state(&name).unwrap(), Vec::new());
    cullet_query::export(&state, Some(101..103), Some(Format::Parquet), &mut part).unwrap();
    assert_eq!(&arrays(part)[0], &array(Int64Array::from(vec![101, 102])));
}

#[test]
fn flat_json_rows_keep_their_own_types_and_others_are_refused() {
    let store = Store::new();
    let export = |rows: &str| {
        let name = store.create("in.ndjson", rows.as_bytes(), None).unwrap();
        store.export(&name, Format::Parquet).map(|(parquet, _)| arrays(parquet))
    };
    let rows = r#"{"n":1,"f":2,"b":null,"s":"5"}
{"s":"","b":true,"f":2.5,"n":null}"#;
    let expected = [
        array(Int64Array::from(vec![Some(1), None])),
        array(Float64Array::from(vec![2.0, 2.5])),
        array(BooleanArray::from(vec![None, Some(true)])),
        array(StringArray::from(vec!["5", ""])),
    ];
    assert_eq!(export(rows).unwrap(), expected);
    assert_says(export("{\"a\":1}\n{\"a\":[1]}").unwrap_err(), "member \"a\" holds an array");
    assert_says(export("{\"a\":1}\n{\"a\":1,\"b\":2}").unwrap_err(), "member \"b\" is absent");
}

#[test]
fn a_table_with_no_rows_keeps_its_columns() {
    let store = Store::new();
    let name = store.create("in.csv", b"x,y\n", Some(&declared("date"))).unwrap();
    assert_eq!(store.csv(&store.import(&store.parquet(&name).0)), "x,y\n");
}
