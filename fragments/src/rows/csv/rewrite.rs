//! Respells valid records of any dialect as canonical rows, field by field.

use super::lexer::{Lexer, Needs};
use super::{Dialect, Field};
use crate::rows::short::append;
use crate::rows::simd::{Block, Kernel};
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
        let (mut lexer, mut needs) = (Lexer::new(dialect.delimiter), Needs::default());
        let mut spans = vec![Span::default(); dialect.names.len()];
        let (mut count, mut start, mut skipped) = (0, 0, 0);

        for at in (0..chunk.len()).step_by(64) {
            let block = B::at(chunk, at);
            let marks = lexer.next(block);
            let needs_quotes = needs.next(block, &marks)?;
            let line_ends = marks.feeds | marks.returns;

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
    let field = |span: &Span| Field(&chunk[span.start as usize..span.end as usize]);
    if dialect.skips_empty_rows && spans.iter().all(|span| dialect.is_null(field(span))) {
        return Some(false);
    }
    if spans.len() != dialect.names.len()
        || !dialect.unnamed.iter().all(|place| field(&spans[*place]).is_blank())
    {
        return None;
    }
    let record_len = (spans.last()?.end - spans.first()?.start) as usize;
    // At worst every byte is a quote to be doubled, in a field that gains two more.
    append(&mut rows.bytes, 2 * (record_len + spans.len()) + 1, |out| {
        for place in &dialect.order {
            let span = spans[*place];
            let (start, end) = (span.start as usize, span.end as usize);
            // An empty field starts at its break, which is never a quote.
            let is_quoted = chunk[start] == b'"';
            if span.needs_quotes && !is_quoted {
                out.push(b'"');
                for byte in &chunk[start..end] {
                    if *byte == b'"' {
                        out.push(b'"');
                    }
                    out.push(*byte);
                }
                out.push(b'"');
            } else {
                let keeps = span.needs_quotes | (end - start == 2) & !dialect.empty_is_null;
                let trim = usize::from(is_quoted & !keeps);
                out.copy(chunk, start + trim, end - trim);
            }
            out.push(b',');
        }
    });
    *rows.bytes.last_mut()? = b'\n';
    rows.end_row();
    Some(true)
}
