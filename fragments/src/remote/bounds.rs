//! Checking a state holds its authority chain, its private list and each run of fragments in
//! memory. Those compress to almost nothing, so a stranger's are weighed first.

use std::collections::HashSet;

use cullet_store::{Cid, codec};

use crate::block::FragmentKind;
use crate::error::{Error, Result};
use crate::history::Step;
use crate::io::{Io, short_key};
use crate::table::{Link, Payload, View};

const MAX_LIST_BYTES: u64 = 64 << 20;
const MAX_PENDING_BYTES: u64 = 512 << 20;
/// About what a decoded block takes besides its content.
const OVERHEAD: u64 = 1 << 10;

fn too_heavy(what: &str, limit: u64, step: &str) -> Error {
    Error::Refused(format!(
        "the remote's {what} would take over {} MiB of memory{step}",
        limit >> 20
    ))
}

/// Refuses an authority chain or a private list, as `what` says, that is too large.
pub(super) fn weigh_list(io: Io<'_>, root: &Cid, what: &str) -> Result<()> {
    let (mut stack, mut seen, mut weight) = (vec![*root], HashSet::new(), 0);
    while let Some(cid) = stack.pop() {
        let block = io.read(&cid)?;
        weight += OVERHEAD + block.len() as u64;
        if weight > MAX_LIST_BYTES {
            return Err(too_heavy(what, MAX_LIST_BYTES, ", which is past the limit"));
        }
        let links = codec::links(cid.codec(), &block)?;
        stack.extend(links.into_iter().filter(|link| seen.insert(short_key(link))));
    }
    Ok(())
}

fn weigh_run(io: Io<'_>, links: impl Iterator<Item = Result<Link>>) -> Result<()> {
    let mut weight = 0u64;
    for link in links {
        let Link { cid, fragment } = link?;
        let texts = fragment.skipped.iter().chain(&fragment.message);
        let texts: usize = texts.map(|text| size_of::<String>() + text.len()).sum();
        // Appended rows that have a body of their own are streamed.
        let is_held = fragment.data.is_some() || fragment.kind == FragmentKind::Change;
        let rows = if is_held { Payload::of(io, &cid, &fragment)?.bytes() } else { 0 };
        weight = weight.saturating_add(rows).saturating_add(OVERHEAD + texts as u64);
        if weight > MAX_PENDING_BYTES {
            let step = "; its publisher can compact it, and push with --rewrite --no-history";
            return Err(too_heavy("changes to one version", MAX_PENDING_BYTES, step));
        }
    }
    Ok(())
}

pub(super) fn weigh_pending(io: Io<'_>, view: &View) -> Result<()> {
    weigh_run(io, view.pending_links(io))
}

/// The same for each version of `view`'s history that comes after `known`.
pub(super) fn weigh_history(io: Io<'_>, view: &View, known: Option<Cid>) -> Result<()> {
    weigh_pending(io, view)?;
    let mut step = Step::of(view);
    while Some(step.cid) != known
        && let Some(parent) = step.parent(io, view.floor)?
    {
        weigh_run(io, step.folded(io, &parent))?;
        step = parent;
    }
    Ok(())
}
