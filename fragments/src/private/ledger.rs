//! A dataset's private fragments: a signed chain of commitments and notes of erasure, and the paged
//! list through which a head links them. A head holds one link however many there are.

use std::collections::HashMap;
use std::sync::Arc;

use cullet_store::Cid;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use super::{Commitment, Erasure};
use crate::block::{Authority, Did, Digest, Mention, Time, digest, signed, tag};
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::table::View;
use crate::write::Draft;

/// Each new fragment rewrites one page, and finding a label reads them all.
const ENTRIES_PER_PAGE: usize = 64;

tag!(PrivateTag = "cullet/private/1");
tag!(PageTag = "cullet/private-list/1");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Commitment,
    EraseRows,
    EraseAll,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PrivateFragment {
    #[serde(rename = "type")]
    tag: PrivateTag,
    pub kind: Kind,
    pub label: String,
    pub root: Digest,
    /// The erased rows in order, each with the leaf hash that stands for it from now on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<(u64, Digest)>,
    /// The version that it was written against, and that version's height.
    pub dataset: Mention,
    pub height: u64,
    /// Its place in the chain, from 1.
    pub number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<Mention>,
    pub authority: Cid,
    pub author: Did,
    pub created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<ByteArray<64>>,
}
signed!(PrivateFragment);

impl PrivateFragment {
    /// A note makes vaults destroy data, so one writer may not erase what another committed.
    pub fn may_be_erased_by(&self, did: &Did, entry: &Authority) -> bool {
        self.author == *did || entry.owners.contains(did)
    }
}

/// A private fragment with its CID.
#[derive(Clone)]
pub(super) struct Link {
    pub cid: Cid,
    pub fragment: Arc<PrivateFragment>,
}

impl Link {
    pub fn load(io: Io<'_>, cid: &Cid) -> Result<Self> {
        Ok(Link { cid: *cid, fragment: io.load(cid)? })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    #[serde(rename = "type")]
    tag: PageTag,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prev: Option<Cid>,
    /// Fragments with their labels, oldest first.
    pub entries: Vec<(String, Cid)>,
}

/// The pages of a list, oldest first.
pub(super) fn pages(io: Io<'_>, mut list: Option<Cid>) -> Result<Vec<(Cid, Arc<Page>)>> {
    let mut pages = Vec::new();
    while let Some(cid) = list {
        let page = io.load::<Page>(&cid)?;
        list = page.prev;
        pages.push((cid, page));
    }
    pages.reverse();
    Ok(pages)
}

pub(super) fn last_link(io: Io<'_>, list: Option<Cid>) -> Result<Option<Link>> {
    let Some(list) = list else { return Ok(None) };
    let page = io.load::<Page>(&list)?;
    let (_, cid) = page.entries.last().ok_or_else(|| Error::invalid(&list, "it lists nothing"))?;
    Link::load(io, cid).map(Some)
}

/// The number and CID of the list's last fragment.
pub(crate) fn last_fragment(io: Io<'_>, list: Option<Cid>) -> Result<Option<(u64, Mention)>> {
    Ok(last_link(io, list)?.map(|last| (last.fragment.number, Mention(last.cid))))
}

/// Whether `list` holds the fragment `cid`.
pub(crate) fn lists(io: Io<'_>, list: Option<Cid>, cid: &Cid) -> Result<bool> {
    Ok(pages(io, list)?.iter().flat_map(|(_, page)| &page.entries).any(|(_, it)| it == cid))
}

/// `list` as it was when the version at `height` was last the newest.
pub(crate) fn list_until(out: Out<'_>, mut list: Option<Cid>, height: u64) -> Result<Option<Cid>> {
    while let Some(cid) = list {
        let page = out.io.load::<Page>(&cid)?;
        for (place, (_, fragment)) in page.entries.iter().enumerate().rev() {
            if Link::load(out.io, fragment)?.fragment.height <= height {
                let entries = page.entries[..=place].to_vec();
                return out.save(&Page { entries, ..*page }).map(Some);
            }
        }
        list = page.prev;
    }
    Ok(None)
}

/// What a new fragment says.
pub(super) struct Statement<'a> {
    pub kind: Kind,
    pub label: &'a str,
    pub root: Digest,
    pub rows: Vec<(u64, Digest)>,
    pub message: Option<&'a str>,
}

/// Signs `statement` and adds it to the draft's list. Versions and change fragments stay as they are.
pub(super) fn append(draft: &mut Draft<'_>, statement: Statement<'_>) -> Result<Link> {
    let (io, list) = (draft.io(), draft.view.private);
    let last = last_link(io, list)?;
    let before = last.as_ref().map(|last| &last.fragment);
    let (cid, fragment) = draft.out.keep(draft.signer.sign(PrivateFragment {
        tag: PrivateTag::V1,
        kind: statement.kind,
        label: statement.label.to_owned(),
        root: statement.root,
        rows: statement.rows,
        dataset: Mention(draft.view.base.cid),
        height: draft.view.height(),
        number: before.map_or(0, |before| before.number) + 1,
        prev: last.as_ref().map(|last| Mention(last.cid)),
        authority: draft.view.authority,
        author: draft.signer.did.clone(),
        created: Time::now().max(before.map(|before| before.created).unwrap_or_default()),
        message: statement.message.map(str::to_owned),
        signature: None,
    })?)?;
    let open = list.map(|cid| io.load::<Page>(&cid)).transpose()?;
    let mut page = match open.filter(|page| page.entries.len() < ENTRIES_PER_PAGE) {
        Some(page) => Page::clone(&page),
        None => Page { prev: list, ..Page::default() },
    };
    page.entries.push((statement.label.to_owned(), cid));
    let (list, _) = draft.out.keep(page)?;
    draft.change_head(|head| head.private = Some(list))?;
    Ok(Link { cid, fragment })
}

/// A commitment and the notes about it.
#[derive(Clone)]
pub(super) struct Record {
    pub identity: Cid,
    pub commitment: Link,
    pub notes: Vec<Link>,
}

/// The name of the vault's file. Roots are public, so the name depends on the dataset and label too:
/// a note about a copied root must not reach the original's data.
pub(super) fn file_name(identity: &Cid, label: &str, root: &Digest) -> String {
    let parts = [b"cullet/vault-file/1", &**root as &[u8], &identity.to_bytes(), label.as_bytes()];
    format!("{}{}", hex::encode(&digest(&parts)[..16]), super::folder::WHOLE)
}

impl Record {
    fn those(io: Io<'_>, view: &View, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        let (pages, identity) = (pages(io, view.private)?, view.table.dataset);
        let (mut records, mut places) = (Vec::<Record>::new(), HashMap::new());
        let entries = pages.iter().flat_map(|(_, page)| &page.entries);
        for (label, cid) in entries.filter(|(label, _)| is_wanted(label)) {
            let link = Link::load(io, cid)?;
            let place = *places.entry(label).or_insert(records.len());
            match records.get_mut(place) {
                Some(record) => record.notes.push(link),
                None => records.push(Record { identity, commitment: link, notes: Vec::new() }),
            }
        }
        Ok(records)
    }

    pub fn all(io: Io<'_>, view: &View) -> Result<Vec<Self>> {
        Record::those(io, view, |_| true)
    }

    pub fn find(io: Io<'_>, view: &View, label: &str) -> Result<Option<Self>> {
        Ok(Record::those(io, view, |other| other == label)?.pop())
    }

    /// The record that the dataset `name` must have.
    pub fn named(io: Io<'_>, view: &View, name: &str, label: &str) -> Result<Self> {
        Record::find(io, view, label)?.ok_or_else(|| {
            Error::NotFound(format!(
                "{name:?} has no private data labelled {label:?}; `cullet private list {name}` \
                 shows the labels"
            ))
        })
    }

    pub fn file_name(&self) -> String {
        let commitment = &self.commitment.fragment;
        file_name(&self.identity, &commitment.label, &commitment.root)
    }

    pub fn is_erased(&self) -> bool {
        self.notes.iter().any(|note| note.fragment.kind == Kind::EraseAll)
    }

    /// The rows that the notes name, with their leaf hashes.
    pub fn erased_rows(&self) -> impl Iterator<Item = (u64, Digest)> {
        self.notes.iter().flat_map(|note| note.fragment.rows.iter().copied())
    }

    pub fn describe(&self) -> Commitment {
        let erasure = |Link { cid, fragment }: &Link| Erasure {
            fragment: *cid,
            rows: (fragment.kind == Kind::EraseRows)
                .then(|| fragment.rows.iter().map(|(row, _)| *row).collect()),
            author: fragment.author.clone(),
            created: fragment.created,
            message: fragment.message.clone(),
        };
        let Link { cid, fragment } = &self.commitment;
        Commitment {
            label: fragment.label.clone(),
            root: hex::encode(*fragment.root),
            fragment: *cid,
            version: fragment.dataset.0,
            author: fragment.author.clone(),
            created: fragment.created,
            message: fragment.message.clone(),
            erased: self.is_erased(),
            erasures: self.notes.iter().map(erasure).collect(),
        }
    }
}
