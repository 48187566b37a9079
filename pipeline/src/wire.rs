//! Events as Ceramic's HTTP API spells them, for the server that sends them and the client that
//! follows one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Bytes;
use cullet_store::{Cid, multibase};
use serde::{Deserialize, Serialize};

use crate::{Fault, MAX_EVENT, Refusal};

/// The most bytes in the JSON of one event: enough for the largest in hex.
pub const MAX_WIRE_EVENT: usize = 2 * MAX_EVENT + 1024;
/// Bases 10, 36 and 58 take time by the square of the length.
const MAX_SLOW_TEXT: usize = 16 << 10;

/// An event in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireEvent {
    /// Its CID. A reader takes that from the CAR, so a writer may leave it out.
    #[serde(default)]
    pub id: String,
    /// Its CAR, in multibase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

impl WireEvent {
    /// In base `m`, the only one that Ceramic's own client reads.
    pub fn new(cid: &Cid, car: Option<&[u8]>) -> WireEvent {
        let data = car.map(|car| format!("m{}", BASE64_STANDARD_NO_PAD.encode(car)));
        WireEvent { id: cid.to_string(), data }
    }

    /// The CAR in the JSON of one event.
    pub fn car_in(json: &[u8]) -> Result<Bytes, Refusal> {
        // As from an editor, or where files were joined.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let event: WireEvent = serde_json::from_slice(json)
            .map_err(|_| misspelt(r#"it is not JSON such as {"data": "mOqJl..."}"#.into()))?;
        event.car()
    }

    /// Its CAR.
    pub fn car(&self) -> Result<Bytes, Refusal> {
        let text = self.data.as_deref().ok_or_else(|| misspelt("it has no \"data\"".into()))?;
        if text.len() > MAX_SLOW_TEXT && text.starts_with(['9', 'k', 'K', 'z', 'Z']) {
            let limit = MAX_SLOW_TEXT >> 10;
            return Err(misspelt(format!(
                "over {limit} KiB, its data must be in base64 or base32"
            )));
        }
        let decoded = multibase::decode(text);
        Ok(decoded
            .map_err(|error| misspelt(format!("its data is not multibase: {error}")))?
            .1
            .into())
    }
}

fn misspelt(cause: String) -> Refusal {
    Fault::Encoding.because(format!("the event cannot be read: {cause}"))
}

/// A page of a node's feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WirePage {
    /// Parents first.
    pub events: Vec<WireEvent>,
    /// Where the next page starts.
    pub resume_token: String,
}
