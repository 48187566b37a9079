//! The library's small calls, on a keyed store that holds the reference table.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Instant;

use cullet_fragments::rows::Input;
use cullet_fragments::{Question, Repository, WriteOptions};
use cullet_store::{Blocks, codec};
use serde_json::{Value, json};

use crate::Result;
use crate::data::Table;
use crate::library::median;

const ROUNDS: u64 = 15;
/// Every store of the sweep has at least this many rows of the table.
const KNOWN_ROWS: u64 = 100;
/// Past every id that the sweep uses otherwise.
const FIRST_NEW_ID: u64 = 2_000_000_000;

#[derive(Default)]
struct Clock(BTreeMap<&'static str, Vec<f64>>);

impl Clock {
    fn time<T>(&mut self, call: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let done = work();
        self.0.entry(call).or_default().push(start.elapsed().as_secs_f64());
        done
    }
}

/// The median seconds of each call.
pub fn time_each(path: &Path, name: &str, table: &Table) -> Result<Value> {
    let (mut clock, options) = (Clock::default(), WriteOptions::default());
    let (repository, mut random) = (Repository::open(path)?, fastrand::Rng::with_seed(1));
    for round in 0..ROUNDS {
        clock.time("`open`", || Repository::open(path))?;
        let state = clock.time("`state`", || repository.state(name))?;
        let (row, key) = (random.u64(..state.rows()), random.u64(..KNOWN_ROWS).to_string());
        clock.time("`state` of version 1", || repository.state(&format!("{name}@1")))?;
        clock.time("`describe`", || state.describe())?;
        clock.time("`row`", || state.row(row))?;
        clock.time("`find`", || state.find(&[&key]))?.ok_or("a key is missing")?;
        clock
            .time("`write_rows`, 20", || state.write_rows(row..row + 20, None, &mut io::sink()))?;
        clock.time("`write_log`, 20", || state.write_log(usize::MAX, 20, &mut io::sink()))?;
        clock.time("`history`", || state.history(&Question::Row(row), usize::MAX))?;
        clock.time("`prove`", || state.prove(&Question::Row(row)))?;

        let line = table.row(FIRST_NEW_ID + round);
        let (new, edited) =
            (table.header() + &line, table.header() + &line.replacen(",sensor", ",meter", 1));
        let [new, edited] = [&new, &edited].map(|text| || Input::bytes("batch", text.as_bytes()));
        clock.time("`append`", || repository.append(name, new(), &options))?;
        clock.time("`upsert`", || repository.upsert(name, edited(), &options))?;
        let newer = repository.state(name)?;
        clock.time("`write_diff`", || state.write_diff(&newer, usize::MAX, &mut io::sink()))?;
        clock.time("`redact`", || repository.redact(name, edited(), &options))?;
        clock.time("`compact`", || repository.compact(name))?;

        let (store, hash) = (repository.store(), repository.store().options().hash);
        let cid =
            clock.time("`put_pinned`", || store.put_pinned(hash, codec::RAW, line.as_bytes()))?;
        clock.time("`get`", || store.get(&cid))?;
    }
    let medians = clock.0.into_iter().map(|(call, mut times)| (call, median(&mut times)));
    Ok(json!(BTreeMap::from_iter(medians)))
}
