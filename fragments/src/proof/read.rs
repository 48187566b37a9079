//! The read that a proof records: one look-up, and every signature that its answer rests on.

use std::collections::BTreeSet;

use super::{Claim, Proven, Question, row_digest};
use crate::block::{Authority, Did, Verifier, VersionKind, mentioned};
use crate::error::{Error, Result, require};
use crate::export::row_json;
use crate::io::Io;
use crate::report::Status;
use crate::table::{Link, Lookup, View};
use crate::verify::{Chain, Known, blame};

pub(super) fn open(io: Io<'_>, claim: &Claim) -> Result<View> {
    let floor = io.load::<Authority>(&claim.authority.0)?.floor;
    View::open(io, &claim.version.0, mentioned(claim.tip), claim.authority.0, floor)
}

/// Whether the last fragment alone shows that nothing pending touches the answer.
fn is_untouched(view: &View, question: &Question) -> bool {
    let (Question::Row(position), Some(tip)) = (question, &view.tip) else { return false };
    tip.fragment.dataset.0 == view.base.cid
        && tip.fragment.tally.edits == view.table.tally.edits
        && *position < view.table.tally.rows
}

/// Checks the authority chain, and that the version and the pending fragments, or else the last one
/// alone, are signed by those who may write. Gives the chain and the signers.
pub(crate) fn check_signers(
    io: Io<'_>,
    view: &View,
    is_last_enough: bool,
) -> Result<(Chain, BTreeSet<Did>)> {
    let base = &view.base;
    let mut signatures = Verifier::default();
    let chain = Chain::check(io, &view.authority, &mut signatures)?;
    signatures.check(&base.cid, &*base.version)?;
    chain.check_version(&base.cid, &base.version)?;

    let mut signers = BTreeSet::from([base.version.author.clone()]);
    for link in view.pending_links(io).take(if is_last_enough { 1 } else { usize::MAX }) {
        let Link { cid, fragment } = link?;
        signatures.check(&cid, &*fragment)?;
        chain.check_fragment(&cid, &fragment)?;
        // Only a compaction can be overtaken.
        let fits = fragment.dataset.0 == base.cid || base.version.kind == VersionKind::Compaction;
        require(fits, &cid, "it was written against another dataset or state")?;
        signers.insert(fragment.author.clone());
    }
    Ok((chain, signers))
}

pub(super) fn answer(
    io: Io<'_>,
    view: &View,
    question: &Question,
    trust: Option<&Did>,
    known: &[Known],
) -> Result<Proven> {
    let (base, shape) = (&view.base, &view.table.shape);
    let is_untouched = is_untouched(view, question);
    let (chain, signers) = check_signers(io, view, is_untouched)?;
    // A proof holds no history to descend through.
    Known::settle(known, io, &View { floor: view.height(), ..view.clone() }, &chain)?;
    let (standing, _) = chain.standing(io, view, None, trust)?;

    shape.require_rows()?;
    let lookup = if is_untouched { Lookup::of(io, &view.table) } else { view.lookup(io) };
    let mut lookup = blame(&view.head(), lookup)?;
    let (key, live) = match question {
        Question::Row(position) if *position >= view.tally().rows => {
            return Err(Error::NotFound(format!("the state has no row {position}")));
        }
        Question::Row(position) => (Vec::new(), Some(lookup.by_position(*position)?)),
        Question::Key(key) => (key.clone(), lookup.by_key(&shape.key_from(key)?)?),
    };
    let as_json = |row: &[u8]| {
        let mut ends = Vec::new();
        let is_one_row = shape.layout.check(row, &mut ends).is_ok() && ends.len() == 1;
        require(is_one_row, &base.cid, "what its offset index leads to is not one row")?;
        row_json(&shape.layout, row)
    };
    Ok(Proven {
        key,
        position: live.as_ref().map(|live| lookup.position(live)),
        row: live.as_ref().map(|live| as_json(&live.row)).transpose()?,
        digest: live.map(|live| row_digest(&live.row)),
        status: Status::from(view),
        standing,
        signers,
        created: view.time(),
    })
}
