//! The limits of datasets. Those of single rows are in [`crate::rows`].

/// The longest name of a dataset or tag, in bytes.
pub const MAX_NAME_BYTES: usize = 200;
/// The longest commit message, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// The most indexes that may be added to one dataset.
pub const MAX_INDEXES: usize = 64;
/// The longest condition of a view, in bytes.
pub const MAX_FILTER_BYTES: usize = 64 << 10;
/// The longest key that a sorted index stores, in bytes.
pub const MAX_SORT_KEY_BYTES: usize = 64 << 10;

/// Pending edits are held in memory. A write with more than this many, or of more than this size,
/// becomes several fragments with compactions between them, still in one commit.
pub(crate) const EDITS_PER_FRAGMENT: usize = 200_000;
pub(crate) const EDIT_BYTES_PER_FRAGMENT: usize = 48 << 20;
/// No change fragment that we write is larger, whatever its rows.
pub(crate) const MAX_CHANGE_BYTES: u64 = 256 << 20;
