//! What an init or data event says, as the tables show it.

use ipld_core::ipld::Ipld;
use serde::{Deserialize, Serialize};

use super::wire::Fields;
use crate::{Fault, Refusal};

/// The deepest nesting in a document or a patch.
pub(crate) const MAX_DEPTH: usize = 64;
/// `serde_json` reads an object with this key as another value, so no document may hold it.
pub(crate) const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// The header's fields that a data event may change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub should_index: Option<bool>,
}

impl Metadata {
    /// These fields, with those that `newer` has written over them.
    pub fn under(self, newer: &Metadata) -> Metadata {
        Metadata {
            model_version: newer.model_version.clone().or(self.model_version),
            should_index: newer.should_index.or(self.should_index),
        }
    }

    /// The tables' `data` column, for content that is JSON already.
    pub fn with_content(&self, json: &[u8]) -> Vec<u8> {
        // Text and booleans can always be written.
        let metadata = serde_json::to_vec(self).unwrap_or_default();
        [br#"{"metadata":"#, &metadata[..], br#","content":"#, json, b"}"].concat()
    }
}

/// An init's document, or a data event's patch.
#[derive(Clone, Debug)]
pub(crate) struct Content {
    pub metadata: Metadata,
    /// DAG-JSON.
    pub json: Vec<u8>,
}

impl Content {
    pub(super) fn new(data: &Ipld, fields: &Fields<'_>) -> Result<Content, Refusal> {
        let bad = |cause: String| Fault::Encoding.because(format!("the event's data {cause}"));
        require_exact(data, MAX_DEPTH).map_err(bad)?;
        let json = serde_ipld_dagjson::to_vec(data)
            .map_err(|cause| bad(format!("cannot be written as JSON: {cause}")))?;
        let model_version = fields.model_version.map(|cid| cid.to_string());
        Ok(Content {
            metadata: Metadata { model_version, should_index: fields.should_index },
            json,
        })
    }
}

/// Refuses a value that would not come back unchanged from a patched document.
fn require_exact(value: &Ipld, levels: usize) -> Result<(), String> {
    let too_deep = || format!("is nested more than {MAX_DEPTH} levels deep");
    let inner = |value| require_exact(value, levels - 1);
    match value {
        Ipld::Integer(number) if *number < i64::MIN.into() => {
            Err(format!("holds {number}, which is below -2^63; write it as a string"))
        }
        Ipld::List(_) | Ipld::Map(_) if levels == 0 => Err(too_deep()),
        Ipld::List(items) => items.iter().try_for_each(inner),
        Ipld::Map(members) if members.contains_key(RESERVED_KEY) => {
            Err(format!("has the reserved key {RESERVED_KEY:?}"))
        }
        Ipld::Map(members) => members.values().try_for_each(inner),
        _ => Ok(()),
    }
}
