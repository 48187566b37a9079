//! Cullet's datasets as Arrow, Parquet and SQL.
//!
//! [`readable`] and [`export`] add Parquet to the formats of `cullet-fragments`, and pass the
//! others through. Without the `parquet` feature, Parquet is refused. `docs/parquet.md` gives the
//! rules. The module `sql` has an example of a query.
//!
//! ```
//! use cullet_fragments::rows::{Format, Input};
//! use cullet_fragments::{CreateOptions, Repository};
//!
//! # let folder = tempfile::tempdir()?;
//! let repository = Repository::open_or_init(&folder.path().join("store"))?;
//! let rivers = Input::bytes("rivers.csv", b"name,km\nNile,6650\n");
//! repository.create("rivers", rivers, &CreateOptions::default())?;
//!
//! # #[cfg(feature = "parquet")] {
//! let mut file = Vec::new();
//! cullet_query::export(&repository.state("rivers")?, None, Some(Format::Parquet), &mut file)?;
//! let parquet = cullet_query::readable(Input::bytes("rivers.parquet", &file));
//! repository.create("copy", parquet, &CreateOptions::default())?;
//! assert_eq!(repository.state("copy")?.row(0)?, b"Nile,6650\n");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "sql")]
mod derive;
#[cfg(feature = "sql")]
pub mod flight;
#[cfg(feature = "sql")]
mod indexes;
#[cfg(feature = "parquet")]
mod panics;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "sql")]
pub mod sql;
mod terminal;

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use cullet_fragments::index::Indexers;
use cullet_fragments::rows::{Format, Input};
use cullet_fragments::{QueryEngine, Repository, Result, State};

#[cfg(feature = "sql")]
pub use indexes::{Hits, SearchOptions, search};
pub use terminal::tame;

/// What to tell someone who asks for SQL from a build without it.
pub const NO_SQL: &str = "this build has no SQL; build Cullet with its default features";

/// Every kind of named index that this build can make and check.
pub fn indexers() -> Indexers {
    let indexers = Indexers::default();
    #[cfg(feature = "sql")]
    let indexers = indexes::register(indexers).with(
        cullet_fragments::index::Kind::Statistics,
        sql::statistics::StatisticsIndexer::default(),
    );
    indexers
}

/// What runs the queries of derived datasets, with no time limit.
#[cfg(feature = "sql")]
pub fn query_engine(repository: &Repository) -> impl QueryEngine + use<> {
    sql::Engine::new(repository.clone(), sql::Limits::default())
}

/// What refuses the queries of derived datasets.
#[cfg(not(feature = "sql"))]
pub fn query_engine(_: &Repository) -> impl QueryEngine + use<> {
    use cullet_fragments::{Answer, Error, Inputs};

    struct LeftOut;

    impl QueryEngine for LeftOut {
        fn version(&self) -> &str {
            "none"
        }

        fn run(&self, _: &str, _: Option<Inputs>) -> Result<Answer> {
            Err(Error::Refused(NO_SQL.to_owned()))
        }
    }
    LeftOut
}

/// `input`, made readable in every format of this build.
pub fn readable(input: Input<'_>) -> Input<'_> {
    #[cfg(feature = "parquet")]
    let input = input.with_parquet(parquet::decode);
    input
}

/// Writes the rows that exist among `positions`, or else everything, as a whole file. No `format`
/// means the dataset's own. It returns notices for the user, which are safe to print.
pub fn export(
    state: &State,
    positions: Option<Range<u64>>,
    format: Option<Format>,
    out: &mut (dyn Write + Send),
) -> Result<Vec<String>> {
    #[cfg(feature = "parquet")]
    if format == Some(Format::Parquet) {
        let positions = positions.unwrap_or(0..u64::MAX);
        #[cfg(feature = "sql")]
        if let Some(columns) = state.cbor_columns()? {
            sql::output::cbor_table::write_parquet(state, columns, positions, out)?;
            return Ok(Vec::new());
        }
        let encoded = parquet::encode(state, positions.clone(), out);
        return encoded.map_err(|error| state.name_row_at_fault(positions, error));
    }
    match positions {
        Some(positions) => state.write_rows(positions, format, out)?,
        None => state.export(format, out)?,
    }
    Ok(Vec::new())
}

/// What [`export_parts`] wrote.
#[derive(Clone, Debug)]
pub struct Parts {
    /// The number of files with rows.
    pub parts: usize,
    /// For the user, and safe to print.
    pub notices: Vec<String>,
}

/// Writes a state as Parquet files of about `part_bytes` each, all with the same types, to an empty
/// folder or `s3://bucket/prefix`. An empty file `_SUCCESS` comes last.
pub fn export_parts(state: &State, place: &Path, part_bytes: u64) -> Result<Parts> {
    #[cfg(feature = "parquet")]
    return parquet::encode_parts(state, place, part_bytes)
        .map_err(|error| state.name_row_at_fault(0..u64::MAX, error));
    #[cfg(not(feature = "parquet"))]
    {
        let _ = (state, place, part_bytes);
        let reason = "this build has no Parquet; build Cullet with its default features";
        Err(cullet_fragments::Error::Refused(reason.to_owned()))
    }
}
