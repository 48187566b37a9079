//! Vectorised scans that find records without looking at their fields one by one.
//!
//! All rest on one mask: the running parity of the quotes, which is set from a field's opening
//! quote up to, but not including, its closing one. A doubled quote closes and opens again.

use std::ops::Range;

use crate::rows::simd::{Block, Kernel, add, after, spread_last};
use crate::rows::syntax::Cut;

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

/// What one block of a file holds, in any dialect.
pub(super) struct Marks {
    pub feeds: u64,
    pub returns: u64,
    /// The quotes that open or close a field, or are doubled in one.
    pub quotes: u64,
    /// The quotes that are text in a bare field, as in `5" nail`.
    pub strays: u64,
    pub inside: u64,
    /// The delimiters, CRs and LFs outside quotes.
    pub breaks: u64,
    /// The LFs that complete a CRLF outside quotes.
    pub second_halves: u64,
}

/// Follows quoting from block to block of a file, from the start of a record.
pub(super) struct Lexer {
    delimiter: u8,
    pub in_quotes: u64,
    may_open: u64,
    past_return: u64,
}

impl Lexer {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, in_quotes: 0, may_open: 1, past_return: 0 }
    }

    #[inline(always)]
    pub fn next<B: Block>(&mut self, block: B) -> Marks {
        let (feeds, returns) = (block.find(b'\n'), block.find(b'\r'));
        let breaks = block.find(self.delimiter) | feeds | returns;
        let all_quotes = block.find(b'"');
        let mut quotes = all_quotes;
        let inside = loop {
            let inside = B::prefix_xor(quotes) ^ self.in_quotes;
            let strays = quotes & inside & !((breaks | quotes) << 1 | self.may_open);
            if strays == 0 {
                break inside;
            }
            // Only the first is sure to be a stray: it has upset the parity of the rest.
            quotes ^= strays & strays.wrapping_neg();
        };
        self.in_quotes = spread_last(inside);
        self.may_open = (breaks | quotes) >> 63;
        let second_halves = after(returns & !inside, &mut self.past_return) & feeds;
        let (strays, breaks) = (all_quotes ^ quotes, breaks & !inside);
        Marks { feeds, returns, quotes, strays, inside, breaks, second_halves }
    }
}

/// Finds, from block to block, the fields whose text holds a comma, a quote, a CR or an LF.
#[derive(Default)]
pub(super) struct Needs {
    past_close: u64,
    in_special_field: bool,
}

impl Needs {
    /// Marks the breaks that end such fields, or gives `None` if text follows a closing quote.
    #[inline(always)]
    pub fn next<B: Block>(&mut self, block: B, marks: &Marks) -> Option<u64> {
        let after_close = after(marks.quotes & !marks.inside, &mut self.past_close);
        let special = (block.find(b',') | marks.feeds | marks.returns) & !marks.breaks
            | marks.strays
            | after_close & marks.quotes;
        // The addition carries each special byte to the break that ends its field.
        let ends = add(!marks.breaks, special, &mut self.in_special_field) & marks.breaks;
        (after_close & !(marks.breaks | marks.quotes) == 0).then_some(ends)
    }
}

/// Finds the end of the last whole record in a part of a file.
pub(in crate::rows) struct LastRecord<'a> {
    pub bytes: &'a [u8],
    pub delimiter: u8,
    pub is_sheet: bool,
}

impl Kernel for LastRecord<'_> {
    type Output = Cut;

    #[inline(always)]
    fn run<B: Block>(self) -> Cut {
        let mut lexer = Lexer::new(self.delimiter);
        let (mut len, mut lines) = (0, 0);
        let counts_quoted_feeds = if self.is_sheet { 0 } else { u64::MAX };
        for at in (0..self.bytes.len()).step_by(64) {
            let marks = lexer.next(B::at(self.bytes, at));
            let ends = (marks.feeds | marks.returns) & !marks.inside;
            let line_ends = (ends | marks.feeds & counts_quoted_feeds) ^ marks.second_halves;
            lines += u64::from(line_ends.count_ones());
            let last = at + 64 - ends.leading_zeros() as usize;
            len = std::hint::select_unpredictable(ends != 0, last, len);
        }
        lines -=
            memchr::memchr_iter(b'\n', &self.bytes[len..]).count() as u64 & counts_quoted_feeds;
        Cut { len, lines, is_last: false }
    }
}

/// Counts the LFs, or gives `None` if there is a CR with no LF after it.
pub(super) struct CountLines<'a>(pub &'a [u8]);

impl Kernel for CountLines<'_> {
    type Output = Option<u64>;

    #[inline(always)]
    fn run<B: Block>(self) -> Option<u64> {
        let (mut lines, mut lone_returns, mut past_return) = (0, 0, 0);
        for at in (0..self.0.len()).step_by(64) {
            let block = B::at(self.0, at);
            let feeds = block.find(b'\n');
            lines += u64::from(feeds.count_ones());
            lone_returns |= after(block.find(b'\r'), &mut past_return) & !feeds;
        }
        (lone_returns | past_return == 0).then_some(lines)
    }
}
