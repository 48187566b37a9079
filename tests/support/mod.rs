//! Runs the `cullet` binary as a user would, for both suites.
#![allow(dead_code, reason = "each suite uses a part")]

mod process;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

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
        command.env("CULLET_STORE", self.store()).env_remove("CULLET_TOKEN");
        Run::new(command)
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
