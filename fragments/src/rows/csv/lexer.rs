//! Vectorised scans of a file in any dialect, where a quote may also be text in a bare field.

use crate::rows::simd::{Block, Kernel, add, after, spread_last};
use crate::rows::syntax::Cut;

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
