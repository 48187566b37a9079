//! The store through its public interface.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod basics;
mod bucket;
mod car;
mod contract;
mod crashes;
mod damage;
mod deferred;
mod format;
mod gc;
mod objects;
mod salvage;
mod sharing;
mod support;
mod travel;
