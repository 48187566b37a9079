//! What can be wrong with a file, with stored rows, or with a conversion.

use std::{fmt, io};

use super::{
    Format, MAX_COLUMNS, MAX_HEADER_BYTES, MAX_NESTING, MAX_ROW_BYTES, MAX_WORKBOOK_PART_BYTES,
};

pub(super) const END_MARK: &str =
    "Ctrl-Z (byte 0x1A) marks the end of the file, as in DOS; remove it";

/// Why input was refused, with the next step.
#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error(
        "the text is not valid UTF-8 (or not in the encoding given); name its encoding with \
         --encoding, such as --encoding windows-1252"
    )]
    NotUtf8,
    #[error("a quote is opened and never closed; close it, or double it inside a quoted field")]
    UnclosedQuote,
    #[error(
        "a quote is opened and never closed within the limit of {} MiB for a row; close it, or \
         double it inside a quoted field",
        super::MAX_ROW_BYTES >> 20
    )]
    EndlessQuote,
    #[error("the file ends in the middle of its data; it was cut short, so get it again")]
    CutShort,
    #[error(
        "text follows the closing quote of a field; double each quote inside a quoted field (\"\")"
    )]
    TextAfterQuote,
    #[error(
        "this row is the header again, as where files were joined; remove it, or append each file \
         on its own (--exact keeps it as a row)"
    )]
    HeaderAgain,
    #[error("{END_MARK}")]
    EndMark,
    /// The file is well formed, but its columns are not the dataset's.
    #[error("{0}")]
    OtherColumns(String),
    #[error("the row is over the limit of {} MiB; split it", MAX_ROW_BYTES >> 20)]
    RowTooLarge,
    #[error(
        "the header is over the limit of {} KiB; use --format bytes if this is no table",
        MAX_HEADER_BYTES >> 10
    )]
    HeaderTooLarge,
    #[error("more than the limit of {MAX_COLUMNS} columns; store such rows as JSON Lines")]
    TooManyColumns,
    #[error("values are nested deeper than the limit of {MAX_NESTING}; flatten the row")]
    TooDeep,
    #[error(
        "the workbook's strings and styles are over the limit of {} MiB; save the sheet as CSV",
        MAX_WORKBOOK_PART_BYTES >> 20
    )]
    WorkbookTooLarge,
    #[error("{0}")]
    Other(String),
}

/// A [`Cause`] and its place, before the input's name is known.
#[derive(Debug)]
pub(super) struct Fault {
    pub line: Option<u64>,
    pub column: Option<String>,
    pub cause: Cause,
}

impl Fault {
    pub fn other(message: impl Into<String>) -> Self {
        Cause::Other(message.into()).into()
    }

    pub fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn in_column(self, column: Option<impl Into<String>>) -> Self {
        Self { column: column.map(Into::into), ..self }
    }

    pub fn of(self, name: &str) -> InputError {
        InputError(Box::new((name.to_owned(), self)))
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self { line: None, column: None, cause }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Damaged>() {
            Ok(damaged) => Self::other(damaged.to_string()),
            Err(error) => match error.downcast::<InputError>() {
                Ok(refusal) => refusal.0.1,
                Err(error) => Cause::Io(error).into(),
            },
        }
    }
}

/// A compressed file that cannot be unpacked.
#[derive(Debug, thiserror::Error)]
#[error("the compressed data is damaged or cut short ({0}); get the file again")]
pub(super) struct Damaged(pub io::Error);

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.column.as_deref().map(quoted)) {
            (Some(line), Some(column)) => write!(f, "line {line}, column {column}: ")?,
            (Some(line), None) => write!(f, "line {line}: ")?,
            (None, Some(column)) => write!(f, "column {column}: ")?,
            (None, None) => {}
        }
        self.cause.fmt(f)
    }
}

/// The first `letters` of `text`, and an ellipsis if it has more.
pub(crate) fn shortened(text: &str, letters: usize) -> (&str, &'static str) {
    text.char_indices().nth(letters).map_or((text, ""), |(end, _)| (&text[..end], "..."))
}

/// A user's text as a message shows it: quoted, short, and with no control character.
pub fn quoted(text: &str) -> String {
    let (start, more) = shortened(text, 80);
    format!("{start:?}{more}")
}

/// The first few of a user's names, each as [`quoted`] shows it.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name.as_ref())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Input that was refused or could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.0, .0.1)]
pub struct InputError(Box<(String, Fault)>);

impl InputError {
    /// A refusal of a well-formed row of the input called `name`, worded like the reader's own.
    pub fn refused(name: &str, line: u64, column: Option<&str>, cause: impl Into<String>) -> Self {
        Fault::other(cause).at(line).in_column(column).of(name)
    }

    /// A refusal that concerns no one row.
    pub fn refused_whole(name: &str, column: Option<&str>, cause: impl Into<String>) -> Self {
        Fault::other(cause).in_column(column).of(name)
    }

    /// A failure to read the input, whatever it holds.
    pub fn unreadable(name: &str, error: io::Error) -> Self {
        Fault::from(error).of(name)
    }

    /// The 1-based physical line where the bad record starts.
    pub fn line(&self) -> Option<u64> {
        self.0.1.line
    }

    /// The name of the column or member at fault.
    pub fn column(&self) -> Option<&str> {
        self.0.1.column.as_deref()
    }

    /// Whether reading failed, so that nothing is known against the content.
    pub fn is_io(&self) -> bool {
        matches!(self.0.1.cause, Cause::Io(_))
    }

    /// Whether it is a table whose columns are not those that it was read for.
    pub(crate) fn has_other_columns(&self) -> bool {
        matches!(self.0.1.cause, Cause::OtherColumns(_))
    }

    /// Whether the input is past one of the stated limits.
    pub fn is_too_large(&self) -> bool {
        use Cause::{HeaderTooLarge, RowTooLarge, TooDeep, TooManyColumns, WorkbookTooLarge};
        matches!(
            self.0.1.cause,
            RowTooLarge | HeaderTooLarge | TooManyColumns | TooDeep | WorkbookTooLarge
        )
    }
}

/// Bytes that no reader could have written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the rows are not in their canonical spelling")]
pub struct NotCanonical;

/// Rows that cannot be written in a format without losing something.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConvertError(pub(super) String);

impl ConvertError {
    pub(super) fn no_rows(format: Format) -> Self {
        Self(format!("opaque bytes have no rows to write as {format}; leave out --format"))
    }
}
