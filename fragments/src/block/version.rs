//! A version: one complete, signed state of a dataset.

use std::fmt;

use cullet_store::{Cid, Hash};
use serde::{Deserialize, Serialize};

use super::signing::Signature;
use super::{Did, Mention, Time, signed, tag};
use crate::rows::RowFormat;

tag!(VersionTag = "cullet/version/1");
tag!(StructureTag = "cullet/structure/1");
tag!(Chunking = "cullet/cut/1");

/// How a version came from its parent, which is what verification replays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VersionKind {
    /// The first version.
    Create,
    /// Pending fragments were folded in, and nothing else changed.
    Compaction,
    /// The rows were replaced by a file's.
    Snapshot,
    /// The columns, key or schema changed.
    Schema,
    /// The description changed.
    Meta,
    /// An earlier state came back.
    Revert,
    /// The rows are the result of a query.
    Derivation,
}

impl fmt::Display for VersionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Running totals of a dataset's history. Each version and change fragment states them, so no
/// count needs a walk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 5]", into = "[u64; 5]")]
pub(crate) struct Tally {
    /// Change fragments so far.
    pub number: u64,
    /// Live rows.
    pub rows: u64,
    /// Rows ever added, which is also the next row's id.
    pub ids: u64,
    /// Updates and removals so far.
    pub edits: u64,
    /// Bytes that change fragments have carried so far.
    pub bytes: u64,
}

impl From<[u64; 5]> for Tally {
    fn from([number, rows, ids, edits, bytes]: [u64; 5]) -> Self {
        Tally { number, rows, ids, edits, bytes }
    }
}

impl From<Tally> for [u64; 5] {
    fn from(tally: Tally) -> Self {
        [tally.number, tally.rows, tally.ids, tally.edits, tally.bytes]
    }
}

/// What a schema version did to the columns: for each new one, the old one that it continues.
pub(crate) type Alteration = Vec<Option<u32>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Version {
    #[serde(rename = "type")]
    pub tag: VersionTag,
    pub kind: VersionKind,
    pub body: Cid,
    pub structure: Cid,
    pub meta: Cid,
    pub lineage: Cid,
    /// The root of the offset index.
    pub offsets: Mention,
    /// The root of the key index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Mention>,
    pub parents: Vec<Mention>,
    /// From 1.
    pub height: u64,
    /// The ancestor at [`Version::skip_height`], unless there is none or it was pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<Mention>,
    /// The last change fragment folded in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compacts: Option<Mention>,
    pub tally: Tally,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns_from: Option<Alteration>,
    /// For a revert: the version or change fragment whose state came back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<Mention>,
    /// In every version of a derived dataset: what its rows were made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub derivation: Option<Cid>,
    pub authority: Cid,
    pub author: Did,
    pub created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Title lines that stood above the file's header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Signature,
}
signed!(Version);

impl Version {
    /// The height with its lowest set bit cleared; 0 means no ancestor.
    pub fn skip_height(height: u64) -> u64 {
        height & height.wrapping_sub(1)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Structure {
    #[serde(rename = "type")]
    pub tag: StructureTag,
    pub format: RowFormat,
    pub columns: Vec<String>,
    pub key: Vec<String>,
    /// JSON text, so that its numbers stay exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    pub rows: u64,
    pub bytes: u64,
    pub hash: Hash,
    pub chunking: Chunking,
}
