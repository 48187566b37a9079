//! Runs each folder of `inputs/`, whose README describes `expected.json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::support::{Exact, Sandbox, assert_has, read};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    #[serde(rename = "level")]
    _level: IgnoredAny,
    rule: String,
    #[serde(default)]
    key: Vec<String>,
    #[serde(default)]
    types: BTreeMap<String, String>,
    steps: Vec<Step>,
    #[serde(default)]
    columns: Vec<String>,
    rows: Option<Vec<Exact>>,
    row_count: Option<usize>,
    #[serde(default)]
    rows_at: BTreeMap<usize, Exact>,
    dataset_exists: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    op: String,
    file: String,
    expect: String,
    changes: Option<Value>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    line: Option<u64>,
    #[serde(default)]
    mentions: Vec<String>,
}

/// The first line that an error names.
fn line_in(error: &str) -> Option<u64> {
    error.split_once("line ")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl Case {
    fn creation_flags(&self) -> Vec<String> {
        let key = (!self.key.is_empty()).then(|| format!("--key={}", self.key.join(",")));
        let types = self.types.iter().map(|(column, kind)| format!("--type={column}={kind}"));
        types.chain(key).collect()
    }

    fn take(&self, step: &Step, sandbox: &Sandbox, folder: &Path) {
        sandbox.write(&step.file, read(folder.join(&step.file)));
        let flags = if step.op == "create" { self.creation_flags() } else { Vec::new() };
        let run = sandbox.cullet(format!("{} case {}", step.op, step.file)).args(flags);
        match (step.expect.as_str(), &step.error) {
            ("ok", None) => assert_has(&run.json(), step.changes.clone().unwrap_or(json!({}))),
            ("refuse", Some(Refusal { line, mentions })) => {
                let ran = sandbox.refuses(run);
                assert!(line.is_none() || line_in(&ran.stderr) == *line, "line {line:?}: {ran:?}");
                for words in mentions.iter().chain([&step.file]) {
                    ran.says(words);
                }
            }
            _ => panic!("a step is ok, or refused with an error"),
        }
    }

    /// A row as `--format json` prints it.
    fn named(&self, row: &Exact) -> Exact {
        match row {
            Exact::Array(cells) if !self.columns.is_empty() => {
                Exact::Object(self.columns.iter().cloned().zip(cells.iter().cloned()).collect())
            }
            _ => row.clone(),
        }
    }

    fn check(&self, sandbox: &Sandbox, name: &str) {
        let rows = |words: String, key: &[&str]| {
            Exact::rows(&sandbox.cullet(words).args(key).arg("--format=json").ok().stdout)
        };
        let scan = rows(format!("export {name}"), &[]);
        let count = self.row_count.or(self.rows.as_ref().map(Vec::len)).unwrap();
        assert_eq!(scan.len(), count);
        let shape = json!({"rows": count, "columns": self.columns, "key": self.key});
        assert_has(&sandbox.report(format!("show {name}")), shape);
        let mut positions: Vec<usize> = self.rows_at.keys().copied().collect();
        if let Some(expected) = &self.rows {
            let mut sides = [expected.iter().map(|row| self.named(row)).collect(), scan.clone()];
            if !self.key.is_empty() {
                sides.iter_mut().for_each(|rows: &mut Vec<Exact>| rows.sort());
            }
            assert_eq!(sides[0], sides[1]);
            positions.extend(0..count);
        }
        self.rows_at.iter().for_each(|(&at, row)| assert_eq!(scan[at], self.named(row)));
        for at in positions {
            assert_eq!(rows(format!("get {name} --row {at}"), &[]), scan[at..=at]);
            let key: Vec<_> = self.key.iter().map(|part| scan[at].member(part).text()).collect();
            if !key.is_empty() {
                assert_eq!(rows(format!("get {name} --key"), &key), scan[at..=at]);
            }
        }
    }

    fn run(&self, folder: &Path) {
        let sandbox = Sandbox::new();
        sandbox.report("init");
        self.steps.iter().for_each(|step| self.take(step, &sandbox, folder));
        if self.dataset_exists == Some(false) {
            return assert_eq!(sandbox.report("list"), json!([]));
        }
        self.check(&sandbox, "case");
        let compacted = sandbox.report("compact case");
        self.check(&sandbox, "case");
        sandbox.report("verify case");

        let file = if self.columns.is_empty() { "again.ndjson" } else { "again.csv" };
        sandbox.report(format!("export case -o {file}"));
        let again = sandbox.cullet(format!("create again {file}")).args(self.creation_flags());
        assert_eq!(again.json()["body"], compacted["body"]);
        self.check(&sandbox, "again");
    }
}

#[test]
fn every_case_gives_its_expected_outcome() {
    let inputs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/inputs")).unwrap();
    let folders: Vec<PathBuf> =
        inputs.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(folders.len() >= 26);
    let failure = |folder: &PathBuf| {
        let case: Case = serde_json::from_slice(&read(folder.join("expected.json"))).unwrap();
        let outcome = std::panic::catch_unwind(|| case.run(folder));
        outcome.err().map(|_| format!("{}: {}", folder.display(), case.rule))
    };
    let failures: Vec<String> = folders.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
