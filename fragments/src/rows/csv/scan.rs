//! Vectorised scans that find canonical records without looking at their fields one by one.
//!
//! All rest on one mask: the running parity of the quotes, which is set from a field's opening
//! quote up to, but not including, its closing one. A doubled quote closes and opens again.

use std::ops::Range;

use crate::rows::simd::{Block, Kernel, add, after, spread_last};

/// The line feeds that end canonical records. JSON Lines has none inside quotes, and may have an
/// odd number of quotes, so there `QUOTED` is false.
#[inline(always)]
fn record_ends<B: Block, const QUOTED: bool>(block: B, in_quotes: &mut u64) -> u64 {
    if !QUOTED {
        return block.find(b'\n');
    }
    let inside = B::prefix_xor(block.find(b'"')) ^ *in_quotes;
    *in_quotes = spread_last(inside);
    block.find(b'\n') & !inside
}

/// Blocks are scanned in groups, whose ends gather on the stack. There a slot can be written
/// before it is known to be needed, which avoids a branch that no processor could predict.
const GROUP: usize = 1024;

struct Ends {
    slots: [u32; GROUP],
    len: usize,
}

impl Ends {
    /// Notes the end marked by the lowest bit of `mask`, if there is one.
    #[inline(always)]
    fn push_lowest(&mut self, at: usize, mask: u64) {
        self.slots[self.len % GROUP] = (at as u32).wrapping_add(mask.trailing_zeros() + 1);
        self.len += usize::from(mask != 0);
    }

    #[inline(always)]
    fn flush(&mut self, ends: &mut Vec<u32>) {
        ends.extend_from_slice(&self.slots[..self.len]);
        self.len = 0;
    }

    #[inline(always)]
    fn make_room(&mut self, ends: &mut Vec<u32>) {
        if self.len >= GROUP - 64 {
            self.flush(ends);
        }
    }
}

/// Appends the offset just past each canonical record.
pub(in crate::rows) struct RowEnds<'a, const QUOTED: bool> {
    pub bytes: &'a [u8],
    pub ends: &'a mut Vec<u32>,
}

impl<const QUOTED: bool> Kernel for RowEnds<'_, QUOTED> {
    type Output = ();

    #[inline(always)]
    fn run<B: Block>(self) {
        let mut found = Ends { slots: [0; GROUP], len: 0 };
        let mut in_quotes = 0;
        for at in (0..self.bytes.len()).step_by(64) {
            let mut mask = record_ends::<B, QUOTED>(B::at(self.bytes, at), &mut in_quotes);
            loop {
                found.push_lowest(at, mask);
                mask &= mask.wrapping_sub(1);
                if mask == 0 {
                    break;
                }
            }
            found.make_room(self.ends);
        }
        found.flush(self.ends);
    }
}

/// Writes where each canonical field starts, and then where one more would, and counts them.
pub(in crate::rows) struct FieldStarts<'a> {
    pub bytes: &'a [u8],
    pub room: &'a mut Vec<u32>,
}

impl Kernel for FieldStarts<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<B: Block>(self) -> usize {
        let (mut in_quotes, mut len) = (0, 1);
        for at in (0..self.bytes.len()).step_by(64) {
            let block = B::at(self.bytes, at);
            let inside = B::prefix_xor(block.find(b'"')) ^ in_quotes;
            in_quotes = spread_last(inside);
            let mut breaks = (block.find(b',') | block.find(b'\n')) & !inside;
            if self.room.len() < len + 64 {
                self.room.resize(len + 4 * GROUP, 0);
            }
            let (eights, _) = self.room[len..len + 64].as_chunks_mut::<8>();
            len += breaks.count_ones() as usize;
            // As in `Ends`, slots are written before they are known to be needed.
            for eight in eights {
                for slot in eight {
                    *slot = (at as u32).wrapping_add(breaks.trailing_zeros() + 1);
                    breaks &= breaks.wrapping_sub(1);
                }
                if breaks == 0 {
                    break;
                }
            }
        }
        len
    }
}

/// Finds canonical record `n`.
pub(in crate::rows) struct NthRow<'a, const QUOTED: bool> {
    pub bytes: &'a [u8],
    pub n: usize,
}

impl<const QUOTED: bool> Kernel for NthRow<'_, QUOTED> {
    type Output = Option<Range<usize>>;

    #[inline(always)]
    fn run<B: Block>(self) -> Self::Output {
        let (mut in_quotes, mut passed, mut start) = (0, 0, 0);
        for at in (0..self.bytes.len()).step_by(64) {
            let mut mask = record_ends::<B, QUOTED>(B::at(self.bytes, at), &mut in_quotes);
            let count = mask.count_ones() as usize;
            if passed + count < self.n {
                passed += count;
                continue;
            }
            while mask != 0 {
                let end = at + mask.trailing_zeros() as usize + 1;
                if passed == self.n {
                    return Some(start..end);
                }
                (start, passed, mask) = (end, passed + 1, mask & (mask - 1));
            }
        }
        None
    }
}

/// As [`RowEnds`], and says whether all of `bytes` is canonical records of `width` fields. It
/// does not check the encoding.
pub(in crate::rows) struct Check<'a> {
    pub bytes: &'a [u8],
    pub width: usize,
    pub ends: &'a mut Vec<u32>,
}

impl Kernel for Check<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<B: Block>(self) -> bool {
        let Some(commas_per_row) = (self.width as u64).checked_sub(1) else { return false };
        let mut found = Ends { slots: [0; GROUP], len: 0 };
        let (mut in_quotes, mut past_break, mut past_close, mut past_open) = (0, 1, 0, 0);
        let (mut in_plain_run, mut past_run) = (false, 0);
        // The commas that the current record should still have from this block on.
        let mut commas_due = commas_per_row;
        for at in (0..self.bytes.len()).step_by(64) {
            let block = B::at(self.bytes, at);
            let (quotes, returns) = (block.find(b'"'), block.find(b'\r'));
            let (commas, feeds) = (block.find(b','), block.find(b'\n'));
            let inside = B::prefix_xor(quotes) ^ in_quotes;
            in_quotes = spread_last(inside);

            let breaks = (commas | feeds) & !inside;
            let field_starts = after(breaks, &mut past_break);
            let after_close = after(quotes & !inside, &mut past_close);
            let mut wrong = returns & !inside
                | quotes & inside & !(field_starts | after_close)
                | after_close & !(breaks | quotes);

            // Adding a bit at the start of a run of plain bytes carries it to the run's end. If
            // the run after an opening quote ends at a quote, only a second one justifies them.
            let plain = !(quotes | returns | commas | feeds);
            let runs = after(quotes & field_starts, &mut past_open) & plain;
            let run_ends = add(plain, runs, &mut in_plain_run) & quotes;
            wrong |= after(run_ends, &mut past_run) & !quotes;

            let (commas, mut feeds) = (commas & !inside, feeds & !inside);
            loop {
                let is_end = u64::from(feeds != 0).wrapping_neg();
                let before = commas & (feeds ^ feeds.wrapping_sub(1));
                wrong |= (u64::from(before.count_ones()) ^ commas_due) & is_end;
                commas_due = commas_due.wrapping_add(commas_per_row & is_end);
                found.push_lowest(at, feeds);
                feeds &= feeds.wrapping_sub(1);
                if feeds == 0 {
                    break;
                }
            }
            commas_due = commas_due.wrapping_sub(commas.count_ones().into());
            if wrong != 0 {
                return false;
            }
            found.make_room(self.ends);
        }
        found.flush(self.ends);
        self.ends.last().map_or(0, |end| *end as usize) == self.bytes.len()
    }
}
