//! Says what is wrong with JSON that the parser has refused, and how to mend it.

use super::{A_NAME, A_VALUE, Between, Parser, Problem, Stop};
use crate::rows::csv::seams::CTRL_Z;
use crate::rows::error::{Cause, END_MARK, Fault, quoted};
use crate::rows::json::BadEscape;
use crate::rows::json::names::Name;

impl Parser<'_> {
    /// Words the problem in the row at `start`.
    pub(super) fn fault(&self, start: usize) -> Fault {
        let text = |name: Name| String::from_utf8_lossy(&name.text(self.bytes)).into_owned();
        let (at, problem) = self.problem;
        let rest = &self.bytes[at.min(self.bytes.len())..];
        let is_cut = rest.trim_ascii().is_empty()
            || self.between == Between::Lines && matches!(rest, [b'\n', ..] | [b'\r', b'\n', ..]);
        let cause = match problem {
            Problem::TooDeep => Cause::TooDeep,
            Problem::Repeated(name) => Cause::Other(format!(
                "the member {} is repeated in one object; keep one, or rename the other",
                quoted(&text(name))
            )),
            _ if is_cut && self.between != Between::Lines => Cause::CutShort,
            _ if is_cut => Cause::Other(
                "the JSON value is incomplete; the file may be cut short, or, if its values span \
                 lines, needs --format json"
                    .into(),
            ),
            Problem::LoneReturn => Cause::Other(
                "the line ends with CR alone; save it with LF or CRLF, or give --format json"
                    .into(),
            ),
            Problem::Control => Cause::Other(
                "a JSON string holds a raw control character; close the string, or escape it"
                    .into(),
            ),
            Problem::Escape(BadEscape::Unknown) => Cause::Other(
                "a JSON string has an invalid escape; write a backslash as \\\\".into(),
            ),
            Problem::Escape(BadEscape::LoneSurrogate) => Cause::Other(
                "a JSON string has a lone surrogate, which is no character; mend or remove it"
                    .into(),
            ),
            Problem::Expected(what) => {
                let later = memchr::memchr_iter(b'\n', &self.bytes[start..at]).count();
                Cause::Other(unexpected(what, rest, later))
            }
        };
        Fault::from(cause).in_column(self.member.map(text))
    }
}

/// Words a mistake of syntax that lies `later` lines below the line that the error names.
pub(in crate::rows) fn unexpected(what: &str, rest: &[u8], later: usize) -> String {
    let found = String::from_utf8_lossy(&rest[..rest.len().min(16)]);
    let found = found.lines().next().unwrap_or_default();
    let place = if later > 0 { format!(", {later} more line(s) down") } else { String::new() };
    let next_step = match rest {
        [0, ..] => "if the file is UTF-16, give --encoding utf-16le or utf-16be",
        [CTRL_Z, ..] => END_MARK,
        [0xef, 0xbb, 0xbf, ..] => "a byte-order mark stands where files were joined, so remove it",
        [b'\'', ..] | [0xe2, 0x80, 0x98..=0x9f, ..] => "JSON has only straight double quotes",
        [b'`', ..] => "remove the Markdown code fence",
        [b'T' | b'F', ..] if what == A_VALUE => {
            "JSON writes true and false in lower case, and text in double quotes"
        }
        [b'/' | b'#', ..] => "JSON has no comments, so remove it",
        [b']' | b'}', ..] if [A_VALUE, A_NAME].contains(&what) => {
            "JSON allows no comma after the last item, and no empty one"
        }
        [b'N' | b'I', ..] => "JSON has no None, NaN or Infinity, so write null or a string",
        _ => "correct it there",
    };
    format!("invalid JSON{place}: expected {what}, found {found:?}; {next_step}")
}

/// Why the row at the start of `bytes`, which is on `line`, has no end within the limit.
pub(in crate::rows) fn endless_row(bytes: &[u8], between: Between, line: u64) -> Fault {
    // A quote or bracket that was left open shows well before the limit.
    const CUT_TOKEN_BYTES: usize = 16;
    let mut out = Vec::new();
    let mut parser = Parser::new(bytes, between, &mut out);
    let start = parser.skip_space(0);
    let fault = match parser.row(start) {
        Err(Stop) if parser.problem.0 + CUT_TOKEN_BYTES < bytes.len() => parser.fault(start),
        _ => Cause::RowTooLarge.into(),
    };
    fault.at(line + memchr::memchr_iter(b'\n', &bytes[..start]).count() as u64)
}

/// What keeps a whole file, such as a schema, from being one JSON value, and on which line.
pub(crate) fn why_not_a_document(json: &str) -> Option<String> {
    let (bytes, mut out) = (json.as_bytes(), Vec::new());
    if bytes.trim_ascii().is_empty() {
        return Some("it is empty; write a JSON object".to_owned());
    }
    let mut parser = Parser::new(bytes, Between::Spaces, &mut out);
    let start = parser.skip_space(0);
    if let Ok(end) = parser.value(start, 0) {
        let at = parser.skip_space(end);
        parser.stop(bytes.get(at).map(|_| at)?, Problem::Expected("the end of the file"));
    }
    let at = parser.problem.0.min(bytes.len());
    let cause = match parser.fault(at).cause {
        Cause::CutShort => "the JSON ends early; close each quote and bracket".to_owned(),
        cause => cause.to_string(),
    };
    Some(format!("line {}: {cause}", 1 + memchr::memchr_iter(b'\n', &bytes[..at]).count()))
}
