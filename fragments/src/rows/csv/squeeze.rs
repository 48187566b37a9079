//! Respells records whose fields stay in their order, a block at a time rather than field by field.
//!
//! It drops every quote and the LF of every CRLF, and replaces delimiters and CRs. The few fields
//! that need their quotes are then written again. It does not count fields: the caller checks the
//! result as it would a canonical file.

use super::lexer::{Lexer, Needs};
use super::{Dialect, write_text};
use crate::rows::simd::{Block, Kernel, after};

/// Appends `chunk` respelled, and says whether its quotes were all in order.
pub(in crate::rows) struct Squeeze<'a> {
    pub dialect: &'a Dialect,
    pub chunk: &'a [u8],
    pub out: &'a mut Vec<u8>,
}

impl Kernel for Squeeze<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<B: Block>(self) -> bool {
        let Self { dialect, chunk, out } = self;
        let (mut lexer, mut needs) = (Lexer::new(dialect.delimiter), Needs::default());
        let keeps_empty_strings = if dialect.empty_is_null { 0 } else { u64::MAX };
        let (mut past_open, mut past_pair) = (0, 0);
        // Where the current field starts, in the chunk and in the output.
        let (mut start, mut out_start) = (0, out.len());
        for at in (0..chunk.len()).step_by(64) {
            let block = B::at(chunk, at);
            let marks = lexer.next(block);
            let Some(needs_quotes) = needs.next(block, &marks) else { return false };
            let empty_pairs = after(marks.quotes & marks.inside, &mut past_open) & marks.quotes;
            let empty_strings = after(empty_pairs, &mut past_pair) & keeps_empty_strings;
            let mut exceptions = (needs_quotes | empty_strings) & marks.breaks;

            let delimiters = marks.breaks & !(marks.feeds | marks.returns);
            let block = block.replace(delimiters, b',').replace(marks.returns, b'\n');
            let mut left = u64::MAX >> (at + 64).saturating_sub(chunk.len());
            loop {
                let before = left & (exceptions & exceptions.wrapping_neg()).wrapping_sub(1);
                let kept = before & !(marks.quotes | marks.second_halves);
                block.append(kept, out);
                let passed = marks.breaks & before;
                if passed != 0 {
                    let last = 63 - passed.leading_zeros();
                    start = at + last as usize + 1;
                    out_start = out.len() - (kept >> last >> 1).count_ones() as usize;
                }
                if exceptions == 0 {
                    break;
                }
                out.truncate(out_start);
                match &chunk[start..at + exceptions.trailing_zeros() as usize] {
                    quoted @ [b'"', ..] => out.extend_from_slice(quoted),
                    bare => write_text(bare, b',', out),
                }
                (left, exceptions) = (left ^ before, exceptions & (exceptions - 1));
            }
        }
        start == chunk.len()
    }
}
