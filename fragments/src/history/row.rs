//! Everything that has happened to one row. Each identity names its last change, and the state
//! before that change names the one before, so the cost is that of the row's own history.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Commit, ancestor, at_fragment, at_height, before, fragments_after, latest};
use crate::error::{Error, Result};
use crate::export::row_json;
use crate::io::Io;
use crate::lineage::{Event, Mark};
use crate::proof::Question;
use crate::state::State;
use crate::table::{View, key_hash};

/// One change of one row.
#[derive(Clone, Debug, Serialize)]
pub struct RowEvent {
    /// `added`, `updated` or `removed`.
    pub change: &'static str,
    /// The row's content after the change or, for a removal, before it; `None` if that was pruned.
    pub row: Option<Box<RawValue>>,
    /// The row's permanent name, in hex.
    pub provenance: String,
    /// Its etag after the change, in hex.
    pub etag: String,
    /// How many times it had changed by then.
    pub delta: u64,
    /// Who and when; `None` if that was pruned.
    pub commit: Option<Commit>,
}

/// What one state knows of a row.
struct Sighting {
    row: Option<Vec<u8>>,
    mark: Option<Mark>,
    event: Option<Event>,
}

fn sight(io: Io<'_>, view: &View, id: u64) -> Result<Sighting> {
    let mut lookup = view.lookup(io)?;
    let row = lookup.by_id(id)?.map(|live| live.row);
    let identity = match &row {
        Some(row) => Some(lookup.identity(id, row)?),
        None => lookup.explicit_identity(id)?,
    };
    Ok(Sighting {
        row,
        mark: identity.map(|identity| identity.mark),
        event: identity.map(|identity| identity.event),
    })
}

/// The first state that has given out `id`.
fn arrival(io: Io<'_>, view: &View, id: u64) -> Result<Option<View>> {
    let Some(base) = latest(io, view, |version| Ok(version.tally.ids <= id))? else {
        return if view.floor == 1 { at_height(io, view, 1) } else { Ok(None) };
    };
    let mut first = None;
    for link in fragments_after(io, view, &base)? {
        let link = link?;
        if link.fragment.tally.ids <= id {
            break;
        }
        first = Some(link.cid);
    }
    match first {
        Some(cid) => view.at(io, &base.cid, Some(cid)).map(Some),
        None => view.at(io, &ancestor(io, view, base.version.height + 1)?, None).map(Some),
    }
}

/// An event, with what is needed to order it and to match it to a key.
struct Found {
    event: RowEvent,
    order: (u64, u64),
    key: Option<Vec<u8>>,
}

/// The last `limit` changes of the row `id` up to `view`, newest first.
fn trail(io: Io<'_>, mut view: View, id: u64, limit: usize) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    while id < view.tally().ids && found.len() < limit {
        let now = sight(io, &view, id)?;
        let mut at = match now.event {
            Some(Event::Arrival) => arrival(io, &view, id)?,
            Some(Event::Fragment(number)) => at_fragment(io, &view, number)?,
            Some(Event::Snapshot(height)) => at_height(io, &view, height)?,
            None => None,
        };
        // A revert restores an old identity whole, which then says nothing of what came between.
        if let Some(height) = view.table.lineage.reverted
            && at.as_ref().is_none_or(|at| at.height() < height)
        {
            at = at_height(io, &view, height)?;
        }
        let earlier = at.as_ref().map(|at| before(io, at)).transpose()?.flatten();
        let was = earlier.as_ref().map(|earlier| sight(io, earlier, id)).transpose()?;
        let (after, seen_in) = match &at {
            Some(at) => (sight(io, at, id)?, at),
            None => (now, &view),
        };
        let was_live = was.as_ref().map(|was| was.row.is_some());
        let is_change = was.as_ref().is_none_or(|was| {
            was_live != Some(after.row.is_some()) || (was.row.is_some() && was.mark != after.mark)
        });
        if let Some(mark) =
            after.mark.or(was.as_ref().and_then(|was| was.mark)).filter(|_| is_change)
        {
            let change = match (&after.row, was_live.unwrap_or(mark.delta > 0)) {
                (None, _) => "removed",
                (Some(_), true) => "updated",
                (Some(_), false) => "added",
            };
            let content = after
                .row
                .map(|row| (row, seen_in))
                .or(was.and_then(|was| was.row).zip(earlier.as_ref()));
            let key = content.as_ref().and_then(|(row, state)| {
                let mut key = Vec::new();
                state.table.shape.key_of(row, &mut key).ok().map(|()| key)
            });
            let event = RowEvent {
                change,
                row: content
                    .map(|(row, state)| row_json(&state.table.shape.layout, &row))
                    .transpose()?,
                provenance: hex::encode(*mark.provenance),
                etag: hex::encode(*mark.etag),
                delta: mark.delta,
                commit: at.as_ref().map(|at| Commit::of(at, earlier.as_ref())),
            };
            let order = at.as_ref().map_or((0, 0), |at| (at.height(), at.tally().number));
            found.push(Found { event, order, key });
        }
        match earlier {
            Some(earlier) => view = earlier,
            None => break,
        }
    }
    Ok(found)
}

impl State {
    /// The last `limit` changes, newest first, of the row that now has a number, or of the rows that
    /// have had a key, removed ones too.
    pub fn history(&self, row: &Question, limit: usize) -> Result<Vec<RowEvent>> {
        let mut found = match row {
            Question::Row(position) => {
                self.require_row(*position)?;
                let id = self.view.lookup(self.io())?.by_position(*position)?.id;
                trail(self.io(), self.view.clone(), id, limit)?
            }
            Question::Key(values) => self.trails_of_key(values, limit.max(1))?,
        };
        found.truncate(limit);
        Ok(found.into_iter().map(|found| found.event).collect())
    }

    fn trails_of_key(&self, values: &[String], limit: usize) -> Result<Vec<Found>> {
        let (io, shape) = (self.io(), &self.view.table.shape);
        let key = shape.key_from(values)?;
        let mut ids = Vec::new();
        // A revert also restores the index, so rows that it swept away are found just before it.
        let mut state = Some(self.view.clone());
        while let Some(view) = state {
            if view.table.shape.key == shape.key {
                ids.extend(view.lookup(io)?.candidates(key_hash(&key))?);
            }
            let revert = view.table.lineage.reverted.map(|height| at_height(io, &view, height));
            state = revert
                .transpose()?
                .flatten()
                .map(|revert| before(io, &revert))
                .transpose()?
                .flatten();
        }
        ids.sort_unstable();
        ids.dedup();
        let mut events = Vec::new();
        for id in ids.into_iter().rev() {
            let trail = trail(io, self.view.clone(), id, limit)?;
            let has_key_now = self.view.lookup(io)?.confirm(id, &key)?.is_some();
            if has_key_now
                || trail.iter().any(|found| found.key.as_ref().is_none_or(|held| *held == key))
            {
                events.extend(trail);
            }
        }
        if events.is_empty() {
            return Err(Error::NotFound(format!(
                "no row has ever had the key {}",
                shape.describe_key(&key)
            )));
        }
        events.sort_by_key(|found| std::cmp::Reverse(found.order));
        Ok(events)
    }
}
