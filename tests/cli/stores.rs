//! A store that an earlier build made opens whole. `stores/README.md` describes the fixtures.

use std::path::Path;

use serde_json::json;

use crate::support::{Sandbox, assert_has, column, contents, copy_folder, field};

fn states(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    let mut states = Vec::new();
    for commit in sandbox.report(format!("log {name}")).as_array().unwrap() {
        let cid = field(commit, "cid");
        states.extend(format!("{cid}\n").bytes());
        states.extend(sandbox.cullet(format!("export {name}@{cid}")).ok().stdout);
    }
    states
}

#[test]
fn a_store_of_format_1_opens_whole_and_takes_more_rows() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stores/format-1");
    let (sandbox, recorded) = (Sandbox::new(), contents(&fixture.join("recorded")));
    copy_folder(&fixture.join("store"), &sandbox.store());
    let names = ["blob", "events", "items", "lengths", "long", "pruned", "rivers"];
    assert_eq!(column(&sandbox.report("list"), "name"), names);
    assert_eq!(recorded.len(), names.len() + 4);
    for (file, expected) in recorded {
        let found = match file.to_str().unwrap().split_once('.').unwrap() {
            (name, "states") => states(&sandbox, name),
            (name, _) => sandbox.cullet(format!("get {name} --rows ..10 --lineage")).ok().stdout,
        };
        assert!(found == expected, "{}: {:.2000}", file.display(), String::from_utf8_lossy(&found));
    }
    assert_has(&sandbox.report("fsck"), json!({"clean": true, "set_aside": []}));
    for name in names {
        let start = if name == "pruned" { 3 } else { 1 };
        assert_eq!(sandbox.report(format!("verify {name}"))["history_starts_at"], start);
    }

    assert_eq!(column(&sandbox.report("index list rivers"), "condition"), ["current"; 5]);
    assert_eq!(
        sandbox.output("private export rivers --label keepers"),
        "gauge,keeper\nB2,second\n"
    );

    sandbox.report("gc");
    #[cfg(feature = "sql")]
    assert_eq!(sandbox.report("verify lengths --recursive")["replayed"], 2);
    assert_eq!(sandbox.output("get rivers@paper --key Nile"), "name,km\nNile,6853\n");
    assert_eq!(sandbox.report("meta rivers@4")["keywords"], json!(["water", "length"]));
    assert_eq!(sandbox.output("export pruned@first"), "n\n1\n");
    let pin = field(&sandbox.report("pin ls")[0], "cid");
    assert_eq!(sandbox.output(format!("block get {pin}")), "a pinned block");
    sandbox.report("remove removed --undo");
    assert_eq!(sandbox.output("export removed"), "n\n1\n");

    let before = sandbox.output("export rivers");
    for (row, cause) in [("Seine,1", "Seine"), ("Ems,long", "integer")] {
        sandbox
            .refuses(sandbox.cullet("append rivers -").stdin(format!("name,km\n{row}\n")))
            .says(cause);
    }
    sandbox.feed("append rivers -", "name,km\nEms,371\n");
    sandbox.report("compact --all");
    assert_eq!(sandbox.output("export rivers"), before + "Ems,371\n");
    sandbox.report("verify rivers");
    sandbox.report("fsck");
}
