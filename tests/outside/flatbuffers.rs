//! Bloklinx records in buffers made by the real `flatc` (Debian's flatbuffers-compiler).

use std::error::Error;
use std::fs;
use std::process::Command;

use cullet_fragments::bloklinx::{Op, Record, Session, read_flatbuffers, read_json};
use cullet_fragments::rows::{Input, Layout, RowFormat};
use serde_json::json;
use tempfile::TempDir;

pub const READING: &str = include_str!("flatbuffers/reading.fbs");
const EVERYTHING: &str = include_str!("flatbuffers/everything.fbs");
const EVERY_VALUE: &str = include_str!("flatbuffers/everything.json");
const INCLUDE: &str = "include \"bloklinx.fbs\";";

/// A folder with a schema for `flatc` to work on.
pub struct Flatc(TempDir);

impl Flatc {
    pub fn new(schema: &str) -> Flatc {
        let folder = TempDir::new().unwrap();
        let shipped = include_str!("../../fragments/bloklinx.fbs");
        fs::write(folder.path().join("bloklinx.fbs"), shipped).unwrap();
        fs::write(folder.path().join("row.fbs"), schema).unwrap();
        Flatc(folder)
    }

    fn run(&self, arguments: &[&str], output: &str) -> Vec<u8> {
        let mut flatc = Command::new("flatc");
        let ran = flatc.current_dir(&self.0).arg("--binary").args(arguments).output();
        let ran = ran.expect("flatc is not installed");
        assert!(ran.status.success(), "{ran:?}");
        fs::read(self.0.path().join(output)).unwrap()
    }

    pub fn bfbs(&self) -> Vec<u8> {
        self.run(&["--schema", "row.fbs"], "row.bfbs")
    }

    pub fn buffer(&self, json: &str) -> Vec<u8> {
        fs::write(self.0.path().join("record.json"), json).unwrap();
        self.run(&["--size-prefixed", "row.fbs", "record.json"], "record.bin")
    }
}

type Failure = Box<dyn Error + Send + Sync>;

fn read(bytes: &[u8], bfbs: &[u8], layout: &Layout) -> Result<Vec<Record>, Failure> {
    let mut records = Vec::new();
    read_flatbuffers::<Failure>(Input::bytes("ops.bin", bytes), bfbs, layout, |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(records)
}

fn json_rows() -> Layout {
    Layout { format: RowFormat::Ndjson, columns: Vec::new() }
}

/// The row of one record, or why it is refused.
fn row(schema: &str, json: &str) -> String {
    let flatc = Flatc::new(schema);
    match read(&flatc.buffer(json), &flatc.bfbs(), &json_rows()) {
        Ok(records) => String::from_utf8(records[0].row.clone()).unwrap(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn buffers_give_the_same_records_as_json_lines() {
    let flatc = Flatc::new(READING);
    let (etag, provenance, sid_hash) = (vec![0xab; 32], vec![1; 32], vec![2; 32]);
    let buffers = [
        json!({"station": "a,b", "celsius": 1.5, "change": {"op": "Assert", "delta": 0, "sid": [255]}}),
        json!({"station": "", "change": {}}),
        json!({"station": "c", "change": {"op": "PutRedact", "etag": etag, "provenance": provenance}}),
        json!({"station": "c", "celsius": 0, "change": {"op": "PutAssert", "sid_hash": sid_hash}}),
        json!({"station": "d", "count": 0, "change": {"op": "Redact", "delta": u64::MAX, "sid": []}}),
    ];
    let bytes: Vec<u8> = buffers.iter().flat_map(|json| flatc.buffer(&json.to_string())).collect();
    let columns = ["count", "station", "celsius"].map(String::from).to_vec();
    let layout = Layout { format: RowFormat::Csv, columns };
    let records = read(&bytes, &flatc.bfbs(), &layout).unwrap();

    let rows: Vec<_> = records.iter().map(|record| str::from_utf8(&record.row).unwrap()).collect();
    assert_eq!(rows, ["1,\"a,b\",1.5\n", "", "1,c,\n", "1,c,0.0\n", "0,d,\n"]);
    let ops: Vec<_> = records.iter().map(|record| (record.op, record.delta)).collect();
    let middle = [(Op::Noop, None), (Op::PutRedact, None), (Op::PutAssert, None)];
    assert_eq!(
        ops,
        [&[(Op::Assert, Some(0))], &middle[..], &[(Op::Redact, Some(u64::MAX))]].concat()
    );
    assert_eq!(records[0].session, Some(Session::Named(vec![255])));
    assert_eq!((records[2].etag, records[2].provenance), (Some([0xab; 32]), Some([1; 32])));
    assert_eq!(records[3].session, Some(Session::Hashed([2; 32])));

    let mut lines = b"\n".to_vec();
    records[1..].iter().for_each(|record| record.write_json(&layout, &mut lines));
    let mut expected = records[1..].iter();
    read_json::<Failure>(
        Input::bytes("ops.jsonl", &lines),
        &Default::default(),
        &layout,
        |record| {
            assert_eq!(Some(&record), expected.next());
            Ok(())
        },
    )
    .unwrap();
    assert_eq!(expected.next(), None);
}

#[test]
fn every_kind_of_field_is_read() {
    let expected = concat!(
        r#"{"yes":false,"least":-9223372036854775808,"most":18446744073709551615,"small":127,"#,
        r#""single":1.1,"double":1e21,"maybe":0,"colour":"Blue","flags":3,"text":"a \"b\"\né","#,
        r#""bytes":[0,255],"colours":["Red","Green"],"words":["","x"],"#,
        r#""box":{"corner":{"x":-0.5,"y":-1},"sides":[1,65535]},"#,
        r#""points":[{"x":1.0,"y":2},{"x":3.0,"y":4}],"#,
        r#""notes":[{"text":"outer","next":{"text":"inner","next":null}}],"#,
        r#""payload_type":"Note","payload":{"text":"held","next":null}}"#,
        "\n"
    );
    assert_eq!(row(EVERYTHING, EVERY_VALUE), expected);
}

#[test]
fn absent_fields_take_their_default_or_null() {
    let expected = concat!(
        r#"{"yes":true,"least":0,"most":0,"small":-5,"single":0.1,"double":0.0,"maybe":null,"#,
        r#""colour":"Red","flags":0,"text":null,"bytes":null,"colours":null,"words":null,"#,
        r#""box":null,"points":null,"notes":null,"payload_type":"NONE","payload":null}"#,
        "\n"
    );
    assert_eq!(row(EVERYTHING, r#"{"bloklinx": {"op": "Assert"}}"#), expected);
}

#[test]
fn unions_may_hold_structs_and_strings_and_form_vectors() {
    let schema = format!(
        "{INCLUDE} struct P {{ x:int; }} table T {{ n:int; }} union U {{ P, T, S:string }}
        table Row {{ b:bloklinx.Bloklinx; u:[U]; }} root_type Row;"
    );
    let values = r#""u_type":["P","S","T"],"u":[{"x":1},"s",{"n":2}]"#;
    assert_eq!(
        row(&schema, &format!("{{b: {{op: Assert}}, {values}}}")),
        format!("{{{values}}}\n")
    );
}

#[test]
fn a_users_own_bloklinx_table_is_matched_by_name() {
    let own = |bloklinx: &str, json: &str| {
        let root = "table Row { n:int; meta:Bloklinx; } root_type Row;";
        row(&format!("namespace mine; {bloklinx} {root}"), json)
    };
    let table = "table Bloklinx { op:int; delta:uint; sid:[byte]; }";
    assert_eq!(own(table, "{n: 5, meta: {op: -1, sid: [-1]}}"), "{\"n\":5}\n");
    assert!(own(table, "{meta: {op: 3}}").contains("record 1: op 3 is not known"));
    assert!(own(table, "{n: 5}").contains("\"meta\" is absent"));
    let renumbered = "enum Op:byte { NOOP, Assert, Redact } table Bloklinx { op:Op; }";
    assert!(own(renumbered, "{}").contains("numbers Redact 2, not -1"));
    assert!(own("table Bloklinx { op:int; etag:string; }", "{}").contains("wrong type"));
    assert!(own("table Bloklinx { op:int; time:long; }", "{}").contains("\"time\""));
}

#[test]
fn what_would_be_misread_is_refused() {
    let root = |fields: &str| format!("{INCLUDE} table Row {{ {fields} }} root_type Row;");
    assert!(row(&root("n:int;"), "{}").contains("has 0 fields of the type Bloklinx"));
    assert!(row(&root("a:bloklinx.Bloklinx; b:bloklinx.Bloklinx;"), "{}").contains("has 2 fields"));
    let floats = root("b:bloklinx.Bloklinx; x:float;");
    assert!(
        row(&floats, "{b: {op: Assert}, x: nan}").contains("field \"x\": a row cannot hold NaN")
    );

    let (older, newer) = (Flatc::new(&root("b:bloklinx.Bloklinx;")), Flatc::new(&floats));
    let refusal =
        |bytes: &[u8], bfbs: &[u8]| read(bytes, bfbs, &json_rows()).unwrap_err().to_string();
    let buffer = newer.buffer("{b: {op: Assert}, x: 1}");
    assert!(refusal(&buffer, &older.bfbs()).contains("a field that the schema lacks"));
    assert!(refusal(&buffer, &Flatc::new(EVERYTHING).bfbs()).contains("file_identifier"));
    assert!(refusal(&buffer, floats.as_bytes()).contains("flatc --binary --schema"));
    let unprefixed = newer.run(&["row.fbs", "record.json"], "record.bin");
    assert!(refusal(&unprefixed, &newer.bfbs()).contains("--size-prefixed"));
}
