//! What the log says of the store's files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::log::{Change, Position};
use crate::pack::Pack;
use crate::place::FileId;
use crate::{Error, Result};

/// A writer that is held up for more commits than this cannot learn whether its own counted.
const RECEIPTS: usize = 1024;

/// The files whose blocks belong to the store.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Files {
    pub packs: BTreeMap<FileId, Pack>,
    pub floor: u32,
    /// These two are used only on a bucket.
    condemned: BTreeSet<FileId>,
    receipts: VecDeque<(u32, u64)>,
}

impl Files {
    pub fn contains(&self, id: FileId) -> bool {
        id.as_segment().map_or_else(|| self.packs.contains_key(&id), |number| number >= self.floor)
    }

    /// The segments before `end` whose blocks still belong to the store.
    pub fn segments_below(&self, end: u32) -> impl Iterator<Item = FileId> + use<> {
        (self.floor.max(Position::FIRST.segment)..end).step_by(2).map(FileId::segment)
    }

    pub fn receipt(&self, segment: u32) -> Option<u64> {
        self.receipts.iter().rev().find(|(of, _)| *of == segment).map(|(_, receipt)| *receipt)
    }

    /// The changes that add `packs`, unless collection has taken them for leftovers.
    pub fn adding(&self, packs: &[Pack], changes: &mut Vec<u8>) -> Result<()> {
        if packs.iter().any(|pack| self.condemned.contains(&pack.id.family())) {
            return Err(Error::Condemned);
        }
        packs.iter().for_each(|pack| Change::AddPack(*pack).encode(changes));
        Ok(())
    }

    pub fn is_within(&self, later: &Files) -> bool {
        self.floor == later.floor && self.packs.keys().all(|id| later.contains(*id))
    }

    /// Returns whether the change takes files away.
    pub fn apply(&mut self, change: &Change) -> bool {
        match change {
            Change::AddPack(pack) => drop(self.packs.insert(pack.id, *pack)),
            Change::DropPack(id) => drop(self.packs.remove(id)),
            Change::Floor(segment) => self.floor = self.floor.max(*segment),
            Change::Condemn(family) => drop(self.condemned.insert(*family)),
            Change::Receipt(segment, receipt) => {
                self.receipts.push_back((*segment, *receipt));
                self.receipts.drain(..self.receipts.len().saturating_sub(RECEIPTS));
            }
            Change::Root(..) | Change::EndSegment => {}
        }
        matches!(change, Change::DropPack(_) | Change::Floor(_))
    }

    /// The changes that lead here from an empty store.
    pub fn as_changes(&self) -> impl Iterator<Item = Change> {
        [Change::Floor(self.floor)]
            .into_iter()
            .chain(self.packs.values().copied().map(Change::AddPack))
            .chain(self.condemned.iter().copied().map(Change::Condemn))
            .chain(
                self.receipts.iter().map(|&(segment, receipt)| Change::Receipt(segment, receipt)),
            )
    }
}
