//! Datasets that are a query's result.

use std::io;

use clap::{ArgGroup, Args};
use cullet_fragments::rows::Names;
use cullet_fragments::{DeriveOptions, Origin, Repository};

use super::write::CommitFlags;
use crate::Context;
use crate::failure::Result;
use crate::print::notice;

#[derive(Args)]
#[command(
    group = ArgGroup::new("how").required(true),
    after_help = "Examples:\n  cullet derive daily --key date --sql 'SELECT date, avg(pm25) AS pm25 FROM air GROUP BY date'\n  \
cullet derive --refresh daily\n  cullet verify daily --recursive"
)]
pub struct Derive {
    /// The dataset that holds the result
    name: String,
    /// The query
    #[arg(long, value_name = "QUERY", group = "how", allow_hyphen_values = true)]
    sql: Option<String>,
    /// Run the dataset's query again, if its inputs have changed
    #[arg(long, group = "how")]
    refresh: bool,
    /// The result's columns whose values tell rows apart, spelled as a line of CSV
    #[arg(long, value_name = "A,B", conflicts_with = "refresh")]
    key: Vec<Names>,
    /// If the dataset was derived before, give it this query and key as a new version
    #[arg(long, conflicts_with = "refresh")]
    replace: bool,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Derive {
    pub fn run(self, context: &Context) -> Result<()> {
        let (repository, write) = (context.open()?, self.commit.into());
        let engine = cullet_query::query_engine(&repository);
        context.report_write(&match &self.sql {
            Some(query) => {
                let options =
                    DeriveOptions { write, key: Names::joined(self.key), replace: self.replace };
                repository.derive(&self.name, query, &engine, &options)?
            }
            None => repository.refresh(&self.name, &engine, &write)?,
        })
    }
}

/// Gives `field` each name and value that says where derived rows came from.
pub fn origin_fields(
    origin: Option<&Origin>,
    mut field: impl FnMut(&str, &str) -> io::Result<()>,
) -> io::Result<()> {
    let Some(Origin { query, engine, inputs }) = origin else { return Ok(()) };
    let names = ["query"].into_iter().chain(std::iter::repeat(""));
    names.zip(query.trim().lines()).try_for_each(|(name, line)| field(name, line))?;
    field("engine", engine)?;
    inputs.iter().try_for_each(|it| field("input", &format!("{} = {}", it.reference, it.head)))
}

/// Runs `give_up` on the dataset `name`, then says which derived datasets still keep its rows.
pub fn noting_keepers<T>(
    repository: &Repository,
    name: &str,
    give_up: impl FnOnce() -> cullet_fragments::Result<T>,
) -> Result<T> {
    // Damage must not stand in the way of removing what is damaged.
    let keepers = repository.derived_from(name).unwrap_or_default();
    let done = give_up()?;
    for keeper in keepers {
        notice(format_args!(
            "`gc` keeps the states of {name} that {keeper} was derived from, until {keeper} is \
             pruned or removed"
        ));
    }
    Ok(done)
}
