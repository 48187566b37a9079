//! Respells valid records of any dialect as canonical rows.

use super::scan::Lexer;
use super::{Dialect, write_text};
use crate::rows::simd::{Block, Kernel, add, after, append};
use crate::rows::syntax::Rows;

/// Appends the rows of `chunk` and gives the number of empty ones that it skipped, or gives `None`
/// if a record is at fault.
pub(in crate::rows) struct Rewrite<'a> {
    pub dialect: &'a Dialect,
    pub chunk: &'a [u8],
    pub rows: &'a mut Rows,
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
    /// Whether the text holds a comma, a quote, a CR or an LF.
    needs_quotes: bool,
}

impl Kernel for Rewrite<'_> {
    type Output = Option<u64>;

    #[inline(always)]
    fn run<B: Block>(self) -> Option<u64> {
        let Self { dialect, chunk, rows } = self;
        rows.bytes.reserve(chunk.len() + 64);
        let mut lexer = Lexer::new(dialect.delimiter);
        let mut spans = vec![Span::default(); dialect.names.len()];
        let (mut count, mut start, mut skipped) = (0, 0, 0);
        let (mut past_close, mut in_special_field) = (0, false);
        for at in (0..chunk.len()).step_by(64) {
            let block = B::at(chunk, at);
            let marks = lexer.next(block);
            let after_close = after(marks.quotes & !marks.inside, &mut past_close);
            if after_close & !(marks.breaks | marks.quotes) != 0 {
                return None;
            }
            let line_ends = marks.feeds | marks.returns;
            let special = (block.find(b',') | line_ends) & !marks.breaks
                | marks.strays
                | after_close & marks.quotes;
            // The addition carries each special byte to the break that ends its field.
            let needs_quotes = add(!marks.breaks, special, &mut in_special_field);

            let mut breaks = marks.breaks & !marks.second_halves;
            while breaks != 0 {
                let bit = breaks.trailing_zeros();
                breaks &= breaks - 1;
                let end = at as u32 + bit;
                let needs_quotes = needs_quotes >> bit & 1 != 0;
                *spans.get_mut(count)? = Span { start, end, needs_quotes };
                (count, start) = (count + 1, end + 1);
                if line_ends >> bit & 1 != 0 {
                    skipped += u64::from(!write_row(dialect, chunk, &spans[..count], rows)?);
                    start += u32::from(chunk[end as usize..].starts_with(b"\r\n"));
                    count = 0;
                }
            }
        }
        (count == 0 && start as usize == chunk.len()).then_some(skipped)
    }
}

/// Says whether the record gave a row, or gives `None` if it does not fit the header.
#[inline(always)]
fn write_row(dialect: &Dialect, chunk: &[u8], spans: &[Span], rows: &mut Rows) -> Option<bool> {
    let field = |span: &Span| super::Field(&chunk[span.start as usize..span.end as usize]);
    if dialect.skips_empty_rows && spans.iter().all(|span| dialect.is_null(field(span))) {
        return Some(false);
    }
    if spans.len() != dialect.names.len()
        || !dialect.unnamed.iter().all(|place| field(&spans[*place]).is_blank())
    {
        return None;
    }
    let out = &mut rows.bytes;
    for place in &dialect.order {
        let span = spans[*place];
        let (start, end) = (span.start as usize, span.end as usize);
        // An empty field starts at its break, which is never a quote.
        let is_quoted = chunk[start] == b'"';
        if span.needs_quotes && !is_quoted {
            write_text(&chunk[start..end], b',', out);
        } else {
            let keeps = span.needs_quotes | (end - start == 2) & !dialect.empty_is_null;
            let trim = usize::from(is_quoted & !keeps);
            append(out, chunk, start + trim, end - trim);
        }
        out.push(b',');
    }
    *out.last_mut()? = b'\n';
    rows.end_row();
    Some(true)
}
