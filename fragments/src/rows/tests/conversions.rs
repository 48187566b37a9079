//! Writing rows in other formats, and reading them back.

use super::*;

fn round_trip(layout: &Layout, rows: &[u8], format: Format) -> Table {
    let case = file("-", write(layout, rows, format).unwrap()).exact();
    case.with(|it| it.format = Some(format)).in_batches(300).unwrap()
}

fn text(layout: &Layout, rows: &str, format: Format) -> Result<String, String> {
    write(layout, rows.as_bytes(), format).map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_table_comes_back_from_every_format() {
    for mut rng in seeds(40) {
        let (layout, cells) = random_cells(&mut rng);
        let rows = canonical_rows(&layout, &cells);
        for format in [Format::Csv, Format::Tsv, Format::Xlsx] {
            let read = round_trip(&layout, &rows, format);
            assert_eq!(
                read.rows.escape_ascii().to_string(),
                rows.escape_ascii().to_string(),
                "{format}"
            );
            assert_eq!(read.layout, layout);
        }
        for format in
            [Format::Ndjson, Format::Json, Format::Cbor].into_iter().filter(|_| !rows.is_empty())
        {
            let objects = round_trip(&layout, &rows, format);
            let read = round_trip(&objects.layout, &objects.rows, Format::Csv);
            assert_eq!((&read.layout, &read.rows), (&layout, &rows), "{format}");
        }
    }
}

#[test]
fn json_and_cbor_rows_come_back_from_each_other() {
    for mut rng in seeds(150) {
        let rows: String =
            (0..rng.usize(..8)).map(|_| format!("{}\n", random_value(&mut rng, 0))).collect();
        for format in [Format::Ndjson, Format::Json] {
            assert_eq!(round_trip(&JSON, rows.as_bytes(), format).body(), rows);
        }
        let items = round_trip(&JSON, rows.as_bytes(), Format::Cbor).rows;
        assert_eq!(round_trip(&CBOR, &items, Format::Cbor).rows, items);
        assert_eq!(round_trip(&CBOR, &items, Format::Json).body(), rows);
    }
}

#[test]
fn a_table_becomes_objects_of_strings_and_nulls() {
    let (layout, rows) = (table("a,b"), "007,\n\"\",\"x\n\"\n");
    let array = "[\n{\"a\":\"007\",\"b\":null},\n{\"a\":\"\",\"b\":\"x\\n\"}\n]\n";
    assert_eq!(text(&layout, rows, Format::Json).unwrap(), array);
    assert_eq!(text(&layout, "", Format::Json).unwrap(), "[\n]\n");
    assert_eq!(text(&layout, "\"1,5\",a\tb\n", Format::Tsv).unwrap(), "a\tb\n1,5\t\"a\tb\"\n");
}

#[test]
fn flat_objects_become_a_table() {
    let rows = "{\"b\":1.10,\"a\":\"x,\"}\n{\"a\":null,\"b\":true}\n";
    assert_eq!(text(&JSON, rows, Format::Csv).unwrap(), "b,a\n1.10,\"x,\"\ntrue,\n");
}

#[test]
fn a_conversion_that_would_lose_something_says_what() {
    for (rows, format, what) in [
        ("{\"a\":[1]}\n", Format::Csv, "\"a\" holds an array"),
        ("{\"a\":1}\n{\"a\":1,\"b\":2}\n", Format::Csv, "\"b\" is absent"),
        ("{\"a\":1,\"b\":2}\n{\"a\":1}\n", Format::Xlsx, "\"b\" is absent"),
        ("{\"a\":1}\n{\"a\":\"1\"}\n", Format::Tsv, "both bare and as strings"),
        ("[1]\n", Format::Csv, "not an object"),
        ("[1.10]\n", Format::Cbor, "1.10"),
        ("18446744073709551616\n", Format::Cbor, "18446744073709551616"),
    ] {
        let message = write(&JSON, rows.as_bytes(), format).unwrap_err();
        assert!(message.contains(what), "{message}");
    }
    let opaque = Layout { format: RowFormat::Bytes, columns: Vec::new() };
    assert!(write(&opaque, b"x", Format::Csv).unwrap_err().contains("no rows"));
    let long = format!("{}\n", "x".repeat(32_768));
    assert!(
        write(&table("a"), long.as_bytes(), Format::Xlsx).unwrap_err().contains("column \"a\"")
    );
}
