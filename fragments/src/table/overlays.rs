//! Keeps overlays of pending fragments between reads and writes.

use std::collections::VecDeque;
use std::sync::Arc;

use cullet_store::Cid;
use parking_lot::Mutex;

use super::{Pending, Table};

/// The latest overlay of a few datasets, so that each new fragment costs only its own rows.
#[derive(Default)]
pub(crate) struct PendingCache(Mutex<VecDeque<Held>>);

struct Held {
    dataset: Cid,
    /// The version, and whether the overlay has index entries.
    over: (Cid, bool),
    pending: Arc<Pending>,
}

impl PendingCache {
    const DATASETS: usize = 16;

    /// An overlay on `version` that reaches no further than fragment `number`.
    pub(super) fn take(&self, version: &Cid, table: &Table, number: u64) -> Option<Arc<Pending>> {
        let mut held = self.0.lock();
        let over = (*version, table.keys.is_some());
        let at = held
            .iter()
            .position(|held| held.over == over && held.pending.tally.number <= number)?;
        if held[at].pending.tally.number == number {
            return Some(held[at].pending.clone());
        }
        held.remove(at).map(|held| held.pending)
    }

    pub(super) fn put(&self, version: &Cid, table: &Table, pending: &Arc<Pending>) {
        let mut held = self.0.lock();
        let is_rival = |held: &Held| held.dataset == table.dataset;
        if held
            .iter()
            .any(|held| is_rival(held) && held.pending.tally.number > pending.tally.number)
        {
            return;
        }
        held.retain(|held| !is_rival(held));
        held.truncate(Self::DATASETS - 1);
        let over = (*version, table.keys.is_some());
        held.push_front(Held { dataset: table.dataset, over, pending: pending.clone() });
    }
}
