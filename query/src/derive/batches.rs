//! Ends batches where the values say, however the rows are stored. A sum of floats depends on that.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::SchemaRef;
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::common::Result;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

/// A batch ends with the row that brings its text and binary values to this size.
const FULL_BYTES: usize = 16 << 20;

type Batches = BoxStream<'static, Result<RecordBatch>>;

struct Cutter {
    even: BatchCoalescer,
    most_rows: usize,
    /// What the open batch holds.
    rows: usize,
    bytes: usize,
}

fn row_sizes(batch: &RecordBatch) -> Vec<usize> {
    let mut sizes = vec![0; batch.num_rows()];
    for column in batch.columns() {
        let texts = column.as_string_view_opt().into_iter().flatten().map(|it| it.map(str::len));
        let blobs =
            column.as_binary_opt::<i32>().into_iter().flatten().map(|it| it.map(<[u8]>::len));
        for (size, length) in sizes.iter_mut().zip(texts.chain(blobs)) {
            *size += length.unwrap_or(0);
        }
    }
    sizes
}

impl Cutter {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        for (end, size) in (1..).zip(row_sizes(batch)) {
            (self.rows, self.bytes) = (self.rows + 1, self.bytes + size);
            if self.rows == self.most_rows || self.bytes >= FULL_BYTES {
                self.even.push_batch(batch.slice(start, end - start))?;
                self.even.finish_buffered_batch()?;
                (start, self.rows, self.bytes) = (end, 0, 0);
            }
        }
        Ok(self.even.push_batch(batch.slice(start, batch.num_rows() - start))?)
    }
}

/// The same rows, in batches of `most_rows` unless the rows are long.
pub(crate) fn evened(batches: Batches, schema: SchemaRef, most_rows: usize) -> Batches {
    let cutter =
        Cutter { even: BatchCoalescer::new(schema, most_rows), most_rows, rows: 0, bytes: 0 };
    let next = stream::try_unfold((batches.fuse(), cutter), |(mut batches, mut cutter)| async {
        while !cutter.even.has_completed_batch() {
            let Some(batch) = batches.try_next().await? else {
                cutter.even.finish_buffered_batch()?;
                break;
            };
            cutter.push(&batch)?;
        }
        Ok(cutter.even.next_completed_batch().map(|batch| (batch, (batches, cutter))))
    });
    next.boxed()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::StringViewArray;
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn long_rows_end_a_batch_at_the_same_row_however_they_arrive() {
        let long = "x".repeat(FULL_BYTES / 2);
        let texts = StringViewArray::from(vec!["a", &long, &long, "b", "c", "d", "e", "f"]);
        let all = RecordBatch::try_from_iter([("text", Arc::new(texts) as _)]).unwrap();
        for step in [1, 2, 8] {
            let pieces: Vec<_> = (0..8).step_by(step).map(|at| Ok(all.slice(at, step))).collect();
            let even = evened(stream::iter(pieces).boxed(), all.schema(), 4);
            let sizes = even.map_ok(|batch| batch.num_rows()).try_collect::<Vec<_>>();
            assert_eq!(sizes.now_or_never().unwrap().unwrap(), [3, 4, 1]);
        }
    }
}
