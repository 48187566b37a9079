//! What a change fragment carries: new rows, or edits of rows.

use bytes::Bytes;
use cullet_store::Cid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::KeyIndex;
use crate::block::{Digest, Fragment};
use crate::body::{self, Body, Piece};
use crate::error::{Error, Result, require};
use crate::io::{Io, decode};
use crate::limits::MAX_CHANGE_BYTES;
use crate::lineage::Mark;
use crate::rows::{Layout, RowFormat};

/// One row's part of a change fragment. An update is a `PutRedact` and its `PutAssert`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(crate) enum Edit {
    /// The mark is left out where the row's id gives it.
    Assert {
        row: Bytes,
        mark: Option<Mark>,
    },
    Put {
        id: u64,
        was: Digest,
        row: Bytes,
        mark: Mark,
    },
    Redact {
        id: u64,
        mark: Mark,
    },
}

/// What a fragment carries.
#[derive(Clone)]
pub(crate) enum Payload {
    Inline(Bytes),
    Stored { body: Body, keys: Option<KeyIndex> },
}

impl Payload {
    pub fn of(io: Io<'_>, cid: &Cid, fragment: &Fragment) -> Result<Self> {
        match (&fragment.data, fragment.body, fragment.offsets, fragment.keys) {
            (Some(data), None, None, None) => Ok(Payload::Inline(data.clone())),
            (None, Some(file), Some(offsets), keys) => Ok(Payload::Stored {
                body: body::open(io, &file, &offsets)?,
                keys: keys.map(|root| KeyIndex::load(io, &root)).transpose()?,
            }),
            _ => Err(Error::invalid(cid, "it must carry either data or a body")),
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Payload::Inline(bytes) => bytes.len() as u64,
            Payload::Stored { body, .. } => body.own.summary.bytes,
        }
    }

    pub fn whole(&self) -> Piece {
        match self {
            Payload::Inline(bytes) => Piece::Loose(bytes.clone()),
            Payload::Stored { body, .. } => Piece::Stored(body.clone(), 0..body.count()),
        }
    }

    /// The edits of the change fragment `cid`.
    pub fn edits(&self, io: Io<'_>, cid: &Cid) -> Result<Vec<Edit>> {
        require(self.bytes() <= MAX_CHANGE_BYTES, cid, "it carries more edits than one write may")?;
        let whole = Mutex::new(Vec::new());
        let opaque = Layout { format: RowFormat::Bytes, columns: Vec::new() };
        body::scan(io, &opaque, &[self.whole()], |chunk, turn| {
            turn.in_order(&whole, |whole| {
                whole.extend_from_slice(chunk.bytes);
                Ok(())
            })
        })?;
        decode(cid, &whole.into_inner())
    }
}
