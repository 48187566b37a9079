//! The checks of row identity that replaying does not make.

use std::collections::HashMap;

use cullet_store::Cid;

use super::Verification;
use crate::block::Digest;
use crate::error::{Result, require};
use crate::history::at_cid;
use crate::io::{Io, Out};
use crate::lineage::default_session;
use crate::runs::{Runs, number_at};
use crate::scratch::Scratch;
use crate::table::{Edit, Payload, Table, View};

/// Refuses a lineage in which some row cannot be found from its id, as a key look-up must.
pub(super) fn check_order(io: Io<'_>, cid: &Cid, table: &Table) -> Result<()> {
    const LOST: &str = "its lineage does not list its rows";
    let (lineage, tally) = (&table.lineage, table.tally);
    let order = lineage.order(io)?;
    let width = table.shape.layout.columns.len();
    let is_counted = (order.count(), order.own.summary.rows()) == (tally.ids, tally.rows)
        && lineage.epochs.iter().all(|epoch| epoch.columns.len() == width);
    require(is_counted, cid, LOST)?;

    let mut locator = lineage.locator(io)?;
    let mut position = 0;
    while position < tally.rows {
        let (id, count) = locator.run_at(position)?;
        let is_found = locator.locate(id)?.is_some_and(|at| at.position == position);
        require(is_found && id + count <= tally.ids, cid, LOST)?;
        position += count;
    }
    // Within a span, ids lead to consecutive slots unless a moved run starts or ends there.
    let (mut next, mut count) = (0, 0);
    for run in lineage.moved.iter(io)? {
        let run = run?;
        let (first, end) = (number_at(&run[6..]), number_at(&run) + 1);
        require(next <= first && first < end, cid, LOST)?;
        (next, count) = (end, count + 1);
        for id in [first, end].into_iter().filter(|id| *id > 0) {
            if let Some(before) = locator.locate(id - 1)?
                && locator.run_at(before.position)?.1 > 1
            {
                require(locator.locate(id)?.is_some(), cid, LOST)?;
            }
        }
    }
    let (scratch, mut one_run) = (Scratch::over(io.blocks), Runs::<18, 6>::default());
    let out = Out::new(&scratch, io.decoded, table.shape.hash);
    one_run.add(out, count, lineage.moved.iter(io)?, |_| true)?;
    require(one_run == lineage.moved, cid, LOST)
}

/// The sessions that writers named in keyless tables, with the fragments that name them.
///
/// A row that was never edited is in no list of provenances, so an assertion could take its
/// provenance by naming its session. One pass over the ids finds those, for all fragments at once.
#[derive(Default)]
pub(super) struct NamedSessions {
    fragments: Vec<Cid>,
    by_session: HashMap<Digest, Vec<usize>>,
    ids: u64,
}

impl NamedSessions {
    const MOST_HELD: usize = 1 << 19;

    pub fn note(&mut self, fragment: &Cid, id: u64, session: Digest) {
        if self.fragments.last() != Some(fragment) {
            self.fragments.push(*fragment);
        }
        let (users, place) =
            (self.by_session.entry(session).or_default(), self.fragments.len() - 1);
        if users.last() != Some(&place) {
            users.push(place);
        }
        self.ids = id;
    }

    pub fn is_full(&self) -> bool {
        self.by_session.len() >= Self::MOST_HELD
    }
}

impl Verification<'_> {
    pub(super) fn check_named_sessions(&mut self) -> Result<()> {
        let named = std::mem::take(&mut self.named_sessions);
        let mut suspects: HashMap<usize, Vec<u64>> = HashMap::new();
        for id in 0..named.ids {
            let users = named.by_session.get(&default_session(&self.view.table.dataset, id, 0));
            users.into_iter().flatten().for_each(|at| suspects.entry(*at).or_default().push(id));
        }
        for (at, ids) in suspects {
            if let Some(after) = at_cid(self.io, self.view, &named.fragments[at])? {
                refuse_taken_provenances(self.io, &after, &ids)?;
            }
        }
        Ok(())
    }
}

/// Refuses the fragment that `view` ends with, if it asserts the provenance of an earlier one of `ids`.
fn refuse_taken_provenances(io: Io<'_>, view: &View, ids: &[u64]) -> Result<()> {
    let Some(tip) = &view.tip else { return Ok(()) };
    let edits = Payload::of(io, &tip.cid, &tip.fragment)?.edits(io, &tip.cid)?;
    let newest_first = edits.iter().rev().filter_map(|edit| match edit {
        Edit::Assert { mark, .. } => Some(mark),
        _ => None,
    });
    let asserted: HashMap<Digest, u64> = newest_first
        .zip((0..view.tally().ids).rev())
        .filter_map(|(mark, id)| Some((mark.as_ref()?.provenance, id)))
        .collect();
    let mut lookup = view.lookup(io)?;
    for id in ids {
        let identity = match lookup.by_id(*id)? {
            Some(live) => Some(lookup.identity(*id, &live.row)?),
            None => lookup.explicit_identity(*id)?,
        };
        let taker = identity.and_then(|identity| asserted.get(&identity.mark.provenance));
        let is_free = taker.is_none_or(|taker| taker <= id);
        require(is_free, &tip.cid, "it asserts a provenance that another row has")?;
    }
    Ok(())
}
