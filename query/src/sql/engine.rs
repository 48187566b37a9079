//! The engine: its threads, its memory, and the planning of a query.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use cullet_fragments::{Error, Repository, State};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use tokio::runtime::{Builder, Runtime};

use super::cancel::Cancel;
use super::limits::Deadline;
use super::table::BATCH_BYTES;
use super::{Limits, Output, Query, SqlError, information};

/// Plans are walked by recursion, and a long query is a deep one. Pages are taken only if used.
const STACK_BYTES: usize = 256 << 20;

/// States by the names that a query calls them.
pub type Bindings = BTreeMap<String, State>;

/// How a query is run.
#[derive(Clone, Default)]
pub struct Options {
    /// These REFs are not resolved, but taken from here.
    pub bindings: Bindings,
    /// Any other REF is refused, and types come from the rows and not from stored statistics.
    pub only_bound: bool,
    /// The result follows from the rows alone: its order and its rounding too. It is computed in
    /// one stream, in memory, with no index, and functions such as `now()` are refused.
    pub deterministic: bool,
    /// Every row is read, whatever an index or the statistics say.
    pub without_indexes: bool,
    /// The values of `$1`, `$2` and so on, or of each `?` in turn.
    pub parameters: Vec<ScalarValue>,
    /// Or else the values of parameters such as `$model`, by their names with the `$`.
    pub named_parameters: BTreeMap<String, ScalarValue>,
}

/// Runs queries on the datasets of one store. Clones share its threads and its memory pool.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    repository: Repository,
    limits: Limits,
    pool: Arc<dyn MemoryPool>,
    /// Its own, so that no query can hold up the tasks of a server.
    runtime: OnceLock<std::io::Result<Runtime>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // The last clone may be dropped in a task, where waiting for threads is not allowed.
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn unstarted(cause: &std::io::Error) -> Error {
    Error::Refused(format!("cannot start threads for SQL: {cause}"))
}

impl Engine {
    /// Changes whenever the deterministic result of some query might.
    pub const VERSION: &str = "datafusion 55/cullet-sql 3";

    /// It starts no thread before its first query.
    pub fn new(repository: Repository, limits: Limits) -> Engine {
        let limits = Limits { threads: limits.threads.max(1), ..limits };
        let pool = Arc::new(FairSpillPool::new(limits.memory));
        Engine(Arc::new(Shared { repository, limits, pool, runtime: OnceLock::new() }))
    }

    /// The datasets that it reads.
    pub fn repository(&self) -> &Repository {
        &self.0.repository
    }

    /// What its queries may take.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Checks and plans a query, and resolves each of its REFs once. It may be awaited on any
    /// runtime that has timers, and dropping it cancels it.
    pub async fn plan(&self, sql: &str, options: &Options) -> Result<Query, SqlError> {
        let (deadline, (cancel, _wanted)) = (Deadline::after(self.0.limits.time), Cancel::new());
        let planning = Query::plan(self.clone(), sql.to_owned(), options.clone(), deadline, cancel);
        deadline.bound(self.spawn(planning)?).await??
    }

    /// The names of the datasets that have rows, and of the tables that are made from them.
    pub fn tables(&self) -> Result<Vec<String>, SqlError> {
        Ok(information::table_names(self.repository())?)
    }

    /// The columns of the state that `reference` names, as a result has them.
    pub async fn table_schema(&self, reference: &str) -> Result<SchemaRef, SqlError> {
        let everything = format!("SELECT * FROM \"{}\"", reference.replace('"', "\"\""));
        Ok(self.plan(&everything, &Options::default()).await?.schema())
    }

    /// Waits for `work`, for a caller that is not asynchronous itself.
    pub fn block_on<T>(
        &self,
        work: impl Future<Output = Result<T, SqlError>>,
    ) -> Result<T, SqlError> {
        // The engine's threads cannot keep the time, since a query may hold them all.
        let waiter = Builder::new_current_thread().enable_time().build();
        waiter.map_err(|cause| unstarted(&cause))?.block_on(work)
    }

    /// Runs a query, writes its result as a whole file, and counts the rows. It blocks.
    pub fn write(
        &self,
        sql: &str,
        options: &Options,
        format: Output,
        out: &mut (dyn Write + Send),
    ) -> Result<u64, SqlError> {
        self.block_on(async { self.plan(sql, options).await?.write(format, out).await })
    }

    fn runtime(&self) -> Result<&Runtime, SqlError> {
        let start = || {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(self.0.limits.threads).thread_stack_size(STACK_BYTES);
            builder.thread_name("cullet-sql").enable_time().build()
        };
        Ok(self.0.runtime.get_or_init(start).as_ref().map_err(unstarted)?)
    }

    /// Starts `work` on the engine's threads. Dropping the task aborts it.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<SpawnedTask<T>, SqlError> {
        let _entered = self.runtime()?.enter();
        Ok(SpawnedTask::spawn(work))
    }

    /// The pool, and a temporary folder that is made on the first spill and goes with the query.
    pub(super) fn environment(&self, options: &Options) -> Result<Arc<RuntimeEnv>, SqlError> {
        let mode = match options.deterministic {
            // Where a spill falls depends on the machine, and would change the order of sums.
            true => DiskManagerMode::Disabled,
            false => DiskManagerMode::OsTmpDirectory,
        };
        // A merge of spills would else take all that is free, and starve the sorts beside it. It
        // holds about four batches of each file, and gets half of a thread's share.
        let Limits { memory, threads, .. } = self.limits();
        let files = (memory / threads / (8 * BATCH_BYTES)).max(2);
        let disk = DiskManagerBuilder::default().with_mode(mode).with_max_spill_merge_fan_in(files);
        let builder = RuntimeEnvBuilder::new().with_memory_pool(self.0.pool.clone());
        Ok(builder.with_disk_manager_builder(disk).build_arc()?)
    }
}
