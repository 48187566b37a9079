//! The signature on an event.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cid::Cid;
use cullet_fragments::schema::quoted;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::key::PublicKey;
use crate::{Fault, Refusal};

const MAX_PROTECTED: usize = 4096;

#[derive(Deserialize)]
struct Protected {
    alg: String,
    kid: String,
    cap: Option<String>,
    crit: Option<IgnoredAny>,
}

/// A JSON Web Signature over the CID of an event's payload.
#[derive(Clone, Debug)]
pub(crate) struct Jws {
    pub payload: Cid,
    /// The DID whose key is said to have signed.
    pub signer: String,
    algorithm: String,
    input: String,
    signature: [u8; 64],
}

/// The text that is signed.
pub(crate) fn signing_input(protected: &[u8], payload: &Cid) -> String {
    let mut input = String::with_capacity(protected.len() * 4 / 3 + 56);
    URL_SAFE_NO_PAD.encode_string(protected, &mut input);
    input.push('.');
    URL_SAFE_NO_PAD.encode_string(payload.to_bytes(), &mut input);
    input
}

impl Jws {
    /// Also gives the CID of any capability that the signature cites.
    pub fn new(
        payload: Cid,
        protected: &[u8],
        signature: &[u8],
    ) -> Result<(Jws, Option<Cid>), Refusal> {
        let bad = |cause: &str| Fault::Encoding.because(format!("the protected header {cause}"));
        if protected.len() > MAX_PROTECTED || !protected.trim_ascii_start().starts_with(b"{") {
            return Err(bad(&format!("is not a JSON object of at most {MAX_PROTECTED} bytes")));
        }
        let Protected { alg, mut kid, cap, crit } = serde_json::from_slice(protected)
            .map_err(|cause| bad(&format!("cannot be read: {cause}")))?;
        if crit.is_some() {
            return Err(bad("has \"crit\", but no extension is supported"));
        }
        let cap = cap.map(|cap| {
            let cid = cap.strip_prefix("ipfs://").and_then(|cid| cid.parse().ok());
            cid.ok_or_else(|| bad(&format!("has the cap {}, not ipfs://CID", quoted(&cap))))
        });
        let signature = (signature.try_into())
            .map_err(|_| Fault::Signature.because("the event's signature is not of 64 bytes"))?;
        kid.truncate(kid.find('#').unwrap_or(kid.len()));
        let input = signing_input(protected, &payload);
        Ok((Jws { payload, signer: kid, algorithm: alg, input, signature }, cap.transpose()?))
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), Refusal> {
        if self.algorithm != key.algorithm() {
            return Err(Fault::Signature.because(format!(
                "the signature's alg is {}, but {} signs with {}",
                quoted(&self.algorithm),
                self.signer,
                key.algorithm()
            )));
        }
        if !key.signed(self.input.as_bytes(), &self.signature) {
            return Err(Fault::Signature
                .because(format!("the event's signature was not made by {}", self.signer)));
        }
        Ok(())
    }
}
