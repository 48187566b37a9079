//! A dataset's commits in the order in which they apply, from a place that a reader can keep.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use cullet_store::Cid;

use crate::block::mentioned;
use crate::error::{Error, Result};
use crate::history::{Commit, ancestor, at_fragment, pruned};
use crate::state::State;
use crate::table::Link;

/// How much of a dataset's history a reader has seen. A CID cannot say that, since a compaction may
/// be signed after fragments that it does not fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    height: u64,
    number: u64,
    /// The [`mark`]s of that version and that fragment. Counts alone would also fit another dataset
    /// of the same name, or one that was restored from a backup and then written to again.
    version: u32,
    fragment: u32,
}

/// The start of a CID's digest, or 0 for none.
fn mark(cid: Option<Cid>) -> u32 {
    cid.and_then(|cid| cid.hash().digest().first_chunk().copied()).map_or(0, u32::from_be_bytes)
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:08x}.{:08x}", self.height, self.number, self.version, self.fragment)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.splitn(4, '.');
        let mut part = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let mut cursor = || {
            Some(Cursor {
                height: part(10)?,
                number: part(10)?,
                version: part(16)?.try_into().ok()?,
                fragment: part(16)?.try_into().ok()?,
            })
        };
        cursor().ok_or_else(|| Error::Refused(format!("{text:?} is not the id of an event")))
    }
}

impl State {
    /// The place of a reader who has seen this state.
    pub fn cursor(&self) -> Cursor {
        Cursor {
            height: self.view.height(),
            number: self.view.tally().number,
            version: mark(Some(self.view.base.cid)),
            fragment: mark(self.view.chain_end()),
        }
    }

    /// The change fragment `number`, by the word of the one after it: it may be pruned itself.
    /// If that one is `at_hand`, no walk is needed.
    fn fragment_numbered(&self, number: u64, at_hand: Option<&Commit>) -> Result<Option<Cid>> {
        if number == self.view.tally().number {
            return Ok(self.view.chain_end());
        }
        let next = match at_hand.filter(|it| it.height.is_none() && it.number == number + 1) {
            Some(commit) => Some(Link::load(self.io(), &commit.cid)?),
            None => at_fragment(self.io(), &self.view, number + 1)?.and_then(|view| view.tip),
        };
        Ok(mentioned(next.ok_or_else(|| pruned(&self.view))?.fragment.prev))
    }

    /// Up to `limit` of the commits between `seen` and this state, oldest first, each with the
    /// place after it. There are none only if the reader has caught up.
    pub fn commits_after(&self, mut seen: Cursor, limit: usize) -> Result<Vec<(Cursor, Commit)>> {
        let (io, now) = (self.io(), self.cursor());
        let foreign = Error::NotFound(format!("event {seen} is not in this dataset's history"));
        if seen.height > now.height || seen.number > now.number {
            return Err(foreign);
        }
        // One version at a time, so that a long way behind costs no long walk for each batch.
        let (mut until, mut version) = (self.clone(), Some(self.view.base.cid));
        if seen.height < now.height {
            until.view = self.view.at(io, &ancestor(io, &self.view, seen.height + 1)?, None)?;
            version = mentioned(until.view.base.version.parents.first().copied());
        }
        if seen.version != mark(version) {
            return Err(foreign);
        }
        let mut unseen = VecDeque::new();
        for commit in until.log() {
            let commit = commit?;
            if commit.height.map_or(commit.number <= seen.number, |height| height <= seen.height) {
                break;
            }
            unseen.push_front(commit);
            unseen.truncate(limit);
        }
        if seen.fragment != mark(self.fragment_numbered(seen.number, unseen.front())?) {
            return Err(foreign);
        }
        let advance = |commit: Commit| {
            if commit.number > seen.number + u64::from(commit.height.is_none()) {
                return Err(pruned(&self.view));
            }
            match commit.height {
                Some(height) => (seen.height, seen.version) = (height, mark(Some(commit.cid))),
                None => (seen.number, seen.fragment) = (commit.number, mark(Some(commit.cid))),
            }
            Ok((seen, commit))
        };
        unseen.into_iter().map(advance).collect()
    }
}
