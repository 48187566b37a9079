//! The web page in Debian's Chromium. Needs `chromium`, and `python3` with playwright.
//! `CULLET_SCREENSHOTS` names a folder that gets a picture of each page.

use std::process::Command;

use crate::support::{Run, Sandbox};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const HOSTILE: &str =
    "</textarea></title><img src=x onerror=alert(1)><a href='javascript:alert(2)'>go</a>";

fn fill(sandbox: &Sandbox) {
    let create =
        sandbox.cullet("create air --key date,station --type pm25=number --type date=date");
    create.arg(format!("{PROJECT}/examples/air.csv")).ok();
    let about = "Daily means of fine particles and nitrogen dioxide at four made-up stations.";
    let meta = sandbox.cullet("meta air --license CC0-1.0 --keywords air,sensors");
    meta.args(["--title", "City air quality", "--description", about]).ok();
    sandbox.cullet("append air -m April").arg(format!("{PROJECT}/examples/air-new.csv")).ok();
    let rows = |row: &str| format!("date,station,pm25,no2,note\n{row}\n");
    (10..18).for_each(|day| {
        drop(sandbox.feed("append air -", rows(&format!("2026-04-{day},001,9.5,20,"))))
    });
    sandbox.report("compact air");
    sandbox.report("tag air april");
    sandbox.feed("upsert air - -m Recalibrated", rows("2026-01-01,002,11.80,22,new filter"));
    sandbox.feed("redact air -", rows("2026-01-01,001,7.94,13,"));

    sandbox.cullet("events import").arg(format!("{PROJECT}/examples/ceramic-notes.ndjson")).ok();

    let table = |cell: &str| format!("id,{HOSTILE}\n{HOSTILE},{cell}\n");
    sandbox.create("hostile --key id", table("javascript:alert(3)"));
    sandbox.cullet("upsert hostile - -m").arg(HOSTILE).stdin(table(HOSTILE)).ok();
    let meta = sandbox.cullet("meta hostile --set url=javascript:alert(4) --title").arg(HOSTILE);
    meta.args(["--description", HOSTILE, "--set", &format!("<b>{0}={0}", "x".repeat(300))]).ok();
}

#[test]
fn a_person_can_use_every_page_and_another_site_cannot() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    let (open, guarded) = (sandbox.serve(""), sandbox.serve("--behind-proxy"));
    let mut python = Command::new("python3");
    python.current_dir(sandbox.root()).arg(format!("{PROJECT}/tests/outside/web/browse.py"));
    Run::new(python).args([&open.url, &guarded.url, &guarded.token, HOSTILE]).ok();
    sandbox.cullet("verify --file row.car").ok().prints("new filter");
}
