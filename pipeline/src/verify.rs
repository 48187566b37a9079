//! Lets a recursive verification replay the pipeline's tables.

use std::cell::OnceCell;

use cullet_fragments::group::Desk;
use cullet_fragments::{Error, Inputs, Replay, Replayer, Repository, Result, State, Verified};

use crate::tables::{GROUP, Scan, Table};
use crate::work::{Replayed, Work};

/// Replays the store's seven tables from `raw_events` and `time_conclusions`, for any state that has
/// the columns of one. It replays them once, so make one for each verification.
pub struct Replays<'a> {
    repository: &'a Repository,
    replayed: OnceCell<Replayed>,
}

impl<'a> Replays<'a> {
    /// For the states of this repository.
    pub fn of(repository: &'a Repository) -> Self {
        Replays { repository, replayed: OnceCell::new() }
    }
}

impl Replayer for Replays<'_> {
    fn replay(&self, state: &State, _: &Verified) -> Result<Vec<Replay>> {
        let Some(table) = Table::of(state) else { return Ok(Vec::new()) };
        self.repository.read_group(&GROUP, |desk| {
            require_start_of(desk, table, state)?;
            if let Some(replayed) = self.replayed.get() {
                // As an input, it may run ahead of the events.
                if table != Table::TimeConclusions {
                    replayed.require_whole(desk, table)?;
                }
                return Ok(Vec::new());
            }
            let replayed = Work::verify(desk)?;
            replayed.require_whole(desk, table)?;
            if !desk.is_stale() {
                Table::ALL.iter().try_for_each(|table| replayed.require_current(desk, *table))?;
            }
            self.replayed.get_or_init(|| replayed);
            let sources = [Table::RawEvents, Table::TimeConclusions].into_iter();
            let input = |it: Table| Some((it.name().to_owned(), desk.table(it.at())?));
            let inputs: Inputs = sources.filter(|it| *it != table).filter_map(input).collect();
            Ok(vec![Replay { version: state.status().version, inputs }])
        })
    }
}

/// The tables only grow, so a past state is right if the present one is and starts with its rows.
fn require_start_of(desk: &Desk<'_>, table: Table, state: &State) -> Result<()> {
    let name = table.name();
    let present = desk.table(table.at()).ok_or_else(|| {
        Error::Refused(format!(
            "this is a copy of a pipeline's {name}, which can be replayed only beside all seven \
             tables under their own names; fetch those too"
        ))
    })?;
    if present.status().head == state.status().head {
        return Ok(());
    }
    let (mut given, mut present) = (Scan::of(Some(state), table, 0)?, Scan::new(desk, table, 0)?);
    let mut number = 0u64;
    while let Some((_, row)) = given.next()? {
        if present.next()?.is_none_or(|(_, replayed)| replayed != row) {
            let reason = format!("its row {number} is not that of this store's {name}");
            return Err(Error::Invalid { cid: Box::new(state.status().head), reason });
        }
        number += 1;
    }
    Ok(())
}
