//! How large a dataset was at moments spread over its history.

use super::at_height;
use crate::block::Time;
use crate::error::Result;
use crate::state::State;
use crate::table::View;

/// The size of one state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// When it came about, by its author's clock.
    pub at: Time,
    /// Its live rows.
    pub rows: u64,
    /// Its body's bytes, with those of its pending changes.
    pub bytes: u64,
}

impl From<&View> for Size {
    fn from(view: &View) -> Self {
        Size { at: view.time(), rows: view.tally().rows, bytes: view.size_hint() }
    }
}

impl State {
    /// The sizes of up to `count` evenly spaced versions, from the oldest that is held to this
    /// state's, and of its last `count` pending fragments. The oldest comes first.
    pub fn growth(&self, count: u64) -> Result<Vec<Size>> {
        let (io, view) = (self.io(), &self.view);
        let mut sizes = Vec::new();
        for link in view.pending_links(io).take(count as usize) {
            sizes.push(Size::from(&view.at(io, &view.base.cid, Some(link?.cid))?));
        }
        let span = view.height().saturating_sub(view.floor.max(1));
        let steps = span.min(count.saturating_sub(1));
        for step in 0..=steps {
            let height = view.height() - span.saturating_mul(step) / steps.max(1);
            sizes.extend(at_height(io, view, height)?.as_ref().map(Size::from));
        }
        sizes.reverse();
        Ok(sizes)
    }
}
