//! A dataset's commits in the order in which they apply, from a place that a reader can keep.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::history::{Commit, ancestor, pruned};
use crate::state::State;

/// How much of a dataset's history a reader has seen. A CID cannot say that, since a compaction may
/// be signed after fragments that it does not fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    height: u64,
    number: u64,
    /// The start of the dataset's identity, in case its name has passed to another.
    dataset: u32,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:08x}", self.height, self.number, self.dataset)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.splitn(3, '.');
        let mut part = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let mut cursor = || {
            Some(Cursor {
                height: part(10)?,
                number: part(10)?,
                dataset: part(16)?.try_into().ok()?,
            })
        };
        cursor().ok_or_else(|| Error::Refused(format!("{text:?} is not the id of an event")))
    }
}

impl State {
    /// The place of a reader who has seen this state.
    pub fn cursor(&self) -> Cursor {
        let identity = self.view.table.dataset.hash().digest().first_chunk();
        Cursor {
            height: self.view.height(),
            number: self.view.tally().number,
            dataset: identity.copied().map_or(0, u32::from_be_bytes),
        }
    }

    /// Up to `limit` of the commits between `seen` and this state, oldest first, each with the
    /// place after it. There are none only if the reader has caught up.
    pub fn commits_after(&self, mut seen: Cursor, limit: usize) -> Result<Vec<(Cursor, Commit)>> {
        let (io, now) = (self.io(), self.cursor());
        if seen.dataset != now.dataset || seen.height > now.height || seen.number > now.number {
            return Err(Error::NotFound(format!("event {seen} is not in this dataset's history")));
        }
        // One version at a time, so that a long way behind costs no long walk for each batch.
        let mut until = self.clone();
        if seen.height < now.height {
            until.view = self.view.at(io, &ancestor(io, &self.view, seen.height + 1)?, None)?;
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
        let advance = |commit: Commit| {
            if commit.number > seen.number + u64::from(commit.height.is_none()) {
                return Err(pruned(&self.view));
            }
            seen.height = commit.height.unwrap_or(seen.height);
            seen.number = commit.number.max(seen.number);
            Ok((seen, commit))
        };
        unseen.into_iter().map(advance).collect()
    }
}
