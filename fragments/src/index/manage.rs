//! Adds, lists and drops named indexes. None of this changes a version or a state's CID.

use cullet_store::Cid;
use serde::Serialize;

use super::definition::STATISTICS;
use super::{Definition, Kind, Stored, amount};
use crate::block::Did;
use crate::error::{Error, Result};
use crate::limits::MAX_INDEXES;
use crate::report::as_text;
use crate::repository::Repository;
use crate::state::State;

/// How an index stands to a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    /// It is of the state's version.
    Current,
    /// It is of another version, and serves where the two have the same rows.
    Partial,
    /// Its author is no longer a writer, so it is not used until it has been built again.
    Untrusted,
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What `index list` says of an index.
#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    /// Its name within the dataset.
    pub name: String,
    /// What it holds.
    #[serde(flatten)]
    pub definition: Definition,
    /// How it stands to the state.
    pub condition: Condition,
    /// Its size before the store compresses it.
    pub bytes: u64,
    /// Its signed fragment.
    #[serde(serialize_with = "as_text")]
    pub fragment: Cid,
    /// The version that it is of.
    #[serde(serialize_with = "as_text")]
    pub version: Cid,
    /// Who signed it.
    pub author: Did,
}

impl State {
    /// Its dataset's named indexes, by name.
    pub fn list_indexes(&self) -> Result<Vec<Listed>> {
        let listed = |cid| self.listed(Stored::load(self.io(), cid)?);
        self.explain(self.named.values().map(listed).collect())
    }

    fn listed(&self, index: Stored) -> Result<Listed> {
        let mut bytes = 0u64;
        for root in &index.root.trees {
            bytes = bytes.saturating_add(amount::open(self.io(), root)?.own.summary.1);
        }
        let condition = match self.trusts(&index)? {
            false => Condition::Untrusted,
            true if index.version() == self.view.base.cid => Condition::Current,
            true => Condition::Partial,
        };
        Ok(Listed {
            name: index.root.name.clone(),
            condition,
            bytes,
            fragment: index.cid,
            version: index.version(),
            author: index.fragment.author.clone(),
            definition: index.definition,
        })
    }

    /// Refuses a new index that clashes with those there are. Gives the same one, if it is there.
    fn make_room(&self, name: &str, definition: &Definition) -> Result<Option<Stored>> {
        let old = self.named.get(name).map(|cid| Stored::load(self.io(), cid)).transpose()?;
        let added = self.named.keys().filter(|name| *name != STATISTICS);
        match &old {
            Some(old) if old.definition != *definition => Err(Error::Conflict(format!(
                "there is another index named {name:?}; drop it, or choose a name with --name"
            ))),
            None if definition.kind != Kind::Statistics && added.count() >= MAX_INDEXES => Err(
                Error::Refused(format!("a dataset may have {MAX_INDEXES} indexes; drop one first")),
            ),
            _ => Ok(old),
        }
    }
}

impl Repository {
    /// Builds an index of the latest version of `dataset`, while writers carry on. Adding one that
    /// is there only brings it up to date. A store that is no writer may index its copy too.
    pub fn add_index(
        &self,
        dataset: &str,
        name: Option<&str>,
        definition: Definition,
    ) -> Result<Listed> {
        let name = definition.name(name)?;
        let mut is_built = false;
        loop {
            let state = self.head_state(dataset)?;
            let old = state.make_room(&name, &definition)?;
            if is_built && let Some(old) = old {
                return state.listed(old);
            }
            let prepared = state.prepare(&definition)?;
            if let Some(old) = &old
                && state.is_current(old)?
                && old.root.settings == prepared.1
            {
                return state.listed(old.clone());
            }
            is_built = state.build_index(&name, &definition, prepared, old.as_ref())?;
            // A version that was made meanwhile did not know of this index.
            let now = self.entry(dataset)?;
            if is_built && now.head.version != state.view.base.cid {
                self.bring_indexes_forward(dataset, &now);
            }
        }
    }

    /// Drops a named index, damaged or not. Its blocks go at the next `gc`.
    pub fn drop_index(&self, dataset: &str, name: &str) -> Result<()> {
        loop {
            let state = self.head_state(dataset)?;
            if !state.named.contains_key(name) {
                return Err(Error::NotFound(format!(
                    "{dataset:?} has no index {name:?}; `cullet index list {dataset}` shows those it has"
                )));
            }
            if state.replace_index(&self.store().stage(), name, None)? {
                return Ok(());
            }
        }
    }
}
