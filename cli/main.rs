//! The `cullet` command: arguments in, one library call, a report out.

mod commands;
mod failure;
mod print;
mod progress;
mod read_flags;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use cullet_fragments::Repository;

use crate::commands::Command;
use crate::failure::{Failure, Result};

/// Threads of the server free what others allocated, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const STORE_FOLDER: &str = ".cullet";

/// A content-addressed store for datasets that keep changing.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
A REF names a state: NAME (the head), NAME@3 (the third version), NAME@TAG, NAME@2026-03-01 or an
RFC 3339 time (the state then), NAME@CID, or the bare CID of a version or change fragment.

Exit status: 0 done; 1 refused or failed, with nothing changed; 2 usage; 3 damaged or forged data."
)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

/// What every command is told.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Context {
    /// The store's folder, or s3://BUCKET/PREFIX [default: the nearest .cullet at or above the working folder]
    #[arg(long, global = true, env = "CULLET_STORE", value_name = "PATH")]
    store: Option<PathBuf>,
    /// Report as one JSON value
    #[arg(long, global = true)]
    json: bool,
}

impl Context {
    /// The store that was named or is nearest, else where a new one would go.
    fn store_path(&self) -> Result<PathBuf> {
        if let Some(path) = &self.store {
            return Ok(path.clone());
        }
        let here = std::env::current_dir()
            .map_err(|error| Failure::io("find the working folder", &error))?;
        let nearest =
            here.ancestors().map(|folder| folder.join(STORE_FOLDER)).find(|path| path.is_dir());
        Ok(nearest.unwrap_or_else(|| here.join(STORE_FOLDER)))
    }

    fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&self.store_path()?)?.with_indexers(cullet_query::indexers()))
    }

    fn open_or_init(&self) -> Result<Repository> {
        Ok(Repository::open_or_init(&self.store_path()?)?.with_indexers(cullet_query::indexers()))
    }
}

fn main() -> ExitCode {
    let Cli { context, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => {
            // It quotes the arguments, which a script may have taken from a stranger's data.
            usage.to_string().lines().for_each(print::notice);
            return ExitCode::from(2);
        }
    };
    command.run(&context).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
