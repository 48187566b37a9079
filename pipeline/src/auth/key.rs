//! Public keys, as `did:key` spells them.

use cullet_fragments::schema::quoted;
use k256::ecdsa::signature::Verifier;

const DID_KEY: &str = "did:key:z";
const ED25519: [u8; 2] = [0xed, 0x01];
const SECP256K1: [u8; 2] = [0xe7, 0x01];
const P256: [u8; 2] = [0x80, 0x24];

pub(crate) enum PublicKey {
    Ed25519(ed25519_dalek::VerifyingKey),
    Secp256k1(k256::ecdsa::VerifyingKey),
    P256(p256::ecdsa::VerifyingKey),
}

/// Decodes base58 text of at most `N` bytes. The bound also bounds the time that this takes.
pub(super) fn base58<'a, const N: usize>(text: &str, buffer: &'a mut [u8; N]) -> Option<&'a [u8]> {
    let length = bs58::decode(text).onto(&mut *buffer).ok()?;
    Some(&buffer[..length])
}

impl PublicKey {
    /// The error says what the DID is not.
    pub fn from_did(did: &str) -> Result<PublicKey, String> {
        let decode = || {
            let mut buffer = [0; 35];
            let bytes = base58(did.strip_prefix(DID_KEY)?, &mut buffer)?;
            match bytes.split_first_chunk()? {
                (&ED25519, key) => PublicKey::ed25519(key),
                (&SECP256K1, key @ [2 | 3, ..]) => {
                    k256::ecdsa::VerifyingKey::from_sec1_bytes(key).ok().map(PublicKey::Secp256k1)
                }
                (&P256, key @ [2 | 3, ..]) => {
                    p256::ecdsa::VerifyingKey::from_sec1_bytes(key).ok().map(PublicKey::P256)
                }
                _ => None,
            }
        };
        decode().ok_or_else(|| {
            format!("{} is not a did:key of type Ed25519, secp256k1 or P-256", quoted(did))
        })
    }

    pub fn ed25519(bytes: &[u8]) -> Option<PublicKey> {
        ed25519_dalek::VerifyingKey::try_from(bytes).ok().map(PublicKey::Ed25519)
    }

    pub fn did(&self) -> String {
        let bytes = match self {
            PublicKey::Ed25519(key) => [&ED25519[..], key.as_bytes()].concat(),
            PublicKey::Secp256k1(key) => [&SECP256K1, key.to_sec1_point(true).as_bytes()].concat(),
            PublicKey::P256(key) => [&P256, key.to_sec1_point(true).as_bytes()].concat(),
        };
        format!("{DID_KEY}{}", bs58::encode(bytes).into_string())
    }

    /// The JWS `alg` of its signatures.
    pub fn algorithm(&self) -> &'static str {
        match self {
            PublicKey::Ed25519(_) => "EdDSA",
            PublicKey::Secp256k1(_) => "ES256K",
            PublicKey::P256(_) => "ES256",
        }
    }

    /// Whether these 64 bytes sign `message`. Real clients send ECDSA signatures with a high S.
    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            PublicKey::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            PublicKey::Secp256k1(key) => k256::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(message, &signature.normalize_s()).is_ok()),
            PublicKey::P256(key) => p256::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(message, &signature.normalize_s()).is_ok()),
        }
    }
}
