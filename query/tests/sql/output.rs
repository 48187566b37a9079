//! The formats of a result.

use cullet_fragments::schema::Schema;
use cullet_query::sql::{Options, Output, declared_columns};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::util::display::array_value_to_string;

use crate::support::{RIVERS, Store};

const VARIED: &str = "SELECT 'a,\"b\"' AS text, '' AS empty, NULL::text AS nothing, 1.5 AS x, \
    'NaN'::double AS nan, 1.10::decimal(4,2) AS price, true AS yes, DATE '2026-03-01' AS day, \
    TIMESTAMP '2026-03-01 08:30:00.5' AS at, X'00ff' AS bytes";

#[test]
fn text_formats_keep_nulls_apart_and_values_typed() {
    let store = Store::new();
    let text = |sql, format| store.text(sql, &Options::default(), format);
    assert_eq!(
        store.rows(VARIED),
        r#""a,""b""","",,1.5,NaN,1.10,true,2026-03-01,2026-03-01T08:30:00.5,00ff"#
    );
    let object = r#"{"text":"a,\"b\"","empty":"","nothing":null,"x":1.5,"nan":"NaN","price":1.10,"yes":true,"day":"2026-03-01","at":"2026-03-01T08:30:00.5","bytes":"00ff"}"#;
    assert_eq!(text(VARIED, Output::Ndjson), format!("{object}\n"));
    let two = "SELECT value AS n FROM range(2)";
    assert_eq!(text(two, Output::Json), "[\n{\"n\":0},\n{\"n\":1}\n]\n");
    assert_eq!(text("SELECT 1 WHERE false", Output::Json), "[]\n");
    let list = "SELECT array_agg(value::text) AS all, NULL AS n FROM range(2)";
    assert_eq!(text(list, Output::Ndjson), "{\"all\":[\"0\",\"1\"],\"n\":null}\n");
}

#[test]
fn a_table_is_aligned_and_cannot_drive_the_terminal() {
    let store = Store::new();
    store.create("t.csv", "name\u{7},n\n東京,5\n\"\u{1b}[2J\n\",1200\n,\n");
    assert_eq!(
        store.text("SELECT * FROM t", &Options::default(), Output::Table),
        r"name\u{7}       n
-----------  ----
東京            5
\u{1b}[2J\n  1200
NULL         NULL
(3 rows)
"
    );
}

#[test]
fn parquet_and_declared_csv_read_back_with_their_types() {
    let store = Store::new();
    store.create("p.parquet", store.run(VARIED, &Options::default(), Output::Parquet).unwrap());
    let query = store.engine.block_on(store.engine.plan(VARIED, &Options::default())).unwrap();
    let schema = Schema::of_columns(&declared_columns(&query.schema())).unwrap();
    store.create_with("c.csv", store.csv(VARIED), |options| options.schema = schema);
    for table in ["p", "c"] {
        assert_eq!(store.csv(&format!("SELECT * FROM {table}")), store.csv(VARIED));
        assert_eq!(
            store.engine.block_on(store.engine.table_schema(table)).unwrap(),
            query.schema()
        );
    }
}

#[test]
fn arrow_is_a_stream_of_plain_types() {
    let store = Store::new();
    store.create("rivers.csv", RIVERS);
    let stream = store.run("SELECT * FROM rivers", &Options::default(), Output::Arrow).unwrap();
    let batch = StreamReader::try_new(&stream[..], None).unwrap().next().unwrap().unwrap();
    let cell = |column| {
        format!(
            "{} {}",
            batch[column].data_type(),
            array_value_to_string(&batch[column], 1).unwrap()
        )
    };
    assert_eq!([cell("Name"), cell("Km")], ["Utf8 Rhine", "Int64 1233"]);
}
