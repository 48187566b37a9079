//! What a derived dataset's rows were made from.

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use super::{Mention, tag};

tag!(DerivationTag = "cullet/derivation/1");

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Derivation {
    #[serde(rename = "type")]
    pub tag: DerivationTag,
    pub query: String,
    pub engine: String,
    pub inputs: Vec<Source>,
}

/// One state that a query read. It is only mentioned, so that handing out a result never hands out
/// the rows behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// What the query calls it.
    pub reference: String,
    /// Its dataset's identity.
    pub dataset: Mention,
    pub authority: Mention,
    pub version: Mention,
    /// The last fragment that was pending on that version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip: Option<Mention>,
}

impl Source {
    /// The CID that names the state.
    pub fn head(&self) -> Cid {
        self.tip.unwrap_or(self.version).0
    }
}
