//! What a reader brings to a check, and what a check that passes tells them.

use std::collections::BTreeSet;

use cullet_store::Cid;
use serde::Serialize;

use super::Recursion;
use crate::block::Did;
use crate::report::{Status, as_text};

/// What the reader knows from elsewhere. Without it, a dataset is only held against itself.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// A key that must have signed an entry of the authority chain, as an owner.
    pub trust: Option<Did>,
    /// Blocks that the state must descend from: versions, change fragments or signed heads that
    /// were verified before, and so are not checked again, or authority entries.
    pub since: Vec<Cid>,
}

/// Whose dataset it is, by its authority chain.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// The dataset's identity.
    #[serde(serialize_with = "as_text")]
    pub dataset: Cid,
    /// The latest authority entry that was shown. A later one may exist.
    #[serde(serialize_with = "as_text")]
    pub authority: Cid,
    /// The owners by that entry.
    pub owners: Vec<Did>,
    /// Who else it lets write.
    pub writers: Vec<Did>,
    /// The reader's trusted key, from which the owners derive. Without one they are only claimed.
    pub trusted: Option<Did>,
    /// Whether that entry names a later state than this one.
    pub superseded: bool,
    /// False for a superseded state that nothing ties to that entry: a key that has since been
    /// removed could have made it up.
    pub confirmed: bool,
}

impl Standing {
    /// Whether `did` is an owner or a writer.
    pub fn may_write(&self, did: &Did) -> bool {
        self.owners.contains(did) || self.writers.contains(did)
    }

    /// What `did` is to the dataset now, for people.
    pub fn role_of(&self, did: &Did) -> &'static str {
        match self.owners.contains(did) {
            true => "an owner",
            false if self.may_write(did) => "a writer",
            false => "not a writer now",
        }
    }

    /// What a check that passed amounts to, for people.
    pub fn verdict(&self) -> &'static str {
        if self.confirmed { "verified" } else { "verified only against itself" }
    }
}

/// Why history starts where it does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum History {
    /// It starts with the first version.
    Whole,
    /// An owner signed that it starts there, and named the history that follows.
    Pruned,
    /// This copy lacks what came before, and no owner vouches for where it starts.
    Shallow,
}

/// A version whose rows are well formed, but which could not be made again from earlier ones.
#[derive(Clone, Debug, Serialize)]
pub struct Unreplayed {
    /// Its number.
    pub height: u64,
    /// Its CID.
    #[serde(serialize_with = "as_text")]
    pub version: Cid,
    /// On whose word its content stands.
    pub author: Did,
    /// Whether it claims to be a query's result, which a recursive verification would test.
    pub derived: bool,
}

/// The signed head that a state came under.
#[derive(Clone, Debug, Serialize)]
pub struct Exported {
    /// Its CID.
    #[serde(serialize_with = "as_text")]
    pub signed_head: Cid,
    /// Who signed it. Anyone may; tags and the choice of state are that key's word.
    pub exported_by: Did,
}

/// What was checked. There is a report only if everything passed.
#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    /// The state.
    #[serde(flatten)]
    pub status: Status,
    /// Whose it is.
    #[serde(flatten)]
    pub standing: Standing,
    /// For an archive.
    #[serde(flatten)]
    pub exported: Option<Exported>,
    /// How many versions were checked.
    pub versions: u64,
    /// How many change fragments were checked, pending or compacted.
    pub changes: u64,
    /// How many signed index fragments were checked.
    pub indexes: u64,
    /// The named indexes that were not compared with the rows, each with the reason.
    pub unchecked_indexes: Vec<String>,
    /// How many private fragments were checked: commitments and notes of erasure.
    pub private: u64,
    /// How many distinct blocks were read and hashed.
    pub blocks: u64,
    /// The height of the oldest version that is held.
    pub history_starts_at: u64,
    /// Why it is that one.
    pub history: History,
    /// The oldest version, unless it is the first; reverts to states that are not held; and
    /// derivations, unless the verification was recursive.
    pub unreplayed: Vec<Unreplayed>,
    /// The CIDs that the state was shown to descend from.
    pub since: Vec<String>,
    /// Everyone whose signature on a version or fragment was checked.
    pub signers: BTreeSet<Did>,
    /// For a recursive verification.
    #[serde(flatten)]
    pub recursion: Option<Recursion>,
}

impl Verified {
    /// Where history starts and why, for people.
    pub fn history_in_words(&self) -> String {
        let height = self.history_starts_at;
        match self.history {
            History::Whole => "whole, from version 1".to_owned(),
            History::Pruned => {
                format!("starts at version {height}; an owner pruned the earlier ones")
            }
            History::Shallow => {
                format!("starts at version {height} in this copy; no owner vouches for that cut")
            }
        }
    }

    /// On whose word each run of unreplayed versions rests, for people.
    pub fn unreplayed_in_words(&self) -> impl Iterator<Item = String> {
        let is_run = |one: &Unreplayed, next: &Unreplayed| {
            one.derived
                && next.derived
                && one.author == next.author
                && one.height + 1 == next.height
        };
        self.unreplayed.chunk_by(is_run).map(|run| {
            let versions = match run {
                [first, .., last] => format!("versions {} to {} rest", first.height, last.height),
                _ => format!("version {} rests", run[0].height),
            };
            let author = &run[0].author;
            format!("{versions} on the word of {author} ({})", self.standing.role_of(author))
        })
    }

    /// How many blocks of each kind were checked, with the kind's name.
    pub fn checked(&self) -> [(u64, &'static str); 5] {
        [
            (self.versions, "version"),
            (self.changes, "change fragment"),
            (self.indexes, "index fragment"),
            (self.private, "private fragment"),
            (self.blocks, "block"),
        ]
    }

    /// What the check amounts to, with all that weakens it, for people.
    pub fn verdict(&self) -> String {
        let mut words = self.standing.verdict().to_owned();
        if self.history == History::Shallow {
            words += ", without its earlier history";
        }
        if self.unreplayed.iter().any(|version| version.derived) {
            words += ", but its query was not run again and its inputs were not checked; in a \
                      store that holds them, `verify --recursive` does both";
        }
        words
    }
}
