//! Writes that leave the rows alone: description, tags, settings, names and removal.

use std::time::Duration;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use super::create::name_taken;
use super::draft::Cause;
use super::{Draft, Effort, WriteOptions};
use crate::block::{Mention, Meta, Time, VersionKind};
use crate::error::{Error, Result};
use crate::head::{Entry, Policy, Root, Tags, check_name, root_name};
use crate::history::{Reference, Selector, select};
use crate::io::{Io, encode};
use crate::report::{Status, Written, as_text};
use crate::repository::Repository;
use crate::rows::ReadNotes;
use crate::table::Table;

/// For how long a removal can be undone, unless the caller says otherwise.
pub const REMOVAL_GRACE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Roots of removed datasets: this, the name, a slash and the time of removal.
pub(crate) const REMOVED: &str = "removed/";

/// The value of such a root: the dataset's own, and when `gc` may free it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Removal(pub Root, pub Time);

impl Removal {
    pub fn decode(name: &str, value: &[u8]) -> Result<Self> {
        crate::head::decode_root(name, value)
    }
}

/// A dataset that was removed, and can still be brought back.
#[derive(Clone, Debug, Serialize)]
pub struct Removed {
    /// The name that it had.
    pub name: String,
    /// From then on, `gc` frees it.
    #[serde(serialize_with = "Time::as_text")]
    pub until: Time,
}

/// A name for one state of a dataset.
#[derive(Clone, Debug, Serialize)]
pub struct Tag {
    /// The name, as in `air@NAME`.
    pub name: String,
    /// The state.
    #[serde(serialize_with = "as_text")]
    pub head: Cid,
}

fn save_tags(draft: &mut Draft<'_>, tags: &Tags) -> Result<()> {
    let cid = (!tags.states.is_empty()).then(|| draft.out.save(tags)).transpose()?;
    draft.change_head(|head| head.tags = cid)
}

impl Repository {
    /// Changes the description, as a new version.
    pub fn describe(
        &self,
        name: &str,
        change: impl Fn(&mut Meta),
        options: &WriteOptions,
    ) -> Result<Written> {
        let notes = ReadNotes::default();
        let outcome = self.update(name, &self.store().stage(), Effort::Heavy, |draft| {
            draft.expect(options.expect)?;
            let mut meta = Meta::load(draft.io(), &draft.view.table.meta)?;
            change(&mut meta);
            let meta = meta.save(draft.out)?;
            if meta != draft.view.table.meta {
                let table = Table { meta, ..draft.view.fold(draft.out)? };
                draft.add_version(&table, Cause::new(VersionKind::Meta, &options.note(&notes)?))?;
            }
            Ok(None)
        })?;
        Ok(self.conclude(name, outcome, &notes))
    }

    /// When the dataset is compacted.
    pub fn policy(&self, name: &str) -> Result<Policy> {
        Ok(self.entry(name)?.head.policy)
    }

    /// Changes when the dataset is compacted. This is a setting of the store, not a version.
    pub fn set_policy(&self, name: &str, change: impl Fn(&mut Policy)) -> Result<Policy> {
        let outcome = self.update(name, &self.store().stage(), Effort::Light, |draft| {
            draft.change_head(|head| change(&mut head.policy))
        })?;
        Ok(outcome.entry.head.policy)
    }

    /// Names the state `reference`. A tagged state is spared by [`prune`](Self::prune). A tag that
    /// names another state is moved only with `replace`.
    pub fn tag(&self, reference: &str, tag: &str, replace: bool) -> Result<Status> {
        check_name("tag", tag)?;
        if !matches!(tag.parse()?, Selector::Tag(_)) {
            return Err(Error::Refused(format!(
                "{tag:?} cannot be the name of a tag: it would be read as a number or a date"
            )));
        }
        let Reference::Named(name, selector) = reference.parse()? else {
            return Err(Error::Refused(format!("say whose state it is, as in NAME@{reference}")));
        };
        let outcome = self.update(&name, &self.store().stage(), Effort::Light, |draft| {
            let view = match &selector {
                Some(selector) => select(draft.io(), &name, draft.head(), &draft.view, selector)?,
                None => draft.view.clone(),
            };
            let mut tags = draft.head().tags(draft.io())?;
            let state = (Mention(view.base.cid), view.tip.as_ref().map(|tip| Mention(tip.cid)));
            if tags.states.insert(tag.to_owned(), state).is_some_and(|old| old != state && !replace)
            {
                return Err(Error::Conflict(format!(
                    "{name}@{tag} already names another state; --force moves it"
                )));
            }
            save_tags(draft, &tags)?;
            Ok(Status::from(&view))
        })?;
        Ok(outcome.value)
    }

    /// Removes a tag. The state stays for as long as history does.
    pub fn untag(&self, name: &str, tag: &str) -> Result<()> {
        let outcome = self.update(name, &self.store().stage(), Effort::Light, |draft| {
            let mut tags = draft.head().tags(draft.io())?;
            tags.states
                .remove(tag)
                .ok_or_else(|| Error::NotFound(format!("{name:?} has no tag {tag:?}")))?;
            save_tags(draft, &tags)
        });
        outcome.map(drop)
    }

    /// The dataset's tags, by name.
    pub fn tags(&self, name: &str) -> Result<Vec<Tag>> {
        let tags = self.entry(name)?.head.tags(self.io())?.states;
        Ok(tags
            .into_iter()
            .map(|(name, (version, tip))| Tag { name, head: tip.unwrap_or(version).0 })
            .collect())
    }

    /// Gives a dataset another name. Its identity and its CIDs stay.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        check_name("dataset", to)?;
        self.store().commit(&self.store().stage(), |transaction| {
            let root = Root::named(from, transaction.root(&root_name(from))?.as_deref())?;
            if transaction.root(&root_name(to))?.is_some() {
                return Err(name_taken(to));
            }
            transaction.set_root(&root_name(from), None);
            transaction.set_root(&root_name(to), Some(&root.encode()?));
            Ok(())
        })
    }

    /// Takes a dataset out of use. [`undo_removal`](Self::undo_removal) brings it back until `grace`
    /// has passed and `gc` has run. It works on a damaged dataset too.
    pub fn remove(&self, name: &str, grace: Duration) -> Result<Removed> {
        self.store().commit(&self.store().stage(), |transaction| {
            let root = Root::named(name, transaction.root(&root_name(name))?.as_deref())?;
            let now = Time::now();
            let until = now.plus(grace);
            transaction.set_root(&root_name(name), None);
            let slot = format!("{REMOVED}{name}/{now}/{}", root.0.0);
            transaction.set_root(&slot, Some(&encode(&Removal(root, until))?));
            Ok(Removed { name: name.to_owned(), until })
        })
    }

    /// Brings back the dataset that was last removed under `name`.
    pub fn undo_removal(&self, name: &str) -> Result<Status> {
        self.store().commit(&self.store().stage(), |transaction| {
            let gone =
                || Error::NotFound(format!("no removed dataset {name:?} is left to bring back"));
            let (slot, value) =
                transaction.roots(&format!("{REMOVED}{name}/"))?.pop().ok_or_else(gone)?;
            if transaction.root(&root_name(name))?.is_some() {
                return Err(Error::Conflict(format!(
                    "there is a newer dataset {name:?}; rename that one first"
                )));
            }
            let Removal(root, _) = Removal::decode(name, &value)?;
            let entry =
                Entry::open(Io { blocks: &*transaction, decoded: &self.shared.decoded }, root)?;
            transaction.set_root(&slot, None);
            transaction.set_root(&root_name(name), Some(&root.encode()?));
            Ok(Status::from(&entry.view))
        })
    }

    /// The removed datasets that can still be brought back.
    pub fn removed(&self) -> Result<Vec<Removed>> {
        let describe = |(slot, value): (String, bytes::Bytes)| {
            let name = slot.split('/').nth(1).unwrap_or_default().to_owned();
            Ok(Removed { until: Removal::decode(&name, &value)?.1, name })
        };
        self.store().roots(REMOVED)?.into_iter().map(describe).collect()
    }
}
