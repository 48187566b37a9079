//! What a user says about a file, and what the reader reports back.

use serde::Serialize;

use super::Format;

/// How to read a file. Each field is one flag of the commands that read rows.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The file's format, in place of what its extension says.
    pub format: Option<Format>,
    /// Names that replace those of a table's header.
    pub columns: Option<Vec<String>>,
    /// Reads `""` as null, for files that quote every cell.
    pub empty_is_null: bool,
    /// Guesses and tidies nothing.
    pub exact: bool,
}

/// What the reader guessed or skipped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ReadNotes {
    /// The lines above the header that were taken for a title.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) skipped_title: Vec<String>,
    /// How many rows were skipped because they hold no value.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) empty_rows: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl ReadNotes {
    /// One sentence for each thing that was guessed or skipped.
    pub fn messages(&self) -> Vec<String> {
        let mut messages = Vec::new();
        if self.empty_rows > 0 {
            messages.push(format!("skipped {} empty rows", self.empty_rows));
        }
        messages
    }

    /// The lines above the header that were taken for a title.
    pub fn skipped_title(&self) -> &[String] {
        &self.skipped_title
    }
}
