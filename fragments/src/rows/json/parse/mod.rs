//! Checks JSON and respells it in one pass. Bytes are copied only once one of them has to change.

mod wording;

pub(crate) use self::wording::why_not_a_document;
pub(in crate::rows) use self::wording::{endless_row, unexpected};
use super::names::{Name, Names};
use super::{BadEscape, must_escape, read_escape, write_escaped};
use crate::rows::MAX_NESTING;
use crate::rows::error::{Cause, Fault};
use crate::rows::short::{append, find_near};
use crate::rows::syntax::{Converted, Rows};

/// What stands between rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::rows) enum Between {
    /// A line end, and no row has one inside it.
    Lines,
    /// Any white space.
    Spaces,
    /// A comma, or after the last row a closing bracket.
    Commas,
}

const A_VALUE: &str = "a value";
const A_NAME: &str = "a name in double quotes";

/// The parser has stopped, and holds the reason.
struct Stop;

#[derive(Clone, Copy)]
enum Problem {
    Expected(&'static str),
    Escape(BadEscape),
    Control,
    LoneReturn,
    TooDeep,
    Repeated(Name),
}

struct Parser<'a> {
    bytes: &'a [u8],
    between: Between,
    out: &'a mut Vec<u8>,
    /// The output is `out`, followed by the bytes from here to the parser's place.
    copied: usize,
    names: Names,
    problem: (usize, Problem),
    /// The top-level member in which the problem lies.
    member: Option<Name>,
}

impl<'a> Parser<'a> {
    fn new(bytes: &'a [u8], between: Between, out: &'a mut Vec<u8>) -> Self {
        let (names, problem) = (Names::default(), (0, Problem::TooDeep));
        Self { bytes, between, out, copied: 0, names, problem, member: None }
    }

    #[cold]
    fn stop(&mut self, at: usize, problem: Problem) -> Stop {
        self.problem = (at, problem);
        Stop
    }

    /// The byte at `at`. Past the end it is NUL, which is valid nowhere.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    /// Leaves `start..end` out of the output.
    #[inline(always)]
    fn omit(&mut self, start: usize, end: usize) {
        append(self.out, start - self.copied, |out| out.copy(self.bytes, self.copied, start));
        self.copied = end;
    }

    #[inline(always)]
    fn skip_space(&mut self, start: usize) -> usize {
        if self.byte(start) > b' ' {
            return start;
        }
        let mut at = start;
        while matches!(self.byte(at), b' ' | b'\t' | b'\r')
            || self.byte(at) == b'\n' && self.between != Between::Lines
        {
            at += 1;
        }
        if at > start {
            self.omit(start, at);
        }
        at
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Stop> {
        let word = |word: &[u8]| self.bytes[at..].starts_with(word);
        match self.byte(at) {
            b'"' => Ok(self.string(at)?.0),
            b'0'..=b'9' | b'-' => self.number(at),
            b'{' | b'[' if depth == MAX_NESTING => Err(self.stop(at, Problem::TooDeep)),
            b'{' => self.object(at, depth),
            b'[' => self.array(at, depth),
            b't' if word(b"true") => Ok(at + 4),
            b'f' if word(b"false") => Ok(at + 5),
            b'n' if word(b"null") => Ok(at + 4),
            _ => Err(self.stop(at, Problem::Expected(A_VALUE))),
        }
    }

    #[inline(always)]
    fn digits(&mut self, start: usize) -> Result<usize, Stop> {
        let mut at = start;
        while let Some(word) = self.bytes.get(at..).and_then(<[u8]>::first_chunk) {
            // A digit becomes 0 to 9, the only values that stay below 0x80 when 0x76 is added.
            let word = u64::from_le_bytes(*word) ^ 0x3030_3030_3030_3030;
            let others = (word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080;
            at += others.trailing_zeros() as usize / 8;
            if others != 0 {
                break;
            }
        }
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start { Err(self.stop(at, Problem::Expected("a digit"))) } else { Ok(at) }
    }

    #[inline(always)]
    fn number(&mut self, start: usize) -> Result<usize, Stop> {
        let first = start + usize::from(self.byte(start) == b'-');
        let mut at = self.digits(first)?;
        if (self.byte(first) == b'0') & (at > first + 1) {
            return Err(self.stop(start, Problem::Expected("a number with no leading zero")));
        }
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Ok(at)
    }

    /// Gives the place past the string that opens at `at`, and whether it has an escape.
    #[inline(always)]
    fn string(&mut self, at: usize) -> Result<(usize, bool), Stop> {
        let end = find_near(self.bytes, at + 1, must_escape);
        if self.byte(end) == b'"' { Ok((end + 1, false)) } else { Ok((self.escapes(end)?, true)) }
    }

    fn escapes(&mut self, mut at: usize) -> Result<usize, Stop> {
        loop {
            match (self.byte(at), self.byte(at + 1)) {
                (b'"', _) => return Ok(at + 1),
                (b'\\', b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't') => at += 2,
                (b'\\', _) => at = self.respell_escape(at)?,
                _ => return Err(self.stop(at, Problem::Control)),
            }
            at = find_near(self.bytes, at, must_escape);
        }
    }

    fn respell_escape(&mut self, at: usize) -> Result<usize, Stop> {
        let escape = read_escape(&self.bytes[at..]);
        let (character, len) = escape.map_err(|bad| self.stop(at, Problem::Escape(bad)))?;
        let is_canonical = matches!(character, '\0'..='\x07' | '\x0b' | '\x0e'..='\x1f')
            && !self.byte(at + 5).is_ascii_uppercase();
        if !is_canonical {
            self.omit(at, at + len);
            write_escaped(character.encode_utf8(&mut [0; 4]).as_bytes(), self.out);
        }
        Ok(at + len)
    }

    fn array(&mut self, open: usize, depth: usize) -> Result<usize, Stop> {
        let mut at = self.skip_space(open + 1);
        if self.byte(at) == b']' {
            return Ok(at + 1);
        }
        loop {
            at = self.value(at, depth + 1)?;
            at = self.skip_space(at);
            match self.byte(at) {
                b',' => at = self.skip_space(at + 1),
                b']' => return Ok(at + 1),
                _ => return Err(self.stop(at, Problem::Expected("a comma or ]"))),
            }
        }
    }

    fn object(&mut self, open: usize, depth: usize) -> Result<usize, Stop> {
        let mut at = self.skip_space(open + 1);
        if self.byte(at) == b'}' {
            return Ok(at + 1);
        }
        let first = self.names.open;
        loop {
            let name = self.name(at)?;

            at = self.skip_space(name.end as usize + 1);
            if self.byte(at) != b':' {
                return Err(self.stop(at, Problem::Expected("a colon")));
            }
            at = self.skip_space(at + 1);
            at = self.value(at, depth + 1).inspect_err(|_| self.member = Some(name))?;
            at = self.skip_space(at);
            match self.byte(at) {
                b',' => at = self.skip_space(at + 1),
                b'}' => return self.close_object(first).map(|()| at + 1),
                _ => return Err(self.stop(at, Problem::Expected("a comma or }"))),
            }
        }
    }

    #[inline(always)]
    fn name(&mut self, at: usize) -> Result<Name, Stop> {
        if let Some(name) = self.names.push_expected(self.bytes, at) {
            return Ok(name);
        }
        if self.byte(at) != b'"' {
            return Err(self.stop(at, Problem::Expected(A_NAME)));
        }
        let (past, has_escape) = self.string(at)?;
        Ok(self.names.push(self.bytes, at, past, has_escape))
    }

    #[inline(always)]
    fn close_object(&mut self, first: usize) -> Result<(), Stop> {
        let closed = self.names.close(self.bytes, first);
        closed.map_err(|name| self.stop(name.start as usize, Problem::Repeated(name)))
    }

    /// Reads the row at `at` and what ends it, and gives the place past them.
    #[inline(always)]
    fn row(&mut self, at: usize) -> Result<usize, Stop> {
        let end = self.value(at, 0)?;
        if self.byte(end) == b'\n' && self.between != Between::Commas {
            return Ok(end + 1);
        }
        let at = self.skip_space(end);
        let past = match (self.between, self.bytes.get(at)) {
            (Between::Lines, Some(b'\n')) => return Ok(at + 1),
            (Between::Lines | Between::Spaces, None) => at,
            (Between::Spaces, Some(next)) if at > end || *next == b'{' => at,
            (Between::Commas, Some(b',' | b']')) => at + 1,
            (Between::Commas, _) => return Err(self.stop(at, Problem::Expected("a comma or ]"))),
            (Between::Lines, _) if self.byte(end) == b'\r' => {
                return Err(self.stop(at, Problem::LoneReturn));
            }
            _ => return Err(self.stop(at, Problem::Expected("a line feed after the row"))),
        };
        self.omit(at, past);
        self.out.push(b'\n');
        Ok(past)
    }
}

/// Reads the rows of `chunk`, which starts on `line`, and tells `on_row` where each one starts.
pub(in crate::rows) fn convert(
    chunk: &[u8],
    between: Between,
    line: u64,
    rows: &mut Rows,
    mut on_row: impl FnMut(usize),
) -> Converted {
    let valid = simdutf8::compat::from_utf8(chunk).map_or_else(|e| e.valid_up_to(), str::len);
    let mut parser = Parser::new(chunk, between, &mut rows.bytes);
    let (mut at, mut skipped) = (0, 0);
    let fault = loop {
        at = parser.skip_space(at);
        if at == chunk.len() {
            break None;
        }
        if chunk[at] == b'\n' {
            parser.omit(at, at + 1);
            (at, skipped) = (at + 1, skipped + 1);
            continue;
        }
        match parser.row(at) {
            Ok(end) if end <= valid => {
                on_row(at);
                rows.ends.push((parser.out.len() + end - parser.copied) as u32);
                at = end;
            }
            Err(Stop) if parser.problem.0 < valid || valid == chunk.len() => {
                break Some(parser.fault(at));
            }
            _ => break Some(Cause::NotUtf8.into()),
        }
    };
    let in_place = parser.copied == 0;
    if !in_place && parser.copied < at {
        parser.omit(at, at);
    }
    let lines_before = || memchr::memchr_iter(b'\n', &chunk[..at]).count() as u64;
    Converted { in_place, skipped, fault: fault.map(|fault| fault.at(line + lines_before())) }
}

/// The line where each row of `chunk` starts.
pub(in crate::rows) fn lines(chunk: &[u8], between: Between, mut line: u64) -> Vec<u64> {
    let (mut lines, mut counted) = (Vec::new(), 0);
    convert(chunk, between, line, &mut Rows::default(), |start| {
        line += memchr::memchr_iter(b'\n', &chunk[counted..start]).count() as u64;
        counted = start;
        lines.push(line);
    });
    lines
}

/// The canonical spelling of one value, with an LF.
pub(in crate::rows) fn canonical(json: &str) -> Result<Vec<u8>, Fault> {
    if json.len() >= crate::rows::MAX_ROW_BYTES {
        return Err(Cause::RowTooLarge.into());
    }
    let mut rows = Rows::default();
    let converted = convert(json.as_bytes(), Between::Spaces, 1, &mut rows, |_| ());
    match converted.fault {
        Some(fault) => Err(Fault { line: None, ..fault }),
        None if rows.ends.len() != 1 => Err(Fault::other("expected exactly one JSON value")),
        None if converted.in_place => Ok(json.into()),
        None => Ok(rows.bytes),
    }
}
