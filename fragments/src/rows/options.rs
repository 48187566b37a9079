//! What a user says about a file, and what the reader reports back.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::Format;
use super::error::{Fault, listed, quoted};

/// How to read a file. Each field is one flag of the commands that read rows.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The file's format, in place of what its extension says.
    pub format: Option<Format>,
    /// What stands between a table's cells, in place of a guess.
    pub delimiter: Option<Delimiter>,
    /// The label of the text's encoding, such as `windows-1252`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// The name of the workbook's sheet to read.
    pub sheet: Option<String>,
    /// How many rows stand above a table's header, in place of a guess.
    pub skip_rows: Option<u64>,
    /// Names that replace those of a table's header.
    pub columns: Option<Vec<String>>,
    /// The table has no header: its first record is a row.
    pub no_header: bool,
    /// Reads `""` as null, for files that quote every cell.
    pub empty_is_null: bool,
    /// Guesses and tidies nothing.
    pub exact: bool,
    /// A JSON Pointer to the array of rows inside a JSON document.
    pub pointer: Option<String>,
}

impl ReadOptions {
    /// Refuses a flag that `format` would ignore.
    pub(super) fn check(&self, format: Format) -> Result<(), Fault> {
        let is_delimited = matches!(format, Format::Csv | Format::Tsv);
        let is_table = is_delimited || format == Format::Xlsx;
        let is_text = is_delimited || matches!(format, Format::Ndjson | Format::Json);
        let flags = [
            ("--delimiter", self.delimiter.is_some(), is_delimited),
            ("--encoding", self.encoding.is_some(), is_text),
            ("--sheet", self.sheet.is_some(), format == Format::Xlsx),
            ("--skip-rows", self.skip_rows.is_some(), is_table),
            ("--columns", self.columns.is_some(), is_table || format == Format::Parquet),
            ("--no-header", self.no_header, is_table),
            ("--empty-is-null", self.empty_is_null, is_table),
            ("--pointer", self.pointer.is_some(), format == Format::Json),
        ];
        match flags.into_iter().find(|(_, is_given, applies)| *is_given && !applies) {
            None => Ok(()),
            Some((flag, ..)) => Err(Fault::other(format!(
                "{flag} does not apply to {format} input; leave it out, or give --format"
            ))),
        }
    }
}

/// The byte between a table's cells. It parses from the character or from its name, such as `tab`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delimiter(pub(super) u8);

impl Delimiter {
    /// The delimiters that are guessed, with their names.
    pub(super) const USUAL: [(u8, &str); 4] =
        [(b',', "comma"), (b';', "semicolon"), (b'\t', "tab"), (b'|', "pipe")];
}

impl FromStr for Delimiter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = Self::USUAL.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        match (named, text.as_bytes()) {
            (Some((byte, _)), _) => Ok(Self(byte)),
            (_, b"\\t") => Ok(Self(b'\t')),
            (_, [byte]) if !b"\"\r\n\0".contains(byte) => Ok(Self(*byte)),
            _ => Err(format!(
                "{} is no delimiter; give comma, semicolon, tab, pipe or one ASCII character",
                quoted(text)
            )),
        }
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::USUAL.into_iter().find(|(byte, _)| *byte == self.0) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "{:?}", char::from(self.0)),
        }
    }
}

impl Serialize for Delimiter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_char(self.0.into())
    }
}

/// What the reader guessed or skipped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ReadNotes {
    /// The delimiter, if it was guessed and is not the format's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) delimiter: Option<Delimiter>,
    /// The encoding, if a byte-order mark gave one other than UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) encoding: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) skipped_title: Vec<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) empty_rows: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) empty_columns: u64,
    /// The file's name for a column, then the dataset's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) matched_columns: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) remarks: Vec<&'static str>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl ReadNotes {
    /// One sentence for each thing that was guessed or skipped, safe to print on a terminal.
    pub fn messages(&self) -> Vec<String> {
        let skipped = |count: u64, what: &str| {
            (count > 0)
                .then(|| format!("skipped {count} {what}{}", if count > 1 { "s" } else { "" }))
        };
        let title = &self.skipped_title;
        let mut messages: Vec<_> = [
            self.encoding.map(|name| format!("read as {name}, as its byte-order mark says")),
            self.delimiter.map(|it| format!("took {it} for the delimiter; --delimiter sets it")),
            (!title.is_empty()).then(|| format!("skipped above the header: {}", listed(title))),
            skipped(self.empty_rows, "empty row")
                .map(|text| text + "; --exact keeps rows of nulls"),
            skipped(self.empty_columns, "empty, unnamed column"),
        ]
        .into_iter()
        .flatten()
        .collect();
        messages.extend(
            self.matched_columns.iter().map(|(found, known)| {
                format!("read column {} as {}", quoted(found), quoted(known))
            }),
        );
        messages.extend(self.remarks.iter().map(|remark| (*remark).to_owned()));
        messages
    }

    /// The text of the rows above the header that were skipped.
    pub(crate) fn skipped_title(&self) -> &[String] {
        &self.skipped_title
    }

    /// How many rows were skipped because they hold no value.
    pub fn empty_rows(&self) -> u64 {
        self.empty_rows
    }
}
