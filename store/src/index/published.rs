//! The index of a store on a bucket: the checkpoints that the floor names, and the commits after them.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::run::Run;
use super::view::NewPack;
use super::{Index, Span, View, shortened};
use crate::Result;
use crate::directory::Directory;
use crate::log::{Frame, Position, Reader};
use crate::place::{FileId, Place, search};

const RECENT_PACKS: usize = 16;

#[derive(Default)]
pub(super) struct Published {
    /// The commits after the checkpoints. Whoever moves or replaces the view holds this.
    commits: Mutex<Vec<Frame>>,
    /// The packs in which blocks were last found, each with its table if that happened twice.
    recent: Mutex<VecDeque<(FileId, Option<Arc<NewPack>>)>>,
}

fn view_of(directory: &Arc<Directory>, runs: Vec<Arc<Run>>) -> View {
    let mut view = View::from_runs(directory, runs);
    view.end = view.end.max(Position::FIRST);
    view
}

impl Index {
    /// The index of a store with no commit.
    pub fn empty(directory: &Arc<Directory>) -> Index {
        Index::new(
            directory,
            Reader::new(directory, Position::FIRST),
            view_of(directory, Vec::new()),
        )
    }

    /// Applies a commit that is known to count, unless another thread was quicker.
    pub fn apply_commit(&self, frame: Frame) {
        let mut commits = self.published.commits.lock();
        if self.view().end == frame.start {
            drop(self.advance(&frame));
            commits.push(frame);
        }
    }

    /// Moves on to these checkpoints. With `reopen`, none that is open is used again.
    pub fn adopt(&self, spans: &[Span], reopen: bool) -> Result<()> {
        let open = if reopen { Vec::new() } else { self.view().runs.clone() };
        if open.iter().map(|run| &run.span).eq(spans) {
            return Ok(());
        }
        let run = |span: &Span| match open.iter().find(|run| run.span == *span) {
            Some(run) => Ok(run.clone()),
            None => Run::open(&self.directory, *span),
        };
        let mut view = view_of(&self.directory, spans.iter().map(run).collect::<Result<_>>()?);
        let mut commits = self.published.commits.lock();
        if view.checkpointed() < self.view().checkpointed() {
            return Ok(());
        }
        commits.retain(|frame| frame.start >= view.end);
        for frame in commits.iter() {
            if frame.start != view.end {
                return Err(shortened(&self.directory, view.end));
            }
            view.apply(frame);
        }
        self.replace_view(view);
        Ok(())
    }

    /// Whether a lookup in the checkpoints may cost requests.
    pub fn is_far(&self) -> bool {
        self.directory.remote.is_some()
            && self.view().runs.first().is_some_and(|run| run.is_far(&self.directory))
    }

    /// Blocks that are read together were mostly written together. So this looks in the tables of
    /// recent packs before it asks `far`, and a bulk read costs a few lookups for each pack.
    pub fn nearby_or(
        &self,
        fingerprint: u64,
        found: &mut Vec<Place>,
        far: impl FnOnce(&mut Vec<Place>) -> Result<()>,
    ) -> Result<()> {
        let tables: Vec<_> =
            self.published.recent.lock().iter().flat_map(|it| it.1.clone()).collect();
        found.clear();
        for table in tables.iter().filter(|table| self.view().files.contains(table.id)) {
            found.extend(search(table.sorted(&self.directory)?, fingerprint));
            if !found.is_empty() {
                return Ok(());
            }
        }
        far(found)?;
        if let Some(pack) = found.iter().map(|it| it.file).find(|id| id.as_segment().is_none()) {
            let mut recent = self.published.recent.lock();
            let known =
                recent.iter().position(|(id, _)| *id == pack).and_then(|at| recent.remove(at));
            let table = known.map(|(_, table)| table.unwrap_or_else(|| NewPack::new(pack)));
            recent.push_front((pack, table));
            recent.truncate(RECENT_PACKS);
        }
        Ok(())
    }
}
