//! The DAG-CBOR blocks that describe a dataset. `docs/format.md` specifies each field.

mod authority;
mod derivation;
mod fragment;
mod meta;
mod signing;
mod time;
mod version;

use std::fmt;

use cullet_store::Cid;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use authority::{Authority, Point};
pub(crate) use derivation::{Derivation, Source};
pub(crate) use fragment::{Fragment, FragmentKind, FragmentTag, IndexFragment, IndexKind, Retry};
pub use meta::Meta;
pub use signing::Did;
pub(crate) use signing::{Signed, Signer, Verifier, signed};
pub use time::Time;
pub use version::VersionKind;
pub(crate) use version::{
    Alteration, Chunking, Structure, StructureTag, Tally, Version, VersionTag,
};

/// Declares the one value of a block's `type` field, so that decoding checks it.
macro_rules! tag {
    ($name:ident = $text:literal) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            #[default]
            #[serde(rename = $text)]
            V1,
        }
    };
}
pub(crate) use tag;

/// A 32-byte hash, encoded as a byte string.
pub(crate) type Digest = serde_bytes::ByteArray<32>;

/// BLAKE3 of `parts` end to end, the first of which names the hash's purpose.
pub(crate) fn digest(parts: &[&[u8]]) -> Digest {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    Digest::new(hasher.finalize().into())
}

/// A CID written as plain bytes. IPFS does not follow it, so what it names may be absent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mention(pub Cid);

impl fmt::Debug for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Serialize for Mention {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.to_bytes())
    }
}

impl<'de> Deserialize<'de> for Mention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        Cid::try_from(bytes.as_slice()).map(Mention).map_err(serde::de::Error::custom)
    }
}

pub(crate) fn mentioned(mention: Option<Mention>) -> Option<Cid> {
    mention.map(|mention| mention.0)
}
