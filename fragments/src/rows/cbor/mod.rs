//! CBOR rows. Data passes through as bytes, so that no tag, float or order of keys is changed.

pub(super) mod json;
pub(super) mod parse;

use super::MAX_NESTING;

pub(crate) const UNSIGNED: u8 = 0;
pub(crate) const NEGATIVE: u8 = 1;
pub(crate) const BYTES: u8 = 2;
pub(crate) const TEXT: u8 = 3;
pub(crate) const ARRAY: u8 = 4;
pub(crate) const MAP: u8 = 5;
pub(super) const TAG: u8 = 6;
/// Floats, booleans, null and the like.
pub(super) const SIMPLE: u8 = 7;

pub(super) const FALSE: u8 = 0xf4;
pub(super) const TRUE: u8 = 0xf5;
pub(crate) const NULL: u8 = 0xf6;
/// Ends an item of indefinite length.
const BREAK: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Problem {
    CutShort,
    Malformed,
    TooDeep,
    NotUtf8,
    RepeatedKey,
}

/// The start of an item: its major type, and a value or length unless that is indefinite.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Head {
    pub major: u8,
    pub argument: Option<u64>,
}

impl Head {
    /// Takes a head from the start of `bytes`.
    #[inline]
    pub fn read(bytes: &mut &[u8]) -> Result<Self, Problem> {
        let first = *bytes.split_off_first().ok_or(Problem::CutShort)?;
        let (major, info) = (first >> 5, first & 31);
        let argument = match info {
            0..24 => Some(info.into()),
            24..28 => {
                let digits = take(bytes, 1 << (info - 24))?;
                Some(digits.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
            }
            31 if (BYTES..=MAP).contains(&major) => None,
            _ => return Err(Problem::Malformed),
        };
        if first == 0xf8 && argument < Some(32) {
            return Err(Problem::Malformed);
        }
        Ok(Self { major, argument })
    }

    /// Whether an item of `bytes` follows, after `done` others, within what this head starts.
    #[inline]
    fn has_more(self, done: u64, bytes: &mut &[u8]) -> bool {
        match (self.major, self.argument) {
            (ARRAY, Some(len)) => done < len,
            (MAP, Some(len)) => done / 2 < len,
            (TAG, _) => done == 0,
            (_, Some(_)) => false,
            (_, None) => bytes.strip_prefix(&[BREAK]).map(|rest| *bytes = rest).is_none(),
        }
    }
}

/// Appends the shortest head.
#[inline]
pub(crate) fn write_head(major: u8, argument: u64, out: &mut Vec<u8>) {
    let (info, len) = match argument {
        0..24 => return out.push(major << 5 | argument as u8),
        24..0x100 => (24, 1),
        0x100..0x1_0000 => (25, 2),
        0x1_0000..0x1_0000_0000 => (26, 4),
        _ => (27, 8),
    };
    out.push(major << 5 | info);
    out.extend_from_slice(&argument.to_be_bytes()[8 - len..]);
}

/// Puts a head before the content that starts at `at`, once its length is known.
fn insert_head(major: u8, argument: u64, at: usize, out: &mut Vec<u8>) {
    let end = out.len();
    write_head(major, argument, out);
    let len = out.len() - end;
    out[at..].rotate_right(len);
}

#[inline]
pub(crate) fn write_string(major: u8, content: &[u8], out: &mut Vec<u8>) {
    write_head(major, content.len() as u64, out);
    out.extend_from_slice(content);
}

pub(crate) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    write_string(TEXT, text, out);
}

#[inline]
pub(crate) fn take<'b>(bytes: &mut &'b [u8], len: u64) -> Result<&'b [u8], Problem> {
    usize::try_from(len).ok().and_then(|len| bytes.split_off(..len)).ok_or(Problem::CutShort)
}

fn skip(bytes: &mut &[u8], depth: usize) -> Result<(), Problem> {
    let head = Head::read(bytes)?;
    if let (BYTES | TEXT, Some(len)) = (head.major, head.argument) {
        take(bytes, len)?;
    }
    let mut done = 0;
    while head.has_more(done, bytes) {
        if depth > MAX_NESTING {
            return Err(Problem::TooDeep);
        }
        skip(bytes, depth + 1)?;
        done += 1;
    }
    Ok(())
}

/// Takes one item from the start of `bytes`.
fn next_item<'b>(bytes: &mut &'b [u8]) -> Result<&'b [u8], Problem> {
    let mut rest = *bytes;
    skip(&mut rest, 0)?;
    take(bytes, (bytes.len() - rest.len()) as u64)
}

/// The whole items at the start of `bytes`.
pub(super) fn items(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || next_item(&mut bytes).ok())
}

/// What follows the head of a canonical item, if it has this major type.
pub(super) fn content(mut item: &[u8], major: u8) -> Option<&[u8]> {
    (Head::read(&mut item).ok()?.major == major).then_some(item)
}

/// The keys and values of a canonical map.
pub(super) fn entries(item: &[u8]) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
    let mut items = items(content(item, MAP)?);
    Some(std::iter::from_fn(move || Some((items.next()?, items.next()?))))
}

/// Appends a canonical item with the entries of each map in the byte order of their keys.
pub(super) fn write_sorted(item: &[u8], depth: usize, out: &mut Vec<u8>) {
    let mut content = item;
    let major = Head::read(&mut content).map_or(SIMPLE, |head| head.major);
    if !(ARRAY..=TAG).contains(&major) || depth > MAX_NESTING {
        return out.extend_from_slice(item);
    }
    out.extend_from_slice(&item[..item.len() - content.len()]);
    let Some(entries) = entries(item) else {
        return items(content).for_each(|item| write_sorted(item, depth + 1, out));
    };
    let mut entries: smallvec::SmallVec<[_; 32]> = entries.collect();
    entries.sort_unstable();
    for (key, value) in entries {
        out.extend_from_slice(key);
        write_sorted(value, depth + 1, out);
    }
}
