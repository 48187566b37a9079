//! JSON Lines and JSON documents.

use super::*;

fn lines(text: impl AsRef<[u8]>) -> Case {
    file("rows.jsonl", text)
}

fn document(text: impl AsRef<[u8]>) -> Case {
    file("rows.json", text)
}

fn at(pointer: &str, text: &str) -> Case {
    document(text).with(|it| it.pointer = Some(pointer.into()))
}

#[test]
fn spaces_and_escapes_go_while_numbers_and_order_stay() {
    let text = "\u{feff} { \"z\" : 1.10 , \"a\": [ -0, 1E+400, 18446744073709551617 ] }\r\n\n \r\n\
                \"\\u00e9\\/\\ud83e\\udd80\\u000A\\u001F\\u001f\\u0022\\u007f\"";
    let read = lines(text).read();
    let body =
        "{\"z\":1.10,\"a\":[-0,1E+400,18446744073709551617]}\n\"é/🦀\\n\\u001f\\u001f\\\"\x7f\"\n";
    assert_eq!((read.body().as_str(), read.lines, read.notes.empty_rows()), (body, vec![1, 4], 2));
}

#[test]
fn bad_lines_are_refused_with_their_cause() {
    for (bad, cause) in [
        (&b"{\"t\":4,\"v\""[..], "incomplete"),
        (b"{\"t\":\"a\n\"}", "incomplete"),
        (b"{\"a\":1,\"b\":2,\"\\u0061\":3}", "\"a\" is repeated"),
        (b"{\"box\":{\"w\":1,\"w\":2}}", "column \"box\": the member \"w\" is repeated"),
        (b"{\"a\":\"\\ud800\"}", "lone surrogate"),
        (b"{\"a\":\"\\udc00\\ud800\"}", "lone surrogate"),
        (b"{\"a\":\"C:\\dir\"}", "invalid escape"),
        (b"{\"a\":\"x\ty\"}", "control character"),
        (b"{\"a\":\"\xb0\"}", "UTF-8"),
        (b"{\"a\":007}", "leading zero"),
        (b"{\"a\":NaN}", "write null"),
        (b"{\"a\":1,}", "no comma after the last"),
        (b"// note", "no comments"),
        (b"{} {}", "a line feed"),
        (b"{}\r{}\r", "CR alone"),
    ] {
        lines([b"{\"a\":1,\"b\":2}\n\n", bad].concat()).is_refused(&["line 3", cause]);
    }
    lines("[{\"a\":1}]\n").is_refused(&["--format json"]);
    lines("[{\"a\":1}]\n").exact().gives("[{\"a\":1}]\n");
    lines("{}\n").onto(table("a")).is_refused(&["the dataset holds csv rows"]);
}

#[test]
fn arrays_and_sequences_give_their_items() {
    let read = document("[\n {\"a\": \"],\\\\\"},\n\n [1,\n2]\n,3\n]\n").read();
    assert_eq!(
        (read.body().as_str(), read.lines),
        ("{\"a\":\"],\\\\\"}\n[1,2]\n3\n", vec![2, 4, 6])
    );
    document(" [ ]\n").gives("");
    document("{\n \"a\": [1]\n}\n{\"a\": 2}{}").gives("{\"a\":[1]}\n{\"a\":2}\n{}\n");
    assert_eq!(document("{\"a\": 1}").gives("{\"a\":1}\n").messages().len(), 1);
}

#[test]
fn a_broken_document_is_refused() {
    for cut in ["[", "[1", "[1,", "[1,{\"a\":\"b", "{\"a\":[1"] {
        document(cut).is_refused(&["cut short"]);
    }
    document("").is_refused(&["empty"]);
    document("[1,\n2,\n]").is_refused(&["line 3", "no comma after the last"]);
    document("[1,\n{\"a\":\n\nx}]").is_refused(&["line 2", "2 more line(s) down"]);
    document("[1}").is_refused(&["a comma or ]"]);
    document("[1 2]").is_refused(&["a comma or ]"]);
    document("[1]\n[2]\n").is_refused(&["line 2", "--format ndjson"]);
    document("[] x").is_refused(&["text follows"]);
    document("{}\n{\"a\":").is_refused(&["line 2", "cut short"]);
}

#[test]
fn a_pointer_finds_rows_inside_a_document() {
    let text = r#"{"n": "\"[", "a/b": {"rows": [{"x": [1]}, 2], "e": []}, "box": [[3], [4, 5]]}"#;
    at("/a~1b/rows", text).gives("{\"x\":[1]}\n2\n");
    at("box/1", text).gives("4\n5\n");
    at("/a~1b/e", text).gives("");
    document(text).is_refused(&["--pointer", r#"("/a~1b/rows", "/a~1b/e", "/box")"#]);
    at("/rows", text).is_refused(&["nothing at \"/rows\"", "\"/box\""]);
    at("/a~1b", text).is_refused(&["not an array", "\"/a~1b/rows\""]);
    at("/a", "{\"a\":[1],\n\"b\":{").is_refused(&["line 2", "cut short"]);
    at("/a", "{\"a\":[1],\"a\":[2]}").is_refused(&["repeated"]);
}

#[test]
fn any_spelling_gives_the_compact_one_of_serde_json() {
    for mut rng in seeds(150) {
        let values: Vec<_> = (0..rng.usize(..12)).map(|_| random_value(&mut rng, 0)).collect();
        let body: String = values.iter().map(|value| format!("{value}\n")).collect();
        let escape = |c: char| match c.is_ascii() {
            true => c.to_string(),
            false => {
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect()
            }
        };
        lines(&body).exact().gives(&body);
        lines(body.chars().map(escape).collect::<String>()).exact().gives(&body);
        document(serde_json::to_string_pretty(&values).unwrap()).gives(&body);
        let wrapped = serde_json::json!({"a": values, "rows": values, "z": values});
        at("/rows", &wrapped.to_string()).gives(&body);
    }
}

#[test]
fn a_damaged_line_is_judged_as_serde_json_judges_it() {
    for mut rng in seeds(5000) {
        let mut line = random_value(&mut rng, 1).to_string().into_bytes();
        mutate(&mut rng, &mut line, b"\"\\{}[],: 0-+.eu");
        let theirs = serde_json::from_slice::<serde_json::Value>(&line);
        line.push(b'\n');
        let is_canonical = JSON.check(&line, &mut Vec::new()).is_ok();
        match (lines(&line).exact().in_batches(1000), theirs) {
            (Ok(read), Ok(value)) => {
                assert_eq!(serde_json::from_slice::<serde_json::Value>(&read.rows).unwrap(), value);
                assert_eq!(is_canonical, read.rows == line);
            }
            (Ok(read), Err(error)) => {
                assert!(
                    read.rows.is_empty() || error.to_string().contains("out of range"),
                    "{error}"
                );
            }
            (Err(error), theirs) => {
                assert!(theirs.is_err() || error.to_string().contains("repeated"), "{error}");
                assert!(!is_canonical);
            }
        }
    }
}

#[test]
fn every_level_cuts_an_array_between_its_items() {
    use crate::rows::json::document::LastItem;
    for mut rng in seeds(300) {
        let items: Vec<_> = (0..8).map(|_| format!("{},", random_value(&mut rng, 0))).collect();
        let text = items.concat();
        let bytes = &text.as_bytes()[..rng.usize(..=text.len())];
        let ends = (0..=items.len()).map(|count| items[..count].concat().len());
        let expected = ends.filter(|end| *end <= bytes.len()).max();
        for level in simd::Level::available() {
            assert_eq!(Some(level.run(LastItem { bytes, separator: b',' }).len), expected);
        }
    }
}
