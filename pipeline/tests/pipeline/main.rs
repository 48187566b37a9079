//! The pipeline, through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod crashes;
mod node;
mod replay;
mod tables;
mod tips;
mod waiting;
