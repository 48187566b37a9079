//! A dataset's entry in the store: the one root that says where it stands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use crate::block::{Authority, IndexFragment, IndexKind, Mention, Time, mentioned, tag};
use crate::error::{Error, Result};
use crate::group::Membership;
use crate::index::NamedIndexes;
use crate::io::{Io, encode};
use crate::limits::MAX_NAME_BYTES;
use crate::table::{KeyIndex, Table, View};

pub(crate) const DATASETS: &str = "dataset/";

pub(crate) fn root_name(dataset: &str) -> String {
    format!("{DATASETS}{dataset}")
}

/// Refuses a name that would be awkward in a path or a shell, or mistaken for a CID.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = if name.is_empty() || name.len() > MAX_NAME_BYTES {
        format!("it must be 1 to {MAX_NAME_BYTES} bytes long")
    } else if name.starts_with(['.', '-'])
        || !name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    {
        "use letters, digits, '_', '-' and '.', and start with none of the last two".to_owned()
    } else if name.parse::<Cid>().is_ok() {
        "it would be read as a CID".to_owned()
    } else {
        return Ok(());
    };
    let shown: String = name.chars().take(MAX_NAME_BYTES).collect();
    Err(Error::Refused(format!("{shown:?} cannot be the name of a {what}: {fault}")))
}

/// When pending fragments are folded into a new version: as soon as any one bound is reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// This many fragments are pending.
    pub fragments: u64,
    /// They carry this many bytes.
    pub bytes: u64,
    /// The oldest has waited this many seconds.
    pub seconds: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { fragments: 256, bytes: 16 << 20, seconds: 3600 }
    }
}

tag!(HeadTag = "cullet/local-head/1");
tag!(TagsTag = "cullet/tags/1");

/// All of a dataset's entry that an append leaves alone. It never leaves its store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Head {
    #[serde(rename = "type")]
    pub tag: HeadTag,
    pub version: Cid,
    pub authority: Cid,
    /// The version's index fragments.
    pub indexes: Vec<Cid>,
    /// The named indexes, each of this version or an earlier one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub named: NamedIndexes,
    /// The list of the dataset's private fragments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private: Option<Cid>,
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Cid>,
    /// The height at which a copy made without its history starts.
    pub copied_from: u64,
    /// The signed heads that were handed out, which stay until their versions are pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<Cid>,
    /// The group that alone writes its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Membership>,
}

impl Head {
    pub fn new(version: Cid, authority: Cid, indexes: Vec<Cid>) -> Self {
        let policy = Policy::default();
        Head {
            tag: HeadTag::V1,
            version,
            authority,
            indexes,
            named: NamedIndexes::new(),
            private: None,
            policy,
            tags: None,
            copied_from: 1,
            published: None,
            group: None,
        }
    }

    pub fn tags(&self, io: Io<'_>) -> Result<Tags> {
        self.tags.map_or(Ok(Tags::default()), |cid| Ok(Tags::clone(&*io.load(&cid)?)))
    }

    /// The state that this head and the end of its chain make.
    pub fn view(&self, io: Io<'_>, end: Option<Cid>) -> Result<View> {
        let floor = io.load::<Authority>(&self.authority)?.floor.max(self.copied_from);
        let mut view = View::open(io, &self.version, end, self.authority, floor)?;
        view.private = self.private;
        // Every version has an offset index, so only a further fragment can be a content index.
        if view.table.keys.is_none() && self.indexes.len() > 1 {
            for cid in &self.indexes {
                let index = io.load::<IndexFragment>(cid)?;
                if index.kind == IndexKind::Key {
                    let keys = Some(KeyIndex::load(io, &index.root)?);
                    view.table = Arc::new(Table { keys, ..Table::clone(&view.table) });
                }
            }
        }
        Ok(view)
    }
}

/// Names for states: a version, and the last fragment pending on it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tags {
    #[serde(rename = "type")]
    tag: TagsTag,
    pub states: BTreeMap<String, (Mention, Option<Mention>)>,
}

/// The value of the root. It is rewritten by every append, so it holds as little as it can.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Root(
    /// The [`Head`].
    pub Mention,
    /// The last pending fragment, and when the first was written.
    pub Option<(Mention, Time)>,
);

impl Root {
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    /// The root of the dataset `name`, given what the store has under that name.
    pub fn named(name: &str, value: Option<&[u8]>) -> Result<Self> {
        let absent = || match name.split_once('@') {
            Some((dataset, _)) => Error::Refused(format!(
                "{name:?} is a past state, which cannot change; name the dataset alone, as {dataset:?}"
            )),
            None => Error::NotFound(format!(
                "there is no dataset {name:?}; `cullet list` shows those there are, and `cullet list --removed` those that can be brought back"
            )),
        };
        decode_root(name, value.ok_or_else(absent)?)
    }
}

pub(crate) fn decode_root<T: serde::de::DeserializeOwned>(name: &str, value: &[u8]) -> Result<T> {
    serde_ipld_dagcbor::from_slice(value).map_err(|error| {
        Error::Refused(format!(
            "the entry of {name:?} cannot be read ({error}); a newer Cullet may have written it"
        ))
    })
}

/// A dataset as one root describes it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub root: Root,
    pub head: Arc<Head>,
    pub view: View,
}

impl Entry {
    pub fn open(io: Io<'_>, root: Root) -> Result<Self> {
        let head = io.load::<Head>(&root.0.0)?;
        let view = head.view(io, mentioned(root.1.map(|(tip, _)| tip)))?;
        Ok(Entry { root, head, view })
    }

    /// The dataset `name`, given the value of its root.
    pub fn named(io: Io<'_>, name: &str, value: Option<&[u8]>) -> Result<Self> {
        Entry::open(io, Root::named(name, value)?)
    }

    pub fn is_due(&self) -> bool {
        let Some((_, since)) = self.root.1 else { return false };
        let policy = self.head.policy;
        self.view.pending_count() >= policy.fragments
            || self.view.pending_bytes() >= policy.bytes
            || since <= Time::now().minus(Duration::from_secs(policy.seconds))
    }
}
