//! The one way from canonical rows to Arrow.

pub(crate) mod cbor;
mod cells;
mod decode;
mod numbers;

pub(crate) use cells::{Cell, Cells, Form, Splitter, require_few};
pub use decode::Decoder;
pub(crate) use numbers::{Plain, tidied};
