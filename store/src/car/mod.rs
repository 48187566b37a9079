//! CAR archives: blocks in a stream, as IPFS tools exchange them.

mod write;

pub use write::{Writer, export};
