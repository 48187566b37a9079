#[path = "../support/mod.rs"]
mod shared;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub use shared::*;

/// A file or folder of the outside data.
pub fn data(name: &str) -> PathBuf {
    let folder = std::env::var_os("CULLET_TEST_DATA").unwrap_or_else(|| "../shared/data".into());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(name);
    assert!(path.exists(), "{} is missing; CULLET_TEST_DATA names the folder", path.display());
    path
}

/// A stock Kubo (`ipfs` on the PATH) with a temporary repository that knows of no other node.
pub struct Kubo(TempDir);

impl Kubo {
    pub fn new() -> Self {
        let kubo = Kubo(TempDir::new().unwrap());
        kubo.ipfs("init --profile=test --empty-repo").ok();
        let path = kubo.0.path().join("config");
        let mut config: serde_json::Value = serde_json::from_slice(&read(&path)).unwrap();
        config["Routing"]["Type"] = "none".into();
        config["Plugins"]["Plugins"]["telemetry"]["Config"]["Mode"] = "off".into();
        for section in ["AutoConf", "Provide", "HTTPRetrieval"] {
            config[section]["Enabled"] = false.into();
        }
        config["Gateway"]["NoFetch"] = true.into();
        config["Gateway"]["NoDNSLink"] = true.into();
        config["Addresses"]["Swarm"] = serde_json::json!([]);
        for peers in [&config["Bootstrap"], &config["Routing"]["DelegatedRouters"]] {
            assert!(peers.as_array().is_none_or(Vec::is_empty), "Kubo would contact {peers}");
        }
        assert_eq!(config["Discovery"]["MDNS"]["Enabled"], false);
        std::fs::write(path, config.to_string()).unwrap();
        kubo
    }

    /// `ipfs` with these words, split at spaces.
    pub fn ipfs(&self, words: impl AsRef<str>) -> Run {
        let mut command = Command::new("ipfs");
        command.env("IPFS_PATH", self.0.path()).env("IPFS_TELEMETRY", "off");
        command.args(words.as_ref().split_whitespace());
        Run::new(command)
    }

    /// The same, for a command that may use the repository alone, so a missing block fails at once.
    pub fn offline(&self, words: impl AsRef<str>) -> Run {
        self.ipfs(format!("--offline {}", words.as_ref()))
    }
}
