//! Cells, row forms and keys.

use super::*;

fn form(layout: &Layout, row: &str) -> Vec<u8> {
    let mut form = Vec::new();
    layout.row_form(row.as_bytes(), &mut form);
    form
}

fn key(layout: &Layout, columns: &str, row: &str) -> Result<Vec<u8>, String> {
    let mut key = Vec::new();
    KeyReader::new(layout, &names(columns))?.write(row.as_bytes(), &mut key).map(|()| key)
}

fn from_json(layout: &Layout, json: &str) -> Result<String, String> {
    let mut row = Vec::new();
    layout.from_json(json, &mut row).map(|()| String::from_utf8(row).unwrap())
}

#[test]
fn cells_keep_null_empty_and_numbers_apart() {
    let layout = table("a,b,c");
    let cells: Vec<_> = layout.cells(b"\"\",\"x,\"\"y\",\n").into_iter().map(|it| it.1).collect();
    assert_eq!(cells, [Cell::Text("".into()), Cell::Text("x,\"y".into()), Cell::Null]);

    let layout = JSON;
    let cells =
        layout.cells(b"{\"a\\n\":\"\\\"\",\"n\":1.10,\"o\":{\"x\":[],\"y\":\"}\"},\"z\":null}\n");
    let shown = r#"[["a\n","\""],["n",1.10],["o",{"x":[],"y":"}"}],["z",null]]"#;
    assert_eq!(serde_json::to_string(&cells).unwrap(), shown);
    assert_eq!(cells[2].1, Cell::Json(r#"{"y":"}","x":[]}"#));
    assert_ne!(cells[1].1, Cell::Json("1.1"));
}

#[test]
fn a_json_object_becomes_a_row_of_a_table() {
    let layout = table("a,b,c");
    assert_eq!(
        from_json(&layout, "{\"c\": null,\n\"a\": 1.10, \"b\": \"x,\"}").unwrap(),
        "1.10,\"x,\",\n"
    );
    for (json, mention) in [
        (r#"{"a":1,"b":2}"#, "column \"c\""),
        (r#"{"a":1,"b":2,"c":3,"d":4}"#, "column \"d\""),
        (r#"{"a":1,"b":[],"c":3}"#, "column \"b\""),
        ("[1,2,3]", "an object"),
        ("{} {}", "one JSON value"),
    ] {
        assert!(from_json(&layout, json).unwrap_err().contains(mention));
    }
    assert_eq!(from_json(&JSON, " [1, \"\\u0041\"]\n").unwrap(), "[1,\"A\"]\n");
}

#[test]
fn row_forms_are_pinned() {
    assert_eq!(form(&table("b,c,a"), "\"x\"\"\",,\"\"\n"), b"{s\x01as\x00s\x01bs\x02x\"}");
    let row = "{\"b\":[1.0,true,null],\"a\":{\"y\":\"\\n\",\"x\":{}}}\n";
    assert_eq!(form(&JSON, row), b"{s\x01a{s\x01x{}s\x01ys\x01\n}s\x01b[l\x031.0l\x04truen]}");
    assert_eq!(form(&table("a"), &format!("{}\n", "x".repeat(300)))[..8], *b"{s\x01as\xac\x02x");
}

#[test]
fn a_rows_form_ignores_order_and_added_columns_only() {
    assert_eq!(form(&table("a,b"), "1,2\n"), form(&table("b,new,a"), "2,,1\n"));
    assert_ne!(form(&table("a,b"), "1,\n"), form(&table("a,b"), "1,\"\"\n"));
    let rows = [
        "{}",
        "{\"a\":null}",
        "{\"a\":1}",
        "{\"a\":1.0}",
        "{\"a\":\"1\"}",
        "[1,2]",
        "[2,1]",
        "[12]",
    ];
    let forms: std::collections::HashSet<_> = rows.iter().map(|row| form(&JSON, row)).collect();
    assert_eq!(forms.len(), rows.len());
}

#[test]
fn keys_are_whole_tuples_of_exact_text() {
    let (layout, mut typed) = (table("a,b,c"), Vec::new());
    KeyReader::tuple(&["7", "x,\"y"], &mut typed);
    assert_eq!(typed, b"\x017\x04x,\"y");
    assert_eq!(KeyReader::describe(&typed), ["7", "x,\"y"]);
    assert_eq!(key(&layout, "c,a", "\"x,\"\"y\",,7\n").unwrap(), typed);
    assert_eq!(key(&JSON, "c,a", "{\"o\":{\"c\":1},\"a\":\"x,\\\"y\",\"c\":7}\n").unwrap(), typed);
    assert_ne!(key(&layout, "a,b", "1,23,\n"), key(&layout, "a,b", "12,3,\n"));

    for (layout, row) in
        [(&layout, "1,,3\n"), (&JSON, "{}\n"), (&JSON, "{\"b\":null}\n"), (&JSON, "{\"b\":[1]}\n")]
    {
        assert!(key(layout, "b", row).unwrap_err().contains("column \"b\""));
    }
    assert!(key(&layout, "d", "").unwrap_err().contains("\"d\""));
    assert!(key(&layout, "a,a", "").unwrap_err().contains("twice"));
}

#[test]
fn a_row_survives_the_trip_through_json() {
    for mut rng in seeds(200) {
        let (layout, cells) = random_cells(&mut rng);
        let rows = canonical_rows(&layout, &cells);
        for row in (0..).map_while(|n| layout.nth_row(&rows, n)).map(|place| &rows[place]) {
            let mut json = Vec::new();
            layout.to_json(row, &mut json);
            assert_eq!(from_json(&layout, str::from_utf8(&json).unwrap()).unwrap().as_bytes(), row);
        }
    }
}

#[test]
fn bytes_that_are_not_canonical_cause_no_panic() {
    const ALPHABET: &[u8] = b"\"\"\\{}[],:\nua\xff\x81\xa1\x9f\x61\xc1\x1b";
    for mut rng in seeds(2000) {
        let bytes: Vec<_> =
            (0..rng.usize(..24)).map(|_| ALPHABET[rng.usize(..ALPHABET.len())]).collect();
        for layout in [table("a,u"), JSON, CBOR] {
            let (mut out, mut ends) = (Vec::new(), Vec::new());
            layout.row_ends(&bytes, &mut ends);
            assert_eq!(layout.nth_row(&bytes, 0).map(|row| row.end as u32), ends.first().copied());
            layout.cells(&bytes);
            layout.to_json(&bytes, &mut out);
            layout.row_form(&bytes, &mut out);
            let _ = KeyReader::new(&layout, &names("u")).unwrap().write(&bytes, &mut out);
            for format in [Format::Tsv, Format::Json, Format::Cbor] {
                let _ = write(&layout, &bytes, format);
            }
        }
    }
}
