//! CAR archives: blocks in a stream, as IPFS tools exchange them.

mod read;
mod write;

pub use read::{Imported, Reader, import};
pub use write::{Writer, export};
