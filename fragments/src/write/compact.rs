//! Folds pending fragments into a new version, while writers carry on.

use super::draft::Cause;
use super::{Effort, Note, Outcome};
use crate::block::VersionKind;
use crate::error::Result;
use crate::head::Entry;
use crate::io::Out;
use crate::report::Written;
use crate::repository::Repository;

fn report(Outcome { entry, committed, .. }: Outcome<bool>, notices: Vec<String>) -> Written {
    Written { status: (&entry.view).into(), changes: None, committed, notices }
}

impl Repository {
    /// Folds every fragment that is pending now into a new version. With none, it makes none.
    /// Either way, it brings forward the named indexes that are behind.
    pub fn compact(&self, name: &str) -> Result<Written> {
        let number = self.entry(name)?.view.tally().number;
        let outcome = self.compact_while(name, |entry| entry.view.table.tally.number < number)?;
        let notices = self.bring_indexes_forward(name, &outcome.entry);
        Ok(report(outcome, notices))
    }

    /// Compacts if the dataset's [`Policy`](crate::Policy) says that it is time.
    pub fn compact_if_due(&self, name: &str) -> Result<Written> {
        let outcome = self.compact_while(name, Entry::is_due)?;
        let notices = outcome.committed.then(|| self.bring_indexes_forward(name, &outcome.entry));
        Ok(report(outcome, notices.unwrap_or_default()))
    }

    /// For a writer: when several threads find a dataset due, one compacts and the rest go on.
    pub(super) fn compact_unless_under_way(&self, name: &str) -> Result<Option<Outcome<bool>>> {
        if !self.shared.compacting.lock().insert(name.to_owned()) {
            return Ok(None);
        }
        let outcome = self.compact_while(name, Entry::is_due);
        self.shared.compacting.lock().remove(name);
        outcome.map(Some)
    }

    fn compact_while(
        &self,
        name: &str,
        is_needed: impl Fn(&Entry) -> bool,
    ) -> Result<Outcome<bool>> {
        loop {
            let entry = self.entry(name)?;
            if entry.view.tip.is_none() || !is_needed(&entry) {
                return Ok(Outcome::unchanged(false, entry));
            }
            let stage = self.store().stage();
            let table = entry.view.fold(Out::new(
                &stage,
                &self.shared.decoded,
                entry.view.table.shape.hash,
            ))?;
            let outcome = self.update(name, &stage, Effort::Light, |draft| {
                // Fragments that arrived meanwhile stay pending. Another version, or a content index
                // that this fold lacks, means starting again.
                let (read, now) = (&entry.view, &draft.view);
                let still_holds = now.base.cid == read.base.cid
                    && now.table.keys.is_some() == read.table.keys.is_some()
                    && now
                        .pending_links(draft.io())
                        .any(|link| link.is_ok_and(|link| link.cid == read.head()));
                if still_holds {
                    draft.add_version(
                        &table,
                        Cause::new(VersionKind::Compaction, &Note::default()),
                    )?;
                }
                Ok(still_holds)
            })?;
            if outcome.value {
                return Ok(outcome);
            }
        }
    }
}
