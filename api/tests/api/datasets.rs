//! The dataset API.

use serde_json::json;

use crate::support::{RIVERS, Site};

const APPEND: &str = "POST /v1/datasets/rivers/rows";

#[test]
fn a_dataset_is_created_changed_and_read() {
    let site = Site::new();
    let create = "PUT /v1/datasets/r%C3%ADos?key=name&type=km%3Dinteger&message=first%0Aline";
    site.owner(create).send(RIVERS).is(415);
    let path = site.owner(create).header("content-type", "text/csv").send(RIVERS).is(201);
    let path = path.header("location");
    site.owner(create).header("content-type", "text/csv").send(RIVERS).is(409);

    let write = |verb, rows| site.owner(format!("POST {path}/{verb}")).send(rows).is(200).json();
    assert_eq!(write("rows", "km,name\r\n2850,Danube\r\n")["added"], 1);
    assert_eq!(write("upsert", "name,km\nPo,661\n")["updated"], 1);
    assert_eq!(write("redact", "name,km\nNile,6650\n")["removed"], 1);
    assert_eq!(
        write("apply", r#"{"row":{"name":"Aar","km":295},"bloklinx":{"op":"Assert"}}"#)["rows"],
        4
    );
    site.owner(format!("POST {path}/snapshot?allow-mass-removal=")).send("name,km\n").is(400);
    assert_eq!(write("snapshot?dry-run&allow-mass-removal=true", "name,km\n")["committed"], false);
    assert_eq!(write("compact", "")["fragments"], 0);

    let read = |rest| site.get(format!("{path}{rest}"));
    assert_eq!(read("/rows").text(), "name,km\nRhine,1233\nPo,661\nDanube,2850\nAar,295\n");
    assert_eq!(read("@1/rows").text(), RIVERS);
    assert_eq!(read("/rows?key=Po").text(), "name,km\nPo,661\n");
    assert_eq!(read("/rows/1").json()["name"], "Po");
    assert_eq!(read("/rows?key=Po&lineage").json()["bloklinx"]["delta"], 1);
    assert_eq!(read("").json()["key"], json!(["name"]));
    assert_eq!(read("/log?versions").json()[1]["message"], "first\nline");
    assert_eq!(read("/diff?from=r%C3%ADos@1").json()["added"], 2);
    assert_eq!(read("/history?key=Po").json().as_array().unwrap().len(), 2);
    assert_eq!(read("/verify").json()["changes"], 4);
    assert_eq!(site.get("/v1/datasets").json()[0]["name"], "ríos");
    site.stranger(format!("GET {path}/rows/4")).call().is(404);
}

#[test]
fn formats_follow_the_query_then_the_headers() {
    let site = Site::new();
    site.create("rivers", "name,km\n");
    let latin = site.owner(APPEND).header("content-type", "text/csv; charset=windows-1252");
    latin.send(b"name,km\nRh\xf4ne,813\n").is(200);
    site.owner(format!("{APPEND}?delimiter=pipe&no-header&columns=km,name"))
        .send("652|Po\n")
        .is(200);
    site.owner(APPEND).header("content-type", "image/png").send(RIVERS).is(415);

    let read = |query, accept| {
        site.stranger(format!("GET /v1/datasets/rivers/rows{query}"))
            .header("accept", accept)
            .call()
    };
    assert_eq!(read("", "text/html, */*").is(200).text(), "name,km\nRhône,813\nPo,652\n");
    let json = read("", "text/csv;q=0.5, application/json").is(200);
    assert_eq!(
        (json.header("content-type"), &json.json()[1]["name"]),
        ("application/json", &json!("Po"))
    );
    assert_eq!(read("?format=tsv&limit=1", "application/json").text(), "name\tkm\nRhône\t813\n");
    read("?format=gif", "*/*").is(400).says("format");
}

#[test]
fn opaque_bytes_are_kept_exactly() {
    let (site, bytes) = (Site::new(), crate::support::noise(1, 700_000));
    let create =
        site.owner("PUT /v1/datasets/blob").header("content-type", "application/octet-stream");
    create.send(&bytes).is(201);
    assert!(site.get("/v1/datasets/blob/rows").body == bytes);
}

#[test]
fn bad_input_names_its_place_and_changes_nothing() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let problem = site.owner(APPEND).send("name,km\nAar,295\nInn,518,1\n").is(400).json();
    assert_eq!((&problem["line"], &problem["status"]), (&json!(3), &json!(400)));
    let typo = site.owner("POST /v1/datasets/rivers/snapshot?dryrun=true");
    typo.send("name,km\nNile,6650\nRhine,1233\n").is(400).says("dry-run");
    site.owner("POST /v1/datasets/lakes/rows").send(RIVERS).is(404);
    assert_eq!(site.get("/v1/datasets/rivers/log").json().as_array().unwrap().len(), 1);
}

#[test]
fn a_retry_adds_nothing_and_a_stale_head_is_refused() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    let read = site.get("/v1/datasets/rivers/rows?format=json");
    let send = |key, rows| {
        let request = site.owner(APPEND).header("if-match", read.header("etag"));
        request.header("idempotency-key", key).send(rows)
    };
    assert_eq!(send("one", "name,km\nAar,295\n").is(200).json()["added"], 1);
    assert_eq!(send("\"one\"", "name,km\nAar,295\n").is(200).json()["committed"], false);
    send("one", "name,km\nInn,518\n").is(409);
    send("two", "name,km\nInn,518\n").is(412);
    let compact = site.owner("POST /v1/datasets/rivers/compact");
    compact.header("if-match", read.header("etag")).send("").is(412);
    site.owner(APPEND).header("if-match", "\"soon\"").send("name,km\nInn,518\n").is(400);
    assert_eq!(site.get("/v1/datasets/rivers").json()["rows"], 4);
}

#[test]
fn pages_stay_on_the_state_that_the_first_one_read() {
    let site = Site::new();
    site.create("rivers", RIVERS);
    site.owner(APPEND).send("name,km\nAar,295\nInn,518\n").is(200);
    let mut page = site.get("/v1/datasets/rivers/rows?limit=2&format=ndjson");
    let (etag, mut rows) = (page.header("etag").to_owned(), page.text().to_owned());
    let again = || {
        let request = site.stranger("GET /v1/datasets/rivers/rows?limit=2&format=ndjson");
        request.header("if-none-match", &etag).call()
    };
    again().is(304);
    let before = site.get("/v1/datasets/rivers/rows?format=ndjson");
    site.owner("POST /v1/datasets/rivers/redact").send("name,km\nNile,6650\n").is(200);
    site.owner("POST /v1/datasets/rivers/compact").call().is(200);
    again().is(200);
    while page.headers.contains_key("link") {
        page = site.get(page.header("link")[1..].strip_suffix(">; rel=\"next\"").unwrap());
        assert_eq!(page.header("etag"), etag);
        rows += page.text();
    }
    assert_eq!(rows, before.text());
}
