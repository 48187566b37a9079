//! SQL over a repository. This is one binary, since each takes seconds to link.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cbor_tables;
mod ceramic;
mod expressions;
mod indexes;
mod language;
mod mistakes;
mod output;
mod safety;
mod scans;
mod support;
mod types;
