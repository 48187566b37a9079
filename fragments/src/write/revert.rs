//! Brings an earlier state back, as a new version. It shares all its blocks with that state.

use super::draft::Cause;
use super::{Effort, WriteOptions};
use crate::block::{Mention, Tally, VersionKind};
use crate::error::{Error, Result};
use crate::history::{Reference, at_cid, select};
use crate::io::Out;
use crate::lineage::{OrderWriter, Span};
use crate::report::Written;
use crate::repository::Repository;
use crate::rows::ReadNotes;
use crate::table::Table;
use crate::tree::Splice;

/// The table at `height` that follows `present` and has the content of `earlier`.
pub(crate) fn restore(out: Out<'_>, present: &Table, earlier: Table, height: u64) -> Result<Table> {
    // Ids that were given since are never given again, so their slots become a gap.
    let mut order = OrderWriter::new(out);
    order.copy(&earlier.lineage.order(out.io)?, 0..earlier.tally.ids)?;
    order.push(Span(None, present.tally.ids.saturating_sub(earlier.tally.ids)))?;
    let tally = Tally { rows: earlier.tally.rows, ..present.tally };
    let mut table = Table { tally, compacts: present.compacts, ..earlier };
    table.lineage.order = order.finish()?;
    table.lineage.inherit_retries(&present.lineage);
    table.lineage.reverted = Some(height);
    Ok(table)
}

impl Repository {
    /// Makes the rows, schema and description of `reference`, such as `air@3`, its dataset's
    /// newest version. Rows get back the identities that they had then.
    pub fn revert(&self, reference: &str, options: &WriteOptions) -> Result<Written> {
        let (name, selector) = match reference.parse()? {
            Reference::Named(name, Some(selector)) => (name, selector),
            Reference::Bare(cid) => {
                let holds_it = |name: &String| self.state(&format!("{name}@{cid}")).is_ok();
                let names: Vec<_> = self.names()?.into_iter().filter(holds_it).collect();
                match <[String; 1]>::try_from(names) {
                    Ok([name]) => (name, crate::history::Selector::Cid(cid)),
                    Err(names) if names.is_empty() => {
                        return Err(Error::NotFound(format!(
                            "{cid} is in the history of no dataset here"
                        )));
                    }
                    Err(names) => {
                        return Err(Error::Refused(format!(
                            "each of {names:?} has that state; say which to revert, as in NAME@{cid}"
                        )));
                    }
                }
            }
            Reference::Named(name, None) => {
                return Err(Error::Refused(format!(
                    "say which state to bring back, as in {name}@3; `log` lists them"
                )));
            }
        };
        let notes = ReadNotes::default();
        let outcome = self.update(&name, &self.store().stage(), Effort::Heavy, |draft| {
            draft.expect(options.expect)?;
            let target = select(draft.io(), &name, draft.head(), &draft.view, &selector)?;
            // Opened as verification will open it: by its CID, and with no index of this store's own.
            let target = at_cid(draft.io(), &draft.view, &target.head())?.unwrap_or(target);
            let (earlier, present) = (target.fold(draft.out)?, draft.view.fold(draft.out)?);
            if (&earlier.body.own, &earlier.shape, earlier.meta, earlier.derivation)
                != (&present.body.own, &present.shape, present.meta, present.derivation)
            {
                let table = restore(draft.out, &present, earlier, draft.view.height() + 1)?;
                let cause = Cause::new(VersionKind::Revert, &options.note(&notes)?);
                draft.add_version(
                    &table,
                    Cause { restores: Some(Mention(target.head())), ..cause },
                )?;
            }
            Ok(None)
        })?;
        Ok(self.conclude(&name, outcome, &notes))
    }
}
