//! Finds the array of rows in a JSON document of any size, and divides it between its items.

use super::parse::{self, Between};
use super::unescaped;
use crate::rows::chunks::Chunks;
use crate::rows::csv::seams::CTRL_Z;
use crate::rows::error::{Cause, Fault, listed, quoted};
use crate::rows::input::Source;
use crate::rows::simd::{Block, Kernel, spread_last};
use crate::rows::syntax::{Cut, Rows};
use crate::rows::{MAX_NESTING, ReadNotes};

/// How far to look for a second value, which makes the file a sequence of rows.
const SAMPLE_BYTES: usize = 1 << 20;
/// Longer names are cut, in messages and when they are compared with a pointer's.
const MAX_NAME_BYTES: usize = 4096;
const MAX_LISTED_ARRAYS: usize = 100;

/// The way to the rows: for each array or object around them, its closing byte and the step taken.
#[derive(Debug, Default)]
pub(in crate::rows) struct Envelope(Vec<(u8, String)>);

/// Reads up to the first row of a JSON file, and says what stands between its rows.
pub(in crate::rows) fn open(
    chunks: &mut Chunks<'_>,
    pointer: Option<&str>,
    notes: &mut ReadNotes,
) -> Result<Between, Fault> {
    let mut walker = Walker::new(&mut chunks.source, &mut chunks.line);
    let Some(first) = walker.peek()? else {
        return Err(Fault::other("the file is empty; a JSON file with no rows is []"));
    };
    if pointer.is_none() && first != b'[' && is_sequence(walker.source, *walker.line, notes)? {
        return Ok(Between::Spaces);
    }
    let pointer = pointer.unwrap_or_default();
    let envelope = walker.enter(pointer)?;
    if walker.take(b']')? {
        envelope.close(walker.source, walker.line)?;
        return Ok(Between::Spaces);
    }
    chunks.envelope = envelope;
    Ok(Between::Commas)
}

/// Whether the file is values one after another, or one object that can only be a row.
fn is_sequence(source: &mut Source<'_>, line: u64, notes: &mut ReadNotes) -> Result<bool, Fault> {
    source.fill(SAMPLE_BYTES)?;
    let (bytes, mut rows) = (source.bytes(), Rows::default());
    let fault = parse::convert(bytes, Between::Spaces, line, &mut rows, |_| ()).fault;
    match (rows.ends.len(), fault) {
        (0, Some(fault)) if source.ended => Err(fault),
        (0, _) => Ok(false),
        (1, None) => {
            let mut copy = Source::new(Box::new(bytes), Some(bytes.len() as u64));
            let mut line = line;
            let mut walker = Walker::new(&mut copy, &mut line);
            walker.skip_value(Some(""), 0)?;
            let is_row = source.ended && walker.arrays.is_empty();
            if is_row {
                notes.remarks.push("the file holds one JSON value, which was read as one row");
            }
            Ok(is_row)
        }
        _ => Ok(true),
    }
}

impl Envelope {
    /// Reads what follows the rows, so that a document which is cut short is refused.
    pub fn close(&self, source: &mut Source<'_>, line: &mut u64) -> Result<(), Fault> {
        let mut walker = Walker::new(source, line);
        for (closer, step) in self.0.iter().rev() {
            while !walker.take(*closer)? {
                walker.expect(b',')?;
                if *closer == b'}' && walker.name()? == *step {
                    let step = quoted(step);
                    return Err(walker.fault(format!("the member {step} is repeated; keep one")));
                }
                walker.skip_value(None, 0)?;
            }
        }
        match walker.peek()? {
            None => Ok(()),
            Some(CTRL_Z) => Err(Fault::from(Cause::EndMark).at(*walker.line)),
            Some(_) => Err(walker.fault(
                "text follows the end of the JSON document; if each line is a row, use --format \
                 ndjson",
            )),
        }
    }
}

/// Reads the parts of a document that are not rows, without holding them.
struct Walker<'w, 'a> {
    source: &'w mut Source<'a>,
    line: &'w mut u64,
    /// Pointers to the arrays that have been passed.
    arrays: Vec<String>,
}

impl<'w, 'a> Walker<'w, 'a> {
    fn new(source: &'w mut Source<'a>, line: &'w mut u64) -> Self {
        Self { source, line, arrays: Vec::new() }
    }

    fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::other(message).at(*self.line)
    }

    /// Passes bytes while `wanted` says so, and gives the first that it does not.
    fn skip_while(&mut self, mut wanted: impl FnMut(u8) -> bool) -> Result<Option<u8>, Fault> {
        loop {
            let bytes = self.source.bytes();
            let len = bytes.iter().position(|byte| !wanted(*byte)).unwrap_or(bytes.len());
            let next = bytes.get(len).copied();
            *self.line += bytes[..len].iter().filter(|byte| **byte == b'\n').count() as u64;
            self.source.buffer.consume(len);
            if next.is_some() || self.source.ended {
                return Ok(next);
            }
            self.source.read_some(64 << 10)?;
        }
    }

    fn peek(&mut self) -> Result<Option<u8>, Fault> {
        self.skip_while(|byte| b" \t\r\n".contains(&byte))
    }

    fn take(&mut self, byte: u8) -> Result<bool, Fault> {
        let is_next = self.peek()? == Some(byte);
        self.source.buffer.consume(is_next.into());
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        if self.take(byte)? { Ok(()) } else { Err(self.unexpected(&format!("{:?}", byte as char))) }
    }

    fn unexpected(&self, what: &str) -> Fault {
        match self.source.bytes() {
            [] => Fault::from(Cause::CutShort).at(*self.line),
            rest => self.fault(parse::unexpected(what, rest, 0)),
        }
    }

    fn string(&mut self) -> Result<Vec<u8>, Fault> {
        self.expect(b'"')?;
        let (mut spelled, mut is_escaped) = (Vec::new(), false);
        self.skip_while(|byte| {
            let is_inside = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            if is_inside && spelled.len() < MAX_NAME_BYTES {
                spelled.push(byte);
            }
            is_inside
        })?;
        self.expect(b'"').map(|()| spelled)
    }

    /// Reads a member's name and its colon, and gives the name as a pointer spells it.
    fn name(&mut self) -> Result<String, Fault> {
        let spelled = self.string()?;
        self.expect(b':')?;
        Ok(String::from_utf8_lossy(&unescaped(&spelled)).replace('~', "~0").replace('/', "~1"))
    }

    /// Passes one value. With its `path`, the arrays that lie in no other array are noted.
    fn skip_value(&mut self, path: Option<&str>, depth: usize) -> Result<(), Fault> {
        match self.peek()? {
            Some(b'"') => self.string().map(drop),
            Some(b'{' | b'[') => self.seek(None, path, depth).map(drop),
            Some(b'-' | b'0'..=b'9' | b't' | b'f' | b'n') => {
                self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))?;
                Ok(())
            }
            _ => Err(self.unexpected("a value")),
        }
    }

    /// Reads the array or object that comes next, up to the value that `step` names, and gives its
    /// closing byte. If there is no such value it reads to the end, and gives `None`.
    fn seek(
        &mut self,
        step: Option<&str>,
        path: Option<&str>,
        depth: usize,
    ) -> Result<Option<u8>, Fault> {
        if depth >= MAX_NESTING {
            return Err(Fault::from(Cause::TooDeep).at(*self.line));
        }
        let is_object = self.take(b'{')?;
        if !is_object {
            self.expect(b'[')?;
            self.arrays
                .extend(path.filter(|_| self.arrays.len() < MAX_LISTED_ARRAYS).map(Into::into));
        }
        let closer = if is_object { b'}' } else { b']' };
        let mut index = 0_u64;
        while !self.take(closer)? {
            if index > 0 {
                self.expect(b',')?;
            }
            let name = if is_object { Some(self.name()?) } else { None };
            if step.is_some_and(|step| step == name.clone().unwrap_or_else(|| index.to_string())) {
                return Ok(Some(closer));
            }
            let path = path.zip(name).map(|(path, name)| format!("{path}/{name}"));
            self.skip_value(path.as_deref(), depth + 1)?;
            index += 1;
        }
        Ok(None)
    }

    /// Reads up to and including the opening bracket of the array that `pointer` names.
    fn enter(&mut self, pointer: &str) -> Result<Envelope, Fault> {
        let (mut envelope, mut path) = (Envelope::default(), String::new());
        let steps = pointer.strip_prefix('/').unwrap_or(pointer).split('/');
        for step in steps.filter(|_| !pointer.is_empty()) {
            let closer = match self.peek()? {
                Some(b'{' | b'[') => self.seek(Some(step), Some(&path), envelope.0.len())?,
                _ => None,
            };
            let Some(closer) = closer else {
                return Err(
                    self.no_rows(&format!("the document has nothing at {}", quoted(pointer)))
                );
            };
            envelope.0.push((closer, step.to_owned()));
            path = format!("{path}/{step}");
        }
        if self.take(b'[')? {
            return Ok(envelope);
        }
        self.skip_value(Some(&path), envelope.0.len())?;
        if pointer.is_empty() {
            envelope.close(self.source, self.line)?;
            return Err(self.no_rows("the file is one JSON value, not an array of rows"));
        }
        Err(self.no_rows(&format!("the value at {} is not an array", quoted(pointer))))
    }

    fn no_rows(&self, problem: &str) -> Fault {
        Fault::other(match &self.arrays[..] {
            [] => format!("{problem}; put the rows in an array, and name it with --pointer"),
            arrays => format!(
                "{problem}; name one of its arrays with --pointer ({}), or use --format ndjson \
                 for a row on one line",
                listed(arrays)
            ),
        })
    }
}

/// Finds the last `separator` that lies in no value, or else the bracket that ends the rows.
pub(in crate::rows) struct LastItem<'a> {
    pub bytes: &'a [u8],
    pub separator: u8,
}

impl Kernel for LastItem<'_> {
    type Output = Cut;

    #[inline(always)]
    fn run<B: Block>(self) -> Cut {
        let (mut in_string, mut is_escaped, mut depth, mut len) = (0, 0, 0_i64, 0);
        'blocks: for at in (0..self.bytes.len()).step_by(64) {
            let block = B::at(self.bytes, at);
            let mut escaped = std::mem::take(&mut is_escaped);
            let mut backslashes = block.find(b'\\') & !escaped;
            while backslashes != 0 {
                let first = backslashes & backslashes.wrapping_neg();
                (escaped, is_escaped) = (escaped | first << 1, first >> 63);
                backslashes &= !(first | first << 1);
            }
            let inside = B::prefix_xor(block.find(b'"') & !escaped) ^ in_string;
            in_string = spread_last(inside);

            let openers = (block.find(b'{') | block.find(b'[')) & !inside;
            let mut brackets = openers | (block.find(b'}') | block.find(b']')) & !inside;
            let mut separators = block.find(self.separator) & !inside;
            loop {
                let bracket = brackets & brackets.wrapping_neg();
                let before = separators & bracket.wrapping_sub(1);
                if depth == 0 && before != 0 {
                    len = at + 64 - before.leading_zeros() as usize;
                }
                if bracket == 0 {
                    break;
                }
                depth += if openers & bracket != 0 { 1 } else { -1 };
                if depth < 0 {
                    len = at + bracket.trailing_zeros() as usize + 1;
                    break 'blocks;
                }
                (brackets, separators) = (brackets ^ bracket, separators ^ before);
            }
        }
        let lines = memchr::memchr_iter(b'\n', &self.bytes[..len]).count() as u64;
        Cut { len, lines, is_last: depth < 0 }
    }
}
