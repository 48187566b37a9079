//! How much indexing a write can be made to wait for, when it happens to compact.
//!
//! One appended row changes a section of several megabytes, and a few hundred scattered updates
//! change most sections. Readers can scan those instead, so a small write need not pay for them.

use std::time::Duration;

use super::parts::Parts;
use super::{Kind, Stored};
use crate::block::Time;
use crate::error::{Error, Result};
use crate::state::State;

/// Any write may have this many bytes of rows indexed, and a few times its own.
const FREE_BYTES: u64 = 256 << 10;
const PER_BYTE_WRITTEN: u64 = 4;
/// Beyond that, an index earns a byte for each microsecond since it was signed, up to this many.
/// So a stream of writes waits for at most a megabyte of rows to be indexed each second.
const MOST_EARNED_BYTES: u64 = 32 << 20;

/// Who waits while indexes are brought forward.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// Someone who asked for a new version, or a job.
    Unhurried,
    /// A write that made a compaction of this many bytes due.
    AfterWrite(u64),
}

impl Pace {
    /// Whether to bring `index` up to the version of `state` now. It is an error if no later write
    /// will either.
    pub(super) fn allows(self, state: &State, index: &Stored) -> Result<bool> {
        let kind = index.definition.kind;
        let written = match self {
            Pace::AfterWrite(written) if kind != Kind::Sorted => written,
            _ => return Ok(true),
        };
        let (parts, mut sections) =
            (Parts::load(state.io(), index)?, state.sections(kind.grain())?);
        sections.retain(|section| !parts.0.contains_key(&section.name));
        let missing: u64 = sections.iter().map(|section| section.bytes).sum();
        let owed = missing.saturating_sub(FREE_BYTES + written.saturating_mul(PER_BYTE_WRITTEN));
        if owed > MOST_EARNED_BYTES && kind != Kind::Statistics {
            return Err(Error::Refused(format!(
                "{} MB of rows are waiting, which is too many for this write; run `cullet compact`",
                missing / 1_000_000
            )));
        }
        let has_earned = index.fragment.created <= Time::now().minus(Duration::from_micros(owed));
        Ok(owed == 0 || (has_earned && owed <= MOST_EARNED_BYTES))
    }
}
