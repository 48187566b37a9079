//! A named index as it is stored, and as a state uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use super::definition::STATISTICS;
use super::indexer::Job;
use super::parts::Parts;
use super::section::basis;
use super::{Definition, Indexer, Kind, Part, PartFile, Section};
use crate::block::{Authority, Digest, IndexFragment, IndexKind, Verifier, Version, tag};
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::state::State;
use crate::table::{Base, Table, View};

/// A dataset's named index fragments, by name.
pub(crate) type NamedIndexes = BTreeMap<String, Cid>;

tag!(RootTag = "cullet/named-index/1");

/// The block that a named index's fragment links.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IndexRoot {
    #[serde(rename = "type")]
    tag: RootTag,
    pub name: String,
    columns: Vec<String>,
    #[serde(rename = "where", default, skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
    pub settings: Bytes,
    /// Of the rows that it was built from.
    basis: Digest,
    /// The one list of parts or, oldest first, the sorted runs.
    pub trees: Vec<Cid>,
}

impl Job<'_> {
    /// Stores the root of the index that this job has built.
    pub(super) fn save(self, out: Out<'_>, name: &str, trees: Vec<Cid>) -> Result<Cid> {
        out.save(&IndexRoot {
            tag: RootTag::V1,
            name: name.to_owned(),
            columns: self.definition.columns.clone(),
            filter: self.definition.filter.clone(),
            settings: Bytes::copy_from_slice(self.settings),
            basis: basis(&self.table.shape)?,
            trees,
        })
    }
}

/// A named index's fragment and root. Loading it checks no signature.
#[derive(Clone)]
pub(crate) struct Stored {
    pub cid: Cid,
    pub fragment: Arc<IndexFragment>,
    pub root: Arc<IndexRoot>,
    pub definition: Definition,
}

impl Stored {
    pub fn load(io: Io<'_>, cid: &Cid) -> Result<Self> {
        let fragment = io.load::<IndexFragment>(cid)?;
        let IndexKind::Named(kind) = fragment.kind else {
            return Err(Error::invalid(cid, "this kind of index has no name"));
        };
        let root = io.load::<IndexRoot>(&fragment.root)?;
        let definition =
            Definition { kind, columns: root.columns.clone(), filter: root.filter.clone() };
        Ok(Stored { cid: *cid, fragment, root, definition })
    }

    /// The version that it was last brought up to.
    pub fn version(&self) -> Cid {
        self.fragment.dataset.0
    }

    /// That version, unless the history of `view` has given it up.
    pub fn base(&self, io: Io<'_>, view: &View) -> Result<Option<Arc<Base>>> {
        if self.version() == view.base.cid {
            return Ok(Some(view.base.clone()));
        }
        match io.load::<Version>(&self.version()) {
            Ok(version) if version.height >= view.floor => {
                Base::open(io, &self.version()).map(Some)
            }
            Ok(_) | Err(Error::Store(cullet_store::Error::Missing { .. })) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether it was built from rows with the format, columns and schema of `table`.
    pub fn fits(&self, table: &Table) -> Result<bool> {
        Ok(self.root.basis == basis(&table.shape)?)
    }

    pub fn is_by_a_writer(&self, io: Io<'_>, view: &View) -> Result<bool> {
        Ok(io.load::<Authority>(&view.authority)?.may_write(&self.fragment.author))
    }

    pub(super) fn job<'a>(
        &'a self,
        io: Io<'a>,
        table: &'a Table,
        indexer: &'a dyn Indexer,
    ) -> Job<'a> {
        Job { io, table, indexer, definition: &self.definition, settings: &self.root.settings }
    }
}

struct Opened {
    state: State,
    stored: Stored,
    parts: OnceLock<Arc<Parts>>,
}

/// A named index that a state may use.
#[derive(Clone)]
pub struct Index(Arc<Opened>);

impl Index {
    /// Its name within the dataset.
    pub fn name(&self) -> &str {
        &self.0.stored.root.name
    }

    /// What it holds.
    pub fn definition(&self) -> &Definition {
        &self.0.stored.definition
    }

    /// The [`Indexer::settings`] that it was built with. The state may need others by now.
    pub fn settings(&self) -> &[u8] {
        &self.0.stored.root.settings
    }

    /// The part for `section`. Without one, the section's rows must be read.
    pub fn part(&self, section: &Section) -> Result<Option<Part>> {
        self.part_with(section, |_| true)
    }

    /// As [`part`](Self::part), with only some of its files. A wide table's part has hundreds.
    pub fn part_with(
        &self,
        section: &Section,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Part>> {
        let open = || {
            let file = |root, place| Ok(PartFile::stored(self, root, place));
            let stored = self.parts()?.0.get(&section.name);
            stored
                .map(|part| {
                    part.open(self.state().io(), &self.stored().cid, section, is_wanted, file)
                })
                .transpose()
        };
        if self.definition().kind == Kind::Sorted {
            return Ok(None);
        }
        match self.state().explain(open()) {
            Err(Error::Conflict(_)) => Ok(None),
            part => part,
        }
    }

    pub(super) fn parts(&self) -> Result<&Parts> {
        if let Some(parts) = self.0.parts.get() {
            return Ok(parts);
        }
        let parts = Parts::load(self.state().io(), self.stored())?;
        Ok(self.0.parts.get_or_init(|| parts))
    }

    pub(super) fn state(&self) -> &State {
        &self.0.state
    }

    pub(super) fn stored(&self) -> &Stored {
        &self.0.stored
    }
}

impl State {
    /// The named indexes that a present writer signed or this store made, by name. A past state
    /// has those of its dataset's head, which serve it wherever it has the same rows.
    pub fn indexes(&self) -> Result<Vec<Index>> {
        self.named.keys().filter_map(|name| self.index(name).transpose()).collect()
    }

    /// One of [`indexes`](Self::indexes).
    pub fn index(&self, name: &str) -> Result<Option<Index>> {
        let Some(cid) = self.named.get(name) else { return Ok(None) };
        let stored = match Stored::load(self.io(), cid) {
            Err(error) if self.with_newer_indexes(&error).is_some() => return Ok(None),
            stored => stored?,
        };
        let trusts = self.trusts(&stored)?;
        Ok(trusts.then(|| {
            Index(Arc::new(Opened { state: self.clone(), stored, parts: OnceLock::new() }))
        }))
    }

    pub(super) fn trusts(&self, index: &Stored) -> Result<bool> {
        Verifier::default().check(&index.cid, &*index.fragment)?;
        Ok(index.is_by_a_writer(self.io(), &self.view)?
            || self.repository.holds_key_of(&index.fragment.author))
    }

    /// Tells a block of an index that was rightly collected from one that is lost.
    pub(crate) fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match self.with_newer_indexes(&error) {
            Some(_) => Error::Conflict(
                "an index was replaced and collected while it was being read; try again".to_owned(),
            ),
            None => error,
        })
    }

    /// This state with the index fragments that its dataset keeps now, if `error` may only mean
    /// that `gc` took those that it had.
    pub(crate) fn with_newer_indexes(&self, error: &Error) -> Option<State> {
        let Error::Store(cullet_store::Error::Missing { .. }) = error else { return None };
        let now = self.repository.head_state(self.name.as_ref()?).ok()?;
        let indexes = if now.view.base.cid == self.view.base.cid { now.indexes } else { vec![] };
        let have_changed = now.named != self.named || indexes != self.indexes;
        (have_changed && now.view.table.dataset == self.view.table.dataset).then(|| State {
            indexes,
            named: now.named,
            ..self.clone()
        })
    }

    /// The named indexes that belong in an archive of this state, and a notice for each that would
    /// but for being out of date. Statistics stay behind, or a query would change the archive's CID.
    pub(crate) fn indexes_to_export(&self) -> Result<(NamedIndexes, Vec<String>)> {
        let (mut exported, mut notices) = (NamedIndexes::new(), Vec::new());
        for (name, cid) in self.named.iter().filter(|(name, _)| *name != STATISTICS) {
            let stored = self.explain(Stored::load(self.io(), cid))?;
            if !stored.is_by_a_writer(self.io(), &self.view)? {
                notices.push(format!("the index {name:?} is left out, as no writer signed it"));
            } else if stored.version() == self.view.base.cid && stored.has_stale_keys() {
                notices.push(format!(
                    "the index {name:?} is left out, as this store could not clear it of former rows' keys"
                ));
            } else if stored.version() == self.view.base.cid {
                exported.insert(name.to_owned(), stored.cid);
            } else if self.is_of_latest_version() {
                notices.push(format!(
                    "the index {name:?} is left out, as it is behind; `cullet compact` brings it forward"
                ));
            }
        }
        Ok((exported, notices))
    }

    pub(super) fn is_of_latest_version(&self) -> bool {
        let latest = self.name.as_ref().and_then(|name| self.repository.entry(name).ok());
        latest.is_some_and(|entry| entry.head.version == self.view.base.cid)
    }
}
