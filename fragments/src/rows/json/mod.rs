//! JSON rows: [`parse`] reads any spelling, and the functions here take canonical values apart.

pub(super) mod document;
mod names;
pub(super) mod parse;

use std::borrow::Cow;

use wide::u8x16;

use super::short::{equal, find_near};

/// Marks the bytes that a string cannot hold unescaped.
#[inline(always)]
pub(super) fn must_escape(bytes: u8x16) -> u8x16 {
    equal(bytes, b'"') | equal(bytes, b'\\') | equal(bytes & u8x16::splat(0xe0), 0)
}

const SHORT_ESCAPES: [(u8, u8); 7] =
    [(b'"', b'"'), (b'\\', b'\\'), (8, b'b'), (12, b'f'), (10, b'n'), (13, b'r'), (9, b't')];

/// Appends `text` as it is spelled between the quotes of a canonical string.
#[inline]
fn write_escaped(text: &[u8], out: &mut Vec<u8>) {
    let mut at = 0;
    loop {
        let end = find_near(text, at, must_escape);
        out.extend_from_slice(&text[at..end]);
        let Some(byte) = text.get(end) else { return };
        match SHORT_ESCAPES.iter().find(|(plain, _)| plain == byte) {
            Some((_, letter)) => out.extend([b'\\', *letter]),
            None => {
                let low = b"0123456789abcdef"[usize::from(byte & 15)];
                out.extend([b'\\', b'u', b'0', b'0', b'0' + (byte >> 4), low]);
            }
        }
        at = end + 1;
    }
}

/// Appends `text` as a canonical string.
#[inline]
pub(super) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    write_escaped(text, out);
    out.push(b'"');
}

#[derive(Debug, Clone, Copy)]
enum BadEscape {
    Unknown,
    LoneSurrogate,
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn read_escape(bytes: &[u8]) -> Result<(char, usize), BadEscape> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, b| Some(unit << 4 | char::from(*b).to_digit(16)? as u16))
    };
    if let Some(first) = unit(0) {
        let second = if (0xd800..0xdc00).contains(&first) { unit(6) } else { None };
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        let character = decoded.and_then(Result::ok).ok_or(BadEscape::LoneSurrogate)?;
        return Ok((character, 6 * character.len_utf16()));
    }
    let mut escapes = SHORT_ESCAPES.iter().chain(&[(b'/', b'/')]);
    let known = escapes.find(|(_, letter)| Some(letter) == bytes.get(1));
    known.map(|(plain, _)| (char::from(*plain), 2)).ok_or(BadEscape::Unknown)
}

/// Appends the text of a string, given what stands between its quotes.
pub(super) fn write_unescaped(spelled: &[u8], out: &mut Vec<u8>) {
    let mut at = 0;
    while at < spelled.len() {
        let end = find_near(spelled, at, |v| equal(v, b'\\'));
        out.extend_from_slice(&spelled[at..end]);
        let Ok((character, len)) = read_escape(&spelled[end..]) else { return };
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        at = end + len;
    }
}

/// The text of a string, given what stands between its quotes.
pub(super) fn unescaped(spelled: &[u8]) -> Cow<'_, [u8]> {
    if !spelled.contains(&b'\\') {
        return spelled.into();
    }
    let mut text = Vec::with_capacity(spelled.len());
    write_unescaped(spelled, &mut text);
    text.into()
}

/// The place just past the string that opens at `at`.
#[inline]
fn past_string(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = find_near(bytes, at + 1, |v| equal(v, b'"') | equal(v, b'\\')) + 1;
        if bytes.get(at - 1) != Some(&b'\\') {
            return at.min(bytes.len());
        }
    }
}

/// The place just past the canonical value that starts at `at`.
#[inline]
fn past_value(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    loop {
        match bytes.get(at) {
            Some(b'"') => at = past_string(bytes, at),
            Some(b'{' | b'[') => (depth, at) = (depth + 1, at + 1),
            Some(b'}' | b']') if depth > 0 => (depth, at) = (depth - 1, at + 1),
            Some(_) if depth > 0 => at += 1,
            _ => return find_near(bytes, at, |v| equal(v, b',') | equal(v, b'}') | equal(v, b']')),
        }
        if depth == 0 {
            return at;
        }
    }
}

/// A canonical value, one level deep. Other bytes give some value, and never a panic.
#[derive(Debug, Clone)]
pub(super) enum Value<'r> {
    Null,
    /// A number, `true` or `false`.
    Literal(&'r [u8]),
    /// What stands between the quotes.
    String(&'r [u8]),
    Array(Items<'r>),
    Object(Members<'r>),
}

impl<'r> Value<'r> {
    #[inline]
    pub fn of(spelled: &'r [u8]) -> Self {
        match spelled {
            b"null" => Self::Null,
            [b'"', inner @ .., b'"'] => Self::String(inner),
            [b'[', rest @ ..] => Self::Array(Items(rest)),
            [b'{', rest @ ..] => Self::Object(Members(rest)),
            _ => Self::Literal(spelled),
        }
    }
}

/// The values of an array, as they are spelled.
#[derive(Debug, Clone)]
pub(super) struct Items<'r>(&'r [u8]);

impl<'r> Iterator for Items<'r> {
    type Item = &'r [u8];

    #[inline]
    fn next(&mut self) -> Option<&'r [u8]> {
        let (value, rest) = self.0.split_at(past_value(self.0, 0));
        self.0 = rest.get(1..)?;
        (!value.is_empty()).then_some(value)
    }
}

/// The members of an object: what stands between each name's quotes, and its value as spelled.
#[derive(Debug, Clone)]
pub(super) struct Members<'r>(&'r [u8]);

impl<'r> Iterator for Members<'r> {
    type Item = (&'r [u8], &'r [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let colon = past_string(self.0, 0);
        let name = self.0.get(1..colon.checked_sub(1)?)?;
        let mut rest = Items(self.0.get(colon + 1..)?);
        let value = rest.next()?;
        self.0 = rest.0;
        Some((name, value))
    }
}
