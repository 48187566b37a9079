//! What a query may not do, or take.

use std::time::Duration;

use cullet_query::sql::{Limits, Options, Output, SqlError};

use crate::support::{RIVERS, Store};

#[test]
fn sql_only_reads_datasets() {
    let store = Store::new();
    store.create("rivers.csv", RIVERS);
    let (file, made) = (store.folder.path().join("in.csv"), store.folder.path().join("out.csv"));
    std::fs::write(&file, RIVERS).unwrap();
    let (file, copy) = (file.display(), format!("COPY rivers TO '{}'", made.display()));
    let writes = [
        &format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
        &format!("EXPLAIN ANALYZE {copy}"),
        &copy,
        "INSERT INTO rivers VALUES ('Elbe', 1094, 'North')",
        "DELETE FROM rivers",
        "DROP TABLE rivers",
        "SELECT * INTO other FROM rivers",
        "SET datafusion.execution.batch_size = 1",
    ];
    writes.iter().for_each(|sql| store.refuses(sql, "only reads"));
    store.refuses(&format!("SELECT * FROM '{file}'"), "in.csv");
    store.refuses(&format!("SELECT * FROM read_csv('{file}')"), "read_csv");
    store.refuses("SELECT 1; SELECT 2", "one at a time");
    store.refuses(" -- nothing", "empty");
    assert!(!made.exists());
}

#[test]
fn integer_overflow_is_an_error() {
    let store = Store::new();
    let (most, least, nines) = (i64::MAX, i64::MIN, "9".repeat(38));
    store.create("t.csv", format!("g,high,low,wide\n1,{most},{least},{nines}\n1,1,-1,{nines}\n"));
    let overflows = [
        "high + 1",
        "low - 1",
        "high * 2",
        "-low",
        "high << 1",
        "g << 63",
        "g << 64",
        "low << 200",
        "64::tinyint << 1::tinyint",
        "abs(low)",
        "low / -1",
        "wide + wide",
        "wide + 1",
        "wide * wide",
        "9223372036854775807 + 1",
        "100::tinyint * 2::tinyint",
        "sum(high)",
        "sum(low)",
        "sum(wide)",
        "sum(DISTINCT high)",
        "sum(high + 0) OVER ()",
        "sum(high) OVER (ROWS 1 PRECEDING)",
        "(SELECT max(high) + 1 FROM t)",
    ];
    for expr in overflows {
        store.refuses(&format!("SELECT {expr} FROM t"), "verflow");
    }
    store.refuses("SELECT g, sum(high) FROM t GROUP BY g", "verflow");
    store.refuses("SELECT g FROM t WHERE high + 1 < 0", "verflow");
    store.refuses("SELECT a.g FROM t a JOIN t b ON a.high + 1 = b.low", "verflow");
    for cast in ["high::int", "wide::bigint", "1e19::bigint", "(-1)::bigint unsigned"] {
        store.refuses(&format!("SELECT {cast} FROM t"), "ast");
    }
    store.refuses("SELECT g >> -1 FROM t", "cannot shift by -1 bits");
    let shifts = "g << 62, -g << 63, (g - 1) << 99, high >> 64, low >> 64, g << 3 >> 1, g << NULL";
    let shifted = format!("{},{least},0,0,-1,4,", 1_i64 << 62);
    assert_eq!(store.rows(&format!("SELECT {shifts} FROM t LIMIT 1")), shifted);
    // Only the total must fit.
    let both = "SELECT high AS n FROM t UNION ALL SELECT low FROM t";
    assert_eq!(store.rows(&format!("SELECT sum(n) FROM ({both})")), "-1");
}

#[test]
fn a_query_stops_at_its_time_limit_and_frees_its_thread() {
    let limit = Duration::from_millis(500);
    let store = Store::with(Limits { time: Some(limit), threads: 1, ..Limits::default() });
    let endless = [
        "SELECT sum(value % 2) FROM range(1000000000000)",
        "SELECT sum(a.value + b.value) FROM range(100000) a, range(100000000) b",
        "SELECT count(*) FROM range(100000) a JOIN range(100000000) b ON a.value + b.value < 0",
        "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i FROM n) SELECT count(*) FROM n",
    ];
    for sql in endless {
        let stopped = store.run(sql, &Options::default(), Output::Csv);
        assert!(matches!(stopped, Err(SqlError::Time(_))), "{sql}: {stopped:?}");
        let mut tries = (0..60).map(|_| store.run("SELECT 1", &Options::default(), Output::Csv));
        assert!(tries.any(|answer| answer.is_ok()), "{sql} holds the only thread");
    }
}

#[test]
fn past_the_memory_limit_a_sort_spills_and_a_join_fails() {
    let store = Store::with(Limits { memory: 8 << 20, threads: 2, time: None, feed_time: None });
    let long = "SELECT value, repeat('x', 100) || value AS text FROM range(150000)";
    let last = format!("SELECT value FROM ({long} ORDER BY text OFFSET 149999)");
    assert_eq!(store.rows(&last), "99999");
    let join =
        format!("SELECT max(a.text || b.text) FROM ({long}) a JOIN ({long}) b USING (value)");
    let failed = store.run(&join, &Options::default(), Output::Csv);
    assert!(matches!(failed, Err(SqlError::Memory(_))), "{failed:?}");
}

#[test]
fn a_query_that_is_too_long_or_deep_is_refused() {
    let store = Store::new();
    store.refuses(&format!("SELECT '{}'", "x".repeat(300_000)), "256 KiB");
    store.refuses(&format!("SELECT 1{}", "+1".repeat(100_000)), "operators");
    store.refuses(&format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "nested");
    store.refuses(&format!("SELECT 1 FROM t{}", ",t".repeat(5000)), "tables");
    assert_eq!(store.rows(&format!("SELECT 1{}", "+3*2-5".repeat(50))), "51");
}
