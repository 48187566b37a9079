//! Runs the `cullet` binary as a user would, for both suites.
#![allow(dead_code, reason = "each suite uses a part")]

mod exact;
mod process;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub use exact::Exact;
pub use process::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_cullet");

/// A temporary working folder, with its store in `.cullet` once a command has made one.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Sandbox(TempDir::new().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.path(".cullet")
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        read(self.path(name))
    }

    /// `cullet` with these words, split at spaces. [`Run::arg`] adds one that may hold spaces.
    pub fn cullet(&self, words: impl AsRef<str>) -> Run {
        let mut command = Command::new(BINARY);
        command.current_dir(self.root()).args(words.as_ref().split_whitespace());
        // Named, so that no store above the temporary folder is ever found.
        command.env("CULLET_STORE", self.store());
        for setting in ["CULLET_TOKEN", "CULLET_VAULT", "CULLET_CHAIN", "CULLET_LOG"] {
            command.env_remove(setting);
        }
        Run::new(command)
    }

    /// Runs a command that reads `input` from standard input, and gives its report.
    #[track_caller]
    pub fn feed(&self, words: impl AsRef<str>, input: impl AsRef<[u8]>) -> Value {
        self.cullet(words).stdin(input).json()
    }

    /// Creates a dataset from CSV. `words` are its name and any flags.
    #[track_caller]
    pub fn create(&self, words: &str, csv: impl AsRef<[u8]>) -> Value {
        let (name, flags) = words.split_once(' ').unwrap_or((words, ""));
        self.feed(format!("create {name} - --format csv {flags}"), csv)
    }

    /// What a command that succeeds prints.
    #[track_caller]
    pub fn output(&self, words: impl AsRef<str>) -> String {
        self.cullet(words).ok().text().to_owned()
    }

    /// The same as JSON, with `--json`.
    #[track_caller]
    pub fn report(&self, words: impl AsRef<str>) -> Value {
        self.cullet(words).json()
    }

    /// Expects status 1, an error, no output, and every dataset as it was.
    #[track_caller]
    pub fn refuses(&self, run: Run) -> Ran {
        let before = self.report("list");
        let ran = run.exits(1);
        assert!(ran.says("error: ").stdout.is_empty(), "{ran:?}");
        assert_eq!(self.report("list"), before, "{ran:?}");
        ran
    }

    /// Starts `cullet serve` on a free loopback port.
    pub fn serve(&self, flags: &str) -> Server {
        let daemon = self.cullet(format!("serve --listen 127.0.0.1:0 {flags}")).daemon();
        let address = daemon.wait_for("listening on http://");
        let token = self.cullet("token").ok().line();
        Server { url: format!("http://{address}"), address, token, daemon }
    }
}

/// A running `cullet serve`, which ends when this is dropped.
pub struct Server {
    /// Such as `127.0.0.1:41234`.
    pub address: String,
    /// Such as `http://127.0.0.1:41234`.
    pub url: String,
    pub token: String,
    pub daemon: Daemon,
}

/// The string `name` of a report.
#[track_caller]
pub fn field(report: &Value, name: &str) -> String {
    let text = report[name].as_str();
    assert!(text.is_some(), "no string {name:?} in {report}");
    text.unwrap().to_owned()
}

/// Expects each member of `expected` in `report`, which may have others.
#[track_caller]
pub fn assert_has(report: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(report.get(name), Some(value), "{name:?} of {report}");
    }
}

/// Expects the numbers of rows that were added, updated and removed.
#[track_caller]
pub fn assert_changes(report: &Value, [added, updated, removed]: [u64; 3]) {
    assert_has(report, serde_json::json!({"added": added, "updated": updated, "removed": removed}));
}

/// The member `name` of each item of a list.
pub fn column(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

/// Whether CULLET_LONG_TESTS asks for longer runs.
pub fn long_tests() -> bool {
    std::env::var_os("CULLET_LONG_TESTS").is_some_and(|value| value == "1")
}

pub fn read(path: impl AsRef<Path>) -> Vec<u8> {
    let path = path.as_ref();
    fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

/// Every file at or below `folder`, in order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() { files.extend(files_in(&path)) } else { files.push(path) }
    }
    files.sort();
    files
}

/// The name and bytes of every file at or below `folder`.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entry = |path: PathBuf| (path.strip_prefix(folder).unwrap().to_owned(), read(&path));
    files_in(folder).into_iter().map(entry).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
    }
}

/// A seeded table `id,station,reading` of these ids, in canonical form, without its header.
pub fn readings(ids: std::ops::Range<u64>) -> String {
    let row = |id| {
        let mut random = fastrand::Rng::with_seed(id);
        format!("{id},s{:03},{}.{:02}\n", random.u32(..500), random.u32(..), random.u32(..100))
    };
    ids.map(row).collect()
}

pub const READINGS_HEADER: &str = "id,station,reading\n";

/// [`readings`] with its header.
pub fn table(ids: std::ops::Range<u64>) -> String {
    READINGS_HEADER.to_owned() + &readings(ids)
}
