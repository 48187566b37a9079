//! A row's Bloklinx identity: provenance, etag, delta and session.

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use crate::block::{Digest, digest};
use crate::runs::{number_at, number_bytes, record};

/// The hash that stands for a writer's `sid`, which may be a credential and is never stored.
pub(crate) fn session(sid: &[u8]) -> Digest {
    digest(&[b"cullet/sid/1", sid])
}

/// The session of a change whose writer named none. No two changes share an id and a delta, so
/// identical rows stay separate facts.
pub(crate) fn default_session(dataset: &Cid, id: u64, delta: u64) -> Digest {
    digest(&[b"cullet/change/1", dataset.hash().digest(), &id.to_be_bytes(), &delta.to_be_bytes()])
}

pub(crate) fn etag(session: &Digest, row_form: &[u8]) -> Digest {
    digest(&[b"cullet/etag/1", &session[..], row_form])
}

/// The Bloklinx fields of a row's latest record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mark {
    pub provenance: Digest,
    pub etag: Digest,
    pub delta: u64,
    pub session: Digest,
}

impl Mark {
    pub fn asserted(session: Digest, row_form: &[u8]) -> Self {
        let etag = etag(&session, row_form);
        Mark { provenance: etag, etag, delta: 0, session }
    }
}

/// What last changed a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// Nothing since it arrived. Its id says when that was.
    Arrival,
    /// The change fragment with this number.
    Fragment(u64),
    /// The snapshot at this height.
    Snapshot(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Identity {
    pub mark: Mark,
    pub event: Event,
}

pub(crate) const IDENTITY_BYTES: usize = 115;

impl Identity {
    pub fn to_record(self, id: u64) -> [u8; IDENTITY_BYTES] {
        let (kind, at) = match self.event {
            Event::Arrival => (0, 0),
            Event::Fragment(number) => (1, number),
            Event::Snapshot(height) => (2, height),
        };
        let Mark { provenance, etag, delta, session } = self.mark;
        let numbers = [id, delta, at].map(number_bytes);
        record(&[numbers.as_flattened(), &[kind], &provenance[..], &etag[..], &session[..]])
    }

    pub fn from_record(record: &[u8; IDENTITY_BYTES]) -> Self {
        let hash = |at: usize| Digest::new(record[at..].first_chunk().copied().unwrap_or_default());
        let event = match (record[18], number_at(&record[12..])) {
            (1, number) => Event::Fragment(number),
            (2, height) => Event::Snapshot(height),
            _ => Event::Arrival,
        };
        let delta = number_at(&record[6..]);
        Identity {
            mark: Mark { provenance: hash(19), etag: hash(51), delta, session: hash(83) },
            event,
        }
    }
}
