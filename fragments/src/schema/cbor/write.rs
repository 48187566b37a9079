//! Writes the rows of a CBOR table.

use super::{CborColumns, Member};
use crate::rows::cbor::{
    ARRAY, BYTES, MAP, NEGATIVE, NULL, UNSIGNED, write_head, write_string, write_text,
};

/// A row in the making, which takes one value for each column in turn. Nothing is checked here:
/// a dataset refuses a row with too few values, or with one of another type.
pub struct CborRow<'a> {
    left: std::slice::Iter<'a, Member>,
    out: &'a mut Vec<u8>,
}

impl CborColumns {
    /// Starts a canonical row at the end of `out`.
    pub fn row<'a>(&'a self, out: &'a mut Vec<u8>) -> CborRow<'a> {
        write_head(MAP, self.0.len() as u64, out);
        CborRow { left: self.0.iter(), out }
    }
}

impl CborRow<'_> {
    #[inline]
    fn next(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        self.out.extend_from_slice(self.left.next().map_or(&[], |member| &member.key));
        write(self.out);
        self
    }

    /// No value, in a column of any type.
    pub fn null(&mut self) -> &mut Self {
        self.next(|out| out.push(NULL))
    }

    /// A value of `uint8` or `uint64`.
    pub fn uint(&mut self, value: u64) -> &mut Self {
        self.next(|out| write_head(UNSIGNED, value, out))
    }

    /// A value of `int32`.
    pub fn int(&mut self, value: i64) -> &mut Self {
        let (major, argument) = if value < 0 { (NEGATIVE, !value) } else { (UNSIGNED, value) };
        self.next(|out| write_head(major, argument as u64, out))
    }

    /// A value of `binary`.
    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.next(|out| write_string(BYTES, value, out))
    }

    /// A value of `binary`, or null.
    pub fn optional_bytes(&mut self, value: Option<&[u8]>) -> &mut Self {
        match value {
            Some(value) => self.bytes(value),
            None => self.null(),
        }
    }

    /// A value of `string`.
    pub fn text(&mut self, value: &str) -> &mut Self {
        self.next(|out| write_text(value.as_bytes(), out))
    }

    /// A value of `list(binary)`.
    pub fn bytes_list(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) -> &mut Self {
        self.each(ARRAY, items, |item, out| write_string(BYTES, item.as_ref(), out))
    }

    /// A value of `list(string)`.
    pub fn text_list(
        &mut self,
        items: impl IntoIterator<Item: AsRef<str>, IntoIter: ExactSizeIterator>,
    ) -> &mut Self {
        self.each(ARRAY, items, |item, out| write_text(item.as_ref().as_bytes(), out))
    }

    /// A value of `map(string,binary)`, with distinct keys.
    pub fn bytes_map<K: AsRef<str>, V: AsRef<[u8]>>(
        &mut self,
        entries: impl IntoIterator<Item = (K, V), IntoIter: ExactSizeIterator>,
    ) -> &mut Self {
        self.each(MAP, entries, |(key, value), out| {
            write_text(key.as_ref().as_bytes(), out);
            write_string(BYTES, value.as_ref(), out);
        })
    }

    fn each<T>(
        &mut self,
        major: u8,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        write: impl Fn(T, &mut Vec<u8>),
    ) -> &mut Self {
        self.next(|out| {
            let items = items.into_iter();
            write_head(major, items.len() as u64, out);
            items.for_each(|item| write(item, out));
        })
    }
}
