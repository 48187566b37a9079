//! Private data from the command line, and all the places where it must not turn up.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Sandbox, Server, assert_has, column, field, files_in, read};

const MARKER: &str = "SECRET";
/// Its title, a column's name and its cells all hold the marker.
const PATIENTS: &str = "SECRET register\n\nid,SECRET_name,town\nP0,SECRET-Ann,Ely\nP1,SECRET-Bo,Rye\nP2,SECRET-Cy,Rye\n";

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// An uncompressed store, so that a search of its files means something.
fn with_patients() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.cullet("init --compression none").ok();
    sandbox.create("trial", "arm,result\na,PUBLIC\n");
    sandbox.write("SECRET.csv", PATIENTS);
    sandbox.cullet("private add trial SECRET.csv --label patients").ok().prints("3 rows");
    sandbox
}

fn get(server: &Server, path: &str) -> Vec<u8> {
    let Server { address, token, .. } = server;
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nConnection: close");
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_end(&mut reply).unwrap();
    reply
}

#[test]
fn private_bytes_are_in_no_file_of_the_store_no_archive_no_response_and_no_log() {
    let sandbox = with_patients();
    sandbox.write("SECRET.pdf", "%PDF SECRET");
    sandbox.cullet("private add trial SECRET.pdf --label scan").ok();
    sandbox.cullet("private add trial - --format csv --label bad").stdin("a\nSECRET,2\n").exits(1);
    sandbox.cullet("private erase trial --label patients --where SECRET_name=SECRET-Ann").ok();
    sandbox.cullet("private disclose trial --label patients --row 1 -o row").ok();
    sandbox.cullet("import row").run();
    sandbox.feed("append trial -", format!("arm,result\n{}", "b,PUBLIC\n".repeat(100_000)));
    sandbox.cullet("compact trial").ok();
    let signed_head = field(&sandbox.report("export trial --history -o trial.car"), "signed_head");
    let search_the_store = || {
        let (vault, store): (Vec<_>, Vec<_>) = files_in(&sandbox.store())
            .into_iter()
            .partition(|path| path.starts_with(sandbox.store().join("vault")));
        assert!(vault.iter().any(|path| holds(&read(path), MARKER)));
        assert!(store.iter().any(|path| holds(&read(path), "patients")));
        store.iter().for_each(|path| assert!(!holds(&read(path), MARKER), "{}", path.display()));
    };
    search_the_store();
    sandbox.cullet("gc").ok();
    sandbox.cullet("fsck").ok();
    search_the_store();
    let archive = sandbox.read("trial.car");
    assert!(holds(&archive, "patients") && !holds(&archive, MARKER));

    let server = sandbox.serve("--log debug");
    let listed = sandbox.report("private list trial");
    let mut paths = ["", "/private", "/rows", "/log", "/verify"]
        .map(|route| format!("/v1/datasets/trial{route}"))
        .to_vec();
    paths.push(format!("/ipfs/{signed_head}?format=car"));
    for commitment in listed.as_array().unwrap() {
        paths.push(format!("/v1/blocks/{}", field(commitment, "fragment")));
    }
    paths.extend(["/v1/datasets", "/metrics"].map(str::to_owned));
    for path in &paths {
        let reply = get(&server, path);
        assert!(reply.starts_with(b"HTTP/1.1 200") && !holds(&reply, MARKER), "{path}");
    }
    let commitments = get(&server, "/v1/datasets/trial/private");
    assert!(
        holds(&commitments, &field(&listed[0], "root")) && holds(&commitments, r#""rows":[0]"#)
    );
    let log = server.daemon.log();
    assert!(log.contains("/private") && !log.contains(MARKER), "{log}");
}

#[test]
fn check_exits_with_3_for_other_data() {
    let sandbox = with_patients();
    let check = |text: &str| sandbox.cullet("private check trial - --label patients").stdin(text);
    check(&PATIENTS.replace(',', ";").replace('\n', "\r\n")).ok().prints("matches");
    check(&PATIENTS.replace("Bo", "Al")).exits(3).says("row 1 differs");
    let in_latin1 = [PATIENTS.as_bytes(), b"\xe9"].concat();
    sandbox.write("latin1.csv", in_latin1);
    let unreadable = sandbox.cullet("private check trial latin1.csv --label patients");
    sandbox.refuses(unreadable).says("--encoding");
    sandbox.refuses(sandbox.cullet("private check trial absent.csv --label patients"));
    sandbox.refuses(sandbox.cullet("private check trial SECRET.csv --label typo")).says("list");
    sandbox.cullet("private erase trial --label patients --row 1").ok();
    assert_has(&check(PATIENTS).json(), json!({"matches": true, "unchecked_rows": 1}));
}

#[test]
fn a_stranger_checks_a_disclosure_with_no_store_also_after_another_row_is_erased() {
    let (sandbox, stranger) = (with_patients(), Sandbox::new());
    let disclose = |rows| sandbox.cullet(format!("private disclose trial --label patients {rows}"));
    sandbox.refuses(disclose("--where town=Rye")).says("2 rows");
    sandbox.cullet("private erase trial --label patients --where id=P0 -m asked").ok();
    let vault = files_in(&sandbox.store().join("vault"));
    assert!(vault.iter().all(|path| !holds(&read(path), "SECRET-Ann")));
    sandbox.refuses(disclose("--row 0")).says("erased");
    assert_has(&sandbox.report("verify trial"), json!({"private": 2}));

    let mut file = disclose("--where id=P1").ok().stdout;
    stranger.write("row", &file);
    let shown = sandbox.report("show trial");
    let (dataset, signer) = (field(&shown, "dataset"), field(&shown, "author"));
    let verify = || stranger.cullet(format!("verify --file row --trust {signer}"));
    verify().ok().prints("SECRET-Bo").prints("patients").prints(&dataset).prints(&signer);
    let row = json!({"id": "P1", "SECRET_name": "SECRET-Bo", "town": "Rye"});
    assert_has(&verify().json(), json!({"row": row, "number": 1, "label": "patients"}));
    assert!(!stranger.store().exists() && !holds(&file, "SECRET-Cy"));

    let at = memchr::memmem::find(&file, b"-Bo").unwrap();
    file[at + 1] = b'J';
    stranger.write("row", &file);
    verify().exits(3).says("does not commit to the disclosed row");
}

#[test]
fn since_notices_an_archive_that_leaves_out_a_note() {
    let sandbox = with_patients();
    sandbox.cullet("export trial -o before.car").ok();
    let erased = sandbox.report("private erase trial --label patients --all");
    let signed_head = field(&sandbox.report("export trial -o after.car"), "signed_head");
    let note = field(&erased["erasures"][0], "fragment");
    sandbox.cullet(format!("verify --file after.car --since {note}")).ok();
    sandbox.cullet(format!("verify --file before.car --since {note}")).exits(3).says("rollback");
    sandbox.cullet("import before.car --name old").ok();
    for known in [note, signed_head] {
        sandbox.cullet(format!("verify trial --since {known}")).ok();
        sandbox.cullet(format!("verify old --since {known}")).exits(3).says("rollback");
    }
}

#[test]
fn the_owner_reads_data_back_into_a_file_of_their_own() {
    let sandbox = with_patients();
    let export = |flags| sandbox.cullet(format!("private export trial --label patients {flags}"));
    assert_eq!(export("").ok().text(), PATIENTS.split_once("\n\n").unwrap().1);
    assert_eq!(column(&export("--where town=Rye").json(), "id"), ["P1", "P2"]);
    export("--row 2 -o one.jsonl").ok();
    assert!(sandbox.read("one.jsonl").starts_with(br#"{"id":"P2""#));
    assert_eq!(sandbox.path("one.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.refuses(export("-o one.jsonl")).says("exists");
    sandbox.refuses(export("--row 3 -o none.csv")).says("0 to 2");
    assert!(!sandbox.path("none.csv").exists());
}

#[test]
fn a_vault_elsewhere_is_named_by_flag_or_variable_and_its_leftovers_are_reported() {
    let sandbox = with_patients();
    sandbox.cullet("private add trial SECRET.csv --label far --vault safe").ok();
    let listed = sandbox.cullet("private list trial").env("CULLET_VAULT", "safe").json();
    assert_eq!(column(&listed, "vault"), ["absent", "held"]);

    sandbox.cullet("remove trial --grace 0s").ok();
    sandbox.cullet("gc").ok().says("private sweep");
    sandbox.cullet("private sweep --destroy").ok().prints("destroyed").prints("patients");
    sandbox.cullet("private sweep --vault sfae").exits(1).says("no vault at sfae");
    sandbox.cullet("gc --vault safe").ok().says("private sweep");
    sandbox.cullet("private sweep --vault safe").ok().prints(r#""far" of "trial""#);
    sandbox.cullet("private sweep --vault safe --destroy").ok();
    let left = [files_in(&sandbox.path("safe")), files_in(&sandbox.store())].concat();
    assert!(left.iter().all(|path| !holds(&read(path), MARKER)));
}
