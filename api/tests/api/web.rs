//! The web page: who may see it, and how much it shows. `tests/outside` has it in a browser.

use cullet_fragments::rows::Input;
use cullet_fragments::{CreateOptions, WriteOptions};
use cullet_pipeline::Pipeline;
use cullet_pipeline::build::{Signer, list_model};
use serde_json::json;

use crate::support::{RIVERS, Reply, Site, TOKEN};

const READS: [&str; 7] = [
    "GET /",
    "GET /ui/streams",
    "GET /ui/datasets/rivers",
    "GET /ui/datasets/rivers/rows",
    "GET /ui/datasets/rivers/row?row=1",
    "GET /ui/datasets/rivers/log",
    "GET /ui/datasets/rivers/diff",
];
const COSTLY: [&str; 2] = ["POST /ui/datasets/rivers/verify", "POST /ui/sql"];

/// Gives where the browser is sent, and its cookie.
fn sign_in(site: &Site, then: &str) -> (String, String) {
    let client = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().new_agent();
    let request = client.post(site.server.url() + "/ui/sign-in");
    let reply = request.send_form([("token", TOKEN), ("then", then)]).unwrap();
    let header = |name: &str| reply.headers()[name].to_str().unwrap();
    let (cookie, attributes) = header("set-cookie").split_once(';').unwrap();
    assert_eq!(attributes, " Path=/; HttpOnly; SameSite=Strict");
    (header("location").to_owned(), cookie.to_owned())
}

fn times(reply: &Reply, words: &str) -> usize {
    reply.text().matches(words).count()
}

fn write(site: &Site, name: &str, key: &str, first: &str, changes: impl Iterator<Item = String>) {
    let options = CreateOptions { key: vec![key.to_owned()], ..CreateOptions::default() };
    site.repository.create(name, Input::bytes("a.csv", first.as_bytes()), &options).unwrap();
    for change in changes {
        let input = Input::bytes("a.csv", change.as_bytes());
        site.repository.upsert(name, input, &WriteOptions::default()).unwrap();
    }
}

#[test]
fn a_session_opens_the_pages_and_no_write_until_it_is_ended() {
    let site = Site::with(|config| config.behind_proxy = true);
    site.create("rivers", RIVERS);
    let (then, cookie) = sign_in(&site, "/ui/sql?query=1");
    assert_eq!(then, "/ui/sql?query=1");
    let signed_in = |line: &str| site.stranger(line).header("cookie", &cookie).call();
    for line in READS.into_iter().chain(COSTLY) {
        site.stranger(line).call().is(401).says("type=\"password\"");
        site.stranger(line).header("cookie", &cookie[..cookie.len() - 1]).call().is(401);
        assert_ne!(signed_in(line).says("Sign out").status, 401);
    }
    signed_in("GET /v1/datasets/rivers/proof?row=0").is(200);
    for line in ["POST /v1/datasets/rivers/compact", "POST /v1/sql", "GET /metrics"] {
        signed_in(line).is(401);
    }
    signed_in("POST /ui/sign-out");
    signed_in("GET /").is(401);

    site.stranger("POST /ui/sign-in").send(format!("token={TOKEN}x")).is(401);
    for elsewhere in ["//data.example/ui/", "https://data.example", "/ui/\r\nx: y"] {
        assert_eq!(sign_in(&site, elsewhere).0, "/");
    }
}

#[test]
fn a_public_server_shows_its_pages_and_runs_nothing_costly() {
    let site = Site::with(|config| config.public = true);
    site.create("rivers", RIVERS);
    for line in READS {
        let page = site.stranger(line).call().is(200);
        assert!(page.header("content-security-policy").starts_with("default-src 'none'; style"));
    }
    COSTLY.into_iter().for_each(|line| drop(site.stranger(line).call().is(401)));
    site.owner(COSTLY[0]).call().is(200).says(">verified<");
}

#[test]
fn another_site_can_only_link_to_a_page() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let api = ["POST /v1/sql", "GET /v1/datasets/rivers/verify", "GET /v1/datasets/rivers/rows"];
    let foreign = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://127.0.0.1"),
        ("origin", "null"),
    ];
    for (name, value) in foreign {
        let from = |line: &str, into: &str| {
            site.stranger(line).header(name, value).header("sec-fetch-dest", into).call()
        };
        for line in COSTLY.into_iter().chain(api).chain(["POST /ui/sign-in", "POST /ui/sign-out"]) {
            from(line, "document").is(403).says("another site");
        }
        for line in READS {
            from(line, "document").is(200);
            from(line, "image").is(403);
        }
        site.owner(api[1]).header(name, value).call().is(200);
    }
    site.stranger(COSTLY[0]).header("origin", &site.server.url()).call().is(200);
    site.stranger("GET /").header("host", "localhost.example").call().is(403);
}

#[test]
fn wide_rows_and_large_cells_make_small_pages_from_which_the_rest_can_be_reached() {
    let site = Site::new();
    let row = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..500).map(cell)).join(",") + "\n";
    let header = row(&|at| format!("c{at}"));
    let rows: String = (0..60).map(|id| row(&|at| format!("r{id}c{at}"))).collect();
    write(&site, "wide", "c0", &(header + &rows), std::iter::empty());
    let page = site.get("/ui/datasets/wide/rows").says("offset=0&amp;column=40");
    assert_eq!(times(&page, "<td"), 50 * 40);
    let page = site.get("/ui/datasets/wide/rows?offset=50&column=480").says("r59c499");
    assert_eq!(times(&page, "<td"), 10 * 20);
    site.get("/ui/datasets/wide/row?key=r7c0&column=400").says("r7c499");
    site.get(format!("/ui/datasets/wide/rows?column={}", u64::MAX));

    let long = |id: u32, end: &str| format!("{id},{}{end}\n", "é".repeat(1 << 19));
    let rows: String = (0..10).map(|id| long(id, "old")).collect();
    let change = format!("id,text\n{}", long(3, "new"));
    write(&site, "long", "id", &format!("id,text\n{rows}"), [change].into_iter());
    for (page, words) in [("rows", "0 to 7 of 10"), ("row?row=3", "1.0 MB"), ("diff", "éénew<")] {
        assert!(site.get(format!("/ui/datasets/long/{page}")).says(words).body.len() < 20_000);
    }
}

#[test]
fn a_long_history_is_abridged_and_paged() {
    let site = Site::new();
    write(&site, "d", "k", "k,v\na,0\n", (1..=60).map(|n| format!("k,v\na,{n}\n")));
    let version = site.repository.compact("d").unwrap().status.head;
    let graph = site.get("/ui/datasets/d/log").says("56 earlier fragments");
    assert_eq!((times(&graph, "<strong>Version"), times(&graph, "<strong>Fragment")), (2, 4));
    assert_eq!(times(&site.get("/ui/datasets/d/log?all").says("Older"), "<strong>"), 50);
    let row = site.get("/ui/datasets/d/row?key=a").says("Earlier changes");
    assert_eq!(times(&row, "<ins>"), 20);
    site.get(format!("/ui/datasets/{version}/diff?from=d@1")).says("<del><bdi>0</bdi></del>");
}

#[test]
fn every_kind_of_dataset_has_its_pages_and_every_mistake_its_words() {
    let site = Site::new();
    site.get("/").says("cullet create");
    let files = [
        ("a.ndjson", "{\"a\":1}\n{\"b\":[true],\"a\":\"\"}\n7\n"),
        ("b.bin", "\0\x01"),
        ("c.csv", "x\n"),
    ];
    for (name, text) in files {
        let input = Input::bytes(name, text.as_bytes());
        site.repository.create(name, input, &CreateOptions::default()).unwrap();
        for page in ["", "/log", "/diff", "/verify"] {
            site.get(format!("/ui/datasets/{name}{page}"));
        }
    }
    site.get("/ui/datasets/a.ndjson/rows").says("[true]").says(">empty<");
    site.get("/ui/datasets/c.csv/rows").says("0 rows");
    assert_eq!(times(&site.get("/?after=a.ndjson"), "<h2>"), 2);
    for (path, status, words) in [
        ("datasets/b.bin/rows", 400, "bytes"),
        ("datasets/a.ndjson/rows?offset=3", 404, "the rows are 0 to 2"),
        ("datasets/a.ndjson/rows?offset=%3Cb%3E", 400, "offset"),
        ("datasets/a.ndjson/diff?from=%3Cb%3E", 404, "&lt;b&gt;"),
        ("nothing", 404, "no such page"),
    ] {
        let reply = site.stranger(format!("GET /ui/{path}")).call().is(status).says(words);
        assert!(reply.text().starts_with("<!DOCTYPE html>") && !reply.text().contains("<b>"));
    }
    let stranger = cullet_fragments::Repository::open_or_init(&site.folder.path().join("other"));
    let trust = format!("trust={}&since=", stranger.unwrap().did().unwrap());
    site.stranger("POST /ui/datasets/c.csv/verify").send(trust).is(409).says("role=\"alert\"");
}

#[cfg(feature = "sql")]
#[test]
fn the_sql_box_shows_the_start_of_a_result_and_stops_the_query() {
    let site = Site::new();
    let run = |query: &str| site.stranger("POST /ui/sql").send(format!("query={query}"));
    let endless = run("SELECT * FROM range(1000000000000000)").is(200).says("The first 200 rows");
    assert_eq!(times(&endless, "<td"), 200);
    run("SELECT * FROM range(200)").is(200).says(">200 rows<");
    run("SELECT NULL AS a").is(200).says(">null<");
    run("SELECT * FROM absent").is(404).says("\nSELECT * FROM absent</textarea>");
    assert_eq!(times(&site.get("/ui/sql?query=SELECT+1"), "<td"), 0);
}

#[test]
fn a_stream_shows_its_branches_and_a_page_never_replays_copied_tables() {
    let site = Site::new();
    site.get("/ui/streams").says("There are none");
    let (pipeline, author) = (Pipeline::new(site.repository.clone()), Signer::ed25519([1; 32]));
    let properties = json!({"text": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
    let model = author.model(&list_model("note", schema));
    let note = author.init(model.stream, b"a", &json!({"text": "first"}));
    let edit =
        |value| author.data(&note, &json!([{"op": "replace", "path": "/text", "value": value}]));
    for event in [&model, &note, &edit(json!("<b>one")), &edit(json!("<b>two")), &edit(json!(3))] {
        pipeline.submit(event.car.clone()).unwrap();
    }
    let address = format!("/ui/streams?id={}", note.stream);
    site.get("/ui/streams").says(&address).says("A model");
    let page = site.get(&address).says("2 tips").says("&lt;b&gt;");
    let counts =
        [">canonical<", ">branch<", ">invalid<", ">tip<", "<b>"].map(|it| times(&page, it));
    assert_eq!(counts, [2, 1, 1, 2, 0]);
    site.stranger("GET /ui/streams?id=k2t6").call().is(400);

    let copy = Site::new();
    for name in site.repository.names().unwrap() {
        let mut archive = Vec::new();
        site.repository.state(&name).unwrap().export_car(true, &mut archive).unwrap();
        copy.repository.restore(&name, &archive[..]).unwrap();
    }
    copy.stranger(format!("GET {address}")).call().is(409).says("events rebuild");
}
