//! What holds for every command: where the store is, streams, exit statuses and safe defaults.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Ran, Run, Sandbox, column, contents, eventually, field, table};

#[test]
fn the_store_is_the_one_named_else_the_nearest() {
    let sandbox = Sandbox::new();
    sandbox.create("outer", table(0..1));
    fs::create_dir_all(sandbox.path("a/b")).unwrap();
    let within = |folder: &str, words: &str| {
        let mut run = sandbox.cullet(words).stdin(table(0..1));
        run.command.env_remove("CULLET_STORE").current_dir(sandbox.path(folder));
        run
    };
    let names = |run: Run| column(&run.json(), "name");
    within("a/b", "create second - --format csv").ok();
    assert_eq!(names(within("a/b", "list")), ["outer", "second"]);

    within("a", "init").ok();
    within("a/b", "create inner - --format csv").ok();
    assert_eq!(names(within("a/b", "list")), ["inner"]);
    assert_eq!(names(within("", "list")), ["outer", "second"]);

    within("", "create named - --format csv --store new/store").ok();
    assert_eq!(names(within("", "list").env("CULLET_STORE", "new/store")), ["named"]);
    let both = within("", "--store a/.cullet list").env("CULLET_STORE", "new/store");
    assert_eq!(names(both), ["inner"]);
}

#[test]
fn a_command_that_fails_makes_no_store() {
    let sandbox = Sandbox::new();
    for words in ["list", "show air", "append air -", "token", "gc", "fsck", "block put"] {
        sandbox.cullet(words).exits(1).says("no store").says("cullet init");
    }
    sandbox.cullet("create air absent.csv").exits(1).says("absent.csv");
    assert!(!sandbox.store().exists());
}

#[test]
fn first_commands_that_race_share_one_store_and_one_key() {
    let sandbox = &Sandbox::new();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            scope.spawn(move || sandbox.create(name, table(0..1)));
        }
    });
    let authors = column(&sandbox.report("list"), "author");
    assert_eq!(authors, [(); 4].map(|()| authors[0].clone()));
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for words in [
        "",
        "melt",
        "create air",
        "create air a.csv --type a=decimal",
        "create air a.csv --format docx",
        "init --hash md5",
        "get air",
        "get air --row 1 --key a",
        "get air --rows 5..2",
        "append air - --follow --id a",
        "compact",
        "config air compact-after-noon",
        "block get not-a-cid",
        "prune air",
        "prune air --keep 0",
    ] {
        assert!(sandbox.cullet(words).exits(2).stdout.is_empty());
    }
    assert!(!sandbox.store().exists());
}

#[test]
fn the_server_listens_on_a_host_name() {
    let sandbox = Sandbox::new();
    sandbox.cullet("init").ok();
    let daemon = sandbox.cullet("serve --listen localhost:0").daemon();
    assert!(daemon.wait_for("listening on http://").starts_with("127.0.0.1:"));
    sandbox.cullet("serve --listen localhost").exits(2).says("HOST:PORT");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::new();
    let body = field(&sandbox.create("air", table(0..20_000)), "body");
    sandbox.create("few", table(0..1));
    let ends_quietly = |ran: Ran| assert_eq!((ran.status, &*ran.stderr), (Some(0), ""), "{ran:?}");
    for words in ["export air", "export air --format car", "get air --rows 0.. --lineage"] {
        let mut run = sandbox.cullet(words);
        let mut child = run.spawn();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        ends_quietly(Ran::new(&run.command, child.wait_with_output().unwrap()));
    }
    let block = format!("block get {body}");
    let short = ["list", "show air --json", "log air", "log air --json", "diff few air", &block];
    for words in short.into_iter().chain(["export few --format xlsx", "diff few air --json"]) {
        let mut command = sandbox.cullet(words).command;
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command.stdout(writer).output().unwrap();
        ends_quietly(Ran::new(&command, output));
    }
}

#[test]
fn a_failed_export_leaves_no_file_and_spares_an_old_one() {
    let sandbox = Sandbox::new();
    let flat = "{\"text\":\"long enough to pass any buffer\"}\n".repeat(30_000);
    sandbox.feed("create t - --format ndjson", flat + "{\"text\":[\"no cell holds this\"]}\n");
    fs::create_dir(sandbox.path("out")).unwrap();
    sandbox.write("out/old.csv", "kept");
    let before = contents(&sandbox.path("out"));
    for file in ["out/new.csv", "out/old.csv"] {
        sandbox
            .refuses(sandbox.cullet(format!("export t -o {file}")))
            .says("member \"text\" holds an array");
        assert_eq!(contents(&sandbox.path("out")), before);
    }
    sandbox.refuses(sandbox.cullet("export t -o absent/t.json")).says("absent/t.json");
}

#[test]
fn a_killed_export_leaves_its_name_whole_or_absent() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..30_000));
    let whole = sandbox.cullet("export air --format json").ok().stdout;
    fs::create_dir(sandbox.path("out")).unwrap();
    let mut child = sandbox.cullet("export air -o out/air.json").spawn();
    eventually("a file", || fs::read_dir(sandbox.path("out")).unwrap().next()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(fs::read(sandbox.path("out/air.json")).ok().is_none_or(|found| found == whole));
}

#[test]
fn export_keeps_the_link_and_the_mode_of_the_file_that_it_replaces() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..2));
    sandbox.write("private.csv", "old");
    fs::set_permissions(sandbox.path("private.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("private.csv", sandbox.path("link.csv")).unwrap();
    sandbox.report("export air -o link.csv");
    assert_eq!(sandbox.read("private.csv"), table(0..2).as_bytes());
    assert_eq!(mode(&sandbox, "private.csv"), 0o600);
}

#[test]
fn stored_text_cannot_drive_the_terminal() {
    const HOSTILE: &str = "a\x1b]0;title\x07\x1b[2J\r\u{9b}31m\x7f\u{202e}z";
    let sandbox = Sandbox::new();
    let csv = |cell: &str| format!("k,\"{HOSTILE}\"\n\"{HOSTILE}\",\"{cell}\"\n");
    let hostile = |words: &str| sandbox.cullet(words).arg(HOSTILE);
    hostile("create t - --format csv --key k -m").stdin(csv("plain")).ok();
    hostile("upsert t - -m").stdin(csv(HOSTILE)).ok();
    hostile("meta t --title").arg("--set").arg(format!("{HOSTILE}={HOSTILE}")).ok();
    let runs = ["log t", "show t", "list", "meta t", "schema t", "diff t@1 t", "history t --row 0"];
    let shown = runs.map(|words| sandbox.cullet(words).ok());
    let errors = [
        sandbox.cullet("append t -").stdin(csv("a taken key")).exits(1),
        sandbox.cullet("redact t -").stdin(csv("stale")).exits(1),
        sandbox.cullet("append t -").stdin(format!("k,\"x{HOSTILE}\"\n1,2\n")).exits(1),
        hostile("show").exits(1),
        hostile("append t").exits(1),
        hostile("get t --row").exits(2),
    ];
    for ran in shown.iter().chain(&errors) {
        let all = ran.text().to_owned() + &ran.stderr;
        let drives = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(all.contains("31m") && !all.contains(drives), "{all:?} from {ran:?}");
    }
    assert_eq!(sandbox.report("meta t")["title"], HOSTILE);
    assert_eq!(sandbox.output("export t"), csv(HOSTILE));
}

fn mode(sandbox: &Sandbox, file: &str) -> u32 {
    fs::metadata(sandbox.path(file)).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_key_and_the_token_are_private_to_their_owner() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    assert_ne!(sandbox.report("init")["did"], other.report("init")["did"]);
    let token = sandbox.cullet("token").ok().line();
    assert_eq!((token.len(), sandbox.report("token")), (64, json!({"token": token})));
    assert_ne!(other.cullet("token").ok().line(), token);
    assert_eq!(
        [".cullet/signing-key", ".cullet/token"].map(|file| mode(&sandbox, file)),
        [0o600; 2]
    );
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    let format = String::from_utf8(sandbox.read(".cullet/format")).unwrap();
    sandbox.write(".cullet/format", format.replace("cullet store 1\n", "cullet store 2\n"));
    let before = contents(&sandbox.store());
    for words in
        ["list", "export air", "append air -", "create b - --format csv", "token", "gc", "fsck"]
    {
        sandbox.cullet(words).stdin(table(1..2)).exits(1).says("format 2").says("newer");
    }
    sandbox.cullet("init").exits(1);
    assert!(contents(&sandbox.store()) == before);
}
