//! Stock Kubo takes our archives as ordinary IPFS data.

use crate::support::{Kubo, Sandbox, table};

#[test]
fn kubo_prints_the_body_of_an_imported_version() {
    let (sandbox, kubo) = (Sandbox::new(), Kubo::new());
    sandbox.write("a.csv", table(0..10));
    let version = sandbox.cullet("create a a.csv").json()["version"].take();
    kubo.offline("dag import").stdin(sandbox.cullet("export a --format car").ok().stdout).ok();
    let body = kubo.offline(format!("cat /ipfs/{}/body", version.as_str().unwrap())).ok();
    assert_eq!(body.text(), table(0..10));
}
