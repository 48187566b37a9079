//! Cuts the rows of a file into groups: the subtrees that a vault reads and checks as one.

use crate::rows::{InputError, RowFormat, RowReader};

/// Reading one row hashes its group, and opening a file hashes an entry for each group.
pub(super) const GROUP_ROWS: usize = 1024;
/// Only a group of one row is larger.
pub(super) const GROUP_BYTES: usize = 1 << 20;
/// Opaque bytes have no rows, so pieces of this size stand in for them.
const PIECE_BYTES: usize = 64 << 10;

/// Adjacent canonical rows.
#[derive(Default)]
pub(super) struct Group {
    /// The number of the first.
    pub first: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Group {
    /// The number after that of the last row.
    pub fn end(&self) -> u64 {
        self.first + self.ends.len() as u64
    }

    /// The row with this number, which must be in the group.
    pub fn row(&self, number: u64) -> &[u8] {
        let place = (number - self.first) as usize;
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        (self.first..self.end()).map(|number| self.row(number))
    }
}

pub(super) struct Groups<'a> {
    pub reader: RowReader<'a>,
    /// How many rows have been given out.
    pub rows: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How many of `ends` have been given out.
    taken: usize,
    has_ended: bool,
}

impl<'a> Groups<'a> {
    pub fn new(reader: RowReader<'a>) -> Self {
        Groups { reader, rows: 0, bytes: Vec::new(), ends: Vec::new(), taken: 0, has_ended: false }
    }

    fn start(&self) -> usize {
        self.ends[..self.taken].last().copied().unwrap_or(0)
    }

    fn read_more(&mut self) -> Result<(), InputError> {
        let start = self.start();
        if self.taken > 0 {
            self.bytes.drain(..start);
            self.ends.drain(..std::mem::take(&mut self.taken));
            self.ends.iter_mut().for_each(|end| *end -= start);
        }
        match self.reader.next_ready()? {
            Some(batch) => {
                self.ends.extend(batch.ends().iter().map(|end| self.bytes.len() + *end as usize));
                self.bytes.extend_from_slice(batch.bytes());
            }
            None => self.has_ended = true,
        }
        if self.reader.layout().format == RowFormat::Bytes {
            let mut cut = self.ends.last().copied().unwrap_or(0);
            while self.bytes.len() - cut >= if self.has_ended { 1 } else { PIECE_BYTES } {
                cut = self.bytes.len().min(cut + PIECE_BYTES);
                self.ends.push(cut);
            }
        }
        Ok(())
    }

    /// Puts the next rows in `group`, and says whether there were any. Their count is a power of
    /// two that divides the number of the first, which makes them one subtree.
    pub fn next(&mut self, group: &mut Group) -> Result<bool, InputError> {
        while !self.has_ended
            && self.ends.len() - self.taken < GROUP_ROWS
            && self.bytes.len() - self.start() <= GROUP_BYTES
        {
            self.read_more()?;
        }
        let (start, ends) = (self.start(), &self.ends[self.taken..]);
        if ends.is_empty() {
            return Ok(false);
        }
        let fitting = ends.partition_point(|end| end - start <= GROUP_BYTES).clamp(1, GROUP_ROWS);
        let ends = &ends[..1 << fitting.ilog2().min(self.rows.trailing_zeros())];
        group.first = self.rows;
        group.bytes.clear();
        group.bytes.extend_from_slice(&self.bytes[start..ends[ends.len() - 1]]);
        group.ends.clear();
        group.ends.extend(ends.iter().map(|end| end - start));
        self.taken += ends.len();
        self.rows = group.end();
        Ok(true)
    }
}
