//! Private data, from commitment to erasure.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, contents, table};

const PATIENTS: &str = "id,finding\nP1,SECRET-ONE\nP2,SECRET-TWO\n";

fn holds(bytes: &[u8], secret: &str) -> bool {
    memchr::memmem::find(bytes, secret.as_bytes()).is_some()
}

#[test]
fn a_private_row_is_checked_disclosed_and_erased_and_never_stored_as_a_block() {
    let sandbox = Sandbox::new();
    sandbox.report("init --compression none");
    sandbox.create("trial", table(0..3));
    sandbox.write("patients.csv", PATIENTS);
    sandbox.write("altered.csv", PATIENTS.replace("TWO", "2"));
    let private = |words: &str| sandbox.cullet(format!("private {words} --label patients"));
    private("add trial patients.csv").ok();
    private("check trial patients.csv").ok();
    private("check trial altered.csv").exits(3);
    sandbox.cullet("private list trial").ok().prints("patients").prints("2 rows added");
    private("export trial -o back.csv").ok();
    assert_eq!(sandbox.read("back.csv"), PATIENTS.as_bytes());
    assert_eq!(sandbox.path("back.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert!(!holds(&sandbox.cullet("export trial --format car --history").ok().stdout, "SECRET"));
    for (file, bytes) in contents(&sandbox.store()) {
        assert!(file.starts_with("vault") || !holds(&bytes, "SECRET"), "{}", file.display());
    }

    let disclosure = private("disclose trial --where id=P2").ok().stdout;
    assert!(holds(&disclosure, "SECRET-TWO") && !holds(&disclosure, "SECRET-ONE"));

    private("erase trial --row 0").ok();
    assert_eq!(private("export trial").ok().text(), "id,finding\nP2,SECRET-TWO\n");
    private("disclose trial --row 0").exits(1).says("erased");
    assert!(!contents(&sandbox.store()).values().any(|bytes| holds(bytes, "SECRET-ONE")));
    sandbox.report("verify trial");
}
