//! Who may do what. The routes come from the server's own document, so none can be forgotten.

use crate::support::{RIVERS, Site, TOKEN};

/// Any other route whose method is not GET counts as a write.
const POSTS_THAT_ONLY_READ: [&str; 10] = [
    "/v1/sql",
    "/ceramic/version",
    "/api/v0/version",
    "/api/v0/id",
    "/api/v0/block/get",
    "/api/v0/block/stat",
    "/api/v0/dag/get",
    "/api/v0/dag/export",
    "/api/v0/cat",
    "/api/v0/pin/ls",
];

/// A request line for each route, as writes and reads.
fn routes(site: &Site) -> (Vec<String>, Vec<String>) {
    let (mut writes, mut reads) = (Vec::new(), Vec::new());
    for (path, item) in site.get("/openapi.json").json()["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let is_read = method == "get" || POSTS_THAT_ONLY_READ.contains(&path.as_str());
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            if is_read { reads.push(line) } else { writes.push(line) }
        }
    }
    reads.retain(|line| line != "GET /healthz" && line != "GET /ceramic/liveness");
    assert!(writes.len() >= 18 && reads.len() >= 20, "{writes:?} {reads:?}");
    (writes, reads)
}

fn refuses_strangers(site: &Site, line: &str) {
    let reply = site.stranger(line).call();
    assert_eq!((reply.status, reply.header("www-authenticate")), (401, "Bearer"), "{line}");
    let short = &TOKEN[..TOKEN.len() - 1];
    let wrong = [format!("Bearer {short}"), format!("Bearer {TOKEN}x"), format!("Bearer {short}x")];
    for offered in wrong.iter().map(String::as_str).chain(["Bearer ", TOKEN]) {
        let reply = site.stranger(line).header("authorization", offered).call();
        assert_eq!(reply.status, 401, "{line} with {offered}");
    }
    assert_ne!(site.owner(line).call().status, 401, "{line}");
}

#[test]
fn every_write_needs_the_token_everywhere() {
    for site in [Site::new(), Site::with(|config| config.public = true)] {
        routes(&site).0.iter().for_each(|line| refuses_strangers(&site, line));
    }
}

#[test]
fn every_read_needs_the_token_where_strangers_can_come() {
    let site = Site::with(|config| config.behind_proxy = true);
    routes(&site).1.iter().for_each(|line| refuses_strangers(&site, line));
    site.get("/healthz");
    let probe = site.owner("GET /ipfs/bafkqaaa").call().is(200);
    assert!(probe.header("cache-control").starts_with("private"));
}

#[test]
fn on_loopback_reads_are_open_to_this_machine_by_its_own_name() {
    let site = Site::new();
    for line in routes(&site).1 {
        let reply = site.stranger(&line).call();
        assert!(![401, 403].contains(&reply.status), "{line}");
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
        site.stranger(&line).header("host", "localhost.example").call().is(403);
    }
    for host in ["localhost", "LOCALHOST:7450", "[::1]:7450", "127.0.0.1"] {
        site.stranger("GET /v1/datasets").header("host", host).call().is(200);
    }
    site.owner("GET /v1/datasets").header("host", "data.example").call().is(200);
    site.stranger("OPTIONS /v1/datasets").call().is(405);
}

#[test]
fn a_public_server_opens_reads_but_not_verification() {
    let site = Site::with(|config| config.public = true);
    site.create("rivers", RIVERS);
    let rows = site.stranger("GET /v1/datasets/rivers/rows").header("host", "data.example").call();
    assert_eq!(rows.is(200).header("access-control-allow-origin"), "*");
    site.stranger("OPTIONS /v1/datasets/rivers/rows").call().is(204);
    refuses_strangers(&site, "GET /v1/datasets/rivers/verify");
    refuses_strangers(&site, "GET /metrics");
    refuses_strangers(&site, "POST /v1/sql");
}

#[test]
fn stored_bytes_cannot_run_as_a_page_or_break_a_header() {
    let site = Site::new();
    let cid = site.owner("POST /v1/blocks").send("<html><b>hello</b>").is(201).field("cid");
    let file = site.get(format!("/ipfs/{cid}?filename=a%22%0D%0Ab.html"));
    assert_eq!(file.header("content-type"), "application/octet-stream");
    assert!(
        file.header("content-disposition").starts_with("attachment; filename=\"a%22%0D%0Ab.html\"")
    );
    for reply in [file, site.stranger("GET /no/such/route").call().is(404)] {
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert_eq!(reply.header("content-security-policy"), "sandbox; default-src 'none'");
    }
}
