//! Reads and checks the rows of a CBOR table, in one pass and with no copy.

use super::{CborColumns, CborType};
use crate::rows::cbor::{ARRAY, BYTES, Head, MAP, NEGATIVE, NULL, TEXT, UNSIGNED, take};
use crate::rows::listed;
use crate::schema::Violation;

/// One value of a CBOR table's row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CborValue<'r> {
    /// No value.
    Null,
    /// An integer, within the range of its column.
    Whole(i128),
    /// Binary data.
    Bytes(&'r [u8]),
    /// A string.
    Text(&'r str),
    /// A list or a map.
    Strings(CborStrings<'r>),
}

/// The items of a list, or the keys and values of a map in turn. Those that are text are UTF-8.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CborStrings<'r>(&'r [u8]);

impl<'r> CborValue<'r> {
    /// The value, if it is an integer that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        if let Self::Whole(whole) = self { whole.try_into().ok() } else { None }
    }

    /// The value, if it is binary.
    pub fn as_bytes(self) -> Option<&'r [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// The value, if it is a string.
    pub fn as_text(self) -> Option<&'r str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// What a list or a map holds. Any other value holds nothing.
    pub fn strings(self) -> impl Iterator<Item = &'r [u8]> {
        let mut rest = if let Self::Strings(strings) = self { strings.0 } else { &[] };
        std::iter::from_fn(move || {
            let len = Head::read(&mut rest).ok()?.argument?;
            take(&mut rest, len).ok()
        })
    }
}

impl CborColumns {
    /// Replaces `values` with those of the first of `rows`, and gives the rows after it.
    pub fn read<'r>(
        &self,
        rows: &'r [u8],
        values: &mut Vec<CborValue<'r>>,
    ) -> Result<&'r [u8], Violation> {
        values.clear();
        self.visit(rows, |value| values.push(value))
    }

    #[inline]
    pub(in crate::schema) fn visit<'r>(
        &self,
        mut rest: &'r [u8],
        mut each: impl FnMut(CborValue<'r>),
    ) -> Result<&'r [u8], Violation> {
        if argument(&mut rest, MAP) != Some(self.0.len() as u64) {
            return Err(self.misshapen());
        }
        for member in self.0.iter() {
            rest = rest.strip_prefix(member.key.as_slice()).ok_or_else(|| self.misshapen())?;
            each(value(&mut rest, member.kind).ok_or_else(|| {
                let cause = format!("the value is neither null nor of type {}", member.kind);
                Violation::new(Some(&member.name), cause)
            })?);
        }
        Ok(rest)
    }

    #[cold]
    fn misshapen(&self) -> Violation {
        let names: Vec<_> = self.0.iter().map(|member| member.name.clone()).collect();
        Violation::new(
            None,
            format!("a row must be a map of just {}, in that order", listed(&names)),
        )
    }
}

#[inline]
fn argument(rest: &mut &[u8], major: u8) -> Option<u64> {
    Head::read(rest).ok().filter(|head| head.major == major)?.argument
}

#[inline]
fn string<'r>(rest: &mut &'r [u8], major: u8) -> Option<&'r [u8]> {
    let len = argument(rest, major)?;
    take(rest, len).ok()
}

#[inline]
fn value<'r>(rest: &mut &'r [u8], kind: CborType) -> Option<CborValue<'r>> {
    if let Some(after) = rest.strip_prefix(&[NULL]) {
        *rest = after;
        return Some(CborValue::Null);
    }
    let whole = |rest: &mut &[u8], major, most: u64| {
        let argument = i128::from(argument(rest, major).filter(|it| *it <= most)?);
        Some(CborValue::Whole(if major == NEGATIVE { !argument } else { argument }))
    };
    match kind {
        CborType::Bytes => string(rest, BYTES).map(CborValue::Bytes),
        CborType::Text => str::from_utf8(string(rest, TEXT)?).ok().map(CborValue::Text),
        CborType::U8 => whole(rest, UNSIGNED, u8::MAX.into()),
        CborType::U64 => whole(rest, UNSIGNED, u64::MAX),
        CborType::I32 => {
            let major = if rest.first()? >> 5 == NEGATIVE { NEGATIVE } else { UNSIGNED };
            whole(rest, major, i32::MAX as u64)
        }
        CborType::BytesList => strings(rest, ARRAY, &[BYTES]),
        CborType::TextList => strings(rest, ARRAY, &[TEXT]),
        CborType::BytesMap => strings(rest, MAP, &[TEXT, BYTES]),
    }
}

/// A list or map, each of whose entries is strings of the major types in `entry`.
fn strings<'r>(rest: &mut &'r [u8], major: u8, entry: &[u8]) -> Option<CborValue<'r>> {
    let (entries, all) = (argument(rest, major)?, *rest);
    for major in (0..entries).flat_map(|_| entry) {
        string(rest, *major).filter(|it| *major == BYTES || str::from_utf8(it).is_ok())?;
    }
    Some(CborValue::Strings(CborStrings(&all[..all.len() - rest.len()])))
}
