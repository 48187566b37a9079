//! Stock Kubo as a client of our server: its command line on our RPC, and its node on our gateway.

use crate::support::{Kubo, Run, Sandbox, Server, table};

struct Pair {
    server: Server,
    kubo: Kubo,
    sandbox: Sandbox,
}

impl Pair {
    fn new() -> Pair {
        let sandbox = Sandbox::new();
        sandbox.cullet("init").ok();
        Pair { server: sandbox.serve(""), kubo: Kubo::new(), sandbox }
    }

    fn without_token(&self, words: impl AsRef<str>) -> Run {
        let address = self.server.address.replace(':', "/tcp/");
        self.kubo.ipfs(format!("--api /ip4/{address} {}", words.as_ref()))
    }

    /// Kubo's command line, talking to our server.
    fn ours(&self, words: impl AsRef<str>) -> Run {
        self.without_token(format!("--api-auth bearer:{} {}", self.server.token, words.as_ref()))
    }

    /// Runs a command on our server and on Kubo's own repository, and gives their common output.
    #[track_caller]
    fn both(&self, words: impl AsRef<str>, input: impl AsRef<[u8]>) -> String {
        let ours = self.ours(&words).stdin(&input).ok();
        let theirs = self.kubo.offline(&words).stdin(&input).ok();
        assert!(ours.stdout == theirs.stdout, "{ours:?}\n{theirs:?}");
        String::from_utf8_lossy(&ours.stdout).trim_end().to_owned()
    }
}

#[test]
fn block_dag_and_pin_commands_answer_as_kubo_does() {
    let pair = Pair::new();
    pair.without_token("block put").stdin("hello").exits(1).says("token");
    let leaf = pair.both("block put", "hello");
    pair.both("block put --mhtype blake3 --cid-codec dag-cbor", [0xa0]);
    assert_eq!(pair.both(format!("block get {leaf}"), ""), "hello");
    pair.both(format!("block stat {leaf}"), "");
    pair.without_token(format!("block get {leaf}")).ok();

    let value =
        format!(r#"{{"list": [1, -2.5, {{"/": "{leaf}"}}], "b": {{"/": {{"bytes": "AQI"}}}}}}"#);
    let root = pair.both("dag put", &value);
    pair.both("dag put --store-codec dag-json", &value);
    for read in ["dag get", "dag get --output-codec dag-cbor", "dag export --progress=false"] {
        pair.both(format!("{read} {root}"), "");
    }
    assert_eq!(pair.both(format!("dag get {root}/list/1"), ""), "-2.5");
    assert_eq!(pair.both(format!("cat /ipfs/{root}/list/2"), ""), "hello");

    pair.both(format!("pin add {root}"), "");
    assert_eq!(pair.ours("pin ls").ok().line(), format!("{root} recursive"));
    pair.both(format!("pin ls --stream {root}"), "");
    pair.ours(format!("block rm {root}")).exits(1).says("pinned: recursive");
    pair.both(format!("pin rm {root}"), "");
    pair.ours(format!("pin rm {root}")).exits(1).says("not pinned");
    let absent = "bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4";
    pair.ours(format!("block get {absent}")).exits(1).says(format!("could not find {absent}"));
    pair.ours("id").ok().prints("12D3Koo");
    pair.ours("swarm peers").exits(1);
}

#[test]
fn add_gives_the_cids_that_kubo_gives() {
    let (pair, text) = (Pair::new(), table(0..30_000));
    let cases = [
        ("", text.len()),
        ("", 0),
        ("", 11),
        ("--cid-version 1", 0),
        ("--cid-version 1", text.len()),
        ("--cid-version 1 --raw-leaves=false --chunker size-1000", 174_000),
        ("--raw-leaves --chunker size-1000", 174_001),
        ("--hash blake3 --chunker size-100000", text.len()),
        ("--only-hash --cid-version 1 --chunker size-1", 174 * 174 + 1),
    ];
    for (options, length) in cases {
        pair.both(format!("add --quieter {options}"), &text[..length]);
    }
    pair.sandbox.write("a b+c.csv", &text);
    let named = pair.ours("add").arg(pair.sandbox.path("a b+c.csv")).ok().line();
    let cid = named.strip_suffix(" a b+c.csv").unwrap().strip_prefix("added ").unwrap();
    assert_eq!(
        pair.both(format!("cat --offset 262140 --length 9 {cid}"), ""),
        text[262_140..][..9].trim_end()
    );
    pair.ours(format!("pin ls {cid}")).ok();

    for refused in ["--trickle", "--wrap-with-directory", "--chunker rabin"] {
        pair.ours(format!("add {refused}")).stdin("x").exits(1).says("supported");
    }
    std::fs::create_dir(pair.sandbox.path("folder")).unwrap();
    pair.ours("add --recursive").arg(pair.sandbox.path("folder")).exits(1).says("not supported");
}

#[test]
fn a_directory_that_kubo_added_is_imported_and_read_back() {
    let (pair, text) = (Pair::new(), table(0..30_000));
    pair.sandbox.write("rows.csv", &text);
    let root = pair
        .kubo
        .offline("add --quieter --wrap-with-directory --trickle --chunker rabin-512-1024-2048");
    let root = root.arg(pair.sandbox.path("rows.csv")).ok().line();
    let archive = pair.kubo.offline(format!("dag export {root}")).ok().stdout;
    pair.ours("dag import").stdin(&archive[..archive.len() - 1]).exits(1).says("cut short");
    pair.both("dag import --stats", &archive);
    assert!(pair.ours(format!("cat {root}/rows.csv")).ok().stdout == text.as_bytes());
    assert!(pair.ours(format!("dag export {root}")).ok().stdout == archive);
}

#[test]
fn a_kubo_node_pins_a_dataset_from_us() {
    let Pair { server, kubo, sandbox } = &Pair::new();
    sandbox.write("a.csv", table(0..20_000));
    let version = sandbox.cullet("create a a.csv").json()["version"].take();
    let version = version.as_str().unwrap();
    // Our server is its only router, and loopback the only host that it may fetch from.
    for (key, value) in [
        ("Routing.Type", "\"delegated\"".to_owned()),
        ("Routing.DelegatedRouters", format!("[\"{}\"]", server.url)),
        ("HTTPRetrieval.Enabled", "true".to_owned()),
        ("HTTPRetrieval.Allowlist", "[\"127.0.0.1\"]".to_owned()),
    ] {
        kubo.ipfs(format!("config --json {key} {value}")).ok();
    }
    let daemon = kubo.ipfs("daemon").daemon();
    daemon.wait_for("Daemon is ready");
    kubo.ipfs(format!("--timeout 60s pin add {version}")).ok();
    let body = kubo.offline(format!("cat /ipfs/{version}/body")).ok();
    assert!(body.text() == table(0..20_000));
}
