//! What each commit signs into its fragments, for a replay.

use std::fmt;

use cullet_fragments::group::Desk;
use cullet_fragments::{Commit, CommitKind, Result};
use jiff::Timestamp;

use crate::tables::Table;

const JUDGED: &str = "judged at ";
const EVENTS: &str = ", up to event ";

/// A fragment's message.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// When capabilities were judged.
    pub judged: i64,
    /// The rows of `raw_events` after the commit.
    pub events: u64,
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let judged = Timestamp::from_second(self.judged).unwrap_or_default();
        write!(f, "{JUDGED}{judged}{EVENTS}{}", self.events)
    }
}

impl Stamp {
    fn of(commit: &Commit) -> Option<Self> {
        let (judged, events) =
            commit.message.as_deref()?.strip_prefix(JUDGED)?.split_once(EVENTS)?;
        let judged = judged.parse::<Timestamp>().ok()?.as_second();
        Some(Stamp { judged, events: events.parse().ok()? })
    }

    /// That of the table's last fragment.
    pub fn last(desk: &Desk<'_>, table: Table) -> Result<Option<Self>> {
        let table = desk.table(table.at());
        let mut commits = table.iter().flat_map(|table| table.log());
        let last =
            commits.find(|commit| !matches!(commit, Ok(it) if it.kind != CommitKind::Append));
        Ok(last.transpose()?.as_ref().and_then(Stamp::of))
    }
}

/// When the rows of `raw_events` were judged: where each run of them starts, and its time. The last
/// run comes first.
pub(super) struct Times(Vec<(u64, Option<i64>)>);

impl Times {
    pub fn of(desk: &Desk<'_>) -> Result<Self> {
        let (raw, mut runs) = (desk.table(Table::RawEvents.at()), Vec::new());
        for commit in raw.iter().flat_map(|raw| raw.log()) {
            let commit = commit?;
            let Some(changes) = commit.changes.filter(|_| commit.kind == CommitKind::Append) else {
                continue;
            };
            let time = Stamp::of(&commit).map(|stamp| stamp.judged);
            runs.pop_if(|(_, later)| *later == time);
            runs.push((commit.rows.saturating_sub(changes.added), time));
        }
        Ok(Times(runs))
    }

    /// `None` if this copy lacks the row's fragment.
    pub fn at(&self, row: u64) -> Option<Option<i64>> {
        self.0.get(self.0.partition_point(|(first, _)| *first > row)).map(|(_, time)| *time)
    }
}
