//! Versioned, signed datasets on IPFS blocks.

pub mod bloklinx;
pub mod rows;
pub mod schema;
