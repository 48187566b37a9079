//! Crash-safe storage of IPFS blocks and named roots.

pub mod parallel;
