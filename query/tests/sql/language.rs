//! Names, REFs and joins.

use cullet_fragments::Repository;
use cullet_query::sql::{Bindings, Options, Output};

use crate::support::{RIVERS, Store};

#[test]
fn names_work_in_any_case_and_come_back_as_spelled() {
    let store = Store::new();
    store.create("Rivers.csv", RIVERS).create("seas.csv", "Sea,NAME,depth m\nNorth,Nordsee,95\n");
    let cases = [
        ("SELECT name, KM FROM rivers WHERE km < 1000", "Name,Km\nPo,652\n"),
        (
            "SELECT COUNT(*), max(km) - 1, 1, 1 FROM Rivers",
            "COUNT(*),max(km) - 1,1,1_1\n3,6649,1,1\n",
        ),
        ("SELECT sum(km) AS km FROM rivers WHERE km > 1000 ORDER BY KM", "km\n7883\n"),
        ("SELECT km, CAST(km AS text) FROM rivers LIMIT 1", "Km,CAST(km AS TEXT)\n6650,6650\n"),
        ("SELECT km, * EXCLUDE (NAME, SEA) FROM rivers ORDER BY km LIMIT 1", "km,Km\n652,652\n"),
        ("SELECT DISTINCT km / 5000 FROM rivers ORDER BY km / 5000", "km / 5000\n0\n1\n"),
        (
            "SELECT km % 2, count(*) FROM rivers GROUP BY km % 2 ORDER BY count(*)",
            "km % 2,count(*)\n1,1\n0,2\n",
        ),
        (
            "WITH Long AS (SELECT km AS Len FROM rivers) SELECT max(LONG.len) m FROM long",
            "m\n6650\n",
        ),
        (
            r#"SELECT R.name, s.name, "depth m" FROM rivers r JOIN seas S ON r.SEA = s.sea"#,
            "Name,NAME,depth m\nRhine,Nordsee,95\n",
        ),
        ("SELECT DISTINCT km % 2 AS odd FROM rivers ORDER BY km % 2", "odd\n0\n1\n"),
        ("SELECT count(*) FROM rivers a JOIN rivers b USING (km)", "count(*)\n3\n"),
    ];
    for (sql, expected) in cases {
        assert_eq!(store.csv(sql), expected, "{sql}");
    }
    store.refuses(r#"SELECT "name" FROM rivers"#, "Name");
    store.refuses("SELECT * FROM lakes", "lakes");
}

#[test]
fn a_name_that_could_be_two_columns_must_be_exact() {
    let store = Store::new();
    store.create("t.ndjson", r#"{"ab":1,"AB":2}"#);
    assert_eq!(store.rows("SELECT ab, AB FROM t"), "1,2");
    store.refuses("SELECT Ab FROM t", "Ab");
}

#[test]
fn any_reference_is_a_table() {
    let store = Store::new();
    store.create_keyed("eu.rivers.csv", RIVERS, "Name");
    let first = store.repository.tag("eu.rivers", "first", false).unwrap().head;
    store.change(Repository::append, "eu.rivers.csv", "Name,Km,sea\nElbe,1094,North\n");
    store.change(Repository::upsert, "eu.rivers.csv", "Name,Km,sea\nPo,652,Adriatic\n");
    for old in ["eu.rivers@1".to_owned(), "\"eu.rivers@first\"".to_owned(), format!("\"{first}\"")]
    {
        let sql = format!(
            "SELECT * FROM (SELECT * FROM eu.rivers EXCEPT SELECT * FROM {old}) ORDER BY km"
        );
        assert_eq!(store.rows(&sql), "Po,652,Adriatic Elbe,1094,North");
    }
    store.create("blob.bin", [0, 159, 146, 150]);
    store.refuses("SELECT * FROM blob", "opaque bytes");
    assert_eq!(store.engine.tables().unwrap(), ["eu.rivers"]);
}

#[test]
fn a_query_can_be_run_again_on_the_states_that_it_read() {
    let store = Store::new();
    store.create("rivers.csv", RIVERS);
    let sql = "SELECT count(*) FROM RIVERS, rivers r";
    let query = store.engine.block_on(store.engine.plan(sql, &Options::default())).unwrap();
    let bindings: Bindings = query.inputs().clone();
    assert_eq!(bindings.keys().collect::<Vec<_>>(), ["rivers"]);
    store.change(Repository::append, "rivers.csv", "Name,Km,sea\nElbe,1094,North\n");

    let again = Options { bindings, only_bound: true, deterministic: true, ..Options::default() };
    assert_eq!(store.text(sql, &again, Output::Csv), "count(*)\n9\n");
    for sql in [
        "SELECT * FROM rivers@1",
        "SELECT now()",
        "SELECT 1 WHERE RANDOM() < 2",
        "EXPLAIN SELECT 1",
    ] {
        assert!(store.run(sql, &again, Output::Csv).is_err(), "{sql}");
    }
}

#[test]
fn subqueries_windows_and_series_work() {
    let store = Store::new();
    store.create("rivers.csv", RIVERS);
    let cases = [
        ("SELECT name FROM rivers r WHERE km + 1 > (SELECT avg(km) FROM rivers)", "Nile"),
        (
            "SELECT name FROM rivers r WHERE EXISTS (SELECT 1 FROM rivers o WHERE o.name = r.name AND o.km - 1 < r.km * 2 - 2000)",
            "Nile",
        ),
        (
            "SELECT sum(km) OVER (ORDER BY km ROWS 1 PRECEDING) FROM rivers ORDER BY km",
            "652 1885 7883",
        ),
        ("SELECT sum(DISTINCT km / 5000), sum(km) FILTER (WHERE sea IS NULL) FROM rivers", "1,652"),
        ("SELECT sum(value) FROM generate_series(1, 4)", "10"),
        (
            "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n",
            "1 2 3",
        ),
        (
            "SELECT false IS DISTINCT FROM true AND false, 1 IS NOT DISTINCT FROM 2 OR true",
            "false,true",
        ),
        ("SELECT 1 UNION ALL SELECT 2.5", "1.0 2.5"),
    ];
    for (sql, expected) in cases {
        assert_eq!(store.rows(sql), expected, "{sql}");
    }
}
