//! Programs that share no code with Cullet check its proofs and carry its archives.

use std::process::Command;

use serde_json::Value;

use crate::support::{READINGS_HEADER, Run, Sandbox, files_in, readings, table};

fn python(sandbox: &Sandbox, script: &str) -> Run {
    let mut command = Command::new("python3");
    command.current_dir(sandbox.root()).arg("-B");
    command.arg(format!("{}/tests/proofs/{script}", env!("CARGO_MANIFEST_DIR")));
    Run::new(command)
}

/// Proves `question`, and gives the row that both checkers find, in its stored spelling.
#[track_caller]
fn agreed(sandbox: &Sandbox, question: &str) -> Value {
    let did = sandbox.cullet("whoami").ok().line();
    sandbox.cullet(format!("prove a {question} -o proof.car")).ok();
    let ours = sandbox.cullet(format!("verify --file proof.car --trust {did}")).json();
    let mut theirs = python(sandbox, "check.py").args(["proof.car", &did]).ok().json();
    assert_eq!([&theirs["position"], &theirs["signers"]], [&ours["position"], &ours["signers"]]);
    theirs["row"].take()
}

#[test]
fn the_python_checker_accepts_our_proofs() {
    let sandbox = Sandbox::new();
    let write = |command: &str, rows: &str| {
        sandbox.cullet(format!("{command} a -")).stdin(format!("{READINGS_HEADER}{rows}")).ok();
    };
    let long = format!("long,\"{}\",1\n", "a,\n".repeat(80_000));
    sandbox.write("a.csv", table(0..90_000) + &long);
    sandbox.cullet("create a a.csv --key id").ok();
    write("snapshot", &(readings(60_000..90_000) + &long + &readings(5..60_000)));
    write("append", &readings(100_000..100_002));
    assert_eq!(agreed(&sandbox, "--row 1"), readings(60_001..60_002));
    assert_eq!(agreed(&sandbox, "--key long"), long);

    write("append", &readings(200_000..202_000));
    write("redact", &(readings(60_000..61_000) + &readings(100_000..100_001)));
    write("upsert", "7,changed,1\nnew,é,2\n");
    for _ in ["pending", "compacted"] {
        assert_eq!(agreed(&sandbox, "--row 0"), readings(61_000..61_001));
        assert_eq!(agreed(&sandbox, "--key 7"), "7,changed,1\n");
        assert_eq!(agreed(&sandbox, "--key new"), "new,é,2\n");
        for id in [50_000, 100_001, 201_000] {
            assert_eq!(agreed(&sandbox, &format!("--key {id}")), readings(id..id + 1));
        }
        for absent in [2, 60_500, 100_000, 999_999_999] {
            assert_eq!(agreed(&sandbox, &format!("--key {absent}")), Value::Null);
        }
        sandbox.cullet("compact a").ok();
    }
}

#[test]
fn the_python_checker_reads_json_rows_and_sha256() {
    let sandbox = Sandbox::new();
    sandbox.cullet("init --hash sha2-256").ok();
    sandbox.write("a.jsonl", "{\"k\":1.10,\"t\":true}\n{\"k\":\"x\",\"t\":false}\n");
    sandbox.cullet("create a a.jsonl --key k,t").ok();
    assert_eq!(agreed(&sandbox, "--key 1.10 true"), "{\"k\":1.10,\"t\":true}\n");
    assert_eq!(agreed(&sandbox, "--key 1.1 true"), Value::Null);
}

#[test]
fn both_checkers_refuse_forged_proofs() {
    let (sandbox, writer) = (Sandbox::new(), Sandbox::new());
    writer.cullet("init").ok();
    let did = writer.cullet("whoami").ok().line();
    sandbox.write("a.csv", table(0..2000));
    sandbox.write("b.csv", table(5000..5001));
    for command in [
        "create a a.csv --key id",
        &format!("writer add a {did}"),
        &format!("writer remove a {did}"),
        "prove a --row 5 -o row.car",
        "prove a --key 5000 -o absent.car",
        "append a b.csv",
        "prove a --key 5000 -o added.car",
    ] {
        sandbox.cullet(command).ok();
    }
    std::fs::create_dir(sandbox.path("forged")).unwrap();
    let forge = python(&sandbox, "forge.py").args(["row.car", "absent.car", "added.car"]);
    forge.arg(writer.store().join("signing-key")).arg("forged").ok();

    let files = files_in(&sandbox.path("forged"));
    assert_eq!(files.len(), 11);
    for file in files {
        let status = if file.ends_with("true") { 0 } else { 3 };
        sandbox.cullet("verify --file").arg(&file).exits(status);
        python(&sandbox, "check.py").arg(&file).exits(status);
    }
    sandbox.cullet(format!("verify --file added.car --trust {did}")).exits(3);
    python(&sandbox, "check.py").args(["added.car", &did]).exits(3);
}

#[test]
fn kubo_pins_a_signed_head_and_its_own_export_verifies() {
    let (sandbox, kubo) = (Sandbox::new(), crate::support::Kubo::new());
    for (name, ids) in [("a.csv", 0..3000), ("b.csv", 3000..6000), ("c.csv", 6000..6001)] {
        sandbox.write(name, table(ids));
    }
    sandbox.write("secret.csv", "name\nAda\n");
    for command in [
        "create a a.csv --key id",
        "meta a --title Readings",
        "append a b.csv",
        "append a c.csv",
        "private add a secret.csv --label names",
    ] {
        sandbox.cullet(command).ok();
    }
    let exported = sandbox.cullet("export a --history -o a.car").json();
    let head = exported["signed_head"].as_str().unwrap();
    kubo.offline("dag import --pin-roots=false").stdin(sandbox.read("a.car")).ok();
    kubo.offline(format!("pin add {head}")).ok();
    kubo.offline("repo gc").ok();

    let (stranger, did) = (Sandbox::new(), sandbox.cullet("whoami").ok().line());
    stranger.write("kubo.car", kubo.offline(format!("dag export {head}")).ok().stdout);
    let report = stranger.cullet(format!("verify --file kubo.car --trust {did}")).json();
    let counts = ["versions", "changes", "indexes", "private", "rows"].map(|name| &report[name]);
    assert_eq!(counts, [2, 2, 2, 1, 6001]);
    assert_eq!([&report["signed_head"], &report["history"]], [head, "whole"]);
    assert!(!stranger.store().exists());
}
