//! The `cullet` command, run as its users run it. Nothing here needs outside data or programs.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod append;
mod cases;
mod ceramic;
mod changes;
mod conventions;
mod damage;
#[cfg(feature = "sql")]
mod derive;
#[cfg(feature = "sql")]
mod guides;
mod help;
#[cfg(feature = "sql")]
mod index;
mod job;
mod limits;
mod manage;
mod private;
mod provenance;
mod races;
mod reading;
mod remote;
#[cfg(feature = "sql")]
mod search;
#[cfg(feature = "sql")]
mod sql;
mod stores;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
