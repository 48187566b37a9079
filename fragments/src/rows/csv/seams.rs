//! Finds where files were joined, or where DOS marked the end of one: things that would otherwise
//! pass for values.

use super::plain::Record;
use super::{Dialect, has_row_of_length};
use crate::rows::error::{Cause, Fault};

const MARK: &[u8] = "\u{feff}".as_bytes();
pub(in crate::rows) const CTRL_Z: u8 = 0x1a;

fn byte_sum(row: &[u8]) -> u8 {
    row.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

fn sorted_parts(row: &[u8]) -> Vec<&[u8]> {
    let mut parts: Vec<_> = row.split(|byte| b",\n".contains(byte)).collect();
    parts.sort_unstable();
    parts
}

impl Dialect {
    /// Whether a record of `chunk` may start with a byte-order mark or end the file with Ctrl-Z.
    pub(super) fn may_have_marks(&self, chunk: &[u8], is_ascii: bool) -> bool {
        let starts_line = |at: usize| matches!(chunk[..at].last(), None | Some(b'\r' | b'\n'));
        self.header_row.is_some()
            && (chunk.last() == Some(&CTRL_Z)
                || !is_ascii && memchr::memmem::find_iter(chunk, MARK).any(starts_line))
    }

    /// Whether this canonical row is the header, with its names in any order.
    pub(super) fn is_header(&self, row: &[u8]) -> bool {
        self.header_row.as_deref().is_some_and(|header| {
            row.len() == header.len()
                && row.first().is_some_and(|first| header.contains(first))
                && byte_sum(row) == byte_sum(header)
                && sorted_parts(row) == sorted_parts(header)
        })
    }

    /// Whether one of these canonical rows is the header. Their lengths alone rule out most chunks.
    pub(super) fn repeats_header(&self, rows: &[u8], ends: &[u32]) -> bool {
        let Some(header) = &self.header_row else { return false };
        let mut start = 0;
        has_row_of_length(ends, header.len() as u32)
            && ends.iter().any(|end| {
                self.is_header(&rows[std::mem::replace(&mut start, *end as usize)..*end as usize])
            })
    }

    pub(super) fn refuse_marks(&self, record: &Record<'_>) -> Result<(), Fault> {
        let (Some(_), [first, ..], [.., last]) =
            (&self.header_row, &record.fields[..], &record.fields[..])
        else {
            return Ok(());
        };
        if first.0.starts_with(MARK) {
            Err(Fault::other(
                "a byte-order mark starts this line, as where files were joined; append each file \
                 on its own (--exact keeps the mark as text)",
            ))
        } else if last.0.ends_with(&[CTRL_Z]) && !record.is_ended {
            Err(Cause::EndMark.into())
        } else {
            Ok(())
        }
    }
}
