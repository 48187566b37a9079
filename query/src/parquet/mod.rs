//! Parquet files as tables of exact text, and back.

mod read;
mod spelling;
mod types;
mod write;

pub(crate) use read::decode;
pub(crate) use write::encode;
