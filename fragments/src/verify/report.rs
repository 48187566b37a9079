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
