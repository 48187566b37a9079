//! Narrows what two bodies share from whole leaves down to rows.
//!
//! One changed row unshares a leaf of hundreds. Comparing those as bytes is many times cheaper than
//! matching them by key.

use std::collections::HashMap;
use std::ops::Range;

use cullet_store::parallel;
use parking_lot::Mutex;

use super::{Rows, Shape, Shared, uncovered};
use crate::body::{Body, Piece, PieceReader};
use crate::error::{Error, Result};
use crate::io::Io;
use crate::tree::Walk;

/// A gap of more leaves than this was rewritten rather than edited.
const MAX_LEAVES: usize = 32;

/// One side of a gap.
#[derive(Default)]
struct Text {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Text {
    /// Holds the `rows` of `body`, or nothing if they are too many.
    fn read(&mut self, io: Io<'_>, shape: &Shape, body: &Body, rows: &Range<u64>) -> Result<()> {
        let records = rows.start + shape.header_records()..rows.end + shape.header_records();
        self.bytes.clear();
        if is_short(io, body, &records)? {
            let mut reader = PieceReader::new(vec![Piece::Stored(body.clone(), records)]);
            while let Some(chunk) = reader.next(io, &shape.layout)? {
                self.bytes.extend_from_slice(chunk);
            }
        }
        shape.layout.row_ends(&self.bytes, &mut self.ends);
        Ok(())
    }

    fn rows(&self) -> Vec<&[u8]> {
        Rows { first: 0, bytes: &self.bytes, ends: &self.ends }.iter().map(|(_, row)| row).collect()
    }
}

fn is_short(io: Io<'_>, body: &Body, records: &Range<u64>) -> Result<bool> {
    let mut walk = Walk::seek_start(io, body, records.start)?;
    for _ in 0..MAX_LEAVES {
        if walk.leaf(io)?.is_none_or(|stop| stop.items.end >= records.end) {
            return Ok(true);
        }
        walk.pass();
    }
    Ok(false)
}

/// The unshared ranges of the two sides that follow the same shared rows, or start their bodies.
fn facing_gaps(shared: &[Shared], old_rows: u64, new_rows: u64) -> Vec<[Range<u64>; 2]> {
    let gaps = |start: fn(&Shared) -> u64, rows| -> HashMap<u64, Range<u64>> {
        let covered = shared.iter().map(|run| (start(run), run.rows)).collect();
        uncovered(covered, rows).into_iter().map(|gap| (gap.start, gap)).collect()
    };
    let (mut olds, mut news) = (gaps(|run| run.old, old_rows), gaps(|run| run.new, new_rows));
    let starts = shared.iter().map(|run| (run.old + run.rows, run.new + run.rows)).chain([(0, 0)]);
    starts.filter_map(|(old, new)| Some([olds.remove(&old)?, news.remove(&new)?])).collect()
}

/// Adds to `shared` the equal rows at both ends of each short gap between its runs.
pub(crate) fn share_equal_rows(
    io: Io<'_>,
    shape: &Shape,
    [old_body, new_body]: [&Body; 2],
    shared: Vec<Shared>,
) -> Result<Vec<Shared>> {
    let gaps = facing_gaps(&shared, shape.rows_in(old_body), shape.rows_in(new_body));
    let shared = Mutex::new(shared);
    parallel::each(gaps, |(old_text, new_text): &mut (Text, Text), [old, new], _| {
        old_text.read(io, shape, old_body, &old)?;
        new_text.read(io, shape, new_body, &new)?;
        let (olds, news) = (old_text.rows(), new_text.rows());
        let head = olds.iter().zip(&news).take_while(|(old, new)| old == new).count();
        let backwards = olds[head..].iter().rev().zip(news[head..].iter().rev());
        let tail = backwards.take_while(|(old, new)| old == new).count() as u64;
        let ends = [
            Shared { old: old.start, new: new.start, rows: head as u64 },
            Shared {
                old: old.end.saturating_sub(tail),
                new: new.end.saturating_sub(tail),
                rows: tail,
            },
        ];
        shared.lock().extend(ends.into_iter().filter(|run| run.rows > 0));
        Ok::<_, Error>(())
    })?;
    let mut shared = shared.into_inner();
    shared.sort_unstable_by_key(|run| run.new);
    Ok(shared)
}
