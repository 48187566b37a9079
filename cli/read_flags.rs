//! The flags of every command that reads rows.

use clap::Args;
use cullet_fragments::rows::{Format, ReadOptions};

#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
pub struct ReadFlags {
    /// The file's format [default: by its extension; for standard input, the dataset's own]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Names that replace those of the header
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Read "" as null, for files that quote every cell
    #[arg(long)]
    empty_is_null: bool,
    /// Guess and tidy nothing
    #[arg(long)]
    exact: bool,
}

impl From<ReadFlags> for ReadOptions {
    fn from(flags: ReadFlags) -> Self {
        let ReadFlags { format, columns, empty_is_null, exact } = flags;
        ReadOptions { format, columns, empty_is_null, exact, ..ReadOptions::default() }
    }
}
