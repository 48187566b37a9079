//! Bounds on work in flight. Each kind of work queues apart, so none can crowd another out.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Limits;
use crate::problem::{Problem, Result};

/// Small writes that are in flight together share a sync, so this is far above the core count.
const SMALL_JOBS: usize = 128;

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lane {
    /// Reads a few blocks.
    Quick,
    /// Writes a few blocks, and may have to wait for the writer lock.
    Write,
    /// Takes time in proportion to a file or a dataset.
    Bulk,
    /// Reads at length, at the pace of its client.
    Download,
    /// Waits for changes, with no thread.
    Feed,
    /// Runs a query on the engine's threads.
    #[cfg_attr(not(feature = "sql"), allow(dead_code))]
    Sql,
}

impl Lane {
    pub fn for_write_of(bytes: u64) -> Lane {
        if bytes > cullet_store::MAX_BLOCK as u64 { Lane::Bulk } else { Lane::Write }
    }
}

pub(crate) struct Lanes {
    places: [Arc<Semaphore>; 6],
    queue_time: Duration,
}

impl Lanes {
    pub fn new(limits: &Limits) -> Lanes {
        let places = [
            SMALL_JOBS,
            SMALL_JOBS,
            limits.bulk_jobs,
            limits.downloads,
            limits.feeds,
            limits.queries,
        ];
        Lanes {
            places: places.map(|count| Arc::new(Semaphore::new(count))),
            queue_time: limits.queue_time,
        }
    }

    /// Waits a while for a place, which is given back when it is dropped.
    pub async fn enter(&self, lane: Lane) -> Result<OwnedSemaphorePermit> {
        let places = self.places[lane as usize].clone();
        match tokio::time::timeout(self.queue_time, places.acquire_owned()).await {
            Ok(Ok(place)) => Ok(place),
            _ => Err(Problem::busy()),
        }
    }
}
