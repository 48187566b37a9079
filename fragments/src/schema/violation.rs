//! Why a row was refused, in words that name the cause.

use std::fmt;

use super::kinds::Kinds;
use super::spelling::{Decimal, Format, TimeFault};
use crate::rows::error::{quoted, shortened};

/// How a row breaks its schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation(Box<(Option<String>, String)>);

impl Violation {
    pub(super) fn new(column: Option<&str>, cause: impl Into<String>) -> Self {
        Violation(Box::new((column.map(str::to_owned), cause.into())))
    }

    /// The column or top-level member at fault, unless it is the row as a whole.
    pub fn column(&self) -> Option<&str> {
        self.0.0.as_deref()
    }

    /// The message without its column.
    pub fn cause(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(column) = self.column() {
            write!(f, "column {}: ", quoted(column))?;
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for Violation {}

/// A message that may hold any amount of a user's text, made safe to print.
pub fn tamed(message: &str) -> String {
    let (start, more) = shortened(message, 400);
    let escaped = start.chars().map(|letter| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    });
    escaped.collect::<String>() + more
}

/// A value of a row, as far as its type goes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Seen<'r> {
    Null,
    /// A table's cell, or a JSON string.
    Text(&'r [u8]),
    /// A JSON number or boolean, as it is spelled.
    Literal(&'r [u8]),
    Array,
    Object,
}

impl fmt::Display for Seen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Seen::Null => f.write_str("null"),
            Seen::Text(text) => f.write_str(&quoted(&String::from_utf8_lossy(text))),
            Seen::Literal(text) => {
                let text = String::from_utf8_lossy(text);
                let (start, more) = shortened(&text, 60);
                write!(f, "{}{more}", tamed(start))
            }
            Seen::Array => f.write_str("an array"),
            Seen::Object => f.write_str("an object"),
        }
    }
}

pub(super) const EMPTY_BUT_REQUIRED: &str = "the cell is empty, but a value is required";
pub(super) const ABSENT_BUT_REQUIRED: &str = "the row lacks it, but it is required";
pub(super) const NOT_IN_SCHEMA: &str = "the schema does not list it, and allows no others";

/// Says that `value` is of none of the `wanted` kinds.
pub(super) fn wrong_kind(value: Seen<'_>, wanted: Kinds, in_table: bool) -> String {
    let (nouns, allow) = (wanted.nouns(), "to allow that, add \"null\" to its type");
    let cause = match value {
        Seen::Null if in_table => return format!("the cell is empty, not {nouns}; {allow}"),
        Seen::Null => Some(allow),
        Seen::Text(text) if in_table => misspelling(&String::from_utf8_lossy(text), wanted),
        Seen::Text(text) => {
            let fits = wanted.reads_as_number(text) || wanted.reads_as_boolean(text).is_some();
            Some(if fits { "it is a string, so write it without quotes" } else { "it is a string" })
        }
        _ => None,
    };
    with_cause(format!("{value} is not {nouns}"), cause)
}

/// Says why `text` is not in `format`.
pub(super) fn wrong_format(text: &[u8], format: Format, in_table: bool) -> String {
    let (noun, spelling) = match format {
        Format::Date => ("a date", "its spelling is not YYYY-MM-DD"),
        _ => ("a timestamp", "its spelling is not YYYY-MM-DDThh:mm:ssZ, as in RFC 3339"),
    };
    let cause = match format.check(text).err().unwrap_or(TimeFault::Spelling) {
        TimeFault::Spelling => blank(&String::from_utf8_lossy(text), in_table).unwrap_or(spelling),
        TimeFault::NoSuchDay => "the calendar has no such day, and the order is YYYY-MM-DD",
        TimeFault::NoSuchTime => "the clock has no such time",
        TimeFault::HasTime => "it has a time of day, which needs the type timestamp",
        TimeFault::NoTime => "it has no time of day, which needs the type date",
        TimeFault::NoSeconds => "it has no seconds, as in 09:30:00",
        TimeFault::NoOffset => {
            "it has no offset such as Z or +02:00, which \"format\": \"timestamp\" would allow"
        }
    };
    with_cause(format!("{} is not {noun}", Seen::Text(text)), Some(cause))
}

fn with_cause(claim: String, cause: Option<&str>) -> String {
    cause.map_or_else(|| claim.clone(), |cause| format!("{claim}; {cause}"))
}

/// Causes that are the same for every type.
fn blank(text: &str, in_table: bool) -> Option<&'static str> {
    const NULL_WORDS: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"];
    let is_null_word = NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text {
        "" if in_table => Some("it is the empty string, which --empty-is-null reads as missing"),
        "" => Some("a missing value is null"),
        _ if text.trim() != text => Some("it has spaces around it"),
        _ if is_null_word && in_table => Some("a missing value is an empty cell"),
        _ => None,
    }
}

fn misspelling(text: &str, wanted: Kinds) -> Option<&'static str> {
    blank(text, true).or_else(|| match wanted.has(Kinds::INTEGER) {
        true => misspelled_number(text),
        false => wanted.has(Kinds::BOOLEAN).then_some("write true or false"),
    })
}

fn misspelled_number(text: &str) -> Option<&'static str> {
    const MARKS: [char; 8] = [',', '.', ' ', '\'', '_', '\u{2019}', '\u{a0}', '\u{202f}'];
    let unsigned = text.trim_start_matches(['+', '-']);
    let groups: Vec<_> = unsigned.split(MARKS).collect();
    let marks: Vec<_> = unsigned.matches(MARKS).collect();
    let is_grouped = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let could_be_thousands = matches!(groups[..], [first, second, ..]
        if (1..=3).contains(&first.len()) && first != "0" && second.len() == 3);
    let decimal = Decimal::parse(text.as_bytes());
    match marks[..] {
        _ if text.starts_with('\u{2212}') => Some("its minus sign is not the ASCII one"),
        _ if decimal.is_some() && text.contains(['e', 'E']) => {
            Some("it has an exponent, which needs the type number")
        }
        ["."] if is_grouped && could_be_thousands => {
            Some("it has a decimal point or a thousands separator")
        }
        ["."] if decimal.is_some_and(Decimal::is_whole) => {
            Some("it has a decimal point, which needs the type number")
        }
        [","] if is_grouped && could_be_thousands => {
            Some("it has a thousands separator or a decimal comma")
        }
        [","] if Decimal::parse(text.replace(',', ".").as_bytes()).is_some() => {
            Some("it has a decimal comma in place of a point")
        }
        [first, .., ","] if is_grouped && first != "," => {
            Some("it has a thousands separator and a decimal comma")
        }
        [_, ..] if is_grouped && groups[1..].iter().any(|group| group.len() == 3) => {
            (marks != ["."]).then_some("it has a thousands separator")
        }
        _ if text.contains(['%', '$', '€', '£', '¥']) => {
            Some("it has a unit or a currency sign")
        }
        _ => None,
    }
}
