//! CBOR rows.

use super::*;

fn cbor(digits: &str) -> Case {
    file("rows.cbor", bytes(digits))
}

fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

#[test]
fn lengths_become_shortest_and_definite_and_nothing_else_changes() {
    for (spelled, canonical) in [
        ("1b0000000000000017 390018", "17 3818"),
        ("bf 6162 9f0102ff 7f 6161 6162 ff 5f 4101 4102 ff ff", "a2 6162 820102 626162 420102"),
        ("d9002a 4100 fb3ff0000000000000 f93c00 f7", "d82a 4100 fb3ff0000000000000 f93c00 f7"),
    ] {
        assert_eq!(cbor(spelled).read().rows, bytes(canonical));
        assert_eq!(CBOR.check(&bytes(spelled), &mut Vec::new()), Err(NotCanonical));
    }
}

#[test]
fn one_array_is_its_items_unless_exact() {
    for array in ["83 01 8102 a0", "9f 01 8102 a0 ff", "d9d9f7 9803 01 8102 a0"] {
        let read = cbor(array).read();
        assert_eq!((read.rows, read.lines), (bytes("01 8102 a0"), vec![1, 2, 3]));
    }
    assert!(cbor("80").read().rows.is_empty() && cbor("9fff").read().rows.is_empty());
    cbor("8101 8102").is_refused(&["--exact"]);
    assert_eq!(cbor("8101 8102").exact().read().lines, [1, 2]);
}

#[test]
fn bad_items_are_refused_by_number() {
    for (bad, cause) in [
        ("01 a1 61", "cut short"),
        ("83 01", "cut short"),
        ("9f 01", "cut short"),
        ("01 5b ffffffffffffffff", "cut short"),
        ("01 1c", "well-formed"),
        ("01 ff", "well-formed"),
        ("01 bf 01 ff", "well-formed"),
        ("01 7f 4100 ff", "well-formed"),
        ("01 61 ff", "UTF-8"),
        ("01 a2 01 00 1801 00", "repeated"),
    ] {
        cbor(bad).is_refused(&["line 2", cause]);
    }
}

#[test]
fn cells_keys_and_forms_follow_a_maps_keys() {
    let (row, reordered) =
        (bytes("a3 6161 07 6162 6178 6163 42abcd"), bytes("a3 6163 42abcd 6162 6178 6161 07"));
    let layout = CBOR;
    let cells = layout.cells(&row);
    assert_eq!(serde_json::to_string(&cells).unwrap(), r#"[["a",7],["b","x"],["c","abcd"]]"#);
    let (mut key, mut form) = (Vec::new(), Vec::new());
    KeyReader::new(&CBOR, &names("b,a,c")).unwrap().write(&row, &mut key).unwrap();
    assert_eq!(KeyReader::describe(&key), ["x", "7", "abcd"]);
    CBOR.row_form(&reordered, &mut form);
    assert_eq!(form, row);
}

#[test]
fn json_refuses_what_it_cannot_hold() {
    for (item, what) in [
        ("4100", "byte string"),
        ("c100", "tag"),
        ("a10102", "key"),
        ("f97e00", "float"),
        ("f7", "undefined"),
    ] {
        assert!(write(&CBOR, &bytes(item), Format::Json).unwrap_err().contains(what));
    }
    let numbers = write(&CBOR, &bytes("3bffffffffffffffff f93e00 fa47c35000"), Format::Ndjson);
    assert_eq!(numbers.unwrap(), b"-18446744073709551616\n1.5\n100000.0\n");
}

#[test]
fn a_damaged_file_gives_one_result_however_it_is_divided() {
    for mut rng in seeds(200) {
        let rows: String = (0..5).map(|_| format!("{}\n", random_value(&mut rng, 0))).collect();
        let mut bytes = write(&JSON, rows.as_bytes(), Format::Cbor).unwrap();
        mutate(&mut rng, &mut bytes, b"\x18\x1b\x5f\x7f\x81\x9f\xa1\xbf\xc1\xf8\xff");
        let is_canonical = CBOR.check(&bytes, &mut Vec::new()).is_ok();
        let read = file("rows.cbor", &bytes).exact().try_read();
        assert_eq!(read.is_ok_and(|read| read.rows == bytes), is_canonical);
    }
}
