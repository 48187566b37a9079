//! `cullet index`, with the real kinds.

use serde_json::json;

use crate::support::{Sandbox, assert_has, column};

#[test]
fn indexes_are_added_kept_up_carried_and_dropped() {
    let sandbox = Sandbox::new();
    sandbox.create("rivers --key name", "name,km\nNile,6650\nRhine,1233\nPo,652\n");
    let before = sandbox.report("show rivers");
    let added = sandbox.report("index add rivers sorted km,name");
    assert_has(&added, json!({"name": "sorted-km-name", "columns": ["km", "name"]}));
    sandbox.report("index add rivers column");
    sandbox.report("index add rivers text --columns name");
    sandbox.report("index add rivers view name --name long --where km>1000");
    assert_eq!(sandbox.report("show rivers"), before);
    assert!(sandbox.output("index list rivers").contains("name where km>1000"));
    sandbox.refuses(sandbox.cullet("index add rivers sorted miles")).says("no column \"miles\"");
    sandbox.cullet("index add rivers btree km").exits(2).says("no kind of index");

    sandbox.feed("upsert rivers -", "name,km\nNile,6853\nElbe,1094\n");
    sandbox.report("compact rivers");
    assert_eq!(column(&sandbox.report("index list rivers"), "condition"), ["current"; 5]);
    assert_has(&sandbox.report("verify rivers"), json!({"indexes": 7, "unchecked_indexes": []}));

    sandbox.cullet("export rivers --format car -o rivers.car").ok();
    let checked = sandbox.report("verify --file rivers.car");
    assert_has(&checked, json!({"indexes": 6, "unchecked_indexes": []}));
    sandbox.report("import rivers.car --name copy");
    sandbox.report("index drop copy column");
    sandbox.refuses(sandbox.cullet("index drop copy column")).says("has no index");
    sandbox.cullet("schema copy --drop km").ok().says("\"long\" is dropped");
    assert_eq!(column(&sandbox.report("index list copy"), "name"), ["statistics", "text-name"]);
    sandbox.report("gc");
    sandbox.report("verify rivers");
}
