//! The parts of the benchmark that must be native code. `bench/run` calls each as a subcommand.

mod data;

use std::io::{self, BufWriter};

use clap::Parser;

use data::{Shape, Table};

#[derive(Parser)]
enum Command {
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
}

fn main() -> io::Result<()> {
    let Command::Generate { shape, rows, first } = Command::parse();
    Table::new(shape)
        .write(first..first + rows, BufWriter::with_capacity(1 << 20, io::stdout().lock()))
}
