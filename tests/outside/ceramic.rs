//! Ceramic's own npm clients against the server, and its published events through the command
//! line. Needs the `node` and the packages that `.ci/run tools` installs.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, assert_has, data, field, read};

/// The packages' programs are on the PATH, in a folder among them.
fn node_modules() -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let folders = env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let mut found = folders.filter(|folder| folder.join("@ceramic-sdk").is_dir());
    found.next().expect("the npm packages are missing; `.ci/run tools` gives their PATH")
}

fn run_clients(flags: &str, gives_token: bool) {
    let sandbox = Sandbox::new();
    sandbox.cullet("init").ok();
    sandbox.write("clients.mts", include_str!("ceramic/clients.ts"));
    std::os::unix::fs::symlink(node_modules(), sandbox.path("node_modules")).unwrap();
    let server = sandbox.serve(&format!("--flight 127.0.0.1:0 --feed-time 60s {flags}"));
    let port = server.daemon.wait_for("Flight SQL on grpc://127.0.0.1:");

    let mut node = Command::new("node");
    node.current_dir(sandbox.root()).args(["clients.mts", &server.url, &port]);
    let token = if gives_token { &*server.token } else { "" };
    let ran = Run::new(node).env("CULLET_TOKEN", token).ok();
    // The Flight client logs to standard output too.
    let stream = ran.text().lines().last().unwrap();
    let expected = json!({"height": 8, "content": {"title": "first", "stars": 8}});
    assert_has(&sandbox.report(format!("stream show {stream}")), expected);
    sandbox.cullet("verify stream_states --recursive").ok();
}

#[test]
fn the_npm_clients_write_read_and_query_with_the_token() {
    run_clients("--behind-proxy", true);
}

#[test]
fn the_npm_clients_need_no_token_where_events_are_open() {
    run_clients("--open-events", false);
}

#[test]
fn a_folder_of_the_clients_events_gives_the_expected_streams() {
    let sandbox = Sandbox::new();
    let import = sandbox.cullet("events import --json").arg(data("ceramic/client")).exits(1);
    import.says("06-secp256k1-data-other-signer.car").says("refused 1 event;");
    let expected: Value = serde_json::from_slice(&read(data("ceramic/expected.json"))).unwrap();
    let streams = expected["streams"].as_array().unwrap();
    assert!(streams.len() >= 10);
    for stream in streams {
        let shown = sandbox.report(format!("stream show {}", field(stream, "stream_id")));
        assert_has(
            &shown,
            json!({"event_cid": stream["canonical_tip"], "height": stream["event_height"]}),
        );
        assert_has(&shown, stream["state"].clone());
        assert_eq!(
            shown["branches"].as_array().map(Vec::len),
            stream["tips"].as_array().map(Vec::len)
        );
    }
}
