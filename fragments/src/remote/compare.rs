//! How a dataset here stands to its state on a remote.

use std::collections::BTreeMap;
use std::fmt;

use cullet_store::Cid;

use crate::block::{Authority, Did, FragmentKind, Verifier, VersionKind, mentioned};
use crate::error::{Error, Result};
use crate::history::{Step, dag_roots};
use crate::io::Io;
use crate::private::last_fragment;
use crate::table::{View, chain_back};
use crate::verify::{Chain, Known};

const COMPACTION: &str = "compaction";

/// The blocks that stand for all that a state has come through.
pub(super) fn landmarks(io: Io<'_>, view: &View) -> Result<Vec<Cid>> {
    let private = last_fragment(io, view.private)?.map(|(_, last)| last.0);
    let all = [Some(view.base.cid), Some(view.head()), Some(view.authority), private];
    Ok(all.into_iter().flatten().collect())
}

fn breach_of(io: Io<'_>, view: &View, landmarks: &[Cid]) -> Result<Option<String>> {
    let chain = Chain::check(io, &view.authority, &mut Verifier::default())?;
    let known = Known::load(io, view, landmarks)?;
    match Known::settle(&known, io, view, &chain) {
        Err(Error::Untrusted(reason)) => Ok(Some(reason)),
        settled => settled.map(|_| None),
    }
}

/// Why `view` does not descend from `earlier`, unless it does.
pub(super) fn breach(io: Io<'_>, view: &View, earlier: &View) -> Result<Option<String>> {
    if view.floor > earlier.height() {
        // What has been pruned may still be there to follow.
        let longer = View { floor: earlier.height(), ..view.clone() };
        match breach_of(io, &longer, &landmarks(io, earlier)?) {
            Err(Error::Store(cullet_store::Error::Missing { .. })) => {}
            found => return found,
        }
    }
    breach_of(io, view, &landmarks(io, earlier)?)
}

/// Whether nothing is left to show if `view` descends from `earlier`, because the same owners have
/// pruned the history between them.
pub(super) fn is_past_a_gap(io: Io<'_>, view: &View, earlier: &View) -> Result<bool> {
    if io.load::<Authority>(&view.authority)?.floor <= earlier.height()
        || view.tally().number < earlier.tally().number
    {
        return Ok(false);
    }
    let longer = View { floor: earlier.height(), ..view.clone() };
    let followed = breach_of(io, &longer, &landmarks(io, earlier)?);
    let mut others = landmarks(io, earlier)?;
    others.retain(|cid| ![earlier.base.cid, earlier.head()].contains(cid));
    Ok(matches!(followed, Err(Error::Store(cullet_store::Error::Missing { .. })))
        && breach_of(io, view, &others)?.is_none())
}

pub(super) fn is_same(one: &View, other: &View) -> bool {
    let parts = |view: &View| (view.base.cid, view.head(), view.authority, view.private);
    parts(one) == parts(other)
}

/// What one side has committed since the two parted.
#[derive(Default)]
pub(super) struct Side {
    counts: BTreeMap<String, u64>,
    /// Whether there is more than appends and compactions.
    pub has_edits: bool,
    /// Whether any of it was signed by a key that this store lacks.
    pub has_strangers: bool,
}

impl Side {
    fn count(&mut self, what: String, is_edit: bool, is_own: bool) {
        *self.counts.entry(what).or_default() += 1;
        self.has_edits |= is_edit;
        self.has_strangers |= !is_own;
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: &u64| if *count == 1 { "" } else { "s" };
        let counts = self.counts.iter().map(|(what, n)| format!("{n} {what}{}", plural(n)));
        match counts.collect::<Vec<_>>() {
            parts if parts.is_empty() => f.write_str("no rows or versions"),
            parts => f.write_str(&parts.join(", ")),
        }
    }
}

/// Where two states of one dataset part.
pub(super) struct Parting {
    /// The last version of both, if both hold it.
    pub version: Option<Cid>,
    /// The number and CID of the last change fragment of both, if both reach back to it.
    pub fragment: Option<(u64, Option<Cid>)>,
    pub here: Side,
    pub there: Side,
}

impl Parting {
    /// It reads only what lies after the parting. `own` are this store's keys.
    pub fn of(io: Io<'_>, here: &View, there: &View, own: &[Did]) -> Result<Parting> {
        let (views, mut sides) = ([here, there], [Side::default(), Side::default()]);
        let mut steps = views.map(Step::of);
        while steps[0].cid != steps[1].cid {
            let side = usize::from(steps[1].version.height >= steps[0].version.height);
            let Some(parent) = steps[side].parent(io, views[side].floor)? else { break };
            let version = &steps[side].version;
            let (is_edit, is_own) =
                (version.kind != VersionKind::Compaction, own.contains(&version.author));
            let what =
                if is_edit { format!("{} version", version.kind) } else { COMPACTION.into() };
            sides[side].count(what, is_edit, is_own);
            steps[side] = parent;
        }
        let mut ends = views.map(|view| (view.tally().number, view.chain_end()));
        while ends[0] != ends[1] {
            let side = usize::from(ends[1].0 >= ends[0].0);
            let ((number, end), held) = (ends[side], steps[side].version.tally.number);
            let Some(link) = chain_back(io, end, number, held).next().transpose()? else { break };
            let is_edit = link.fragment.kind == FragmentKind::Change;
            let what = if is_edit { "row change" } else { "append" };
            sides[side].count(what.to_owned(), is_edit, own.contains(&link.fragment.author));
            ends[side] = (number - 1, mentioned(link.fragment.prev));
        }
        let [here, there] = sides;
        Ok(Parting {
            version: (steps[0].cid == steps[1].cid).then_some(steps[0].cid),
            fragment: (ends[0] == ends[1]).then_some(ends[0]),
            here,
            there,
        })
    }

    /// Whether both sides have only appended, and `there` has come through all else that `here` has.
    pub fn can_rebase(&self, io: Io<'_>, here: &View, there: &View) -> Result<bool> {
        match self.version.zip(self.fragment) {
            Some((version, (_, end))) if !self.here.has_edits && !self.there.has_edits => {
                Ok(breach(io, there, &here.at(io, &version, end)?)?.is_none())
            }
            _ => Ok(false),
        }
    }

    /// Whether each side is seen to have writes that the other lacks.
    pub fn is_fork(&self) -> bool {
        let has_written = |side: &Side| side.counts.keys().any(|what| what != COMPACTION);
        self.version.and(self.fragment).is_some()
            && has_written(&self.here)
            && has_written(&self.there)
    }

    /// What differs, for a refusal.
    pub fn describe(&self, here: &View, there: &View) -> String {
        let mut text = format!(
            "since they parted, this store has {} and the remote {}",
            self.here, self.there
        );
        if here.authority != there.authority {
            text += "; their owners, writers or pruning differ";
        }
        if here.private != there.private {
            text += "; their private commitments differ";
        }
        text
    }
}

/// The roots of `view`'s history from `floor` on, newest first, without what `parting` shares.
pub(super) fn roots_after(
    io: Io<'_>,
    view: &View,
    floor: u64,
    parting: Option<&Parting>,
) -> Result<Vec<Cid>> {
    let shared = parting.map_or([None; 2], |it| [it.version, it.fragment.and_then(|end| end.1)]);
    let mut roots = Vec::new();
    let add = |cid: &Cid| {
        roots.push(*cid);
        Ok(())
    };
    dag_roots(io, view, floor, |cid| !shared.contains(&Some(*cid)), add)?;
    Ok(roots)
}
