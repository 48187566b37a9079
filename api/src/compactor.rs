//! The compaction job. What is due is read from the store, so a restart forgets nothing.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use cullet_fragments::ErrorKind;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::app::{App, Shared};

/// The job rests this many times as long as it worked, so that writers keep most of the machine.
const REST_PER_WORK: u32 = 9;
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

/// The datasets that this process has written to since the job last looked.
#[derive(Default)]
pub(crate) struct Wake {
    written: Mutex<BTreeSet<String>>,
    bell: Notify,
}

impl Wake {
    pub fn after_write(&self, name: &str) {
        let mut written = self.written.lock();
        if !written.contains(name) {
            written.insert(name.to_owned());
            self.bell.notify_one();
        }
    }
}

struct Backoff {
    wait: Duration,
    until: Instant,
}

#[derive(Default)]
struct Job {
    failing: HashMap<String, Backoff>,
    pending: HashMap<String, u64>,
    last_sweep: Option<Instant>,
}

impl Job {
    fn round(&mut self, app: &Shared) {
        let mut names = std::mem::take(&mut *app.compactor.written.lock());
        if self.last_sweep.is_none_or(|last| last.elapsed() >= app.config.limits.poll) {
            self.last_sweep = Some(Instant::now());
            match app.repository.names() {
                Ok(all) => {
                    names = all.into_iter().collect();
                    self.failing.retain(|name, _| names.contains(name));
                    self.pending.retain(|name, _| names.contains(name));
                }
                Err(error) => {
                    app.metrics.compaction_failures.inc();
                    tracing::error!("cannot list the datasets to compact: {error}");
                }
            }
        }
        for name in names.into_iter().take_while(|_| !*app.stopping.borrow()) {
            if self.failing.get(&name).is_none_or(|backoff| backoff.until <= Instant::now()) {
                self.visit(app, name);
            }
        }
        app.metrics.failing_datasets.set(self.failing.len() as i64);
        app.metrics.pending_fragments.set(self.pending.values().sum::<u64>() as i64);
    }

    fn visit(&mut self, app: &Shared, name: String) {
        let started = Instant::now();
        let last_wait = self.failing.remove(&name).map(|backoff| backoff.wait);
        match app.repository.compact_if_due(&name) {
            Ok(written) => {
                if written.committed {
                    app.metrics.compactions.inc();
                    app.metrics.compaction_seconds.observe(started.elapsed().as_secs_f64());
                    app.changed.notify_waiters();
                    tracing::debug!(dataset = name, version = %written.status.version, "compacted");
                }
                for notice in &written.notices {
                    tracing::warn!(dataset = name, "{notice}");
                }
                self.pending.insert(name, written.status.fragments);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // A copy of someone else's dataset is theirs to compact.
            Err(error) if error.kind() == ErrorKind::NotAllowed => {}
            Err(error) => {
                let wait = (last_wait.unwrap_or(app.config.limits.poll) * 2).min(LONGEST_BACKOFF);
                app.metrics.compaction_failures.inc();
                tracing::error!(dataset = name, retry_in = ?wait, "cannot compact: {error}");
                self.failing.insert(name, Backoff { wait, until: Instant::now() + wait });
            }
        }
    }
}

/// Runs until the server stops, and finishes the compaction that is then under way.
pub(crate) async fn run(app: App) {
    let mut job = Job::default();
    loop {
        let (started, shared) = (Instant::now(), app.clone());
        let round = tokio::task::spawn_blocking(move || {
            job.round(&shared);
            job
        });
        job = round.await.unwrap_or_else(|error| {
            app.metrics.compaction_failures.inc();
            tracing::error!("the compaction job failed: {error}");
            Job::default()
        });
        let rest = (started.elapsed() * REST_PER_WORK).clamp(SHORTEST_REST, LONGEST_REST);
        let next_round = async {
            tokio::time::sleep(rest).await;
            let _ =
                tokio::time::timeout(app.config.limits.poll, app.compactor.bell.notified()).await;
        };
        tokio::select! {
            () = next_round => {}
            () = app.stopped() => return,
        }
    }
}
