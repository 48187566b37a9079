//! Slow, vanished and too many clients, and stopping.

use std::io::{Read, Write};
use std::time::Duration;

use crate::support::{RIVERS, Site, eventually, noise, read_until};

const APPEND: &str = "POST /v1/datasets/rivers/rows";
const MORE: &str = "name,km\nAar,295\n";

#[test]
fn a_dropped_upload_holds_nobody_up_and_leaves_nothing() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    site.owner(APPEND).send(MORE).is(200);
    let files = site.files();
    let rows = format!("name,km\n{}", "Inn,518\n".repeat(100_000));
    let sized = format!("content-length: {}\r\n", rows.len() + 8);
    let chunk = format!("{:x}\r\n{rows}\r\n", rows.len());
    for (headers, body) in [(&*sized, &rows), ("transfer-encoding: chunked\r\n", &chunk)] {
        let mut upload = site.open(&format!("{APPEND} HTTP/1.1"), headers);
        upload.write_all(body.as_bytes()).unwrap();
        site.owner(APPEND).send(MORE).is(200);
        drop(upload);
        eventually("the upload to end", || site.metric("http_in_flight") == 1.0);
    }
    assert_eq!(site.get("/v1/datasets/rivers").json()["rows"], 6);
    assert_eq!(site.files(), files);
}

#[test]
fn a_stalled_or_endless_upload_is_refused() {
    let site = Site::with(|config| {
        config.limits.patience = Duration::from_millis(500);
        config.limits.upload_bytes = 100;
    });
    let mut stalled = site.open("POST /v1/blocks HTTP/1.1", "content-length: 9\r\n");
    assert!(read_until(&mut stalled, "\r\n").contains(" 408 "));
    let mut endless = site.open("POST /v1/blocks HTTP/1.1", "transfer-encoding: chunked\r\n");
    endless.write_all(format!("65\r\n{}\r\n", "x".repeat(101)).as_bytes()).unwrap();
    assert!(read_until(&mut endless, "\r\n").contains(" 413 "));
}

#[test]
fn a_client_that_sends_everything_first_still_hears_the_refusal() {
    let site = Site::new();
    site.stranger("POST /v1/car").send(vec![0; 16 << 20]).is(401).says("token");
    site.owner("POST /v1/blocks").send(vec![0; 16 << 20]).is(413).says("limit");
}

#[test]
fn a_reader_that_takes_nothing_holds_one_place_for_a_while() {
    let site = Site::with(|config| {
        config.limits.downloads = 1;
        config.limits.queue_time = Duration::from_millis(10);
        config.limits.patience = Duration::from_secs(2);
    });
    // More than the sockets of both ends can buffer.
    let bytes = noise(1, 1 << 20).repeat(24);
    site.owner("PUT /v1/datasets/big?format=bytes").send(&bytes).is(201);
    let mut stalled = site.open("GET /v1/datasets/big/rows HTTP/1.1", "");
    read_until(&mut stalled, "\r\n\r\n");

    let log = || site.stranger("GET /v1/datasets/big/log").call();
    assert_eq!(log().is(503).header("retry-after"), "1");
    site.get("/ipfs/bafkqaaa?format=raw");
    eventually("the place to be free", || log().status == 200);
    let mut received = Vec::new();
    assert!(stalled.read_to_end(&mut received).is_err());
    assert!(received.len() < bytes.len());
}

#[test]
fn requests_past_the_limit_are_told_to_retry() {
    let site = Site::with(|config| config.limits.requests = 1);
    let mut waiting =
        site.open("POST /v1/blocks HTTP/1.1", "content-length: 1\r\nexpect: 100-continue\r\n");
    read_until(&mut waiting, "100 Continue\r\n\r\n");
    site.stranger("GET /v1/datasets").call().is(503);
    site.get("/healthz");
    waiting.write_all(b"x").unwrap();
    assert!(read_until(&mut waiting, "\r\n").contains(" 201 "));
    site.get("/v1/datasets");
}

#[test]
fn stopping_finishes_the_requests_under_way_and_ends_the_feeds() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let mut feed = crate::feed::subscribe(&site, "rivers", "");
    let headers = format!("content-length: {}\r\nexpect: 100-continue\r\n", MORE.len());
    let mut upload = site.open(&format!("{APPEND} HTTP/1.1"), &headers);
    read_until(&mut upload, "100 Continue\r\n\r\n");

    let server = site.server;
    let stopping = std::thread::spawn(move || drop(server));
    feed.read_to_end(&mut Vec::new()).unwrap();
    upload.write_all(MORE.as_bytes()).unwrap();
    assert!(read_until(&mut upload, "\r\n").contains(" 200 "));
    stopping.join().unwrap();
    assert_eq!(site.repository.state("rivers").unwrap().rows(), 4);
}
