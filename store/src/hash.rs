//! The hashes that name blocks.

use std::fmt;
use std::str::FromStr;

use cid::Cid;
use multihash::Multihash;
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::{Error, Result};

const IDENTITY: u64 = 0x00;

/// A hash function for new blocks. Both are always read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Hash {
    /// The faster one.
    #[default]
    #[serde(rename = "blake3")]
    Blake3,
    /// The one that every IPFS client has.
    #[serde(rename = "sha2-256")]
    Sha2_256,
}

impl Hash {
    /// The CIDv1 of `block`.
    pub fn cid(self, codec: u64, block: &[u8]) -> Cid {
        self.key(block).cid(codec)
    }

    /// The hash that `cid` uses, which must be a supported one at its full length.
    pub fn of(cid: &Cid) -> Result<Hash> {
        Ok(Key::of(cid)?.hash)
    }

    /// The multihash code.
    pub fn code(self) -> u8 {
        match self {
            Hash::Blake3 => 0x1e,
            Hash::Sha2_256 => 0x12,
        }
    }

    pub(crate) fn from_code(code: u64) -> Option<Hash> {
        [Hash::Blake3, Hash::Sha2_256].into_iter().find(|hash| u64::from(hash.code()) == code)
    }

    pub(crate) fn key(self, block: &[u8]) -> Key {
        let digest = match self {
            Hash::Blake3 => blake3::hash(block).into(),
            Hash::Sha2_256 => sha2::Sha256::digest(block).into(),
        };
        Key { hash: self, digest }
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Hash::Blake3 => "blake3",
            Hash::Sha2_256 => "sha2-256",
        })
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(name: &str) -> Result<Hash> {
        match name {
            "blake3" => Ok(Hash::Blake3),
            "sha2-256" => Ok(Hash::Sha2_256),
            _ => Err(Error::InvalidName { given: name.into(), expected: "blake3 or sha2-256" }),
        }
    }
}

/// A multihash: what the store keeps a block under, whatever its codec and CID version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub hash: Hash,
    pub digest: [u8; 32],
}

impl Key {
    pub fn of(cid: &Cid) -> Result<Key> {
        let (code, digest) = (cid.hash().code(), cid.hash().digest());
        match (Hash::from_code(code), digest.try_into()) {
            (Some(hash), Ok(digest)) => Ok(Key { hash, digest }),
            _ => Err(Error::UnsupportedHash { code, length: digest.len() }),
        }
    }

    pub fn cid(&self, codec: u64) -> Cid {
        // A multihash holds up to 64 bytes, so wrapping 32 cannot fail.
        let multihash = Multihash::wrap(self.hash.code().into(), &self.digest);
        Cid::new_v1(codec, multihash.unwrap_or_default())
    }

    /// The short form that indexes hold. Blocks may share one, so a match is only a candidate.
    pub fn fingerprint(&self) -> u64 {
        self.digest.first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
    }
}

/// The block that an identity CID carries in itself.
pub(crate) fn inline_block(cid: &Cid) -> Option<&[u8]> {
    (cid.hash().code() == IDENTITY).then(|| cid.hash().digest())
}
