//! Timings on a store that holds the reference table. Each leaves opening the store off the clock and
//! checks its result.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use cullet_fragments::rows::Input;
use cullet_fragments::{Expected, Repository, VerifiedFile, WriteOptions, verify_file};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::data::{Shape, Table};
use crate::{Result, calls, process};

const WARM_UP_READS: usize = 200;
const TIMED_READS: usize = 1000;
const COMMAND_ROUNDS: u64 = 51;

/// Which dataset a timing works on.
#[derive(clap::Args)]
pub struct Place {
    store: PathBuf,
    dataset: String,
}

/// What can be timed. Each prints its figures as JSON.
#[derive(clap::Subcommand)]
pub enum Timing {
    /// Commits the next rows of the table one at a time.
    Append {
        #[command(flatten)]
        place: Place,
        /// How many rows.
        count: u64,
    },
    /// Folds the pending fragments into a version.
    Compact(Place),
    /// Upserts a file and then compacts.
    Update {
        #[command(flatten)]
        place: Place,
        /// The rows, as CSV.
        file: PathBuf,
    },
    /// Reads random rows by their numbers.
    ReadByNumber(Place),
    /// Reads random rows by their keys.
    ReadByKey(Place),
    /// Makes each of the small calls of the library.
    Calls(Place),
    /// Runs `--version`, `get --row` and a one-row `append` in turn.
    Commands {
        #[command(flatten)]
        place: Place,
        /// The binary to run.
        cullet: PathBuf,
    },
    /// Runs `--version`, `prove` and `verify --file` in turn.
    Proofs {
        #[command(flatten)]
        place: Place,
        /// The binary to run.
        cullet: PathBuf,
        /// How a row is named: `row` or `key`.
        by: String,
    },
}

impl Timing {
    /// Takes the timing.
    pub fn run(self) -> Result<Value> {
        let table = &Table::new(Shape::Sensors);
        match self {
            Self::Append { place, count } => append(&place, table, count),
            Self::Compact(place) => compact(&place),
            Self::Update { place, file } => update(&place, &file),
            Self::ReadByNumber(place) => {
                let state = place.open()?.state(&place.dataset)?;
                median_read(table, state.rows(), |number, _| Ok(state.row(number)?))
            }
            Self::ReadByKey(place) => {
                let state = place.open()?.state(&place.dataset)?;
                median_read(table, state.rows(), |_, key| {
                    Ok(state.find(&[key])?.ok_or("a key is missing")?.row)
                })
            }
            Self::Calls(place) => calls::time_each(&place.store, &place.dataset, table),
            Self::Commands { place, cullet } => commands(&place, table, &cullet),
            Self::Proofs { place, cullet, by } => proofs(&place, &cullet, &by),
        }
    }
}

impl Place {
    fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&self.store)?)
    }

    fn rows(&self) -> Result<u64> {
        Ok(self.open()?.state(&self.dataset)?.rows())
    }

    fn expect_rows(&self, expected: u64) -> Result<()> {
        match self.rows()? {
            rows if rows == expected => Ok(()),
            rows => Err(format!("the dataset has {rows} rows, not {expected}").into()),
        }
    }
}

fn append(place: &Place, table: &Table, count: u64) -> Result<Value> {
    let first = place.rows()?;
    let batches: Vec<_> =
        (first..first + count).map(|number| table.header() + &table.row(number)).collect();
    let (repository, options) = (place.open()?, WriteOptions::default());
    let start = Instant::now();
    for batch in &batches {
        repository.append(&place.dataset, Input::bytes("batch", batch.as_bytes()), &options)?;
    }
    let seconds = start.elapsed().as_secs_f64();
    place.expect_rows(first + count)?;
    Ok(json!({"per_second": count as f64 / seconds}))
}

fn compact(place: &Place) -> Result<Value> {
    let (rows, repository) = (place.rows()?, place.open()?);
    let start = Instant::now();
    repository.compact(&place.dataset)?;
    let seconds = start.elapsed().as_secs_f64();
    place.expect_rows(rows)?;
    Ok(json!({"seconds": seconds}))
}

fn update(place: &Place, file: &Path) -> Result<Value> {
    let (rows, repository, batch) = (place.rows()?, place.open()?, fs::read(file)?);
    let start = Instant::now();
    let written = repository.upsert(
        &place.dataset,
        Input::bytes("batch", &batch),
        &WriteOptions::default(),
    )?;
    repository.compact(&place.dataset)?;
    let seconds = start.elapsed().as_secs_f64();
    place.expect_rows(rows)?;
    Ok(json!({"seconds": seconds, "updated": written.changes.map(|changes| changes.updated)}))
}

/// `read` is given a row's number and its key.
fn median_read(
    table: &Table,
    rows: u64,
    read: impl Fn(u64, &str) -> Result<Vec<u8>>,
) -> Result<Value> {
    let mut rng = Rng::with_seed(1);
    let mut times = Vec::new();
    for _ in 0..WARM_UP_READS + TIMED_READS {
        let number = rng.u64(..rows);
        let key = number.to_string();
        let start = Instant::now();
        let row = read(number, &key)?;
        times.push(start.elapsed().as_secs_f64());
        if row != table.row(number).as_bytes() {
            return Err(
                format!("row {number} came back as {:?}", String::from_utf8_lossy(&row)).into()
            );
        }
    }
    Ok(json!({"seconds": median(&mut times[WARM_UP_READS..])}))
}

fn commands(place: &Place, table: &Table, cullet: &Path) -> Result<Value> {
    let in_store = |subcommand: &str| {
        let mut command = Command::new(cullet);
        command.arg("--store").arg(&place.store).args([subcommand, &place.dataset]);
        command
    };
    let (first, batch) = (place.rows()?, place.store.with_extension("csv"));
    let mut rng = Rng::with_seed(1);
    let (mut version, mut get, mut append) = (Vec::new(), Vec::new(), Vec::new());
    for next in first..first + COMMAND_ROUNDS {
        let mut file = fs::File::create(&batch)?;
        table.write(next..next + 1, &mut file)?;
        // Otherwise the store's sync could wait for this file's.
        file.sync_all()?;
        version.push(seconds(Command::new(cullet).arg("--version"))?);
        get.push(seconds(in_store("get").args(["--row", &rng.u64(..first).to_string()]))?);
        append.push(seconds(in_store("append").arg(&batch))?);
    }
    place.expect_rows(first + COMMAND_ROUNDS)?;
    Ok(
        json!({"version": median(&mut version), "get": median(&mut get), "append": median(&mut append)}),
    )
}

fn proofs(place: &Place, cullet: &Path, by: &str) -> Result<Value> {
    let (rows, file) = (place.rows()?, place.store.with_extension("car"));
    let mut rng = Rng::with_seed(1);
    let (mut version, mut prove, mut check, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for _ in 0..COMMAND_ROUNDS {
        let number = rng.u64(..rows);
        let mut making = Command::new(cullet);
        making.arg("--store").arg(&place.store).args(["prove", &place.dataset]);
        version.push(seconds(Command::new(cullet).arg("--version"))?);
        prove.push(seconds(making.arg(format!("--{by}={number}")).arg("-o").arg(&file))?);
        check.push(seconds(Command::new(cullet).args(["verify", "--file"]).arg(&file))?);
        let proof = fs::read(&file)?;
        match verify_file(proof.as_slice(), &Expected::default())? {
            VerifiedFile::Proof(proven) if proven.position == Some(number) => {}
            _ => return Err(format!("the proof of row {number} shows something else").into()),
        }
        bytes = proof.len().max(bytes);
        fs::remove_file(&file)?;
    }
    let [version, prove, check] = [version, prove, check].map(|mut times| median(&mut times));
    Ok(json!({"version": version, "prove": prove, "check": check, "bytes": bytes}))
}

fn seconds(command: &mut Command) -> Result<f64> {
    Ok(process::time(command.stdout(Stdio::null()))?.seconds)
}

pub fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
