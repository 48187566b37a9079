//! The parts of the benchmark that must be native code. `bench/run` calls each as a subcommand.

mod calls;
mod data;
mod events;
mod library;
mod process;

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use serde_json::json;

use data::{Shape, Table};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Seeded data and precise timings for `bench/run`.
#[derive(Parser)]
enum Task {
    /// Writes a seeded table to standard output.
    Generate {
        shape: Shape,
        /// How many rows.
        #[arg(long)]
        rows: u64,
        /// The number of the first row.
        #[arg(long, default_value_t = 0)]
        first: u64,
    },
    /// Writes scattered reference rows, each with a changed note, to standard output.
    Correct {
        /// How many rows.
        #[arg(long)]
        rows: usize,
        /// The size of the table that they are drawn from.
        #[arg(long)]
        among: u64,
        /// Chooses the rows and their notes.
        #[arg(long)]
        seed: u64,
    },
    /// Runs a program, and writes its time and peak memory to a file as JSON.
    Time { figures: PathBuf, program: OsString, arguments: Vec<OsString> },
    #[command(flatten)]
    Library(library::Timing),
    #[command(flatten)]
    Events(events::Task),
}

fn run(task: Task) -> Result<()> {
    let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match task {
        Task::Generate { shape, rows, first } => {
            Table::new(shape).write(first..first + rows, out)?
        }
        Task::Correct { rows, among, seed } => {
            Table::new(Shape::Sensors).write_corrections(rows, among, seed, out)?
        }
        Task::Time { figures, program, arguments } => {
            let cost = process::time(Command::new(program).args(arguments))?;
            fs::write(
                figures,
                json!({"seconds": cost.seconds, "memory": cost.memory}).to_string(),
            )?;
        }
        Task::Events(task) => task.run(out)?,
        Task::Library(timing) => println!("{}", timing.run()?),
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
