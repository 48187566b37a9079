//! SQL over HTTP.

use std::io::Write;
use std::time::Duration;

use crate::support::{RIVERS, Site, eventually};

const ENDLESS: &str = "SELECT sum(value % 2) FROM range(1000000000000)";

#[test]
fn the_format_is_the_one_named_else_accepted_else_csv() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let ask = |path: &str, accept| {
        let request = site.stranger(format!("POST {path}")).header("accept", accept);
        request.send("SELECT name, km FROM rivers WHERE km < 1000").is(200)
    };
    let csv = ask("/v1/sql", "*/*");
    assert_eq!(
        (csv.text(), csv.header("content-type")),
        ("name,km\nPo,652\n", "text/csv; charset=utf-8")
    );
    assert_eq!(ask("/v1/sql", "application/x-ndjson").text(), "{\"name\":\"Po\",\"km\":652}\n");
    assert!(ask("/v1/sql", "application/vnd.apache.arrow.stream").body.starts_with(&[0xff; 4]));
    assert!(ask("/v1/sql?format=parquet", "text/csv").body.ends_with(b"PAR1"));
}

#[test]
fn a_failure_has_a_status_or_breaks_the_stream() {
    let site = Site::with(|config| config.limits.sql_time = Duration::from_secs(3));
    let ask = |sql: &str| site.stranger("POST /v1/sql").send(sql);
    ask("SELECT FROM WHERE").is(400).says("not valid SQL");
    ask("DROP TABLE rivers").is(400).says("only reads");
    ask("SELECT * FROM lakes").is(404).says("lakes");
    ask(&" ".repeat(300_000)).is(413);
    ask(ENDLESS).is(422).says("time limit");
    site.stranger("POST /v1/sql?format=xlsx").send("SELECT 1").is(400).says("parquet");
    let late = ask("SELECT repeat('x', 20), 1 / (value - 20000) FROM range(20001)");
    assert_eq!((late.status, late.is_whole), (200, false));
}

#[test]
fn a_query_ends_when_its_client_leaves() {
    let site = Site::with(|config| {
        config.limits.queries = 1;
        config.limits.queue_time = Duration::from_millis(500);
        config.limits.sql_time = Duration::from_secs(3600);
    });
    let mut client =
        site.open("POST /v1/sql HTTP/1.1", &format!("content-length: {}\r\n", ENDLESS.len()));
    client.write_all(ENDLESS.as_bytes()).unwrap();
    let status = || site.stranger("POST /v1/sql").send("SELECT 1").status;
    eventually("the query to take the only place", || status() == 503);
    drop(client);
    eventually("the place to be free", || status() == 200);
}
