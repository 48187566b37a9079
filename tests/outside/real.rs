//! Published files, byte for byte as their publishers saved them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Exact, Sandbox, assert_changes, assert_has, data, files_in, read};

#[derive(Deserialize)]
struct Revision {
    file: String,
    key: Vec<String>,
    rows: u64,
    changes: Option<Value>,
}

impl Revision {
    fn path(&self) -> PathBuf {
        data(&format!("real/{}", self.file))
    }

    /// These files quote nothing, so line ends are all that their canonical form changes.
    fn text(&self) -> String {
        String::from_utf8(read(self.path())).unwrap().replace("\r\n", "\n")
    }
}

fn revisions(prefix: &str, count: usize) -> Vec<Revision> {
    let mut all: Vec<Revision> = serde_json::from_slice(&read(data("real/expected.json"))).unwrap();
    all.retain(|revision| revision.file.starts_with(prefix));
    assert_eq!(all.len(), count);
    all
}

/// Publishes each revision over the one before, then reads every one of them back.
fn replay(sandbox: &Sandbox, series: &[Revision], columns: Option<&str>) {
    let write = |words: &str, revision: &Revision| {
        let flag = columns.map(|columns| format!("--columns={columns}"));
        sandbox.cullet(words).arg(revision.path()).args(flag)
    };
    let created = write("create series", &series[0]).arg("--key").arg(series[0].key.join(","));
    assert_eq!(created.json()["rows"], series[0].rows);
    for (revision, height) in series[1..].iter().zip(2..) {
        let mut snapshot = write("snapshot series", revision);
        if revision.rows == 0 {
            sandbox.refuses(snapshot).says("--allow-mass-removal");
            snapshot = write("snapshot series --allow-mass-removal", revision);
        }
        let (written, changes) = (snapshot.json(), revision.changes.clone().unwrap());
        assert_has(&written, json!({"rows": revision.rows, "height": height}));
        assert_has(&written, changes.clone());
        assert_has(&sandbox.report(format!("diff series@{} series", height - 1)), changes);
    }
    for (revision, height) in series.iter().zip(1..) {
        let text = revision.text();
        let (header, rows) = text.split_once('\n').unwrap();
        let exported = sandbox.output(format!("export series@{height}"));
        assert!(exported == format!("{}\n{rows}", columns.unwrap_or(header)), "{}", revision.file);
        let fresh = write(&format!("create fresh{height}"), revision).json();
        assert_eq!(sandbox.report(format!("show series@{height}"))["body"], fresh["body"]);
    }
    assert_eq!(sandbox.report("verify series")["versions"], series.len());
}

#[test]
fn csv_spectrum_gives_its_expected_rows() {
    let (sandbox, files) = (Sandbox::new(), files_in(&data("csv-spectrum/csvs")));
    assert_eq!(files.len(), 11);
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        sandbox.cullet(format!("create {name}")).arg(&file).ok();
        let rows = Exact::rows(&sandbox.cullet(format!("export {name} --format json")).ok().stdout);
        let expected = read(data(&format!("csv-spectrum/json/{name}.json")));
        assert_eq!(rows, Exact::rows(&expected), "{name}");
    }
}

#[test]
fn oil_prices_go_through_the_main_job() {
    let (sandbox, series) = (Sandbox::new(), revisions("wti-daily/", 6));
    let (old, new) = (read(series[0].path()), read(series[1].path()));
    sandbox.write("this-week.csv", [b"Date,Price\r\n", new.strip_prefix(&*old).unwrap()].concat());
    assert_eq!(sandbox.cullet("create oil").arg(series[0].path()).json()["rows"], 10_006);
    assert_changes(&sandbox.report("append oil this-week.csv"), [5, 0, 0]);
    let text = series[1].text();
    for row in [0, 9_000, 10_010] {
        let expected = format!("Date,Price\n{}\n", text.lines().nth(row + 1).unwrap());
        assert_eq!(sandbox.output(format!("get oil --row {row}")), expected);
    }
    let fresh = Sandbox::new().create("fresh", new);
    assert_has(&sandbox.report("compact oil"), json!({"body": fresh["body"], "rows": 10_011}));
    sandbox.report("verify oil");
    sandbox.report("export oil -o oil.csv");
    assert!(sandbox.read("oil.csv") == text.as_bytes());
}

#[test]
fn oil_prices_replay_with_a_withdrawn_row() {
    let sandbox = Sandbox::new();
    replay(&sandbox, &revisions("wti-daily/", 6), None);
    let events = sandbox.report("history series --key 2025-10-13");
    let steps: Vec<_> = (events.as_array().unwrap().iter())
        .map(|event| json!([event["change"], event["commit"]["height"]]))
        .collect();
    assert_eq!(steps, [json!(["removed", 4]), json!(["added", 3])]);
}

#[test]
fn annual_co2_replays_with_its_corrections() {
    replay(&Sandbox::new(), &revisions("co2-annmean-gl/", 6), None);
}

#[test]
fn monthly_co2_needs_its_seventh_name_and_consent_to_lose_every_row() {
    let (sandbox, series) = (Sandbox::new(), revisions("co2-mm-mlo/", 4));
    sandbox.report("init");
    for revision in series.iter().filter(|revision| revision.rows > 0) {
        let plain = sandbox.cullet("create series").arg(revision.path());
        sandbox.refuses(plain).says("line 2:").says("7 fields").says("--columns");
    }
    replay(&sandbox, &series, Some("Date,Decimal Date,Average,Deseasonalized,Days,Spread,Error"));
}

#[test]
fn earthquakes_are_read_through_a_pointer() {
    let (sandbox, file) = (Sandbox::new(), revisions("earthquakes.json", 1).remove(0));
    sandbox.report("init");
    let create = || sandbox.cullet("create quakes --key id").arg(file.path());
    sandbox.refuses(create()).says("/features");
    assert_eq!(create().arg("--pointer=/features").json()["rows"], file.rows);

    let document: BTreeMap<String, Exact> = serde_json::from_slice(&read(file.path())).unwrap();
    let rows = Exact::rows(&sandbox.cullet("export quakes --format json").ok().stdout);
    for at in [0, 900, 1706] {
        let get = format!("get quakes --key {} --format json", rows[at].member("id").text());
        assert_eq!(Exact::rows(&sandbox.cullet(get).ok().stdout), rows[at..=at]);
    }
    assert!(Exact::Array(rows) == document["features"]);
    let again = sandbox.cullet("snapshot quakes --pointer /features").arg(file.path());
    assert_eq!(again.json()["committed"], false);
    sandbox.report("verify quakes");
}
