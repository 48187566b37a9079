//! Keys, writers, proofs, and what `verify` tells a stranger.

use serde_json::json;

use crate::support::{Sandbox, assert_has, field, table};

fn with_key() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.cullet("init").ok();
    let did = sandbox.cullet("whoami").ok().line();
    (sandbox, did)
}

#[test]
fn writers_are_added_and_removed_and_the_key_rotates() {
    let ((sandbox, own), (_, other)) = (with_key(), with_key());
    sandbox.create("air", table(0..3));
    let added = sandbox.report(format!("writer add air {other}"));
    assert_has(&added, json!({"owners": [own], "writers": [other]}));
    sandbox.cullet("writer add air did:key:nobody").exits(2).says("did:key");
    sandbox.refuses(sandbox.cullet(format!("writer remove air {own} --owner"))).says("last owner");
    sandbox.refuses(sandbox.cullet(format!("writer replace air {own} {other}"))).says("--force");
    assert_eq!(sandbox.report(format!("writer remove air {other}"))["former"], json!([other]));

    let new = sandbox.report("whoami --rotate")["did"].take();
    assert_eq!(sandbox.report("whoami"), json!({"did": new, "earlier": [own]}));
    assert_eq!(sandbox.report("writer list air")["owners"], json!([new]));
    sandbox.cullet("append air -").stdin(table(3..4)).ok();
    sandbox.cullet(format!("verify air --trust {own}")).ok().prints("not a writer now");
    sandbox.cullet(format!("verify air --trust {other}")).exits(3).says("has signed no entry");
}

#[test]
fn a_restored_dataset_is_held_to_its_owner_and_written_with_the_adopted_key() {
    let ((old, owner), (new, own)) = (with_key(), with_key());
    old.create("air", table(0..3));
    old.cullet("append air -").stdin(table(3..4)).ok();
    new.write("air.car", old.cullet("export air --format car --history").ok().stdout);
    new.cullet(format!("import air.car --name air --trust {own}")).exits(3);
    new.cullet(format!("import air.car --name air --trust {owner}")).ok();
    assert_eq!(new.report("compact --all"), json!([]));
    new.refuses(new.cullet("compact air")).says("--adopt");

    new.write("old-key", std::fs::read(old.store().join("signing-key")).unwrap());
    assert_eq!(new.report("whoami --adopt old-key"), json!({"did": own, "earlier": [owner]}));
    assert_eq!(new.report("compact air")["fragments"], 0);
}

#[test]
fn a_stranger_checks_archives_and_proofs_with_no_store() {
    let ((sandbox, did), stranger) = (with_key(), Sandbox::new());
    let first = sandbox.create("air --key id", table(0..3));
    sandbox.cullet("append air -").stdin(table(3..4)).ok();
    let last = sandbox.report("compact air");
    let (first, last) = (&field(&first, "head"), &field(&last, "head"));
    let check = |making: &str, flags: &str| {
        let file = sandbox.cullet(making).ok().stdout;
        stranger.cullet(format!("verify --file - {flags}")).stdin(file)
    };

    let (whole, shallow) = ("export air --format car --history", "export air --format car");
    check(whole, "").ok().prints("only claimed").prints("whole, from version 1");
    let since = format!("--trust {did} --since {first}");
    assert_has(&check(whole, &since).json(), json!({"trusted": did, "versions": 1}));
    check(shallow, "").ok().prints("no owner vouches").prints("without its earlier history");
    check(shallow, &since).exits(3).says(first);
    check("export air@1 --format car", &format!("--since {last}")).exits(3).says("rollback");

    let row = check("prove air --key 3 -o -", &format!("--trust {did}")).ok();
    row.prints(r#"{"id":"3","#).prints(last).prints(format!("signed by    {did}"));
    check("prove air@1 --key 3 -o -", "").ok().prints("no row has this key").prints(first);
    check("export air", "").exits(3).says("not a valid CAR");
    assert!(!stranger.store().exists());

    sandbox.refuses(sandbox.cullet("prove air --row 4 -o row.car")).says("no row 4");
    assert!(!sandbox.path("row.car").exists());
}
