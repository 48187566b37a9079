//! What every handler shares.

use std::sync::Arc;

use axum::http::StatusCode;
use cullet_fragments::{Derivations, Error, Expected, Repository, Verified};
use cullet_pipeline::{Chains, Replays};
use cullet_store::{Blocks, Bytes, Cid, Store};
use tokio::sync::{Notify, watch};

use crate::compactor::Wake;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::problem::{Problem, Result};
use crate::sessions::Sessions;
use crate::small_writes::SmallWrites;
use crate::work::{Lane, Lanes};

pub(crate) type App = Arc<Shared>;

pub(crate) struct Shared {
    pub repository: Repository,
    /// With the address that was really bound.
    pub config: Config,
    #[cfg(feature = "sql")]
    pub sql: cullet_query::sql::Engine,
    pub events: cullet_pipeline::Pipeline,
    pub lanes: Lanes,
    pub small_writes: SmallWrites,
    pub metrics: Metrics,
    pub sessions: Sessions,
    pub compactor: Wake,
    /// Wakes the change feeds when this process has written to a dataset.
    pub changed: Notify,
    pub stopping: watch::Sender<bool>,
}

impl Shared {
    pub fn new(repository: Repository, config: Config) -> App {
        repository.store().set_cache_size(config.limits.cache_bytes);
        let repository = repository.with_indexers(cullet_query::indexers());
        let repository = repository.without_compaction_on_write();
        let port = config.listen.port();
        Arc::new(Shared {
            #[cfg(feature = "sql")]
            sql: cullet_query::sql::Engine::new(repository.clone(), config.limits.of_sql()),
            events: cullet_pipeline::Pipeline::new(repository.clone()).with_chains(
                Chains::new(config.chains.clone()).with_warnings(|why| tracing::warn!("{why}")),
            ),
            repository,
            lanes: Lanes::new(&config.limits),
            small_writes: SmallWrites::default(),
            config,
            metrics: Metrics::new(),
            sessions: Sessions::new(port),
            compactor: Wake::default(),
            changed: Notify::new(),
            stopping: watch::Sender::new(false),
        })
    }

    pub fn store(&self) -> &Store {
        self.repository.store()
    }

    /// Resolves once the server has been told to stop.
    pub async fn stopped(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Runs `job` on a thread that may block, once `lane` has room.
    pub async fn run<T: Send + 'static, E: Into<Problem>>(
        self: &App,
        lane: Lane,
        job: impl FnOnce(&Shared) -> Result<T, E> + Send + 'static,
    ) -> Result<T> {
        let (place, app) = (self.lanes.enter(lane).await?, self.clone());
        // The place goes with the job, which runs to its end even if the client leaves.
        let job = move || (job(&app).map_err(Into::into), place).0;
        tokio::task::spawn_blocking(job).await?
    }

    /// Verifies a state, with the server's own engine and limits for any queries that it replays.
    pub async fn verify(
        self: &App,
        reference: String,
        expected: Expected,
        is_recursive: bool,
    ) -> Result<Verified> {
        let check = self.run(Lane::Bulk, move |app| {
            #[cfg(feature = "sql")]
            let engine = &app.sql;
            #[cfg(not(feature = "sql"))]
            let engine = &cullet_query::query_engine(&app.repository);
            let verified = if is_recursive {
                let replayers = [&Derivations(engine) as _, &Replays::of(&app.repository) as _];
                app.repository.verify_recursively(&reference, &expected, &replayers)
            } else {
                app.repository.verify(&reference, &expected)
            };
            verified.map_err(|error| match error {
                Error::Untrusted(_) => Problem::new(StatusCode::CONFLICT, error),
                error => error.into(),
            })
        });
        check.await
    }

    /// A checked block. One that is in the cache costs no change of thread.
    pub async fn block(self: &App, cid: Cid) -> Result<Bytes> {
        match self.store().cached(&cid) {
            Some(block) => Ok(block),
            None => self.run(Lane::Quick, move |app| app.store().get(&cid)).await,
        }
    }
}
