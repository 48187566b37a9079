//! Everything that a state and its past consist of. History is named by bytes, not links, so a
//! plain IPLD walk would not find it.

use cullet_store::Cid;

use super::Step;
use crate::block::mentioned;
use crate::error::Result;
use crate::io::Io;
use crate::table::View;

/// Calls `visit` with the root of every DAG that `view` needs, and its history back to the version
/// at `floor`, newest first. It stops at a version or fragment for which `is_new` is false.
pub(crate) fn dag_roots(
    io: Io<'_>,
    view: &View,
    floor: u64,
    mut is_new: impl FnMut(&Cid) -> bool,
    mut visit: impl FnMut(&Cid) -> Result<()>,
) -> Result<()> {
    visit(&view.authority)?;
    let mut links: Box<dyn Iterator<Item = _>> = Box::new(view.pending_links(io));
    let mut step = Step::of(view);
    loop {
        for link in links {
            let cid = link?.cid;
            if !is_new(&cid) {
                break;
            }
            visit(&cid)?;
        }
        if !is_new(&step.cid) {
            return Ok(());
        }
        let roots = [Some(step.cid), Some(step.version.offsets.0), mentioned(step.version.keys)];
        roots.iter().flatten().try_for_each(&mut visit)?;
        let Some(parent) = step.parent(io, floor)? else { return Ok(()) };
        links = Box::new(step.folded(io, &parent));
        step = parent;
    }
}
