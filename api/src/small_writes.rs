//! Small writes, run back to back on a few threads so that a batch of them costs one sync and
//! next to no changes of thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::app::{App, Shared};
use crate::problem::{Problem, Result};
use crate::work::Lane;

/// One fills a group while the other waits for the disk.
const WRITERS: usize = 2;
const BATCH: usize = 64;
/// A longer body is worth a thread of its own, and would hold up the rest of its batch.
const SMALL_BYTES: u64 = 16 << 10;

/// Runs a write, and gives what is left to do: waiting until it is durable, and answering.
type Job = Box<dyn FnOnce(&Shared) -> Box<dyn FnOnce()> + Send>;

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    writers: usize,
}

#[derive(Default)]
pub(crate) struct SmallWrites(Mutex<Queue>);

impl SmallWrites {
    /// A writer that gets none has been counted out.
    fn next_batch(&self) -> Option<Vec<Job>> {
        let mut queue = self.0.lock();
        let count = queue.jobs.len().min(BATCH);
        queue.writers -= usize::from(count == 0);
        (count > 0).then(|| queue.jobs.drain(..count).collect())
    }
}

fn write_until_idle(app: &Shared) {
    while let Some(batch) = app.small_writes.next_batch() {
        // A panic drops the answers of its batch, which tells their clients.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let endings: Vec<_> = batch.into_iter().map(|job| job(app)).collect();
            endings.into_iter().for_each(|end| end());
        }));
    }
}

impl Shared {
    /// Runs a write of a body of `size` bytes that makes one commit and does not read it back.
    pub async fn commit_once<T: Send + 'static>(
        self: &App,
        size: u64,
        write: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // A bucket defers no commit, so there writes share one by waiting on threads of their own.
        if size > SMALL_BYTES || self.store().bucket().is_some() {
            return self.run(Lane::for_write_of(size), write).await;
        }
        let (place, (answer, answered)) =
            (self.lanes.enter(Lane::Write).await?, oneshot::channel());
        let job: Job = Box::new(move |app| {
            let written = app.store().defer(|| write(app));
            Box::new(move || {
                let _ = answer.send(written.wait().map_err(Problem::from).flatten());
                drop(place);
            })
        });
        let needs_writer = {
            let mut queue = self.small_writes.0.lock();
            queue.jobs.push_back(job);
            let needs_writer = queue.writers < WRITERS;
            queue.writers += usize::from(needs_writer);
            needs_writer
        };
        if needs_writer {
            let app = self.clone();
            tokio::task::spawn_blocking(move || write_until_idle(&app));
        }
        answered.await.map_err(|_| Problem::internal("a write stopped without a word", None))?
    }
}
