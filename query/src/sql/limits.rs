//! What a query may take.

use std::fs;
use std::num::NonZero;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::SqlError;

/// The most bytes in a query.
pub const MAX_QUERY_BYTES: usize = 256 << 10;
/// For a system that does not say how much it has.
const ASSUMED_MEMORY: usize = 4 << 30;

/// Bounds on the queries of one [`Engine`](super::Engine).
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that all running queries share. Past that, sorts and groups spill to temporary
    /// files, and joins fail.
    pub memory: usize,
    /// How long a query may take, from its planning to its last row.
    pub time: Option<Duration>,
    /// The same for a query of a feed, which ends only by this or by its `LIMIT`.
    pub feed_time: Option<Duration>,
    /// The threads that all queries share.
    pub threads: usize,
}

/// Half of the machine's memory, all of its cores, and no end to its time.
impl Default for Limits {
    fn default() -> Limits {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Limits { memory: machine_memory() / 2, time: None, feed_time: None, threads }
    }
}

/// That of the container, if it has less than its host.
fn machine_memory() -> usize {
    let first_number = |path: &str| {
        fs::read_to_string(path)
            .ok()?
            .split_whitespace()
            .find_map(|word| word.parse::<usize>().ok())
    };
    let host = first_number("/proc/meminfo").map_or(ASSUMED_MEMORY, |kib| kib.saturating_mul(1024));
    first_number("/sys/fs/cgroup/memory.max").map_or(host, |container| container.min(host))
}

/// When a query's time is up.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub fn after(time: Option<Duration>) -> Deadline {
        Deadline(time.and_then(|time| Some((Instant::now().checked_add(time)?, time))))
    }

    /// What `work` gives, unless the time is up first.
    pub async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T, SqlError> {
        match self.0 {
            None => Ok(work.await),
            // A timeout alone never fires on work that is always ready.
            Some((end, time)) if Instant::now() >= end => Err(SqlError::Time(time)),
            Some((end, time)) => timeout_at(end, work).await.map_err(|_| SqlError::Time(time)),
        }
    }
}
