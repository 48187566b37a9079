//! Gives up old history. The authority chain says where it now starts, so that verification can
//! tell pruning from loss.

use std::time::Duration;

use serde::Serialize;

use super::{Draft, Effort};
use crate::archive::published_since;
use crate::block::Time;
use crate::error::Result;
use crate::history::latest;
use crate::repository::Repository;

/// How much history to keep. The newest version and every tagged state are always kept.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    /// This many of the newest versions, with the fragments after the oldest of them.
    Versions(u64),
    /// Every state that the dataset has had within this time.
    Period(Duration),
    /// Every state that it has had from this time on.
    Since(Time),
}

/// The outcome of pruning.
#[derive(Clone, Debug, Serialize)]
pub struct Pruned {
    /// The height of the oldest version of the history that is left.
    pub history_starts_at: u64,
    /// How many versions this took out of the history.
    pub versions_pruned: u64,
}

impl Repository {
    /// Gives up the history before what is to be kept. Its blocks go at the next `gc`.
    pub fn prune(&self, name: &str, keep: Keep, dry_run: bool) -> Result<Pruned> {
        if !dry_run {
            // An index that is behind holds on to old rows, and may need its version to catch up.
            self.bring_indexes_forward(name, &self.entry(name)?);
            self.head_state(name)?.shed_stale_keys()?;
        }
        let change = |draft: &mut Draft<'_>| {
            if let Some(group) = draft.head().group.as_ref().filter(|it| it.needs_history) {
                return Err(group.refusal("which needs its whole history to replay it"));
            }
            let in_force_at = |time| {
                let step = latest(draft.io(), &draft.view, |version| Ok(version.created <= time));
                step.map(|step| step.map_or(0, |step| step.version.height))
            };
            let wanted = match keep {
                Keep::Versions(count) => (draft.view.height() + 1).saturating_sub(count.max(1)),
                Keep::Period(period) => in_force_at(Time::now().minus(period))?,
                Keep::Since(time) => in_force_at(time)?,
            };
            let floor = wanted.max(draft.view.floor);
            let versions_pruned = floor - draft.view.floor;
            if versions_pruned > 0 {
                draft.change_authority(|authority| authority.floor = floor)?;
                let published = published_since(draft.out, draft.head().published, floor)?;
                draft.change_head(|head| head.published = published)?;
            }
            Ok(Pruned { history_starts_at: floor, versions_pruned })
        };
        Ok(self.update(name, &self.store().stage(), Effort::heavy_unless(dry_run), change)?.value)
    }
}
