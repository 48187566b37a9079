//! Read-only SQL over any state of any dataset, on DataFusion. `docs/sql.md` gives the rules.
//!
//! ```
//! use cullet_fragments::rows::Input;
//! use cullet_fragments::{CreateOptions, Repository};
//! use cullet_query::sql::{Engine, Limits, Options, Output};
//!
//! # let folder = tempfile::tempdir()?;
//! let repository = Repository::open_or_init(&folder.path().join("store"))?;
//! let rivers = Input::bytes("rivers.csv", b"name,km\nNile,6650\nRhine,1233\n");
//! repository.create("rivers", rivers, &CreateOptions::default())?;
//!
//! let (engine, mut csv) = (Engine::new(repository, Limits::default()), Vec::new());
//! engine.write("SELECT sum(km) FROM rivers", &Options::default(), Output::Csv, &mut csv)?;
//! assert_eq!(csv, b"sum(km)\n7883\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod cancel;
mod casts;
pub(crate) mod catalog;
pub(crate) mod ceramic;
mod compare;
mod engine;
pub(crate) mod error;
mod extremes;
pub(crate) mod guards;
pub(crate) mod information;
mod json;
mod json_path;
mod limits;
pub(crate) mod names;
mod order;
pub(crate) mod output;
mod overflow;
mod query;
mod result;
mod rewrite;
mod rounding;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod session;
pub(crate) mod statement;
pub(crate) mod statistics;
pub(crate) mod table;
mod titles;
mod types;
mod wording;

pub use engine::{Bindings, Engine, Options};
pub use error::SqlError;
pub use limits::{Limits, MAX_QUERY_BYTES};
pub(crate) use names::{CATALOG, SCHEMA};
pub use output::{Output, ResultWriter};
pub use query::{Batches, Query};
pub use rows::Decoder;
pub use types::{SqlColumn, SqlType, Types, declared_columns};
