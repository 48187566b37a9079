//! MinIO (`minio` on the PATH) on a loopback port, and the client of objects against it.

use std::net::TcpListener;
use std::process::Command;

use cullet_store::objects::Bucket;
use cullet_store::{Bytes, Error};
use tempfile::TempDir;

use crate::support::{Daemon, Run, eventually};

const KEY: &str = "testkey";
pub const SECRET: &str = "testsecret";

/// A server with one empty bucket, which ends when this is dropped.
pub struct Minio {
    /// Such as `127.0.0.1:41234`.
    pub address: String,
    _daemon: Daemon,
    _folder: TempDir,
}

/// The variables that lead a client to the S3 service at `address`.
pub fn settings(address: &str) -> Vec<(String, String)> {
    let endpoint = format!("http://{address}");
    let settings = [
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_ENDPOINT_URL_S3", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_SESSION_TOKEN", ""),
        ("AWS_REGION", "us-east-1"),
    ];
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

impl Minio {
    pub fn start() -> Minio {
        let folder = TempDir::new().unwrap();
        // MinIO takes a folder for a bucket.
        std::fs::create_dir_all(folder.path().join("data/cullet")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("minio");
        command.args(["server", "--address", &address]).arg(folder.path().join("data"));
        command
            .envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|n| (n, "off")));
        command.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", SECRET);
        command.env("HOME", folder.path());
        let daemon = Run::new(command).daemon();
        daemon.wait_for("API: ");
        let minio = Minio { address, _daemon: daemon, _folder: folder };
        eventually("MinIO to serve its bucket", || minio.bucket("").list("", "").ok());
        minio
    }

    pub fn url(&self, prefix: &str) -> String {
        format!("s3://cullet/{prefix}")
    }

    pub fn settings(&self) -> Vec<(String, String)> {
        settings(&self.address)
    }

    pub fn bucket(&self, prefix: &str) -> Bucket {
        Bucket::connect_with(&self.url(prefix), self.settings()).unwrap()
    }
}

#[path = "../../store/tests/store/objects/contract.rs"]
mod contract;

#[test]
fn objects_keep_their_contract() {
    let minio = Minio::start();
    minio.bucket("a b/neighbour").put("x", Bytes::new()).unwrap();
    contract::check(&minio.bucket("a b/n"));
}

#[test]
fn a_wrong_key_or_bucket_is_refused_at_once() {
    let minio = Minio::start();
    let wrong_key = [("AWS_SECRET_ACCESS_KEY".to_owned(), "another".to_owned())];
    for (url, change, words) in [
        ("s3://cullet/a", &wrong_key[..], "403 SignatureDoesNotMatch"),
        ("s3://absent/a", &[], "404 NoSuchBucket"),
    ] {
        let bucket = Bucket::connect_with(url, [&minio.settings(), change].concat()).unwrap();
        let error = bucket.get("x").unwrap_err().to_string();
        assert!(error.contains(url) && error.contains(words), "{error}");
        assert_eq!(bucket.counts().requests(), 1);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_request() {
    for (url, name, value, words) in [
        ("s3://cullet/a", "AWS_ACCESS_KEY_ID", "", "no credentials"),
        ("s3://cullet/a", "AWS_ACCESS_KEY_ID", "a\nb", "line break"),
        ("s3://cullet/a", "AWS_ENDPOINT_URL_S3", "127.0.0.1:9", "must be like"),
        ("s3://cullet/a", "CULLET_S3_TIMEOUT", "soon", "seconds"),
        ("s3://cullet/../a", "AWS_REGION", "x", "s3://BUCKET/PREFIX"),
        ("s3://", "AWS_REGION", "x", "s3://BUCKET/PREFIX"),
    ] {
        let settings = settings("127.0.0.1:9").into_iter().chain([(name.into(), value.into())]);
        let Err(Error::UnusableBucket { reason, .. }) = Bucket::connect_with(url, settings) else {
            panic!("{url} was accepted with {name}={value:?}");
        };
        assert!(reason.contains(words), "{reason}");
    }
}
