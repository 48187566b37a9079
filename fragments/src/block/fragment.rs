//! Fragments: signed data about a version that lives outside it.

use cullet_store::Cid;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use super::signing::Signature;
use super::{Did, Mention, Tally, Time, signed, tag};
use crate::index::Kind;

tag!(FragmentTag = "cullet/fragment/1");
tag!(IndexTag = "cullet/index/1");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FragmentKind {
    /// The payload is new rows.
    Append,
    /// The payload is a list of row edits.
    Change,
}

/// The hash of a caller's retry id, and of the rows that it wrote.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retry(pub ByteArray<16>, pub ByteArray<16>);

/// One link of the change chain. A small payload is `data`; a larger one is a body of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fragment {
    #[serde(rename = "type")]
    pub tag: FragmentTag,
    pub kind: FragmentKind,
    /// The version that it was written against.
    pub dataset: Mention,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<Mention>,
    pub tally: Tally,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<bytes::Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Cid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<Cid>,
    /// A key index of `body`, with rows numbered from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Cid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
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
signed!(Fragment);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum IndexKind {
    /// Row number to leaf and byte offset.
    Offset,
    /// Key, or whole row where there is no key, to row id.
    Key,
    /// One that a user or a query added, which no version mentions.
    #[serde(untagged)]
    Named(Kind),
}

/// An index of one version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IndexFragment {
    #[serde(rename = "type")]
    pub tag: IndexTag,
    pub kind: IndexKind,
    pub dataset: Mention,
    pub root: Cid,
    pub authority: Cid,
    pub author: Did,
    pub created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Signature,
}
signed!(IndexFragment);
