//! The README's first command, which needs `curl`.

use std::process::Command;

use crate::support::{BINARY, Run, Sandbox, files_in, read};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

#[test]
fn the_tour_runs_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let mut tour = Command::new(format!("{EXAMPLES}/tour.sh"));
    tour.current_dir(sandbox.root()).env("CULLET_STORE", sandbox.store());
    let ran = Run::new(tour).env("CULLET", BINARY).env("TMPDIR", sandbox.root()).ok();

    let week = String::from_utf8(read(format!("{EXAMPLES}/air-new.csv"))).unwrap();
    let week: Vec<_> = week.lines().collect();
    ran.prints(format!("$ cullet get air --row 370\n{}\n{}\n", week[0], week[11]));
    ran.prints(r#"{"date":"2026-02-14","station":"007","#).prints("rows         388\n");
    ran.prints("\nverified\n").prints("\nthe same bytes\n").prints("\nhello, cullet\n");

    let address = ran.text().split_once("listening on http://").unwrap().1.lines().next().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(files_in(sandbox.root()).len(), 0);
}
