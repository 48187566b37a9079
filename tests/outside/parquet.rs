//! pyarrow and DuckDB read our Parquet, and we read theirs. Needs `python3` with both, and `curl`.

use std::process::Command;

use crate::support::{Run, Sandbox};

const PYARROW_ROWS: &str = r#"i8,u64,f32,f64,price,flag,day,clock,local,oslo,lag,text,blob
-128,18446744073709551615,0.1,1e21,1.10,true,0001-01-01,08:30:00,1969-12-31T23:59:59.999999999,1970-01-01T00:00:00Z,-1000,"007, ""é""",00ff
127,0,-inf,5.0,-0.05,false,9999-12-31,23:59:59.999999,2026-03-01T12:00:00.25,2026-03-01T12:00:00.25Z,0,"",""
,,,,,,,,,,,,
"#;

fn program(sandbox: &Sandbox, name: &str) -> Run {
    let mut command = Command::new(name);
    command.current_dir(sandbox.root());
    Run::new(command)
}

fn peers(sandbox: &Sandbox, step: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/parquet/peers.py");
    program(sandbox, "python3").args([script, step]).ok();
}

/// Imports `NAME.parquet` as the dataset `NAME`, and gives its rows.
fn import(sandbox: &Sandbox, name: &str) -> String {
    sandbox.cullet(format!("create {name} {name}.parquet")).ok();
    sandbox.cullet(format!("export {name}")).ok().text().to_owned()
}

fn assert_comes_back(sandbox: &Sandbox, name: &str) {
    sandbox.write("theirs.parquet", sandbox.read(&format!("{name}.parquet")));
    sandbox.cullet(format!("export {name} -o ours.parquet")).ok();
    peers(sandbox, "compare");
}

#[test]
fn pyarrows_files_keep_their_values_and_types() {
    let sandbox = Sandbox::new();
    peers(&sandbox, "write_pyarrow");
    for name in ["none", "snappy", "gzip", "zstd", "lz4", "v2"] {
        assert_eq!(import(&sandbox, name), PYARROW_ROWS, "{name}");
    }
    assert_comes_back(&sandbox, "snappy");
    assert_eq!(import(&sandbox, "empty").lines().count(), 1);
    assert_eq!(
        import(&sandbox, "spark"),
        "at,kind\n0001-01-01T00:00:00,a\n9999-12-31T23:59:59,a\n"
    );
    sandbox.cullet("create b brotli.parquet").exits(1).says("its compression is not read");

    let mut flipped = sandbox.read("v2.parquet");
    let at = flipped.windows(3).position(|bytes| bytes == b"007").unwrap();
    let in_page = at + flipped[at + 1..].windows(3).position(|bytes| bytes == b"007").unwrap();
    flipped[in_page + 1] = b'1';
    sandbox.write("flipped.parquet", flipped);
    sandbox.cullet("create f flipped.parquet").exits(1).says("checksum");
}

#[test]
fn duckdbs_files_keep_their_values_and_types() {
    let sandbox = Sandbox::new();
    peers(&sandbox, "write_duckdb");
    let rows = import(&sandbox, "duck");
    let last =
        "4999,1249.750,row 4999,624.875,2026-03-01T10:00:00Z,f81d4fae-7dec-11d0-a765-00a0c91e6bf6";
    assert_eq!((rows.lines().count(), rows.lines().last()), (5001, Some(last)));
    assert_eq!(import(&sandbox, "duck2"), rows);
    assert_comes_back(&sandbox, "duck");
    sandbox.cullet("create n nested.parquet").exits(1).says("column \"place\": it holds lists");
}

#[test]
fn peers_read_declared_types() {
    let sandbox = Sandbox::new();
    let csv = "n,code,price,oil,ok,day,at,note\n\
               1,007,1.10,26,True,2024-02-29,2026-03-01 08:30:00,\"\"\n,8,2.25,25.56,False,,,\n";
    let types = "n=integer code=integer price=number oil=number ok=boolean day=date at=timestamp";
    let flags = types.split(' ').flat_map(|pair| ["--type", pair]);
    sandbox.cullet("create t - --format csv").args(flags).stdin(csv).ok();
    sandbox.cullet("export t -o ours.parquet").ok().says("column \"code\" is written as text");
    peers(&sandbox, "read_declared");
    let parquet = sandbox.read("ours.parquet");
    sandbox.cullet("create u - --format parquet --exact").stdin(parquet).ok();
    assert_eq!(sandbox.cullet("export u").ok().text(), csv);
}

#[test]
fn the_server_takes_and_gives_parquet() {
    const PARQUET: &str = "application/vnd.apache.parquet";
    let sandbox = Sandbox::new();
    peers(&sandbox, "write_pyarrow");
    sandbox.cullet("init").ok();
    let server = sandbox.serve("");
    let curl = |words: &str, header: &str, path: &str| {
        program(&sandbox, "curl")
            .args(["-sS", "--fail-with-body", "--noproxy", "*", "--oauth2-bearer", &server.token])
            .args(["-H", &format!("{header}: {PARQUET}")])
            .args(words.split(' '))
            .arg(format!("{}/v1/datasets/{path}", server.url))
            .ok()
    };
    curl("-X PUT --data-binary @zstd.parquet", "Content-Type", "t");
    curl("--data-binary @gzip.parquet", "Content-Type", "t/rows");
    curl("-o ours.parquet", "Accept", "t/rows?offset=3");
    sandbox.write("theirs.parquet", sandbox.read("gzip.parquet"));
    peers(&sandbox, "compare");
}
