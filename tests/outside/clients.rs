//! ADBC, pandas and DuckDB read from the server, and DuckDB checks our SQL. Needs `python3` with
//! those three and pyarrow.

use std::process::Command;

use crate::support::{Run, Sandbox, Server, data, read};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn python(sandbox: &Sandbox) -> Run {
    let mut command = Command::new("python3");
    command.current_dir(sandbox.root()).env("NO_PROXY", "*").env("no_proxy", "*");
    Run::new(command)
}

fn script(sandbox: &Sandbox, name: &str) -> Run {
    python(sandbox).arg(format!("{PROJECT}/tests/outside/clients/{name}.py"))
}

/// A store with `air` as the README makes it, some of whose rows are pending.
fn air() -> Sandbox {
    let sandbox = Sandbox::new();
    let create = sandbox.cullet("create air --key date,station --type pm25=number");
    create.arg(format!("{PROJECT}/examples/air.csv")).ok();
    sandbox.cullet("append air").arg(format!("{PROJECT}/examples/air-new.csv")).ok();
    sandbox
}

/// Runs the Python under `heading` in the manual, with only the ports changed, and then `checks`.
fn run_snippet(heading: &str, flags: &str, checks: &str) {
    let manual = String::from_utf8(read(format!("{PROJECT}/docs/flight.md"))).unwrap();
    let (_, section) = manual.split_once(&format!("\n## {heading}\n")).unwrap();
    let snippet = section.split("```").nth(1).unwrap().strip_prefix("python\n").unwrap();

    let sandbox = air();
    sandbox.cullet("export air -o air.csv").ok();
    let Server { address, token, daemon, .. } =
        &sandbox.serve(&format!("--flight 127.0.0.1:0 {flags}"));
    let flight = daemon.wait_for("Flight SQL on grpc://");
    let snippet = snippet.replace("127.0.0.1:7450", address).replace("127.0.0.1:7451", &flight);
    let rows = "import csv\nrows = list(csv.DictReader(open('air.csv', newline='')))";
    let program = format!("{snippet}\n{rows}\nassert len(rows) > 300\n{checks}");
    python(&sandbox).env("CULLET_TOKEN", token).arg("-").stdin(program).ok();
}

#[test]
fn adbc_reads_as_the_manual_says() {
    let checks = "
expected = [(r['date'], r['station'], float(r['pm25'])) for r in rows if float(r['pm25'] or 0) > 20]
found = [(str(r['date']), r['station'], float(r['pm25'])) for r in polluted.to_pylist()]
assert found == expected and 0 < len(found) < len(rows), found";
    run_snippet("ADBC", "--behind-proxy", checks);
}

#[test]
fn pandas_reads_as_the_manual_says() {
    let checks = "
assert list(air.columns) == list(rows[0])
assert list(air.station) == [r['station'] for r in rows] and '007' in set(air.station)
assert list(air.note.fillna('')) == [r['note'] for r in rows]
assert list(air.pm25.fillna(-1)) == [float(r['pm25'] or -1) for r in rows]";
    run_snippet("pandas", "", checks);
}

#[test]
fn duckdb_reads_as_the_manual_says() {
    let checks = "
import math, statistics
assert [station for station, _ in means] == sorted({r['station'] for r in rows})
for station, mean in means:
    values = [float(r['pm25']) for r in rows if r['station'] == station and r['pm25']]
    assert math.isclose(mean, statistics.fmean(values)), station";
    run_snippet("DuckDB", "", checks);
}

#[test]
fn adbc_finds_tables_binds_values_and_is_refused_writes_over_tls() {
    let sandbox = air();
    crate::server::make_certificate(&sandbox);
    let flags = "--flight 127.0.0.1:0 --public --tls-cert cert.pem --tls-key key.pem";
    let daemon = sandbox.cullet(format!("serve --listen 127.0.0.1:0 {flags}")).daemon();
    let (url, token) = (daemon.wait_for("Flight SQL on "), sandbox.cullet("token").ok().line());
    script(&sandbox, "adbc").arg(url).env("CULLET_TOKEN", token).ok();
}

#[test]
fn answers_on_published_data_equal_duckdbs() {
    let (sandbox, real) = (Sandbox::new(), data("real"));
    let write = |words: &str, file: &str| sandbox.cullet(words).arg(real.join(file));
    write("create oil --key Date", "wti-daily/2025-10-17.csv").ok();
    write("snapshot oil", "wti-daily/2025-10-30.csv").ok();
    write("upsert oil", "wti-daily/2025-11-06.csv").ok();
    write("create co2 --key Year", "co2-annmean-gl/2025-12-01.csv").ok();
    write("upsert co2", "co2-annmean-gl/2026-08-01.csv").ok();
    let columns = "--columns=Date,Decimal Date,Average,Deseasonalized,Days,Spread,Error";
    write("create monthly", "co2-mm-mlo/2026-04-01.csv").arg(columns).ok();
    write("create quakes --pointer /features", "earthquakes.json").ok();
    for name in ["oil", "co2"] {
        assert_eq!(sandbox.report(format!("show {name}"))["fragments"], 1);
    }
    let server = sandbox.serve("");
    let ran = script(&sandbox, "answers").arg(&server.url).arg(real).ok();
    assert!(ran.line().parse::<usize>().unwrap() >= 30, "{ran:?}");
}
