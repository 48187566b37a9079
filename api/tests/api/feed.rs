//! The change feed.

use std::net::TcpStream;
use std::time::Duration;

use cullet_fragments::WriteOptions;
use cullet_fragments::rows::Input;
use serde_json::Value;

use crate::support::{RIVERS, Site, read_until};

/// HTTP/1.0 spares the test from reading chunks.
pub fn subscribe(site: &Site, reference: &str, headers: &str) -> TcpStream {
    let mut feed = site.open(&format!("GET /v1/datasets/{reference}/events HTTP/1.0"), headers);
    assert!(read_until(&mut feed, "\r\n\r\n").contains("text/event-stream"));
    feed
}

/// The next event's id and commit.
pub fn next_event(feed: &mut TcpStream) -> (String, Value) {
    loop {
        if let Some((id, data)) = read_until(feed, "\n\n").split_once("\ndata: ") {
            return (id["id: ".len()..].to_owned(), serde_json::from_str(data).unwrap());
        }
    }
}

#[test]
fn a_feed_shows_every_writer_and_resumes_where_it_stopped() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let mut feed = subscribe(&site, "rivers", "");
    let first =
        site.owner("POST /v1/datasets/rivers/rows?message=a%0A%0Adata:").send("name,km\nAar,295\n");
    let (id, commit) = next_event(&mut feed);
    assert_eq!(
        (&commit["cid"], commit["message"].as_str()),
        (&first.json()["head"], Some("a\n\ndata:"))
    );

    let more = || Input::bytes("more.csv", b"name,km\nInn,518\n");
    site.repository.append("rivers", more(), &WriteOptions::default()).unwrap();
    site.repository.compact("rivers").unwrap();
    site.repository.append("rivers", more(), &WriteOptions::default()).unwrap();
    let live = [(); 3].map(|()| next_event(&mut feed));
    assert_eq!(
        live.each_ref().map(|(_, it)| it["kind"].clone()),
        ["append", "compaction", "append"]
    );

    let mut resumed = subscribe(&site, "rivers", &format!("last-event-id: {id}\r\n"));
    assert_eq!([(); 3].map(|()| next_event(&mut resumed)), live);
    assert_eq!(next_event(&mut subscribe(&site, "rivers@1", "")).0, id);

    site.repository.remove("rivers", Duration::ZERO).unwrap();
    site.create("rivers", "name\nsomething else\n");
    site.stranger(format!("GET /v1/datasets/rivers/events?after={id}")).call().is(404);
}

#[test]
fn an_id_from_a_history_that_a_restore_replaced_is_never_accepted() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let mut backup = Vec::new();
    site.repository.state("rivers").unwrap().export_car(true, &mut backup).unwrap();
    let append =
        |row: &str| site.owner("POST /v1/datasets/rivers/rows").send(format!("name,km\n{row}\n"));
    let mut feed = subscribe(&site, "rivers", "");
    append("Aar,295").is(200);
    let (id, _) = next_event(&mut feed);

    site.repository.remove("rivers", Duration::ZERO).unwrap();
    site.repository.restore("rivers", backup.as_slice()).unwrap();
    for row in ["Inn,518", "Po,652", "Ebro,930"] {
        append(row).is(200);
        site.stranger(format!("GET /v1/datasets/rivers/events?after={id}")).call().is(404);
        site.repository.compact("rivers").unwrap();
    }
}
