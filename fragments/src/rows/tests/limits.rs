//! Input at and past the stated limits. The streams here never end, so a refusal must not wait.

use super::*;

fn endless(name: &'static str, start: &str) -> InputError {
    let input = Input::reader(name, start.as_bytes().chain(io::repeat(b'x')));
    file(name, "").open(input).and_then(drain).unwrap_err()
}

#[test]
fn an_unclosed_quote_in_an_endless_file_is_named() {
    let error = endless("t.csv", "a,b\n1,2\n3,\"");
    assert!(error.to_string().contains("line 3, column \"b\": a quote is opened"), "{error}");
}

#[test]
fn an_endless_row_or_header_is_too_large() {
    for (name, start, line) in [("t.jsonl", "1\n\"", 2), ("t.csv", "", 1)] {
        let error = endless(name, start);
        assert!(error.is_too_large() && error.line() == Some(line), "{error}");
    }
}

#[test]
fn a_row_may_be_larger_than_a_batch() {
    let body = format!("a,b\n1,\"{}\"\n2,y\n", "x\n".repeat(400_000));
    let read = drain(file("", "").open(Input::bytes("t.csv", body.as_bytes())).unwrap()).unwrap();
    assert_eq!((read.body(), read.lines), (body, vec![2, 400_003]));
}

#[test]
fn columns_are_limited() {
    let header = |count: usize| (0..count).map(|n| format!("c{n}")).collect::<Vec<_>>().join(",");
    let widest = file("t.csv", header(MAX_COLUMNS)).in_batches(1 << 20).unwrap();
    assert_eq!(widest.layout.columns.len(), MAX_COLUMNS);
    assert!(file("t.csv", header(MAX_COLUMNS + 1)).in_batches(1 << 20).unwrap_err().is_too_large());
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{}{}\n", "[".repeat(depth), "]".repeat(depth));
    let deepest = nested(MAX_NESTING);
    file("t.jsonl", &deepest).gives(&deepest);
    let items = write(&JSON, deepest.as_bytes(), Format::Cbor).unwrap();
    assert_eq!(file("t.cbor", &items).exact().read().rows, items);

    for case in [
        file("t.jsonl", nested(MAX_NESTING + 1)),
        file("t.json", nested(20_000)),
        file("t.json", "{\"a\":".repeat(20_000)).with(|it| it.pointer = Some("/b".into())),
        file("t.cbor", [&[0x81], &items[..]].concat()).exact(),
        file("t.cbor", [0xc1; 20_000]),
    ] {
        assert!(case.is_refused(&["nested"]).is_too_large());
    }
}
