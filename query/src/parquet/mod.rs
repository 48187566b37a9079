//! Parquet files as tables of exact text, and back.

pub(crate) mod read;
pub(crate) mod spelling;
pub(crate) mod types;
pub(crate) mod write;

pub(crate) use read::decode;
pub(crate) use write::{encode, encode_parts};
