//! Who signed an event, and whether they were allowed to.
//!
//! [`Verifier`] does the cryptography, which needs no stream. [`Signed::authorize`] then compares
//! names with a stream's header, and [`Life`] compares times.

pub(crate) mod cacao;
mod capability;
pub(crate) mod jws;
pub(crate) mod key;

use std::sync::Arc;

use bytes::Bytes;
use cid::Cid;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

pub(crate) use self::capability::Capability;
pub use self::capability::Life;
pub(crate) use self::jws::Jws;
use self::key::PublicKey;
use crate::{Event, Fault, Header, Refusal, StreamId};

const CACHED_KEYS: usize = 16_384;
const CACHED_CAPABILITY_BYTES: u64 = 16 << 20;

/// A signature, and the capability that it cites.
#[derive(Clone, Debug)]
pub(crate) struct Signed {
    pub jws: Jws,
    pub capability: Option<Arc<Capability>>,
}

impl Signed {
    pub fn authorize(&self, id: &StreamId, stream: &Header) -> Result<(), Refusal> {
        let (signer, controller) = (&self.jws.signer, &stream.controller);
        let stranger = |who: &str| {
            Fault::Controller
                .because(format!("{who} may not write to a stream controlled by {controller}"))
        };
        let Some(capability) = &self.capability else {
            return if signer == controller { Ok(()) } else { Err(stranger(signer)) };
        };
        let claims = &capability.cacao.p;
        if claims.aud != *signer {
            return Err(Fault::Controller.because(format!(
                "the event is signed by {signer}, but its capability was given to {}",
                claims.aud
            )));
        }
        let is_issuer = match controller.starts_with("did:pkh:eip155:1:") {
            true => controller.eq_ignore_ascii_case(&claims.iss),
            false => *controller == claims.iss,
        };
        if !is_issuer && signer != controller {
            return Err(stranger(&format!("{signer}, with a capability from {},", claims.iss)));
        }
        capability.require_scope(id, stream, &self.jws.payload)
    }
}

/// Reads events and checks their signatures. Share one between threads: it remembers keys and
/// capabilities, within fixed bounds.
pub struct Verifier {
    keys: Cache<String, Arc<PublicKey>>,
    /// Only those whose signatures have passed.
    capabilities: Cache<Cid, Arc<Capability>, BySize>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Cid, Arc<Capability>> for BySize {
    fn weight(&self, _: &Cid, capability: &Arc<Capability>) -> u64 {
        capability.memory as u64
    }
}

impl Default for Verifier {
    fn default() -> Verifier {
        Verifier {
            keys: Cache::new(CACHED_KEYS),
            capabilities: Cache::with_weighter(1024, CACHED_CAPABILITY_BYTES, BySize),
        }
    }
}

impl Verifier {
    /// Checks all that a CAR can show by itself: encoding, hashes, Merkle path and signatures, and
    /// for an init its controller and scope. What remains is [`Event::authorize`], [`Event::life`]
    /// and [`Chains::confirm`](crate::Chains::confirm).
    pub fn read(&self, car: Bytes) -> Result<Event, Refusal> {
        let event = Event::decode_with(&car, &|cid| self.capabilities.get(cid))?;
        let Some(Signed { jws, capability }) = &event.signed else { return Ok(event) };
        let decode = || PublicKey::from_did(&jws.signer).map(Arc::new);
        let key = (self.keys.get_or_insert_with(&jws.signer, decode))
            .map_err(|cause| Fault::Signature.because(format!("the signer {cause}")))?;
        jws.verify(&key)?;
        if let Some(capability) = capability {
            let verify = || capability.cacao.verify().map(|()| capability.clone());
            self.capabilities.get_or_insert_with(&capability.cid, verify)?;
        }
        if let Some(header) = event.header() {
            event.authorize(header)?;
        }
        Ok(event)
    }
}
