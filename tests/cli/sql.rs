//! The `sql` command.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, files_in, table};

#[test]
fn the_format_follows_the_flag_or_the_file() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..3));
    let sql = |flags: &str| sandbox.cullet(format!("sql {flags}")).arg("SELECT max(ID) FROM air");
    assert_eq!(sql("").ok().text(), "max(ID)\n2\n");
    assert_eq!(sql("--format table").ok().text(), "max(ID)\n-------\n      2\n(1 row)\n");
    assert_eq!(sql("--json").ok().json(), json!([{"max(ID)": 2}]));
    sql("-o top.parquet").ok().says("wrote 1 row");
    sandbox.report("create top top.parquet");
    assert_eq!(sandbox.cullet("sql -").stdin("SELECT * FROM top").ok().text(), "max(ID)\n2\n");
    sandbox.refuses(sql("-o top.xlsx")).says("--format");
    sql("--format xlsx").exits(2);
}

#[test]
fn a_query_that_fails_prints_nothing_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..3));
    sandbox.refuses(sandbox.cullet("sql").arg("SELECT 1 / id FROM air")).says("zero");
    sandbox
        .refuses(sandbox.cullet("sql -o out.csv").arg("SELECT nothing FROM air"))
        .says("nothing");
    assert!(!sandbox.path("out.csv").exists());
    let endless = "SELECT sum(value % 2) FROM range(1000000000000)";
    sandbox.refuses(sandbox.cullet("sql --time 100ms").arg(endless)).says("time limit");
}

#[test]
fn damage_is_reported_as_damage() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..50_000));
    let sum = || sandbox.cullet("sql").arg("SELECT sum(id) FROM air");
    sum().ok();
    let packs = files_in(&sandbox.store())
        .into_iter()
        .filter(|path| path.to_string_lossy().contains("pack"));
    let pack = packs.max_by_key(|path| fs::metadata(path).unwrap().len()).unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::remove_file(&pack).and_then(|()| fs::write(&pack, bytes)).unwrap();
    assert!(sum().exits(3).says("fsck").stdout.is_empty());
}
