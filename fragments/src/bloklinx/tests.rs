use std::error::Error;
use std::io::Read;

use super::*;
use crate::rows::{Input, Layout, RowFormat};
use crate::schema::JSON_ROWS;

// Made by flatc from `everything.fbs` and `everything.json` in `tests/outside/flatbuffers`.
const BFBS: &[u8] = include_bytes!("testdata/everything.bfbs");
const BUFFER: &[u8] = include_bytes!("testdata/everything.bin");

type Failure = Box<dyn Error + Send + Sync>;

fn table() -> Layout {
    Layout { format: RowFormat::Csv, columns: vec!["id".into(), "note".into()] }
}

/// Reads JSON Lines, or FlatBuffers if there is a schema.
fn read(input: Input<'_>, bfbs: Option<&[u8]>, layout: &Layout) -> Result<Vec<Record>, String> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        Ok::<_, Failure>(())
    };
    let result = match bfbs {
        Some(bfbs) => read_flatbuffers(input, bfbs, layout, keep),
        None => read_json(input, &Default::default(), layout, keep),
    };
    result.map(|()| records).map_err(|error| error.to_string())
}

fn lines(text: &str) -> Result<Vec<Record>, String> {
    read(Input::bytes("ops.jsonl", text.as_bytes()), None, &table())
}

fn buffers(bytes: &[u8], bfbs: &[u8]) -> Result<Vec<Record>, String> {
    read(Input::bytes("ops.bin", bytes), Some(bfbs), &JSON_ROWS)
}

#[test]
fn lines_are_read_as_people_save_them() {
    let text = "\u{feff}{\"bloklinx\": {\"op\": \"noop\"}}\r\n\r\n\
        {\"row\": {\"note\": null, \"id\": 1.10}, \"bloklinx\": \
        {\"op\": -1, \"etag\": \"\", \"delta\": 3, \"sid\": \"Ff00\", \"provenance\": null}}";
    let records = lines(text).unwrap();
    assert_eq!((records[0].line, records[0].op, records[0].row.len()), (1, Op::Noop, 0));
    let expected = Record {
        line: 3,
        op: Op::Redact,
        row: b"1.10,\n".to_vec(),
        etag: None,
        delta: Some(3),
        session: Some(Session::Named(vec![0xff, 0])),
        provenance: None,
    };
    assert_eq!(records[1..], [expected]);
}

#[test]
fn a_json_file_may_hold_one_record_or_lines_or_an_array() {
    let record = r#"{"row": {"id": 1, "note": "a"}, "bloklinx": {"op": "Assert"}}"#;
    let texts =
        [(record.into(), 1), ([record; 2].join("\n"), 2), (format!("[{record},\n{record}]"), 2)];
    for (text, count) in texts {
        let records = read(Input::bytes("ops.json", text.as_bytes()), None, &table());
        assert_eq!(records.map(|records| records.len()), Ok(count), "{text}");
    }
}

#[test]
fn written_records_are_read_back_in_order() {
    let record = |line: u64| Record {
        line,
        op: Op::ALL[1 + line as usize % 4],
        row: format!("{line},\"a\n\"\"b\"\n").into_bytes(),
        etag: Some([1; 32]),
        delta: Some(u64::MAX - line),
        session: Some(Session::Hashed([2; 32])),
        provenance: Some([3; 32]),
    };
    let records: Vec<_> = (1..=5000).map(record).collect();
    let mut text = Vec::new();
    records.iter().for_each(|record| record.write_json(&table(), &mut text));
    assert!(lines(str::from_utf8(&text).unwrap()).unwrap() == records);
}

#[test]
fn bad_lines_are_refused_with_their_cause() {
    let with =
        |members: &str| format!(r#"{{"row": {{"id": 1, "note": 2}}, "bloklinx": {{{members}}}}}"#);
    let both = format!(r#""op": 1, "sid": "00", "sid_hash": "{}""#, "0".repeat(64));
    for (line, cause) in [
        (with(""), "op is missing"),
        (with(r#""op": "Update""#), r#"op "Update" is not known"#),
        (with(r#""op": 3"#), "is not known"),
        (with(r#""op": 1, "time": null"#), r#"no member "time""#),
        (with(r#""op": 1, "etag": "abcd""#), "etag has 2 bytes, not 32"),
        (with(r#""op": 1, "delta": -1"#), "delta must be"),
        (with(r#""op": 1, "delta": 1.5"#), "delta must be"),
        (with(r#""op": 1, "op": -1"#), "repeated"),
        (with(&both), "both sid and sid_hash"),
        (r#"{"id": 1}"#.into(), r#"the member "id" is not known"#),
        (r#"{"row": {}}"#.into(), r#""bloklinx" is missing"#),
        (r#"{"row": null, "bloklinx": {"op": 1}}"#.into(), "Assert needs the whole row"),
        (r#"{"row": {"id": 1}, "bloklinx": {"op": -1}}"#.into(), r#"column "note""#),
        ("5".into(), "not an object"),
    ] {
        let found = lines(&format!("{}\n{line}\n", with(r#""op": 1"#))).expect_err(&line);
        assert!(found.starts_with("ops.jsonl: line 2") && found.contains(cause), "{line}: {found}");
    }
}

#[test]
fn a_sid_is_never_shown() {
    for sid in [r#""secret""#, r#"["secret"]"#, "secret", r#""secret\x""#, r#""secret"#] {
        let found = lines(&format!(r#"{{"bloklinx": {{"op": 0, "sid": {sid}}}}}"#)).unwrap_err();
        assert!(!found.contains("secret"), "{found}");
    }
    let found = lines(r#"{"bloklinx": {"op": 0, "sid": "job-7"}}"#).unwrap_err();
    assert!(found.contains("sid is not hex"), "{found}");

    let record = lines(r#"{"bloklinx": {"op": 0, "sid": "c7c7"}}"#).unwrap().remove(0);
    let mut written = Vec::new();
    record.write_json(&table(), &mut written);
    assert_eq!(written, b"{\"bloklinx\":{\"op\":\"NOOP\"}}\n");
    assert_eq!(format!("{:?}", record.session), "Some(Named(..))");
}

#[test]
fn buffers_may_arrive_in_pieces() {
    let bytes = BUFFER.repeat(3);
    let pieces = bytes[..2].chain(&bytes[2..BUFFER.len() + 9]).chain(&bytes[BUFFER.len() + 9..]);
    let records = read(Input::reader("pipe", pieces), Some(BFBS), &JSON_ROWS).unwrap();
    assert_eq!(records, buffers(&bytes, BFBS).unwrap());
    assert_eq!((records[2].line, records[2].op, records[2].delta), (3, Op::PutRedact, Some(2)));
    assert_eq!(buffers(b"", BFBS), Ok(Vec::new()));
}

#[test]
fn a_cut_buffer_is_refused() {
    for length in 1..BUFFER.len() {
        let found = buffers(&[BUFFER, &BUFFER[..length]].concat(), BFBS).unwrap_err();
        assert!(found.contains("record 2: the input ends inside it"), "{found}");
    }
    assert!(buffers(&[0xff; 4], BFBS).unwrap_err().contains("over the limit"));
}

#[test]
fn garbled_bytes_give_an_error_or_a_canonical_row() {
    let rounds = if std::env::var_os("CULLET_LONG_TESTS").is_some() { 400_000 } else { 4000 };
    let mut rng = fastrand::Rng::with_seed(4);
    let mut refused = 0;
    for _ in 0..rounds {
        let (mut buffer, mut bfbs) = (BUFFER.to_vec(), BFBS.to_vec());
        for _ in 0..rng.usize(1..5) {
            let bytes = if rng.bool() { &mut buffer } else { &mut bfbs };
            let at = rng.usize(..bytes.len() - 4);
            let extreme = rng.choice([0, 4, -4, -1, i32::MIN, i32::MAX]).unwrap();
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..20),
                1 => bytes[at] ^= 1 << rng.u8(..8),
                _ => bytes[at & !3..][..4].copy_from_slice(&extreme.to_le_bytes()),
            }
        }
        match buffers(&buffer, &bfbs) {
            Ok(records) => assert_eq!(JSON_ROWS.check(&records[0].row, &mut Vec::new()), Ok(())),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > rounds / 4 && refused < rounds, "{refused} of {rounds} were refused");
}

#[test]
fn shared_offsets_cannot_make_a_huge_row() {
    // A root table with only `words` (id 13): 20,000 offsets to one string of 20,000 bytes.
    const COUNT: u32 = 20_000;
    let mut vtable = [0_u16; 16];
    (vtable[0], vtable[1], vtable[2 + 13]) = (32, 8, 4);
    let mut buffer = [40_u32.to_le_bytes(), *b"EVRY"].concat();
    buffer.extend(vtable.iter().flat_map(|slot| slot.to_le_bytes()));
    let offsets = (0..COUNT).map(|i| 4 * (COUNT - i));
    buffer.extend(
        [32, 4, COUNT].into_iter().chain(offsets).chain([COUNT]).flat_map(u32::to_le_bytes),
    );
    buffer.extend([b'x'; COUNT as usize].into_iter().chain([0]));

    let (types, mut row) = (bfbs::Types::parse(BFBS).unwrap(), Vec::new());
    let root = wire::Place::root(&buffer).unwrap();
    let fault = decode::write_row(&types, root, 19, 1 << 20, &mut row).unwrap_err();
    assert!(fault.to_string().contains("\"words\": the row is too large"), "{fault}");
    assert!(row.len() < 2 << 20);
}
