//! A state as one IPLD DAG under a signed head, and that DAG as a CAR file.

use std::io::{Read, Write};

use cullet_store::{Cid, Stage, car, codec};
use serde::{Deserialize, Serialize};

use crate::block::{Did, Mention, Time, Verifier, Version, mentioned, signed, tag};
use crate::error::{Error, Result, require};
use crate::head::{Head, Root, Tags};
use crate::history::{at_cid, dag_roots};
use crate::index::{Indexers, NamedIndexes};
use crate::io::{Io, Out, tag_of};
use crate::private;
use crate::report::{Status, as_text};
use crate::repository::Repository;
use crate::state::State;
use crate::table::View;
use crate::verify::{Expected, Exported, Named, Subject, Verified, blame, lacking, verify};
use crate::write::Effort;

pub(crate) const LINKS_PER_LIST: usize = 8192;
/// How many of the signed heads that a store keeps are looked through for one.
const RECENT_HEADS: usize = 8;

tag!(SignedHeadTag = "cullet/head/1");
tag!(LinksTag = "cullet/links/1");
tag!(PublishedTag = "cullet/published/1");

/// Links to everything that a state needs, so that pinning this one block keeps it all.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignedHead {
    #[serde(rename = "type")]
    tag: SignedHeadTag,
    pub version: Cid,
    /// The last pending fragment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip: Option<Cid>,
    pub authority: Cid,
    indexes: Vec<Cid>,
    #[serde(default, skip_serializing_if = "NamedIndexes::is_empty")]
    named: NamedIndexes,
    /// The list of private fragments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private: Option<Cid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tags: Option<Cid>,
    /// The height of the oldest version of the unbroken history that it links.
    pub floor: u64,
    /// Lists of links to all that versions and fragments name only by bytes.
    pub parts: Vec<Cid>,
    pub author: Did,
    created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<serde_bytes::ByteArray<64>>,
}
signed!(SignedHead);

pub(crate) fn is_signed_head(io: Io<'_>, cid: &Cid) -> bool {
    let tag = || tag_of(&io.read(cid).ok()?);
    cid.codec() == codec::DAG_CBOR && tag().is_some_and(|tag| tag.starts_with("cullet/head/"))
}

impl SignedHead {
    /// The signed head `cid` as a local one, with the end of its chain. Only its signature is checked.
    pub fn open(io: Io<'_>, cid: &Cid) -> Result<(Head, Option<Cid>)> {
        if !is_signed_head(io, cid) {
            // Damage is the better thing to report.
            io.read(cid)?;
            return Err(Error::Refused(format!(
                "block {cid} is not a dataset's version, change fragment or signed head"
            )));
        }
        let signed = io.load::<SignedHead>(cid)?;
        Verifier::default().check(cid, &*signed)?;
        let heights = 1..=io.load::<Version>(&signed.version)?.height;
        require(heights.contains(&signed.floor), cid, "its floor is not a height of its history")?;
        let head = Head::new(signed.version, signed.authority, signed.indexes.clone());
        let head = Head { private: signed.private, named: signed.named.clone(), ..head };
        private::require_not_ahead(io, signed.private, &signed.version)?;
        Ok((Head { tags: signed.tags, copied_from: signed.floor, ..head }, signed.tip))
    }
}

#[derive(Serialize)]
struct Links<'a> {
    #[serde(rename = "type")]
    tag: LinksTag,
    links: &'a [Cid],
}

pub(crate) fn save_links(out: Out<'_>, links: &[Cid]) -> Result<Cid> {
    out.save(&Links { tag: LinksTag::V1, links })
}

/// One of the signed heads that a store has handed out, and so keeps.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Published {
    #[serde(rename = "type")]
    tag: PublishedTag,
    head: Cid,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prev: Option<Cid>,
}

/// The list `published` with `head` as its newest.
pub(crate) fn keeping(out: Out<'_>, published: Option<Cid>, head: Cid) -> Result<Cid> {
    out.save(&Published { tag: PublishedTag::V1, head, prev: published })
}

pub(crate) fn without_last(io: Io<'_>, published: Option<Cid>) -> Result<Option<Cid>> {
    published.map_or(Ok(None), |cid| Ok(io.load::<Published>(&cid)?.prev))
}

/// The latest few signed heads of the list `published`, newest first.
pub(crate) fn kept_heads(io: Io<'_>, mut published: Option<Cid>) -> Result<Vec<Cid>> {
    let mut heads = Vec::new();
    while let Some(cid) = published.filter(|_| heads.len() < RECENT_HEADS) {
        let link = io.load::<Published>(&cid)?;
        heads.push(link.head);
        published = link.prev;
    }
    Ok(heads)
}

/// The list `published` without the signed heads that link history below `floor`.
pub(crate) fn published_since(
    out: Out<'_>,
    mut published: Option<Cid>,
    floor: u64,
) -> Result<Option<Cid>> {
    let mut kept = Vec::new();
    while let Some(cid) = published {
        let link = out.io.load::<Published>(&cid)?;
        kept.extend((out.io.load::<SignedHead>(&link.head)?.floor >= floor).then_some(link.head));
        published = link.prev;
    }
    kept.into_iter().try_rfold(None, |prev, head| keeping(out, prev, head).map(Some))
}

/// The outcome of a CAR export.
#[derive(Clone, Debug, Serialize)]
pub struct Archived {
    /// The state.
    #[serde(flatten)]
    pub status: Status,
    /// The archive's root, which links the whole state: the CID to pin or hand out.
    #[serde(serialize_with = "as_text")]
    pub signed_head: Cid,
    /// How many blocks the archive holds.
    pub blocks: u64,
    /// What a person should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl State {
    /// Writes this state as a CARv1 archive, with the history before it and its tags if asked. The
    /// store keeps the signed head, so that others can fetch it from here too.
    pub fn export_car(&self, history: bool, out: &mut (dyn Write + Send)) -> Result<Archived> {
        let repository = &self.repository;
        let stage = repository.store().stage();
        let mut cleared = self.clone();
        // On a full or read-only disk this fails, and the index is left out with a notice.
        let _ = cleared.shed_stale_keys();
        let (named, mut notices) = cleared.indexes_to_export()?;
        let staged = Out::new(&stage, self.io().decoded, self.view.table.shape.hash);
        let signed_head = self.sign_head(staged, history, &named)?;
        let exported = car::export(&stage, &signed_head, out).map_err(|error| match error {
            cullet_store::Error::Output(error) => Error::Output(error),
            error => error.into(),
        });
        let blocks = self.explain(exported)?;
        // A full or read-only disk is just when an archive is most wanted.
        let failure = self.keep_head(&stage, signed_head, &named).err();
        notices.extend(failure.map(|error| {
            format!("the archive is whole, but this store could not keep its signed head: {error}")
        }));
        Ok(Archived { status: self.status(), signed_head, blocks, notices })
    }

    /// Commits the signed head in `stage`, which links `named`, among those that were handed out.
    pub(crate) fn keep_head(&self, stage: &Stage, head: Cid, named: &NamedIndexes) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        let outcome = self.repository.update(name, stage, Effort::Light, |draft| {
            let prev = draft.head().published;
            if kept_heads(draft.io(), prev)?.first() == Some(&head)
                || draft.view.table.dataset != self.view.table.dataset
                || draft.view.floor != self.view.floor
                // Nothing has kept a replaced index from `gc` meanwhile.
                || named.iter().any(|(name, cid)| draft.head().named.get(name) != Some(cid))
            {
                return Ok(());
            }
            let published = keeping(draft.out, prev, head)?;
            draft.change_head(|head| head.published = Some(published))
        });
        outcome.map(drop)
    }

    pub(crate) fn sign_head(
        &self,
        out: Out<'_>,
        history: bool,
        named: &NamedIndexes,
    ) -> Result<Cid> {
        let view = &self.view;
        let floor = if history { view.floor.min(view.height()) } else { view.height() };
        let (mut parts, mut links) = (Vec::new(), Vec::new());
        let mut add = |cid: &Cid| {
            links.push(*cid);
            if links.len() == LINKS_PER_LIST {
                parts.push(save_links(out, &std::mem::take(&mut links))?);
            }
            Ok(())
        };
        dag_roots(out.io, view, floor, |_| true, &mut add)?;
        let mut tags = Tags::default();
        if let Some(name) = self.name.as_ref().filter(|_| history) {
            for (tag, (version, tip)) in self.repository.entry(name)?.head.tags(out.io)?.states {
                let tagged = view.at(out.io, &version.0, mentioned(tip))?;
                if tagged.height() <= view.height() && tagged.tally().number <= view.tally().number
                {
                    dag_roots(out.io, &tagged, tagged.height(), |_| true, &mut add)?;
                    tags.states.insert(tag, (version, tip));
                }
            }
        }
        parts.push(save_links(out, &links)?);
        self.seal(out, floor, parts, &tags, named)
    }

    /// Signs a head over this state, whose `parts` link its history from `floor` on and its `tags`.
    pub(crate) fn seal(
        &self,
        out: Out<'_>,
        floor: u64,
        parts: Vec<Cid>,
        tags: &Tags,
        named: &NamedIndexes,
    ) -> Result<Cid> {
        let view = &self.view;
        let signer = self.repository.signer_for(&*out.io.load(&view.authority)?)?;
        out.save(&signer.sign(SignedHead {
            tag: SignedHeadTag::V1,
            version: view.base.cid,
            tip: view.tip.as_ref().map(|tip| tip.cid),
            authority: view.authority,
            indexes: self.indexes.clone(),
            named: named.clone(),
            private: private::list_until(out, view.private, view.height())?,
            tags: (!tags.states.is_empty()).then(|| out.save(tags)).transpose()?,
            floor,
            parts,
            author: signer.did.clone(),
            // The state's own time, so that exporting it again gives the same CID.
            created: view.time(),
            signature: None,
        })?)
    }
}

/// A dataset that came from an archive.
#[derive(Clone, Debug, Serialize)]
pub struct Restored {
    /// The archive's root.
    #[serde(skip)]
    pub signed_head: Cid,
    /// What was checked before it was let in.
    #[serde(flatten)]
    pub verified: Verified,
}

/// Verifies the dataset under the signed head `root`, tags included, and gives it as a local head
/// with the end of its chain.
pub(crate) fn verify_archived(
    io: Io<'_>,
    root: &Cid,
    expected: &Expected,
    indexers: &Indexers,
) -> Result<(Head, Option<Cid>, Verified)> {
    let opened = SignedHead::open(io, root);
    let (head, tip) = if is_signed_head(io, root) { blame(root, opened) } else { opened }?;
    let view = blame(root, head.view(io, tip))?;
    let exported_by = io.load::<SignedHead>(root)?.author.clone();
    let exported = Some(&Exported { signed_head: *root, exported_by });
    let named = Some(Named { fragments: &head.named, indexers, home: None });
    let subject = Subject { view: &view, indexes: &head.indexes, named, exported };
    let verified = verify(io.blocks, subject, expected)?;
    blame(root, verify_tags(io, root, &head, &view))?;
    Ok((head, tip, verified))
}

fn verify_tags(io: Io<'_>, root: &Cid, head: &Head, view: &View) -> Result<()> {
    head.tags(io)?.states.into_iter().try_for_each(|(name, (version, tip))| {
        verify_tag(io, root, view, &name, &view.at(io, &version.0, mentioned(tip))?)
    })
}

/// Checks that the tag `name` of the signed head `root` over `view` may stand for `tagged`.
pub(crate) fn verify_tag(
    io: Io<'_>,
    root: &Cid,
    view: &View,
    name: &str,
    tagged: &View,
) -> Result<()> {
    crate::head::check_name("tag", name)?;
    if at_cid(io, view, &tagged.head())?.is_some_and(|found| found.base.cid == tagged.base.cid) {
        return Ok(());
    }
    let may_be_spared =
        tagged.height() <= view.height() && tagged.table.dataset == view.table.dataset;
    require(may_be_spared, root, "one of its tags names a state that is not the dataset's")?;
    let subject = Subject { view: tagged, indexes: &[], named: None, exported: None };
    verify(io.blocks, subject, &Expected::default()).map(drop)
}

impl Repository {
    /// Makes the dataset in an archive from [`State::export_car`] the new dataset `name`, with all
    /// the history that the archive holds. Nothing is stored unless it verifies.
    pub fn restore(&self, name: &str, archive: impl Read + Send) -> Result<Restored> {
        self.restore_expecting(name, archive, &Expected::default())
    }

    /// As [`restore`](Self::restore), holding the archive to what the caller knows of the dataset.
    pub fn restore_expecting(
        &self,
        name: &str,
        archive: impl Read + Send,
        expected: &Expected,
    ) -> Result<Restored> {
        self.refuse_taken(name)?;
        let stage = self.store().stage();
        let [signed_head] = car::import(&stage, archive)?.roots[..] else {
            return Err(Error::Refused(
                "a dataset's archive has one root, its signed head".to_owned(),
            ));
        };
        let decoded = crate::io::Decoded::default();
        let io = Io { blocks: &stage, decoded: &decoded };
        let (mut head, tip, verified) = verify_archived(io, &signed_head, expected, &self.indexers)
            .map_err(|error| lacking(&signed_head, error))?;
        let out = Out::new(&stage, &decoded, cullet_store::Hash::of(&head.version)?);
        head.published = Some(keeping(out, None, signed_head)?);
        let pending = head.view(out.io, tip)?.tip.map(|tip| (Mention(tip.cid), Time::now()));
        let root = Root(Mention(out.save(&head)?), pending);
        // Blocks that the archive lacks were found in the store, where nothing held them until now.
        self.claim(name, &stage, root, |blocks| {
            crate::upkeep::require_whole(Io { blocks, decoded: &decoded }, root)
        })?;
        Ok(Restored { signed_head, verified })
    }

    pub(crate) fn signed_state(&self, cid: &Cid) -> Result<State> {
        let (head, tip) = SignedHead::open(self.io(), cid)?;
        Ok(State {
            repository: self.clone(),
            name: None,
            view: head.view(self.io(), tip)?,
            indexes: head.indexes,
            // Anyone may sign a head, and nothing has verified this one.
            named: NamedIndexes::new(),
        })
    }
}
