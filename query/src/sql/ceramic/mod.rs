//! What SQL adds to the Ceramic pipeline's tables. They are datasets, known here only by their
//! names and columns. `docs/ceramic.md` describes each addition.

mod anchors;
mod backwards;
mod feed;
mod functions;
mod latest;

use std::sync::Arc;

use cullet_fragments::schema::{CborType, quoted};
use cullet_fragments::{Error, Repository, Result};
use datafusion::catalog::TableProvider;

use self::anchors::Anchors;
use self::feed::Feed;
pub(super) use self::functions::functions;
pub(super) use self::latest::Latest;
use super::table::Table;

/// Where Ceramic's clients look for the tables.
pub(crate) const CATALOG: &str = "ceramic";
pub(crate) const SCHEMA: &str = "v0";

const ANCHORS: &str = "event_anchors";
const CONCLUSIONS: &str = "conclusion_events";
const TIMES: &str = "time_conclusions";
const UNORDERED: [&str; 3] = ["raw_events", "streams", TIMES];
/// The tables that have a feed, each with the column that rises from row to row.
const ORDERED: [(&str, &str); 4] = [
    (CONCLUSIONS, "conclusion_event_order"),
    ("event_states", "event_state_order"),
    ("stream_tips", "stream_tip_order"),
    ("stream_states", "stream_state_order"),
];
const FEED: &str = "_feed";

/// A table that is no dataset, but is made from some.
#[derive(Clone, Copy)]
pub(super) enum Virtual {
    Feed { table: &'static str, order: &'static str },
    Anchors,
}

impl Virtual {
    /// The one with this name, in any case.
    pub fn named(name: &str) -> Option<Virtual> {
        let name = name.to_ascii_lowercase();
        let fed = ORDERED.into_iter().find(|(table, _)| name.strip_suffix(FEED) == Some(table));
        let feed = fed.map(|(table, order)| Virtual::Feed { table, order });
        feed.or((name == ANCHORS).then_some(Virtual::Anchors))
    }

    /// Makes it of the datasets that `open` gives by name.
    pub fn open(
        self,
        repository: Repository,
        mut open: impl FnMut(&str) -> Result<Table>,
    ) -> Result<Arc<dyn TableProvider>> {
        Ok(match self {
            Virtual::Feed { table, order } => Arc::new(Feed::new(open(table)?, order, repository)?),
            // The later state of the two has the conclusion of every time event in the earlier.
            Virtual::Anchors => Arc::new(Anchors::new(open(CONCLUSIONS)?, open(TIMES)?)?),
        })
    }
}

/// Whether the CBOR table that a query calls `reference` shows only the last row of each stream.
pub(super) fn shows_latest(reference: &str) -> bool {
    let name = reference.split('@').next().unwrap_or(reference);
    ["stream_tips", "stream_states"].iter().any(|table| table.eq_ignore_ascii_case(name))
}

/// Whether `name` is one of the pipeline's tables, or is made from them.
pub(crate) fn is_table(name: &str) -> bool {
    let mut stored = UNORDERED.into_iter().chain(ORDERED.map(|(table, _)| table));
    stored.any(|table| table == name) || Virtual::named(name).is_some()
}

/// The names of the tables that can be made from these CBOR tables.
pub(super) fn made_from(tables: &[String]) -> Vec<String> {
    let has = |name: &&str| tables.iter().any(|table| table == name);
    let fed = ORDERED.into_iter().map(|(table, _)| table).filter(has);
    let anchors = [CONCLUSIONS, TIMES].iter().all(has).then(|| ANCHORS.to_owned());
    fed.map(|table| format!("{table}{FEED}")).chain(anchors).collect()
}

/// The places of these columns, which a dataset that only shares a table's name may lack.
fn places<const N: usize>(table: &Table, wanted: [(&str, CborType); N]) -> Result<[usize; N]> {
    let mut places = [0; N];
    for (place, column) in places.iter_mut().zip(wanted) {
        let declared = table.types.cbor_columns();
        *place = declared.and_then(|all| all.iter().position(|it| it == column)).ok_or_else(|| {
            Error::Refused(format!(
                "{} is not the Ceramic pipeline's table: it has no column {} of type {}; rename it",
                quoted(table.state.name().unwrap_or_default()),
                quoted(column.0),
                column.1
            ))
        })?;
    }
    Ok(places)
}
