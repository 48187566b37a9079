//! Cullet's HTTP server: blocks as IPFS tools expect them, datasets, and the compaction job.
//!
//! Handlers only adapt. `routes/` has the route table, `gate` decides who may use a route, and
//! `work`, `upload` and `download` keep disk work off the async threads and within bounds.

mod app;
mod compactor;
mod config;
mod connection;
mod download;
mod drain;
mod extract;
#[cfg(feature = "sql")]
mod flight;
mod gate;
mod metrics;
mod pipeline;
mod problem;
mod routes;
mod server;
mod upload;
mod work;

pub use config::{Config, Limits, Tls, Token};
pub use server::{Error, Server};
