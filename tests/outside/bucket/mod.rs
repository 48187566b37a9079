//! A store on MinIO: the tests that every store must pass, the commands, and several servers.

mod commands;
mod proxy;
mod servers;

#[path = "../../../fragments/tests/datasets"]
#[allow(dead_code, reason = "the model needs only a part of its support")]
mod datasets {
    pub mod model;
    pub mod support;
    mod indexes {
        pub mod toy;
    }
}

use crate::contract::{OnBucket, Site, tests_on};
use crate::minio::{Minio, settings};
use crate::support::{Run, Sandbox};

const STORE: &str = "s3://cullet/store";

/// `cullet` on the store, as the node `name`, which reaches the service at `address`.
fn on_node(sandbox: &Sandbox, name: &str, address: &str, words: impl AsRef<str>) -> Run {
    let mut run = sandbox.cullet(words).env("CULLET_STORE", STORE);
    run.command.envs(settings(address));
    let cache = sandbox.path(format!("{name}-cache"));
    run.env("CULLET_NODE", sandbox.path(name)).env("CULLET_CACHE", cache)
}

fn site() -> impl Site {
    let minio = Minio::start();
    let bucket = minio.bucket("store");
    OnBucket::new(move || {
        let _lives_as_long = &minio;
        bucket.clone()
    })
}

tests_on!(site());

#[test]
fn a_dataset_behaves_as_a_list_of_rows() {
    let minio = Minio::start();
    for seed in datasets::support::seeds(2) {
        let store = datasets::support::TestStore::on(minio.bucket(&seed.to_string()));
        datasets::model::run(store, seed, seed % 2 == 0);
    }
}
