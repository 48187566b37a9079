//! Divides a stream into chunks of whole records. This is the only step that is not parallel, so
//! it does no more than find the last record's end, and it never guesses.

use std::mem;

use super::error::{Cause, Fault};
use super::input::{Buffer, Source};
use super::json::document::Envelope;
use super::syntax::{Cut, Syntax};
use super::{MAX_ROW_BYTES, cbor};

/// Small enough that a chunk, its rows and their compressed form share one core's cache.
const CHUNK_BYTES: usize = 512 << 10;
/// After a long row, chunks stay up to this large, since more such rows tend to follow.
const LONG_ROW_CHUNK_BYTES: usize = 4 << 20;

/// How long [`Chunks::next`] waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    ForFullChunk,
    ForOneRecord,
}

pub(super) struct Chunks<'a> {
    pub source: Source<'a>,
    /// The line on which the unused bytes start.
    pub line: u64,
    pub chunk_bytes: usize,
    /// The last record ended with a CR, so an LF that comes next belongs to it.
    after_return: bool,
    /// What surrounds the rows of a JSON document.
    pub envelope: Envelope,
    /// The array of rows has ended, and what follows it is still to be checked.
    is_past_rows: bool,
    is_done: bool,
}

impl<'a> Chunks<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            line: 1,
            chunk_bytes: CHUNK_BYTES,
            after_return: false,
            envelope: Envelope::default(),
            is_past_rows: false,
            is_done: false,
        }
    }

    /// Passes over whole records that are no rows.
    pub fn skip(&mut self, len: usize, lines: u64) {
        self.after_return = self.source.bytes()[..len].ends_with(b"\r");
        self.source.buffer.consume(len);
        self.line += lines;
    }

    /// Puts the next chunk in `chunk` and gives the line on which it starts.
    pub fn next(
        &mut self,
        syntax: &Syntax,
        wait: Wait,
        chunk: &mut Buffer,
    ) -> Result<Option<u64>, Fault> {
        if mem::take(&mut self.is_past_rows) {
            self.is_done = true;
            match syntax {
                Syntax::Cbor(_) => cbor::parse::close(&mut self.source)?,
                _ => self.envelope.close(&mut self.source, &mut self.line)?,
            }
        }
        if self.is_done {
            return Ok(None);
        }
        // Reading into the caller's buffer keeps each buffer with one thread, and so in one cache.
        chunk.set(self.source.bytes());
        mem::swap(chunk, &mut self.source.buffer);
        let cut = self.find_cut(syntax, wait);
        mem::swap(chunk, &mut self.source.buffer);
        let cut = cut?;
        if cut.len == 0 && syntax.is_array() {
            return Err(Fault::from(Cause::CutShort).at(self.line));
        }
        self.is_past_rows = cut.is_last;

        self.source.buffer.set(&chunk.bytes()[cut.len..]);
        chunk.truncate(cut.len);
        self.after_return = matches!(syntax, Syntax::Csv(_)) && chunk.bytes().ends_with(b"\r");
        let line = self.line;
        self.line += cut.lines;
        Ok((cut.len > 0).then_some(line))
    }

    fn find_cut(&mut self, syntax: &Syntax, wait: Wait) -> Result<Cut, Fault> {
        let source = &mut self.source;
        if mem::take(&mut self.after_return) && source.starts_with(b"\n")? {
            source.buffer.consume(1);
        }
        let mut window = self.chunk_bytes;
        loop {
            if wait == Wait::ForFullChunk {
                // One byte more shows whether the stream ends with this window.
                source.fill(window + 1)?;
            }
            let len = source.bytes().len();
            let bytes = &source.bytes()[..len.min(window)];
            let cut = syntax.cut(bytes, self.line);
            if source.ended && len <= window && !cut.is_last {
                return Ok(Cut { len, ..cut });
            } else if cut.len > 0 {
                return Ok(cut);
            } else if len <= window {
                source.read_some(window + 1 - len)?;
            } else if window < MAX_ROW_BYTES {
                window = MAX_ROW_BYTES.min(window * 2);
                if self.chunk_bytes >= CHUNK_BYTES {
                    self.chunk_bytes = LONG_ROW_CHUNK_BYTES.min(window * 2);
                }
            } else {
                return Err(syntax.endless_record(bytes, self.line));
            }
        }
    }
}
