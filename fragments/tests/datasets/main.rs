//! Datasets through the library's public interface.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod archives;
mod bodies;
mod changes;
mod crashes;
mod history;
mod indexes;
mod model;
mod models;
mod private;
mod provenance;
mod racing;
mod remotes;
mod support;
