//! Parquet in and out of a repository.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod damage;
mod export;
mod import;
mod round_trip;
mod support;
