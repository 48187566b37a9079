//! Versioned, signed datasets on IPFS blocks.

pub mod rows;
