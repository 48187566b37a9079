//! The flags of every command that reads rows.

use clap::Args;
use cullet_fragments::rows::{Delimiter, Format, Names, ReadOptions};

#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
pub struct ReadFlags {
    /// The file's format [default: by its extension; for standard input, the dataset's own]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// comma, semicolon, tab, pipe or one character [default: guessed]
    #[arg(long)]
    delimiter: Option<Delimiter>,
    /// The text's encoding, such as windows-1252 [default: UTF-8, or by its byte-order mark]
    #[arg(long)]
    encoding: Option<String>,
    /// The sheet to read, if a workbook has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// How many rows stand above the header [default: a title, if there is one]
    #[arg(long, value_name = "N")]
    skip_rows: Option<u64>,
    /// Names that replace those of the header, spelled as a line of CSV
    #[arg(long, value_name = "A,B")]
    columns: Option<Vec<Names>>,
    /// The table has no header
    #[arg(long)]
    no_header: bool,
    /// Read "" as null, for files that quote every cell
    #[arg(long)]
    empty_is_null: bool,
    /// Guess and tidy nothing
    #[arg(long)]
    exact: bool,
    /// Where the array of rows is in a JSON document, such as /features
    #[arg(long)]
    pointer: Option<String>,
}

impl From<ReadFlags> for ReadOptions {
    fn from(flags: ReadFlags) -> Self {
        ReadOptions {
            format: flags.format,
            delimiter: flags.delimiter,
            encoding: flags.encoding,
            sheet: flags.sheet,
            skip_rows: flags.skip_rows,
            columns: flags.columns.map(Names::joined),
            no_header: flags.no_header,
            empty_is_null: flags.empty_is_null,
            exact: flags.exact,
            pointer: flags.pointer,
        }
    }
}

/// Those of them that apply to a file of JSON records.
#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
pub struct RecordFlags {
    /// ndjson, or json for an array of records [default: by its extension, else ndjson]
    #[arg(long, value_name = "FORMAT", value_parser = parse_record_format)]
    format: Option<Format>,
    /// The text's encoding, such as windows-1252 [default: UTF-8, or by its byte-order mark]
    #[arg(long)]
    encoding: Option<String>,
    /// Guess and tidy nothing
    #[arg(long)]
    exact: bool,
    /// Where the array of records is in a JSON document
    #[arg(long)]
    pointer: Option<String>,
}

fn parse_record_format(name: &str) -> Result<Format, &'static str> {
    let format = name.parse().ok().filter(|it| matches!(it, Format::Ndjson | Format::Json));
    format.ok_or("records are ndjson or json, or FlatBuffers with --bfbs")
}

impl From<RecordFlags> for ReadOptions {
    fn from(RecordFlags { format, encoding, exact, pointer }: RecordFlags) -> Self {
        ReadOptions { format, encoding, exact, pointer, ..ReadOptions::default() }
    }
}
