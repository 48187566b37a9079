//! CBOR rows whose columns have declared types.

use cullet_fragments::WriteOptions;
use cullet_fragments::index::{Definition, Kind};
use cullet_fragments::rows::{Format, Input};
use cullet_fragments::schema::CborType::{
    Bytes, BytesList, BytesMap, I32, Text, TextList, U8, U64,
};
use cullet_fragments::schema::{CborColumns, CborRow, Schema};
use cullet_query::sql::ResultWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::support::{Store, plain_scan};

fn columns() -> CborColumns {
    let scalars = [("n", U64), ("id", Bytes), ("kind", U8), ("height", I32), ("who", Text)];
    let nested = [("tips", BytesList), ("errors", TextList), ("tags", BytesMap)];
    CborColumns::new(scalars.into_iter().chain(nested))
}

fn row(fill: impl for<'a, 'r> FnOnce(&'a mut CborRow<'r>) -> &'a mut CborRow<'r>) -> Vec<u8> {
    let mut row = Vec::new();
    fill(&mut columns().row(&mut row));
    row
}

fn full() -> Vec<u8> {
    row(|row| {
        row.uint(u64::MAX).bytes(b"\0\xff").uint(255).int(i32::MIN.into()).text("007");
        row.bytes_list([b"a", b"b"]).text_list(["é"]).bytes_map([("z", &b"1"[..]), ("a", b"")])
    })
}

fn store(rows: &[u8]) -> Store {
    let store = Store::new();
    let schema = Schema::parse(columns().schema().as_json()).unwrap();
    store.create_with("t.cbor", rows, |options| options.schema = Some(schema));
    store
}

#[test]
fn an_empty_table_has_its_declared_types() {
    let store = store(&[]);
    assert_eq!(
        store.rows("DESCRIBE t"),
        "n,uint64 id,binary kind,uint8 height,int32 who,text tips,list(binary) \
         errors,list(string) tags,\"map(string,binary)\""
    );
    assert_eq!(store.rows("SELECT count(*), max(n) FROM t WHERE id = X'00'"), "0,");
}

#[test]
fn values_reach_sql_and_an_export_unchanged() {
    let nulls = row(|row| (0..8).fold(row, |row, _| row.null()));
    let rows = [full(), nulls].concat();
    let store = store(&rows);
    let json = concat!(
        r#"{"n":18446744073709551615,"id":"00ff","kind":255,"height":-2147483648,"who":"007","#,
        r#""tips":["61","62"],"errors":["é"],"tags":{"z":"31","a":""}}"#,
        "\n",
        r#"{"n":null,"id":null,"kind":null,"height":null,"who":null,"tips":null,"errors":null,"#,
        "\"tags\":null}\n"
    );
    let ndjson = cullet_query::sql::Output::Ndjson;
    assert_eq!(store.text("SELECT * FROM t", &Default::default(), ndjson), json);
    let kind = store.rows("SELECT arrow_typeof(tags) FROM t LIMIT 1");
    assert!(kind.contains("Map(") && kind.contains("Dictionary(Int32, Binary)"), "{kind}");
    let state = store.repository.state("t").unwrap();
    for (format, expected) in [(None, &rows[..]), (Some(Format::Ndjson), json.as_bytes())] {
        let mut exported = Vec::new();
        state.export(format, &mut exported).unwrap();
        assert_eq!(exported, expected);
    }
    let mut parquet = Vec::new();
    cullet_query::export(&state, None, Some(Format::Parquet), &mut parquet).unwrap();
    let mut batches = ParquetRecordBatchReader::try_new(bytes::Bytes::from(parquet), 10).unwrap();
    let batch = batches.next().unwrap().unwrap();
    let mut writer = ResultWriter::new(batch.schema(), ndjson, Vec::new()).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(writer.finish().unwrap(), json.as_bytes());
    state.verify().unwrap();
}

#[test]
fn a_row_or_a_schema_of_another_shape_is_refused() {
    let store = store(&full());
    let with = |place: usize, odd: fn(&mut CborRow<'_>)| {
        row(|row| {
            (0..8).for_each(|at| if at == place { odd(row) } else { _ = row.null() });
            row
        })
    };
    for (row, words) in [
        (with(0, |row| _ = row.int(-1)), "uint64"),
        (with(1, |row| _ = row.text("00")), "binary"),
        (with(2, |row| _ = row.uint(256)), "uint8"),
        (with(3, |row| _ = row.int(1 << 31)), "int32"),
        (with(5, |row| _ = row.text_list(["a"])), "list(binary)"),
        (with(7, |row| _ = row.bytes_list([b"a"])), "map(string,binary)"),
        (b"\xa1\x61n\x01".to_vec(), "in that order"),
    ] {
        let appended =
            store.repository.append("t", Input::bytes("t.cbor", &row), &WriteOptions::default());
        let refusal = appended.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    for (schema, words) in [
        (r#"{"columns": [["a", "float"]]}"#, "the types are"),
        (r#"{"columns": []}"#, "pairs"),
        (r#"{"columns": [["a", "uint8"], ["a", "uint8"]]}"#, "twice"),
        (r#"{"columns": [["a", "uint8"]], "required": ["a"]}"#, "beside"),
    ] {
        let refusal = Schema::parse(schema).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn statistics_skip_on_a_rising_column_and_indexes_change_no_answer() {
    let mut random = fastrand::Rng::with_seed(1);
    let numbered = |n: u64| {
        let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(2000).collect();
        row(|row| {
            row.uint(n)
                .bytes(&n.to_be_bytes())
                .uint(n % 3)
                .null()
                .text("a")
                .bytes_list([noise])
                .null()
                .null()
        })
    };
    let store = store(&(0..3000).flat_map(numbered).collect::<Vec<_>>());
    let plan = store.csv("EXPLAIN SELECT id FROM t WHERE n > 2998");
    assert!(plan.contains("statistics skip") && !plan.contains("skip 0 "), "{plan}");
    assert_eq!(store.rows("SELECT id FROM t WHERE n > 2998"), "0000000000000bb7");

    let add = |kind, column: &str| {
        let definition = Definition { kind, columns: vec![column.to_owned()], filter: None };
        store.repository.add_index("t", Some(column), definition)
    };
    add(Kind::Sorted, "id").unwrap();
    add(Kind::Column, "kind").unwrap();
    assert!(add(Kind::Sorted, "tips").unwrap_err().to_string().contains("no index holds"));
    for (sql, index) in [
        ("SELECT * FROM t WHERE id = X'0000000000000007'", "sorted index"),
        ("SELECT sum(kind) FROM t", "column index"),
    ] {
        assert!(store.csv(&format!("EXPLAIN {sql}")).contains(index), "{sql}");
        assert_eq!(store.csv(sql), store.text(sql, &plain_scan(), cullet_query::sql::Output::Csv));
    }
    store.repository.state("t").unwrap().verify().unwrap();
}
