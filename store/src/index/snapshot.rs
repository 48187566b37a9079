//! Writes the tail of a view as a checkpoint, merged with the smaller ones before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::run::Run;
use super::view::{NewPack, merged_roots};
use super::{Files, Span};
use crate::Result;
use crate::directory::{Directory, random};
use crate::log::Position;
use crate::merge::{Stream, merge};
use crate::place::{Located, Place};

/// A checkpoint is merged with the newer ones unless it is this many times their size.
const TIER_RATIO: u64 = 4;

/// A copy of a view's tail, so that it can be written out while commits go on.
pub(crate) struct Snapshot {
    pub(super) directory: Arc<Directory>,
    pub end: Position,
    pub(super) weight: usize,
    pub files: Files,
    pub(super) runs: Vec<Arc<Run>>,
    pub(super) blocks: Vec<Located>,
    pub(super) packs: Vec<Arc<NewPack>>,
    pub(super) roots: BTreeMap<String, Option<Bytes>>,
    /// Whether `blocks` and `packs` stand for all places, and not only those after the runs.
    pub(super) is_reindexed: bool,
}

impl Snapshot {
    /// Writes one run and removes those that it replaces. The caller holds the index lock.
    pub(super) fn write(&self, whole: bool) -> Result<Vec<Arc<Run>>> {
        let listed = super::spans(&self.directory)?;
        let runs = self.write_run(whole, &listed)?;
        if runs.last().is_some_and(|new| self.runs.iter().all(|old| !Arc::ptr_eq(old, new))) {
            for old in listed.iter().filter(|old| runs.iter().all(|run| run.span != **old)) {
                self.directory.remove(&old.path(&self.directory))?;
            }
        }
        Ok(runs)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.runs.iter().map(|run| run.span).collect()
    }

    /// Takes places from the packs themselves and from `in_log`, and none from the old runs.
    pub fn reindexed(self, in_log: Vec<Located>) -> Snapshot {
        let packs = self.files.packs.keys().copied().map(NewPack::new).collect();
        Snapshot { blocks: in_log, packs, is_reindexed: true, ..self }
    }

    /// Writes one run, and returns it after those that stay. Only `listed` ones can.
    pub fn write_run(&self, whole: bool, listed: &[Span]) -> Result<Vec<Arc<Run>>> {
        let directory = &self.directory;
        let mut blocks = self.blocks.clone();
        blocks.sort_unstable_by_key(|(fingerprint, _)| *fingerprint);
        let mut sorted = vec![blocks.as_slice()];
        for pack in &self.packs {
            sorted.push(pack.sorted(directory)?);
        }
        let mut weight =
            Run::weigh(sorted.iter().map(|part| part.len() as u64).sum(), self.roots.len() as u64);
        // A run whose file is gone must be written again, or nobody else could use the newer ones.
        let mut kept =
            self.runs.iter().take_while(|run| !whole && listed.contains(&run.span)).count();
        weight += self.runs[kept..].iter().map(|run| run.weight).sum::<u64>();
        while kept > 0 && self.runs[kept - 1].weight <= weight * TIER_RATIO {
            kept -= 1;
            weight += self.runs[kept].weight;
        }
        let (kept, merged) = self.runs.split_at(kept);
        if kept.last().is_some_and(|run| run.span.to == self.end) {
            return Ok(kept.to_vec());
        }

        let mut sources: Vec<Stream<'_, u64, Place>> = Vec::new();
        sources.extend(sorted.iter().map(|part| Box::new(part.iter().copied().map(Ok)) as _));
        for run in merged.iter().filter(|_| !self.is_reindexed) {
            sources.push(Box::new(run.blocks()?));
        }
        let blocks = merge(sources, false)
            .filter(|e| !matches!(e, Ok((_, p)) if !self.files.contains(p.file)));
        let roots = merged_roots(merged, &self.roots, "")?
            .filter(|root| !(kept.is_empty() && matches!(root, Ok((_, None)))));
        let from = kept.last().map(|run| run.span.to).unwrap_or_default();
        let writer = if directory.remote.is_some() { random()? | 1 } else { 0 };
        let span = Span { from, to: self.end, writer };
        Run::write(directory, span, &self.files, blocks, roots)?;

        let mut runs = kept.to_vec();
        runs.push(Run::open(directory, span)?);
        Ok(runs)
    }
}
