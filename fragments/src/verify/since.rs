//! Shows that a state descends from blocks that the reader knows.
//!
//! Only parents and `prev` are followed. Skip pointers would be quicker, but nothing has checked them yet.

use cullet_store::Cid;

use super::{Chain, blame};
use crate::archive::SignedHead;
use crate::block::{VersionKind, mentioned};
use crate::error::{Error, Result};
use crate::history::Step;
use crate::io::{Io, tag_of};
use crate::private::{last_fragment, lists};
use crate::table::{Link, View, chain_back};

pub(crate) enum Known {
    /// With whether the state must have come as far as the one that it names.
    Entry(Cid, bool),
    Version(Step),
    Fragment(Link),
    Private(Cid),
}

/// What need not be checked again.
#[derive(Default)]
pub(crate) struct Settled {
    /// The version at this height and all before it; 0 for none.
    pub height: u64,
    /// The change fragments up to this number.
    pub number: u64,
}

fn no_descent(view: &View, known: &Cid, cause: &str) -> Error {
    Error::Untrusted(format!("block {} does not descend from {known}: {cause}", view.head()))
}

const ROLLBACK: &str = "it is an earlier state, so this is a rollback";
const FORK: &str = "its history has another block in that place, so this is a fork";
const NOT_HELD: &str = "the history that is held here does not reach back that far, \
                        so a fork cannot be ruled out";

/// The ancestor of `view` at `height`, or the oldest that is held.
fn walk_down(io: Io<'_>, view: &View, height: u64) -> Result<Step> {
    let mut step = Step::of(view);
    while let Some(parent) = step.parent(io, view.floor.max(height))? {
        step = parent;
    }
    Ok(step)
}

fn held(io: Io<'_>, cid: &Cid) -> Result<Option<Vec<u8>>> {
    match io.read(cid) {
        Err(Error::Store(cullet_store::Error::Missing { .. })) => Ok(None),
        read => read.map(Some),
    }
}

impl Known {
    /// The blocks that `since` names. One that is not held is in no history here.
    pub fn load(io: Io<'_>, view: &View, since: &[Cid]) -> Result<Vec<Self>> {
        let (mut known, mut cids) = (Vec::new(), since.to_vec());
        while let Some(cid) = cids.pop() {
            let cause = "that block is not here, so this is a rollback, a fork, another dataset \
                         or a copy without that part of history";
            let bytes = held(io, &cid)?.ok_or_else(|| no_descent(view, &cid, cause))?;
            known.push(match tag_of(&bytes).as_deref() {
                Some("cullet/authority/1") => Known::Entry(cid, true),
                Some("cullet/version/1") => Known::Version(Step { cid, version: io.load(&cid)? }),
                Some("cullet/fragment/1") => Known::Fragment(Link::load(io, &cid)?),
                Some("cullet/private/1") => Known::Private(cid),
                Some("cullet/head/1") => {
                    let head = io.load::<SignedHead>(&cid)?;
                    cids.push(head.tip.unwrap_or(head.version));
                    cids.extend(last_fragment(io, head.private)?.map(|(_, last)| last.0));
                    Known::Entry(head.authority, false)
                }
                _ => {
                    return Err(Error::Refused(format!(
                        "--since takes a version, a change or private fragment, a signed head or \
                         an authority entry, and block {cid} is none of these"
                    )));
                }
            });
        }
        Ok(known)
    }

    /// Refuses a `view` that does not descend from all of `known`.
    pub fn settle(known: &[Self], io: Io<'_>, view: &View, chain: &Chain) -> Result<Settled> {
        known.iter().try_fold(Settled::default(), |most, known| {
            let Settled { height, number } = blame(&view.head(), known.find(io, view, chain))?;
            Ok(Settled { height: most.height.max(height), number: most.number.max(number) })
        })
    }

    fn find(&self, io: Io<'_>, view: &View, chain: &Chain) -> Result<Settled> {
        let (cid, authority) = match self {
            Known::Private(cid) => (cid, &view.authority),
            Known::Entry(cid, _) => (cid, cid),
            Known::Version(step) => (&step.cid, &step.version.authority),
            Known::Fragment(link) => (&link.cid, &link.fragment.authority),
        };
        let fail = |cause| no_descent(view, cid, cause);
        let entry = chain.entry(authority).ok_or_else(|| {
            fail("its authority chain lacks that entry, so this is a rollback, a fork or another dataset")
        })?;
        match self {
            Known::Entry(_, true) if view.is_before(&entry.after) => Err(fail(ROLLBACK)),
            Known::Private(_) if !lists(io, view.private, cid)? => {
                Err(fail("it lacks that private fragment, so this is a rollback or a fork"))
            }
            Known::Entry(..) | Known::Private(_) => Ok(Settled::default()),
            Known::Fragment(link) => find_fragment(io, view, link, &fail),
            Known::Version(Step { version, .. }) => {
                let found = walk_down(io, view, version.height)?;
                match version.compacts {
                    _ if found.cid == *cid => {
                        Ok(Settled { height: version.height, number: version.tally.number })
                    }
                    _ if found.version.height > version.height => Err(fail(NOT_HELD)),
                    // Another compaction of the same fragments holds the same rows.
                    Some(end)
                        if version.kind == VersionKind::Compaction
                            && held(io, &end.0)?.is_some() =>
                    {
                        find_fragment(io, view, &Link::load(io, &end.0)?, &fail)
                    }
                    _ if found.version.height < version.height => Err(fail(ROLLBACK)),
                    _ => Err(fail(FORK)),
                }
            }
        }
    }
}

fn find_fragment(
    io: Io<'_>,
    view: &View,
    known: &Link,
    fail: &dyn Fn(&'static str) -> Error,
) -> Result<Settled> {
    let number = known.number();
    if number > view.tally().number {
        return Err(fail(ROLLBACK));
    }
    // A fragment's CID settles the version that it was written against, but no compaction since.
    let against = known.fragment.dataset.0;
    let height = match held(io, &against)? {
        Some(_) => io.load::<crate::block::Version>(&against)?.height,
        None => 0,
    };
    let base = walk_down(io, view, height)?;
    if base.version.tally.number >= number {
        return Err(fail(if base.version.height > height { NOT_HELD } else { FORK }));
    }
    let mut found = view.chain_end();
    for link in chain_back(io, found, view.tally().number, number) {
        found = mentioned(link?.fragment.prev);
    }
    match found == Some(known.cid) {
        true if base.cid == against => Ok(Settled { height, number }),
        true => Ok(Settled::default()),
        false => Err(fail(FORK)),
    }
}
