//! `push`, `pull` and `--from`, with a Cullet server and with web hosts that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    IgnoresRanges,
    /// It hangs up after 100 kB of each answer.
    HangsUp,
    /// It sends the same 100 kB, whatever range it is asked for, and says that they are all.
    ReadsShort,
    NeverEnds,
}

fn answer(mut stream: TcpStream, root: &Path, habit: Habit) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = lines.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
    let Ok(file) = fs::read(root.join(&path[1..])) else {
        return stream.write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n");
    };
    let range = lines.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
    let (mut status, mut body) = ("200 OK".to_owned(), &file[..]);
    if let Some((first, last)) = range.filter(|_| habit == Habit::HangsUp) {
        status = format!("206 Part\r\ncontent-range: bytes {first}-{last}/{}", file.len());
        body = &file[first.parse().unwrap()..=last.parse().unwrap()];
    }
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n")?;
    let sent = if habit == Habit::IgnoresRanges { body } else { &body[..body.len().min(100_000)] };
    match habit {
        Habit::NeverEnds => {
            stream.write_all(b"\r\n")?;
            loop {
                stream.write_all(&[7; 1 << 16])?;
            }
        }
        Habit::ReadsShort => write!(stream, "content-length: {}\r\n\r\n", sent.len())?,
        _ => write!(stream, "content-length: {}\r\n\r\n", body.len())?,
    }
    stream.write_all(sent)
}

/// Serves `root` on loopback until the tests end, and gives its address.
fn host(root: PathBuf, habit: Habit) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        listener.incoming().for_each(|it| drop(answer(it.unwrap(), &root, habit)))
    });
    url
}

fn published() -> Sandbox {
    let owner = Sandbox::new();
    owner.create("d --key id", table(0..40_000));
    owner.report("push d site");
    owner
}

#[test]
fn a_host_that_ignores_ranges_or_hangs_up_still_serves() {
    let owner = published();
    let did = owner.cullet("whoami").ok().line();
    for habit in [Habit::IgnoresRanges, Habit::HangsUp] {
        let (reader, url) = (Sandbox::new(), host(owner.path("site"), habit));
        let row = reader.cullet(format!("get d --key 39000 --from {url} --trust {did}")).ok();
        assert_eq!((row.text(), &*row.stderr), (&*table(39_000..39_001), ""));
        assert!(reader.output(format!("export d --from {url}")) == table(0..40_000));
        assert_eq!(reader.report(format!("show d --from {url}")), owner.report("show d"));
        assert!(!reader.store().exists());
        reader.cullet(format!("pull {url} d")).ok().says(format!("pinned the owner {did}"));
        reader.cullet(format!("pull {url} d")).ok().prints("up to date");
        assert!(reader.output("export d") == table(0..40_000));
        owner.refuses(owner.cullet(format!("push d {url}"))).says("not a Cullet server");
    }
}

#[test]
fn a_short_read_and_an_endless_answer_are_caught() {
    let (owner, reader) = (published(), Sandbox::new());
    for habit in [Habit::ReadsShort, Habit::NeverEnds] {
        let url = host(owner.path("site"), habit);
        reader.cullet(format!("pull {url} d")).exits(3).says("damaged or forged");
        reader.cullet(format!("export d --from {url} -o d.csv")).exits(3);
        assert!(!reader.path("d.csv").exists());
        assert_eq!(reader.report("list"), json!([]));
    }
}

#[test]
fn a_server_takes_pushes_with_its_token_and_offers_its_own_writes() {
    let (owner, hub, reader) = (published(), Sandbox::new(), Sandbox::new());
    hub.cullet("init").ok();
    let server = hub.serve("");
    let (url, token) = (&server.url, &server.token);
    let push = || owner.cullet(format!("push d {url}")).env("CULLET_REMOTE_TOKEN", token);
    owner.refuses(owner.cullet(format!("push d {url}"))).says("CULLET_REMOTE_TOKEN");
    owner.cullet("tag d first").ok();
    let pushed = push().json();
    assert_has(&hub.report("verify d@first"), json!({"head": pushed["head"]}));
    assert_has(&push().json(), json!({"committed": false, "signed_head": pushed["signed_head"]}));
    assert_has(&reader.report(format!("pull {url} d")), json!({"head": pushed["head"]}));

    owner.cullet("writer add d").arg(hub.cullet("whoami").ok().line()).ok();
    push().ok();
    hub.feed("append d -", table(40_000..40_001));
    owner.feed("append d -", table(40_001..40_002));
    owner.refuses(push()).says("pull --rebase");
    assert_has(&owner.report(format!("pull {url} d --rebase")), json!({"rebased": 1}));
    push().ok();
    reader.cullet(format!("pull {url} d")).ok();
    for side in [&owner, &hub, &reader] {
        assert!(side.output("export d") == table(0..40_002));
        side.cullet("verify d@first").ok();
    }

    hub.cullet("remove d").ok();
    reader.cullet(format!("show d --from {url}")).exits(1).says("no dataset");
    hub.create("d", "a\n1\n");
    assert_eq!(reader.output(format!("export d --from {url}")), "a\n1\n");
    reader.cullet(format!("pull {url} d")).exits(3).says("another dataset");
}

#[test]
fn mistakes_are_named() {
    let owner = published();
    owner.refuses(owner.cullet("push e site")).says("no dataset");
    owner.refuses(owner.cullet("pull site e")).says("no dataset \"e\" at");
    owner.refuses(owner.cullet("push d ftp://localhost/x")).says("no kind of remote");
    owner.refuses(owner.cullet("export d --from site -o d.car")).says("cullet pull");
    owner.refuses(owner.cullet("get d --row 40000 --from site")).says("no row 40000");
    assert_has(&owner.report("pull site d --name copy"), json!({"created": true, "rows": 40_000}));
}

#[test]
fn an_address_is_never_taken_for_a_local_name() {
    let owner = Sandbox::new();
    owner.create("d", "a\n1\n");
    owner.write("p.csv", "a\n2\n");
    for words in [
        "push d s3:/bucket/x",
        "push d localhost:7450",
        "push d me@localhost:/var/www",
        "create e p.csv --store gs://bucket/x",
        "init --store S3://bucket/x",
        "private add d p.csv --label p --vault s3://bucket/vault",
        "fsck --salvage gs://bucket/x",
        "append d s3://bucket/p.csv",
        "import s3://bucket/d.car",
        #[cfg(feature = "parquet")]
        "export d --format parquet -o s3a://bucket/x/",
    ] {
        owner.refuses(owner.cullet(words)).says("looks like an address");
    }
    for variable in ["CULLET_NODE", "CULLET_CACHE"] {
        let run = owner.cullet("init --store s3://bucket/x").env(variable, "s3://bucket/y");
        let run = run.env("AWS_ENDPOINT_URL", "http://127.0.0.1:9").env("AWS_ACCESS_KEY_ID", "");
        owner.refuses(run.env("HOME", owner.root())).says("looks like an address").says(variable);
    }
    assert_eq!(fs::read_dir(owner.root()).unwrap().count(), 2);
    owner.cullet("push d ./12:30").ok().prints("/12:30\n");
}

#[test]
fn a_web_address_may_have_a_space_and_a_web_page_is_no_forgery() {
    let owner = Sandbox::new();
    owner.create("d", "a\n1\n");
    // This host does not undo escapes.
    owner.report("push d a%20b");
    let url = host(owner.root().to_owned(), Habit::IgnoresRanges);
    let read = || owner.cullet("export d --from").arg(format!("{url}/a b/"));
    read().ok().prints("a\n1\n");
    owner.write("a%20b/v1/published/d/head", "\n<!doctype html>");
    read().exits(1).says("a web page");
}
