//! The sorted index: runs of keys with row ids, which merge by tiers.
//!
//! Each entry counts for or against its key and id. A version adds a run that counts out the rows
//! that it changed or removed and counts in their successors, so the runs always add up to exactly
//! the version's rows. Entries that cancel disappear when their runs merge.

mod changes;
mod read;
pub(super) mod run;

use std::hash::Hasher;
use std::mem;

use cullet_store::{Cid, parallel};
use parking_lot::Mutex;
use siphasher::sip128::{Hasher128, SipHasher13};

use self::changes::Changed;
pub use self::read::{Sorted, SortedRows};
use self::run::{Cursor, Keyed, Run, net, write_run};
use super::chunks::Source;
use super::indexer::Job;
use super::stored::IndexRoot;
use super::{Indexer, Kind, Stored, amount};
use crate::error::{Result, require};
use crate::io::{Io, Out};
use crate::repository::random;
use crate::scratch::Scratch;
use crate::sorter::Merge;
use crate::state::State;
use crate::table::{Base, View};

/// How much is sorted in memory at a time.
const BATCH_BYTES: usize = if cfg!(test) { 16 << 10 } else { 16 << 20 };
/// Each run is more than twice as long as the next, so no honest index comes near this.
const MAX_RUNS: usize = 64;

fn open_runs(io: Io<'_>, index: &Stored) -> Result<Vec<Run>> {
    require(index.root.trees.len() <= MAX_RUNS, &index.cid, "it has too many runs")?;
    index.root.trees.iter().map(|root| amount::open(io, root)).collect()
}

/// The sum of `runs` and the sorted `loose` entries.
fn merged<'a>(
    io: Io<'a>,
    runs: &[Run],
    loose: Vec<Keyed>,
) -> impl Iterator<Item = Result<Keyed>> + Send + use<'a> {
    let whole = |run: &Run| Box::new(Cursor::new(Source::Borrowed(io), run, 0..run.count(), false));
    let mut sources: Vec<Box<dyn Iterator<Item = _> + Send + 'a>> =
        vec![Box::new(loose.into_iter().map(Ok))];
    sources.extend(runs.iter().map(|run| whole(run) as _));
    net(Merge::new(sources))
}

/// Sorts the entries of `changed` into one run, spilling batches to a temporary file.
fn write_changes(out: Out<'_>, job: Job<'_>, changed: &Changed<'_>) -> Result<Run> {
    let scratch = Scratch::over(job.io.blocks);
    let spill = Out::new(&scratch, job.io.decoded, Default::default());
    let (open, spilled) = (Mutex::new((Vec::new(), 0)), Mutex::new(Vec::new()));
    changed.entries(job, |entries| {
        let mut open = open.lock();
        open.1 += entries.iter().map(Keyed::memory).sum::<usize>();
        open.0.extend(entries);
        if open.1 < BATCH_BYTES {
            return Ok(());
        }
        let (mut full, _) = mem::take(&mut *open);
        drop(open);
        full.sort_unstable();
        let run = parallel::alone(|| write_run(spill, net(full.into_iter().map(Ok))))?;
        spilled.lock().push(run);
        Ok(())
    })?;
    let (mut last, _) = open.into_inner();
    last.sort_unstable();
    write_run(out, merged(spill.io, &spilled.into_inner(), last))
}

/// The runs for the version of `view`: those of `old` and one of the changes since, or else anew.
pub(super) fn write_runs(
    out: Out<'_>,
    job: Job<'_>,
    view: &View,
    old: Option<&Stored>,
) -> Result<Vec<Cid>> {
    let base = old.map(|old| old.base(job.io, view)).transpose()?.flatten();
    let (mut runs, mut changed) = (Vec::new(), Changed::all(job.table));
    if let Some((old, base)) = old.zip(base.as_deref()) {
        let since = Changed::between(job.io, view, base)?;
        if since.rows() <= changed.rows() {
            (runs, changed) = (open_runs(job.io, old)?, since);
        }
    }
    let mut newest = vec![write_changes(out, job, &changed)?];
    let mut total = newest[0].count();
    while let Some(run) = runs.pop_if(|run| run.count() <= total.saturating_mul(2)) {
        total = total.saturating_add(run.count());
        newest.push(run);
    }
    if newest.len() > 1 {
        newest = vec![write_run(out, merged(out.io, &newest, Vec::new()))?];
    }
    Ok(runs.iter().chain(&newest).filter(|run| run.count() > 0).map(|run| run.own.cid).collect())
}

impl Stored {
    /// Whether it is a sorted index that may still hold the keys of changed or removed rows.
    pub(super) fn has_stale_keys(&self) -> bool {
        self.definition.kind == Kind::Sorted && self.root.trees.len() > 1
    }
}

impl State {
    /// Merges each sorted index of this version into one run, which holds the keys of its rows and
    /// no others. That comes before an index is published or its history given up.
    pub(crate) fn shed_stale_keys(&mut self) -> Result<()> {
        let Some(dataset) = self.name.clone() else { return Ok(()) };
        for (name, cid) in self.named.clone() {
            let old = Stored::load(self.io(), &cid)?;
            if !old.has_stale_keys() || old.version() != self.view.base.cid || !self.trusts(&old)? {
                continue;
            }
            let stage = self.repository.store().stage();
            let out = Out::new(&stage, self.io().decoded, self.view.table.shape.hash);
            let run = write_run(out, merged(out.io, &open_runs(out.io, &old)?, Vec::new()))?;
            let mut root = IndexRoot::clone(&old.root);
            root.trees = (run.count() > 0).then_some(run.own.cid).into_iter().collect();
            self.replace_index(&stage, &name, Some((Kind::Sorted, out.save(&root)?)))?;
            let newest = self.repository.entry(&dataset)?.head.named.get(&name).copied();
            self.named.extend(newest.map(|cid| (name, cid)));
        }
        Ok(())
    }
}

/// Checks that the runs are in order, and add up to the keys of the rows of `base`.
pub(crate) fn check_runs(
    io: Io<'_>,
    index: &Stored,
    base: &Base,
    indexer: &dyn Indexer,
) -> Result<()> {
    // Sums of hashes under a key that no forger knows compare the two sides without sorting either.
    let hasher = SipHasher13::new_with_key(&random()?);
    let count = |sum: u128, entry: &Keyed| {
        let mut hasher = hasher;
        hasher.write_u64(entry.id);
        hasher.write(&entry.key);
        let hash = hasher.finish128().as_u128();
        if entry.is_out { sum.wrapping_sub(hash) } else { sum.wrapping_add(hash) }
    };
    let mut stored = 0;
    for run in open_runs(io, index)? {
        let mut last: Option<Keyed> = None;
        for entry in Cursor::new(Source::Borrowed(io), &run, 0..run.count(), false) {
            let entry = entry?;
            let ascends = last.is_none_or(|last| (&last.key, last.id) < (&entry.key, entry.id));
            require(ascends, &index.cid, "one of its runs is out of order")?;
            stored = count(stored, &entry);
            last = Some(entry);
        }
    }
    let expected = Mutex::new(0u128);
    Changed::all(&base.table).entries(index.job(io, &base.table, indexer), |entries| {
        let sum = entries.iter().fold(0, count);
        let mut expected = expected.lock();
        *expected = expected.wrapping_add(sum);
        Ok(())
    })?;
    let reason = format!("the index {:?} does not hold the keys of the rows", index.root.name);
    require(stored == expected.into_inner(), &index.cid, &reason)
}
