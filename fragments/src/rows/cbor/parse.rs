//! Reads CBOR of any spelling as rows with shortest, definite lengths.

use std::ops::Range;

use super::{
    ARRAY, BREAK, BYTES, Head, MAP, Problem, SIMPLE, TAG, TEXT, insert_head, next_item, take,
    write_head,
};
use crate::rows::error::{Cause, Fault};
use crate::rows::input::Source;
use crate::rows::syntax::{Converted, Cut, Rows};
use crate::rows::{MAX_NESTING, ReadNotes};

/// What ends a file's rows. Rows count as its lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::rows) enum Extent {
    /// The file is a sequence.
    EndOfFile,
    /// The file is an array of this length.
    Count(u64),
    /// The file is an array of indefinite length.
    Break,
}

/// Reads up to the first row.
pub(in crate::rows) fn open(
    source: &mut Source<'_>,
    exact: bool,
    notes: &mut ReadNotes,
) -> Result<Extent, Fault> {
    const SELF_DESCRIBED: [u8; 3] = [0xd9, 0xd9, 0xf7];
    if exact {
        return Ok(Extent::EndOfFile);
    }
    if source.starts_with(&SELF_DESCRIBED)? {
        source.buffer.consume(SELF_DESCRIBED.len());
    }
    loop {
        let mut rest = source.bytes();
        match Head::read(&mut rest) {
            Ok(Head { major: ARRAY, argument }) => {
                source.buffer.consume(source.bytes().len() - rest.len());
                notes.remarks.push("the file is a CBOR array, whose items were read as the rows");
                return Ok(argument.map_or(Extent::Break, Extent::Count));
            }
            Err(Problem::CutShort) if !source.ended => source.read_some(usize::MAX)?,
            _ => return Ok(Extent::EndOfFile),
        }
    }
}

/// Refuses anything after the array of rows.
pub(in crate::rows) fn close(source: &mut Source<'_>) -> Result<(), Fault> {
    source.fill(1)?;
    if source.bytes().is_empty() {
        return Ok(());
    }
    Err(Fault::other("more follows the CBOR array; if each array is one row, use --exact"))
}

/// Finds the whole items in `bytes`, the first of which is number `line`.
pub(in crate::rows) fn cut(bytes: &[u8], extent: Extent, line: u64) -> Cut {
    let (mut rest, mut lines) = (bytes, 0);
    let is_last = loop {
        match extent {
            Extent::Count(count) if line + lines > count => break true,
            Extent::Break if rest.first() == Some(&BREAK) => {
                rest = &rest[1..];
                break true;
            }
            _ => {}
        }
        match next_item(&mut rest) {
            Ok(_) => lines += 1,
            Err(Problem::CutShort) => break false,
            // `convert` meets the same problem, and words it.
            Err(_) => return Cut { len: bytes.len(), lines, is_last: false },
        }
    };
    Cut { len: bytes.len() - rest.len(), lines, is_last }
}

/// Appends the rows of `chunk`, up to the first item that is at fault.
pub(in crate::rows) fn convert(
    mut chunk: &[u8],
    extent: Extent,
    line: u64,
    rows: &mut Rows,
) -> Converted {
    let (mut keys, mut fault) = (Vec::new(), None);
    while !(chunk.is_empty() || extent == Extent::Break && chunk == [BREAK]) {
        if let Err(problem) = respell(&mut chunk, 0, &mut keys, &mut rows.bytes) {
            fault = Some(Fault::from(cause(problem)).at(line + rows.ends.len() as u64));
            break;
        }
        rows.end_row();
    }
    Converted { in_place: false, skipped: 0, fault }
}

fn cause(problem: Problem) -> Cause {
    Cause::Other(String::from(match problem {
        Problem::CutShort => return Cause::CutShort,
        Problem::TooDeep => return Cause::TooDeep,
        Problem::Malformed => "the item is not well-formed CBOR; check the file's format",
        Problem::NotUtf8 => "a CBOR text string is not valid UTF-8; write it as a byte string",
        Problem::RepeatedKey => "a key is repeated in one CBOR map; keep one, or rename the other",
    }))
}

/// Moves one item from `bytes` to `out`. `keys` has the places in `out` of the open maps' keys.
fn respell(
    bytes: &mut &[u8],
    depth: usize,
    keys: &mut Vec<Range<usize>>,
    out: &mut Vec<u8>,
) -> Result<(), Problem> {
    let (item, start) = (*bytes, out.len());
    let head @ Head { major, argument } = Head::read(bytes)?;
    match (major, argument) {
        (SIMPLE, _) => out.extend_from_slice(&item[..item.len() - bytes.len()]),
        (ARRAY..=TAG, _) if depth == MAX_NESTING => return Err(Problem::TooDeep),
        (_, Some(argument)) => write_head(major, argument, out),
        (_, None) => {}
    }
    let (mut done, first_key) = (0, keys.len());
    if let (BYTES | TEXT, Some(len)) = (major, argument) {
        copy_string(major, take(bytes, len)?, out)?;
    }
    while head.has_more(done, bytes) {
        let at = out.len();
        if let BYTES | TEXT = major {
            let part = Head::read(bytes)?;
            let len = part.argument.filter(|_| part.major == major).ok_or(Problem::Malformed)?;
            copy_string(major, take(bytes, len)?, out)?;
        } else {
            respell(bytes, depth + 1, keys, out)?;
        }
        if major == MAP && done % 2 == 0 {
            keys.push(at..out.len());
        }
        done += 1;
    }
    if major == MAP {
        if done % 2 != 0 {
            return Err(Problem::Malformed);
        }
        let key = |place: &Range<usize>| (place.len(), &out[place.clone()]);
        keys[first_key..].sort_unstable_by_key(key);
        if keys[first_key..].array_windows().any(|[a, b]| key(a) == key(b)) {
            return Err(Problem::RepeatedKey);
        }
        keys.truncate(first_key);
    }
    match (major, argument) {
        (_, Some(_)) => {}
        (ARRAY, _) => insert_head(major, done, start, out),
        (MAP, _) => insert_head(major, done / 2, start, out),
        _ => insert_head(major, (out.len() - start) as u64, start, out),
    }
    Ok(())
}

fn copy_string(major: u8, content: &[u8], out: &mut Vec<u8>) -> Result<(), Problem> {
    if major == TEXT && !content.is_ascii() && simdutf8::basic::from_utf8(content).is_err() {
        return Err(Problem::NotUtf8);
    }
    out.extend_from_slice(content);
    Ok(())
}
