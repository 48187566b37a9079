//! The blocks of events, field for field.

use std::collections::BTreeMap;

use cid::Cid;
use ipld_core::ipld::Ipld;
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::Bytes;
use serde_ipld_dagcbor::DecodeError;

use crate::{Fault, Refusal};

/// One byte of CBOR can take a hundred in memory, and a map a thousand, before any signature is
/// checked.
const MAX_VALUES: usize = 1 << 18;
const MAX_MAPS: usize = 1 << 16;

/// An init, data or time event. Which it is follows from the fields that it has.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Payload<'a> {
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub data: Option<Ipld>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub header: Option<Fields<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Cid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prev: Option<Cid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Cid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<&'a str>,
}

/// The header of an init or data event.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fields<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub controllers: Option<Vec<&'a str>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sep: Option<&'a str>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub unique: Option<&'a Bytes>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub context: Option<&'a Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub should_index: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_version: Option<Cid>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Envelope<'a> {
    #[serde(borrow)]
    pub payload: &'a Bytes,
    pub signatures: Vec<Signature<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Signature<'a> {
    #[serde(borrow)]
    pub protected: &'a Bytes,
    #[serde(borrow)]
    pub signature: &'a Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<BTreeMap<String, Ipld>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Proof<'a> {
    pub root: Cid,
    pub tx_hash: Cid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tx_type: Option<&'a str>,
    pub chain_id: &'a str,
}

/// A plain `Option` would read a null as an absent field.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Ipld>, D::Error> {
    Ipld::deserialize(deserializer).map(Some)
}

/// Whether a block holds too many values, found without decoding them.
fn is_crowded(mut cbor: &[u8]) -> bool {
    let (mut values, mut maps) = (0, 0);
    while let Some((first, rest)) = cbor.split_first() {
        let (major, short) = (first >> 5, usize::from(first & 31));
        let width = if (24..28).contains(&short) { 1 << (short - 24) } else { 0 };
        let Some((long, rest)) = rest.split_at_checked(width) else { break };
        let long = long.iter().map(|byte| usize::from(*byte)).reduce(|high, low| high << 8 | low);
        let string = if matches!(major, 2 | 3) { long.unwrap_or(short) } else { 0 };
        cbor = rest.get(string..).unwrap_or_default();
        (values, maps) = (values + 1, maps + usize::from(major == 5));
    }
    values > MAX_VALUES || maps > MAX_MAPS
}

/// Decodes the event's `what`, which must be the one encoding of its value.
pub(crate) fn strictly<'a, T>(block: &'a [u8], what: &str) -> Result<T, Refusal>
where
    T: Deserialize<'a> + Serialize,
{
    let bad = |cause: &str| Fault::Encoding.because(format!("the event's {what} {cause}"));
    if block.len() > MAX_MAPS && is_crowded(block) {
        return Err(bad(&format!("holds over {MAX_VALUES} keys and values, or {MAX_MAPS} maps")));
    }
    let value: T = serde_ipld_dagcbor::from_slice(block).map_err(|error| match error {
        DecodeError::Msg(cause) => bad(&format!("has the wrong shape: {cause}")),
        other => bad(&format!("is not canonical DAG-CBOR of the right shape ({other})")),
    })?;
    let mut again = Vec::with_capacity(block.len());
    if serde_ipld_dagcbor::to_writer(&mut again, &value).is_err() || again != block {
        return Err(bad("is not canonical DAG-CBOR; leave out optional keys that are null"));
    }
    Ok(value)
}
