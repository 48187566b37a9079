//! Tests that need outside data or another program. They fail when it is missing.
//!
//! Run them with `cargo test --test outside`; `.ci/run tools` installs the programs.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod apply;
mod bucket;
mod ceramic;
mod ceramic_pipeline;
mod ceramic_rules;
mod clients;
#[path = "../../store/tests/store/contract/mod.rs"]
mod contract;
mod flatbuffers;
mod ipfs_fixtures;
mod kubo;
mod kubo_client;
mod minio;
mod parquet;
mod proofs;
mod publishing;
mod real;
mod server;
mod support;
mod tour;
mod web;
