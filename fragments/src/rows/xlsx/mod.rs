//! Excel workbooks. A sheet is read as the CSV that it stands for, and written with every cell as
//! text.

pub(super) mod read;
mod text;
pub(super) mod write;

/// The most rows in a sheet, with its header.
const MAX_SHEET_ROWS: u32 = 1 << 20;
