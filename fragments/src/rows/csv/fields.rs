//! Takes canonical records apart into fields.

use std::borrow::Cow;

use crate::rows::short::{equal, find_near, marks};

/// One field as it is spelled, with its quotes if it has them.
#[derive(Debug, Clone, Copy)]
pub(in crate::rows) struct Field<'r>(pub &'r [u8]);

impl<'r> Field<'r> {
    pub fn is_null(self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is null or the empty string.
    pub fn is_blank(self) -> bool {
        matches!(self.0, b"" | b"\"\"")
    }

    /// The text, or `None` for null.
    #[inline]
    pub fn text(self) -> Option<Cow<'r, [u8]>> {
        match self.0 {
            [] => None,
            [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
                let mut text = Vec::with_capacity(inner.len());
                self.write_text(&mut text);
                Some(text.into())
            }
            [b'"', inner @ .., b'"'] | inner => Some(inner.into()),
        }
    }

    /// Appends the text.
    #[inline]
    pub fn write_text(self, out: &mut Vec<u8>) {
        let [b'"', inner @ .., b'"'] = self.0 else { return out.extend_from_slice(self.0) };
        let mut at = 0;
        while at < inner.len() {
            let end = inner.len().min(find_near(inner, at, |v| equal(v, b'"')) + 1);
            out.extend_from_slice(&inner[at..end]);
            at = end + 1;
        }
    }
}

/// The place just past the quote that closes the field which opens at `start`.
#[inline]
pub(super) fn past_closing_quote(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    while bytes.get(at) == Some(&b'"') {
        at = find_near(bytes, at + 1, |v| equal(v, b'"')) + 1;
    }
    (at <= bytes.len()).then_some(at)
}

/// The fields of canonical records, one record after another.
pub(in crate::rows) struct Fields<'r> {
    bytes: &'r [u8],
    /// Where the next field starts.
    at: usize,
    /// The commas and LFs that have not been passed in the 64 bytes before `scanned`. Finding them
    /// together spares each field from waiting for the search of the one before.
    breaks: u64,
    scanned: usize,
}

impl<'r> Fields<'r> {
    pub fn new(bytes: &'r [u8]) -> Self {
        Self { bytes, at: 0, breaks: 0, scanned: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.bytes.len()
    }

    /// Where the next field starts and ends. Past the last one, that is an empty place.
    #[inline(always)]
    pub fn next_span(&mut self) -> (usize, usize) {
        let (bytes, start) = (self.bytes, self.at);
        let end = match bytes.get(start) {
            None => return (0, 0),
            Some(b'"') => {
                let end = past_closing_quote(bytes, start).unwrap_or(bytes.len());
                (self.breaks, self.scanned) = (0, end + 1);
                end
            }
            Some(_) => loop {
                if self.breaks != 0 {
                    let end = self.scanned - 64 + self.breaks.trailing_zeros() as usize;
                    self.breaks &= self.breaks - 1;
                    break end;
                } else if self.scanned >= bytes.len() {
                    break bytes.len();
                }
                for part in [0, 16, 32, 48] {
                    self.breaks |= u64::from(marks(bytes, self.scanned + part, is_break)) << part;
                }
                self.scanned += 64;
            },
        };
        self.at = end + 1;
        (start, end)
    }
}

impl<'r> Iterator for Fields<'r> {
    type Item = Field<'r>;

    #[inline]
    fn next(&mut self) -> Option<Field<'r>> {
        let (start, end) = (!self.is_done()).then(|| self.next_span())?;
        Some(Field(&self.bytes[start..end]))
    }
}

#[inline(always)]
fn is_break(bytes: wide::u8x16) -> wide::u8x16 {
    equal(bytes, b',') | equal(bytes, b'\n')
}

/// Where field `place` of a canonical record starts and ends, or an empty place if it has none.
#[inline(always)]
pub(in crate::rows) fn span_of(record: &[u8], place: usize) -> (usize, usize) {
    if place == 0 && !record.starts_with(b"\"") {
        return (0, find_near(record, 0, is_break));
    }
    let mut fields = Fields::new(record);
    (0..=place).fold((0, 0), |_, _| fields.next_span())
}
