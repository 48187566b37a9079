//! The chain of entries that says who owns a dataset and who may write to it.

use cullet_store::Cid;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use super::signing::Signature;
use super::{Did, Mention, Time, signed, tag};
use crate::error::{Error, Result};

tag!(AuthorityTag = "cullet/authority/1");

/// A place in a dataset's history: how many versions and change fragments precede it, and the last
/// of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Point {
    pub height: u64,
    pub number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Mention>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip: Option<Mention>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Authority {
    #[serde(rename = "type")]
    pub tag: AuthorityTag,
    /// Makes the first entry, and so the dataset's identity, unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<ByteArray<16>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<Mention>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<Cid>,
    pub owners: Vec<Did>,
    pub writers: Vec<Did>,
    /// Everything past this point must cite this entry or a later one. It names its blocks, so
    /// that a writer who is removed cannot sign others in their place.
    pub after: Point,
    /// The number and CID of the last private fragment that may cite an earlier entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private: Option<(u64, Mention)>,
    /// The index fragments that stay valid although this entry removes their author.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keeps: Vec<Mention>,
    /// The height of the oldest version that is kept.
    pub floor: u64,
    pub author: Did,
    pub created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Signature,
}
signed!(Authority);

impl Authority {
    pub fn first(owner: &Did, nonce: [u8; 16]) -> Self {
        Authority {
            tag: AuthorityTag::V1,
            nonce: Some(ByteArray::new(nonce)),
            first: None,
            prev: None,
            owners: vec![owner.clone()],
            writers: Vec::new(),
            after: Point::default(),
            private: None,
            keeps: Vec::new(),
            floor: 1,
            author: owner.clone(),
            created: Time::now(),
            signature: None,
        }
    }

    /// Refuses this store's key, `did`, unless it may write.
    pub fn require_writer(&self, did: &Did) -> Result<()> {
        if self.may_write(did) {
            return Ok(());
        }
        let owners: Vec<_> = self.owners.iter().map(ToString::to_string).collect();
        Err(Error::NotAllowed(format!(
            "this store's key, {did}, is not one of the dataset's writers; an owner ({}) can add it \
             with `cullet writer add`, and if the dataset is yours, take in your old key with \
             `cullet whoami --adopt`",
            owners.join(", ")
        )))
    }

    /// An unsigned entry that follows this one, whose CID is `cid`, and changes nothing yet.
    pub fn next(&self, cid: &Cid, author: &Did, after: Point) -> Self {
        Authority {
            nonce: None,
            first: Some(Mention(self.dataset(cid))),
            prev: Some(*cid),
            after,
            keeps: Vec::new(),
            author: author.clone(),
            created: Time::now().max(self.created),
            ..self.clone()
        }
    }

    /// The dataset's identity, given this entry's own CID.
    pub fn dataset(&self, cid: &Cid) -> Cid {
        self.first.map_or(*cid, |first| first.0)
    }

    pub fn may_write(&self, did: &Did) -> bool {
        self.owners.contains(did) || self.writers.contains(did)
    }
}
