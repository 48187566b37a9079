//! Keys that sign events and capabilities.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cid::Cid;
use cullet_store::codec::DAG_CBOR;
use ipld_core::ipld;
use ipld_core::ipld::Ipld;
use jiff::Timestamp;
use k256::ecdsa::signature::Signer as _;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Built, block, car, to_ipld};
use crate::auth::cacao::{self, Account, Assertion, Cacao, Claims, Extra, Kind, Seal};
use crate::auth::jws::signing_input;
use crate::auth::key::PublicKey;
use crate::event::archive::Block;
use crate::{DAG_JOSE, METAMODEL, StreamId, StreamType};

const SOLANA_MAINNET: &str = "4sGjMW1sUnHzSxGspuhpqLDx6wiyjNtZ";

#[derive(Clone)]
enum Secret {
    Ed25519(ed25519_dalek::SigningKey),
    Secp256k1(k256::ecdsa::SigningKey),
    P256(p256::ecdsa::SigningKey),
}

impl Secret {
    fn public(&self) -> PublicKey {
        match self {
            Secret::Ed25519(key) => PublicKey::Ed25519(key.verifying_key()),
            Secret::Secp256k1(key) => PublicKey::Secp256k1(*key.verifying_key()),
            Secret::P256(key) => PublicKey::P256(*key.verifying_key()),
        }
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Secret::Ed25519(key) => key.sign(message).to_bytes().to_vec(),
            Secret::Secp256k1(key) => k256::ecdsa::Signature::to_bytes(&key.sign(message)).to_vec(),
            Secret::P256(key) => p256::ecdsa::Signature::to_bytes(&key.sign(message)).to_vec(),
        }
    }
}

/// Not every 32 bytes are an ECDSA key, so the seed is hashed until they are.
fn derive<K, E>(mut seed: [u8; 32], key: impl Fn(&[u8]) -> Result<K, E>) -> K {
    loop {
        match key(&seed) {
            Ok(key) => return key,
            Err(_) => seed = Sha256::digest(seed).into(),
        }
    }
}

/// What a wallet allows another key.
#[derive(Clone, Debug)]
pub struct Grant {
    /// From when, in Unix seconds.
    pub issued: i64,
    /// Until when.
    pub expires: Option<i64>,
    /// What it may write, such as `ceramic://*?model=…`.
    pub resources: Vec<String>,
}

impl Grant {
    /// Permission to write to any of the wallet's streams.
    pub fn all(issued: i64, expires: Option<i64>) -> Grant {
        Grant { issued, expires, resources: vec!["ceramic://*".into()] }
    }
}

/// A key that writes events, in its own name or in a wallet's.
#[derive(Clone)]
pub struct Signer {
    secret: Secret,
    controller: String,
    protected: String,
    capability: Option<Block>,
}

impl Signer {
    /// An Ed25519 key. As a wallet, it is Solana's.
    pub fn ed25519(seed: [u8; 32]) -> Signer {
        Signer::new(Secret::Ed25519(ed25519_dalek::SigningKey::from_bytes(&seed)), None)
    }

    /// A secp256k1 key. As a wallet, it is Ethereum's.
    pub fn secp256k1(seed: [u8; 32]) -> Signer {
        Signer::new(Secret::Secp256k1(derive(seed, k256::ecdsa::SigningKey::from_slice)), None)
    }

    /// A P-256 key. As a wallet, it is a WebAuthn passkey.
    pub fn p256(seed: [u8; 32]) -> Signer {
        Signer::new(Secret::P256(derive(seed, p256::ecdsa::SigningKey::from_slice)), None)
    }

    fn new(secret: Secret, cacao: Option<Cacao>) -> Signer {
        let (key, capability) = (secret.public(), cacao.as_ref().map(|c| block(DAG_CBOR, c)));
        let did = key.did();
        let kid = format!("{did}#{}", did.trim_start_matches("did:key:"));
        let mut protected = json!({ "alg": key.algorithm(), "kid": kid });
        if let Some((cid, _)) = &capability {
            protected["cap"] = format!("ipfs://{cid}").into();
        }
        let controller = cacao.map_or(did, |cacao| cacao.p.iss);
        Signer { secret, controller, protected: protected.to_string(), capability }
    }

    /// The controller of the streams that it creates.
    pub fn did(&self) -> &str {
        &self.controller
    }

    /// Signs a capability as a wallet. The result signs with the key of `to`, in the wallet's name.
    pub fn delegate(&self, to: &Signer, grant: &Grant) -> Signer {
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX).to_string();
        let claims = Claims {
            aud: to.secret.public().did(),
            domain: "localhost".into(),
            version: "1".into(),
            nonce: "00000000".into(),
            iat: time(grant.issued),
            exp: grant.expires.map(time),
            resources: Some(grant.resources.clone()),
            ..Claims::default()
        };
        let mut cacao = Cacao { h: Kind { t: "caip122".into() }, p: claims, s: Seal::default() };
        cacao.s = self.seal(&mut cacao);
        Signer::new(to.secret.clone(), Some(cacao))
    }

    /// Names this key as the issuer, and signs.
    fn seal(&self, cacao: &mut Cacao) -> Seal {
        let mut message = |namespace, network, chain, address: &str| {
            cacao.p.iss = format!("did:pkh:{namespace}:{chain}:{address}");
            cacao.p.message(Account { network, chain, address }, false).unwrap_or_default()
        };
        match &self.secret {
            Secret::Secp256k1(key) => {
                let address = cacao::ethereum_address(key.verifying_key());
                let digest = cacao::ethereum_digest(&message("eip155", "Ethereum", "1", &address));
                let (signature, recovery) = key.sign_prehash_recoverable(&digest);
                let (rs, v) = (hex::encode(signature.to_bytes()), 27 + recovery.to_byte());
                Seal { t: "eip191".into(), s: format!("0x{rs}{v:x}"), m: None }
            }
            Secret::Ed25519(key) => {
                let address = bs58::encode(key.verifying_key()).into_string();
                let message = message("solana", "Solana", SOLANA_MAINNET, &address);
                let s = bs58::encode(self.secret.sign(message.as_bytes())).into_string();
                Seal { t: "solana:ed25519".into(), s, m: None }
            }
            Secret::P256(_) => {
                cacao.p.iss = self.secret.public().did();
                let challenge = cacao.challenge().unwrap_or_default().to_bytes();
                let client = json!({ "type": "webauthn.get", "challenge": URL_SAFE_NO_PAD.encode(challenge) });
                let client = client.to_string().into_bytes().into();
                let assertion = Assertion { authenticator: vec![0; 37].into(), client };
                let s = URL_SAFE_NO_PAD.encode(self.secret.sign(&assertion.message()));
                let aad = Some(block(DAG_CBOR, &assertion).1.into());
                Seal { t: "webauthn:p256".into(), s, m: Some(Extra { aad }) }
            }
        }
    }

    /// Signs any payload. Gives the event's CID and its blocks, of which the envelope is last.
    pub fn sign(&self, payload: &Ipld) -> (Cid, Vec<(Cid, Vec<u8>)>) {
        let payload = block(DAG_CBOR, payload);
        let input = signing_input(self.protected.as_bytes(), &payload.0);
        let envelope = ipld!({
            "payload": Ipld::Bytes(payload.0.to_bytes()),
            "signatures": [{
                "protected": Ipld::Bytes(self.protected.clone().into_bytes()),
                "signature": Ipld::Bytes(self.secret.sign(input.as_bytes())),
            }],
        });
        let envelope = block(DAG_JOSE, &envelope);
        (envelope.0, self.capability.iter().cloned().chain([payload, envelope]).collect())
    }

    fn init_payload(&self, model: Vec<u8>, unique: &[u8], content: &Value) -> Ipld {
        let mut header = BTreeMap::from([
            ("controllers".to_owned(), ipld!([self.did()])),
            ("model".to_owned(), Ipld::Bytes(model)),
            ("sep".to_owned(), "model".into()),
        ]);
        if !unique.is_empty() {
            header.insert("unique".to_owned(), Ipld::Bytes(unique.to_vec()));
        }
        ipld!({ "data": to_ipld(content), "header": Ipld::Map(header) })
    }

    fn first(kind: StreamType, (cid, blocks): (Cid, Vec<Block>)) -> Built {
        Built { cid, stream: StreamId { kind, cid }, car: car(cid, &blocks) }
    }

    /// A model with this definition.
    pub fn model(&self, definition: &Value) -> Built {
        let payload = self.init_payload(METAMODEL.to_vec(), &[], definition);
        Signer::first(StreamType::Model, self.sign(&payload))
    }

    /// A signed init, as a `list` model needs. An empty `unique` is left out.
    pub fn init(&self, model: StreamId, unique: &[u8], content: &Value) -> Built {
        let payload = self.init_payload(model.to_bytes(), unique, content);
        Signer::first(StreamType::Instance, self.sign(&payload))
    }

    /// An unsigned init: for a `single` model with no `unique`, for a `set` with its values.
    pub fn deterministic(&self, model: StreamId, unique: &[u8]) -> Built {
        let payload = block(DAG_CBOR, &self.init_payload(model.to_bytes(), unique, &Value::Null));
        Signer::first(StreamType::Instance, (payload.0, vec![payload]))
    }

    /// A data event that applies a JSON Patch after `prev`.
    pub fn data(&self, prev: &Built, patch: &Value) -> Built {
        let payload = ipld!({ "id": prev.stream.cid, "prev": prev.cid, "data": to_ipld(patch) });
        let (cid, blocks) = self.sign(&payload);
        Built { cid, stream: prev.stream, car: car(cid, &blocks) }
    }
}
