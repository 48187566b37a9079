//! The pipeline, through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bucket;
mod chains;
mod crashes;
mod instances;
mod judge;
mod models;
mod node;
mod racing;
mod reading;
mod replay;
mod signatures;
mod tables;
mod tips;
mod waiting;
