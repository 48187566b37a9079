//! Finds the cells of many canonical rows at once, for a reader that wants only some columns.

use std::ops::Range;

use super::csv::Field;
use super::csv::scan::FieldStarts;
use super::json::{self, Value};
use super::{Layout, RowFormat, simd};

impl Layout {
    /// Where each field of a table's `rows` starts, and last where one more would. So a field ends
    /// one byte before the next starts. `room` is scratch space, which only this may fill.
    pub fn field_starts<'s>(rows: &[u8], room: &'s mut Vec<u32>) -> &'s [u32] {
        if room.is_empty() {
            room.push(0);
        }
        let len = simd::run(FieldStarts { bytes: rows, room });
        &room[..len]
    }

    /// Each member of a JSON object: its name as it stands between its quotes, and the place of
    /// its value in `value`. Any other value gives `None`.
    #[inline]
    pub fn members(value: &[u8]) -> Option<impl Iterator<Item = (&[u8], Range<usize>)>> {
        let Value::Object(members) = Value::of(value) else { return None };
        Some(members.map(move |(name, member)| {
            let start = member.as_ptr().addr() - value.as_ptr().addr();
            (name, start..start + member.len())
        }))
    }

    /// Appends the text of a table's quoted field, or else of a JSON string, with its quotes.
    pub fn write_unquoted(format: RowFormat, quoted: &[u8], out: &mut Vec<u8>) {
        match (format, Value::of(quoted)) {
            (RowFormat::Csv, _) => Field(quoted).write_text(out),
            (_, Value::String(inner)) => json::write_unescaped(inner, out),
            _ => out.extend_from_slice(quoted),
        }
    }

    /// Appends UTF-8 text as a canonical JSON string.
    pub fn write_json_string(text: &[u8], out: &mut Vec<u8>) {
        json::write_string(text, out);
    }
}
