//! The kinds of index: each changes how an answer is found, and never the answer.

mod forged;
mod mixes;
mod plans;
mod search;

use cullet_fragments::index::{Definition, Kind};
use cullet_fragments::{Expected, Result};
use cullet_query::sql::Output;

use crate::support::{Store, plain_scan};

fn long_tests() -> bool {
    std::env::var_os("CULLET_LONG_TESTS").is_some_and(|value| value == "1")
}

fn definition(kind: Kind, columns: &str, filter: Option<&str>) -> Definition {
    let columns = columns.split_terminator(',').map(str::to_owned).collect();
    Definition { kind, columns, filter: filter.map(str::to_owned) }
}

/// Each is about the dataset `t`.
impl Store {
    #[track_caller]
    fn index(&self, kind: Kind, columns: &str) {
        self.repository.add_index("t", None, definition(kind, columns, None)).unwrap();
    }

    fn view(&self, name: &str, columns: &str, filter: &str) -> Result<()> {
        let view = definition(Kind::View, columns, Some(filter));
        self.repository.add_index("t", Some(name), view).map(drop)
    }

    fn verify(&self) -> Result<()> {
        let verified = self.repository.verify("t", &Expected::default())?;
        assert!(verified.unchecked_indexes.is_empty(), "{:?}", verified.unchecked_indexes);
        Ok(())
    }

    /// The query's plan, once its answer has proved to be that of a plain scan.
    #[track_caller]
    fn plan(&self, sql: &str) -> String {
        assert_eq!(self.csv(sql), self.text(sql, &plain_scan(), Output::Csv), "{sql}");
        self.csv(&format!("EXPLAIN {sql}"))
    }
}
