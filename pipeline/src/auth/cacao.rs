//! CACAO: a wallet's signed permission for another key to write.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT as BASE64URL;
use cid::Cid;
use cullet_fragments::schema::quoted;
use cullet_store::Hash;
use cullet_store::codec::DAG_CBOR;
use ipld_core::ipld::Ipld;
use k256::ecdsa::{RecoveryId, Signature, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest as _, Sha256};
use sha3::Keccak256;

use super::capability::since_epoch;
use super::key::{PublicKey, base58};
use crate::{Fault, Refusal};

/// Until 2022-09-20, clients put the chain's line last in the message.
const OLD_MESSAGES_END: i64 = 1_663_632_000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cacao {
    pub h: Kind,
    pub p: Claims,
    pub s: Seal,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kind {
    pub t: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Claims {
    pub iss: String,
    pub aud: String,
    pub domain: String,
    pub version: String,
    pub nonce: String,
    pub iat: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exp: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nbf: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<String>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seal {
    pub t: String,
    pub s: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub m: Option<Extra>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Extra {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aad: Option<ByteBuf>,
}

/// What a WebAuthn authenticator signed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assertion {
    #[serde(rename = "authData")]
    pub authenticator: ByteBuf,
    #[serde(rename = "clientDataJSON")]
    pub client: ByteBuf,
}

#[derive(Deserialize)]
struct ClientData {
    r#type: String,
    challenge: String,
}

/// The parts of a `did:pkh`, and the name that a sign-in message gives its namespace.
#[derive(Clone, Copy)]
pub(crate) struct Account<'a> {
    pub network: &'a str,
    pub chain: &'a str,
    pub address: &'a str,
}

impl Assertion {
    pub fn message(&self) -> Vec<u8> {
        [&self.authenticator[..], &Sha256::digest(&self.client)[..]].concat()
    }
}

impl Claims {
    pub fn resources(&self) -> &[String] {
        self.resources.as_deref().unwrap_or_default()
    }

    fn account<'a>(&'a self, namespace: &str, network: &'a str) -> Option<Account<'a>> {
        let rest = self.iss.strip_prefix("did:pkh:")?.strip_prefix(namespace)?;
        let (chain, address) = rest.strip_prefix(':')?.split_once(':')?;
        Some(Account { network, chain, address })
    }

    /// The text that a wallet signs. `None` if a field holds a line break, as the same text could
    /// then be read as other claims.
    pub fn message(&self, account: Account<'_>, chain_last: bool) -> Option<String> {
        let Account { network, chain, address } = account;
        let line = |label: &str, value: &str| format!("{label}: {value}");
        let mut lines = vec![
            format!("{} wants you to sign in with your {network} account:", self.domain),
            address.to_owned(),
            String::new(),
        ];
        if let Some(statement) = &self.statement {
            lines.extend([statement.clone(), String::new()]);
        }
        lines.extend([line("URI", &self.aud), line("Version", &self.version)]);
        lines.extend((!chain_last).then(|| line("Chain ID", chain)));
        lines.extend([line("Nonce", &self.nonce), line("Issued At", &self.iat)]);
        lines.extend(self.exp.as_ref().map(|time| line("Expiration Time", time)));
        lines.extend(self.nbf.as_ref().map(|time| line("Not Before", time)));
        lines.extend(self.request_id.as_ref().map(|id| line("Request ID", id)));
        lines.extend(chain_last.then(|| line("Chain ID", chain)));
        lines.extend(self.resources().first().map(|_| "Resources:".to_owned()));
        lines.extend(self.resources().iter().map(|resource| format!("- {resource}")));
        (!lines.iter().any(|line| line.contains('\n'))).then(|| lines.join("\n"))
    }
}

/// What an Ethereum wallet signs for `message` (EIP-191).
pub(crate) fn ethereum_digest(message: &str) -> [u8; 32] {
    Keccak256::digest(format!("\x19Ethereum Signed Message:\n{}{message}", message.len())).into()
}

/// A key's address, in lower case.
pub(crate) fn ethereum_address(key: &VerifyingKey) -> String {
    let hash = Keccak256::digest(&key.to_sec1_point(false).as_bytes()[1..]);
    format!("0x{}", hex::encode(&hash[12..]))
}

/// An address in the mixed case of EIP-55.
fn checksummed(address: &str) -> String {
    let digits = address.trim_start_matches("0x").to_ascii_lowercase();
    let hash = hex::encode(Keccak256::digest(&digits));
    let cased = digits.chars().zip(hash.chars());
    let cased = cased.map(|(digit, of)| if of >= '8' { digit.to_ascii_uppercase() } else { digit });
    "0x".chars().chain(cased).collect()
}

impl Cacao {
    /// Checks that the issuer signed these claims.
    pub fn verify(&self) -> Result<(), Refusal> {
        let signed = match (self.h.t.as_str(), self.s.t.as_str()) {
            ("eip4361" | "caip122", "eip191") => self.by_ethereum(),
            ("caip122", "solana:ed25519") => self.by_solana(),
            ("caip122", "webauthn:p256") => self.by_webauthn(),
            (kind, seal) => {
                return Err(Fault::CapabilitySignature.because(format!(
                    "a capability of type {} signed with {} is not supported; \
                     use eip191, solana:ed25519 or webauthn:p256",
                    quoted(kind),
                    quoted(seal)
                )));
            }
        };
        signed.filter(|signed| *signed).map(drop).ok_or_else(|| {
            Fault::CapabilitySignature
                .because(format!("the capability was not signed by its issuer, {}", self.p.iss))
        })
    }

    fn by_ethereum(&self) -> Option<bool> {
        let account = self.p.account("eip155", "Ethereum")?;
        let mut bytes = [0; 65];
        hex::decode_to_slice(self.s.s.strip_prefix("0x")?, &mut bytes).ok()?;
        let is_odd = match bytes[64] {
            0 | 27 => false,
            1 | 28 => true,
            _ => return None,
        };
        let given = Signature::from_slice(&bytes[..64]).ok()?;
        // Negating S negates the point that the recovery id describes.
        let low = given.normalize_s();
        let recovery = RecoveryId::new(is_odd ^ (low != given), false);

        let mixed = checksummed(account.address);
        let is_old = since_epoch(&self.p.iat).ok()?.as_secs() < OLD_MESSAGES_END;
        let layouts: &[bool] = if is_old { &[false, true] } else { &[false] };
        let signed = |address, chain_last| {
            let message = self.p.message(Account { address, ..account }, chain_last)?;
            let digest = ethereum_digest(&message);
            let key = VerifyingKey::recover_from_prehash(&digest, &low, recovery).ok()?;
            Some(ethereum_address(&key).eq_ignore_ascii_case(account.address))
        };
        Some(layouts.iter().any(|&chain_last| {
            [account.address, &mixed].iter().any(|&a| signed(a, chain_last) == Some(true))
        }))
    }

    fn by_solana(&self) -> Option<bool> {
        let account = self.p.account("solana", "Solana")?;
        let key = PublicKey::ed25519(base58(account.address, &mut [0; 32])?)?;
        let message = self.p.message(account, false)?;
        Some(key.signed(message.as_bytes(), base58(&self.s.s, &mut [0; 64])?))
    }

    fn by_webauthn(&self) -> Option<bool> {
        let key @ PublicKey::P256(_) = PublicKey::from_did(&self.p.iss).ok()? else { return None };
        let assertion = self.s.m.as_ref()?.aad.as_ref()?;
        let assertion: Assertion = serde_ipld_dagcbor::from_slice(assertion).ok()?;
        let client: ClientData = serde_json::from_slice(&assertion.client).ok()?;
        let given = BASE64URL.decode(&self.s.s).ok()?;
        let from_der = p256::ecdsa::Signature::from_der(&given);
        let signature = from_der.map_or(given, |signature| signature.to_bytes().to_vec());
        Some(
            client.r#type == "webauthn.get"
                && BASE64URL.decode(&client.challenge).ok()? == self.challenge()?.to_bytes()
                && key.signed(&assertion.message(), &signature),
        )
    }

    /// What a WebAuthn assertion must answer: the CID of the claims, less those that come later.
    pub fn challenge(&self) -> Option<Cid> {
        let Ipld::Map(mut claims) = ipld_core::serde::to_ipld(&self.p).ok()? else { return None };
        claims.retain(|name, _| !["iss", "statement", "requestId"].contains(&name.as_str()));
        let signed = ipld_core::ipld!({ "h": { "t": self.h.t.as_str() }, "p": Ipld::Map(claims) });
        Some(Hash::Sha2_256.cid(DAG_CBOR, &serde_ipld_dagcbor::to_vec(&signed).ok()?))
    }
}
