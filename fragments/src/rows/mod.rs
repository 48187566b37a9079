//! Rows: one reader and one writer per format, and everything that knows how a row is spelled.
//!
//! A [`RowReader`] turns a file, however it was saved, into canonical rows. A [`Layout`] takes
//! canonical rows apart, and a [`RowWriter`] spells them in another format. `docs/input.md` gives
//! the canonical spellings.

mod bulk;
pub(crate) mod cbor;
mod cells;
mod chunks;
mod csv;
mod decode;
pub(crate) mod error;
mod flatten;
mod format;
mod identity;
mod input;
mod json;
mod layout;
mod open;
mod options;
mod parquet;
mod reader;
mod short;
mod simd;
mod syntax;
#[cfg(test)]
mod tests;
mod writer;
mod xlsx;

pub use cells::Cell;
pub use csv::Names;
pub use decode::{decoded, document_text};
pub use error::{ConvertError, InputError, NotCanonical, listed};
pub use format::{Format, RowFormat};
pub use identity::{KeyReader, RowForm};
pub use input::Input;
pub(crate) use json::parse::why_not_a_document;
pub use layout::Layout;
pub use options::{Delimiter, ReadNotes, ReadOptions};
pub use parquet::{DecodedTable, ParquetDecoder};
pub use reader::{Batch, RowReader};
pub use writer::RowWriter;
pub use xlsx::write::{XlsxError, XlsxWriter};

/// The most bytes in one row with its line end, both as it is read and as it is stored.
pub const MAX_ROW_BYTES: usize = 64 << 20;
/// The most bytes in a table's header, with any lines above it.
pub const MAX_HEADER_BYTES: usize = 512 << 10;
/// The most columns in a table, which is also a spreadsheet's limit.
pub const MAX_COLUMNS: usize = 16_384;
/// The most arrays and objects that a value may lie within. Common JSON libraries stop at 128,
/// and a row must still be readable inside a record or a response.
pub const MAX_NESTING: usize = 100;
/// The most bytes that a workbook's shared strings and styles may unpack to. Unlike its sheets,
/// they are held in memory.
pub const MAX_WORKBOOK_PART_BYTES: usize = 128 << 20;
