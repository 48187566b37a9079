//! Makes a remote hold a dataset's present state: blocks first, and the head last.

use std::sync::Arc;

use bytes::Bytes;
use cullet_store::{Cid, Stage};
use serde::Serialize;

use super::compare::{Parting, breach, is_past_a_gap, is_same};
use super::layout::{File, MAX_HEAD_BYTES, MAX_REMOTE_BLOCKS, Manifest};
use super::offer::Offer;
use super::plan::{Plan, opening_blocks};
use super::send::Sender;
use super::site::{Site, Traffic};
use super::windows::{Either, Windows};
use super::work::Work;
use super::{Listed, ROUNDS, Remote};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Decoded, Io, Out, encode};
use crate::report::{Status, as_text};
use crate::repository::Repository;
use crate::state::State;

/// What a push is to do besides the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct PushOptions {
    /// True sends all the history that is held. False sends none, if this is the first push or a
    /// rewrite. By default a first push sends all, and later ones go on from what the remote has.
    pub history: Option<bool>,
    /// Sends everything again, which mends any damage and sheds what has been pruned.
    pub rewrite: bool,
}

/// The outcome of a push. The remote now has every block of the state.
#[derive(Clone, Debug, Serialize)]
pub struct Pushed {
    /// The state.
    #[serde(flatten)]
    pub status: Status,
    /// The block that links the whole state: the CID to pin or hand out.
    #[serde(serialize_with = "as_text")]
    pub signed_head: Cid,
    /// False if the remote was up to date.
    pub committed: bool,
    /// What it cost.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// What a person should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// One try, against one head of the remote.
pub(super) struct Push<'a> {
    pub state: &'a State,
    pub site: &'a Arc<Site>,
    pub work: &'a Work,
    pub options: PushOptions,
    /// The head that is to be replaced.
    pub before: Option<&'a [u8]>,
    /// Whether that head is disregarded, as a server does with one of a dataset that it has lost.
    pub overrules: bool,
}

impl Push<'_> {
    fn report(&self, signed_head: Cid, committed: bool, notices: Vec<String>) -> Pushed {
        let (status, traffic) = (self.state.status(), self.site.traffic());
        Pushed { status, signed_head, committed, traffic, notices }
    }

    /// Refuses to replace a state that this one does not descend from. Gives where they part,
    /// unless the remote has only compacted this state.
    fn judge(&self, io: Io<'_>, offer: &Offer) -> Result<Option<Parting>> {
        let (site, here, there) = (self.site, &self.state.view, &offer.view);
        if here.table.dataset != there.table.dataset {
            return Err(Error::Conflict(format!(
                "{site} is another dataset; `cullet rename` this one, or push it elsewhere"
            )));
        }
        let parting = Parting::of(io, here, there, &[])?;
        if is_same(here, there) {
            return Ok(Some(parting));
        }
        if breach(io, here, there)?.is_some() {
            // A state that this store has been through is in its past, even if that is pruned.
            let is_own = self.state.repository.holds_key_of(&offer.signed.author);
            let is_seen =
                self.work.seen(&here.table.dataset).is_some_and(|it| it.head == offer.cid);
            if (is_own || is_seen) && is_past_a_gap(io, here, there)? {
                return Ok(Some(parting));
            }
            let pull = if parting.can_rebase(io, here, there)? { "pull --rebase" } else { "pull" };
            return Err(Error::Conflict(format!(
                "{site} has changes that this store lacks, and a push would lose them: {}; \
                 run `cullet {pull}` first",
                parting.describe(here, there)
            )));
        }
        let is_compacted = there.tally().number == here.tally().number
            && there.height() >= here.height()
            && breach(io, there, here)?.is_none();
        Ok(Some(parting).filter(|_| !is_compacted))
    }

    /// `None` if another push got there first.
    pub fn run(&self) -> Result<Option<Pushed>> {
        let Push { state, site, options, .. } = *self;
        let manifest = match self.before.map(|bytes| site.manifest(bytes)).transpose() {
            Err(Error::Untrusted(_)) if options.rewrite => None,
            manifest => manifest?,
        };
        let listing = site.list()?;
        state.repository.load_keys()?;
        let (stage, decoded) = (state.repository.store().stage(), Decoded::default());
        let out = Out::new(&stage, &decoded, state.view.table.shape.hash);
        let afar = manifest.map(|manifest| Windows::new(site, manifest));
        let manifest = afar.as_ref().map(|afar| &afar.manifest);
        let mut plan = Plan::new(state, options)?;
        if let Some(afar) = afar.as_ref().filter(|_| !self.overrules) {
            let Manifest { head, author, .. } = &afar.manifest;
            let io = Io { blocks: &Either(&stage, afar), decoded: &decoded };
            let lost = afar.manifest.lost_file(&listing);
            plan.notices.extend(lost.iter().map(|file| {
                format!("the remote has lost its file {file}, so everything is sent again")
            }));
            let judged =
                Offer::open(io, head, author).and_then(|it| Ok((self.judge(io, &it)?, it)));
            match judged.map_err(|error| site.lacking(error))? {
                (None, offer) if lost.is_none() && !options.rewrite => {
                    let notice =
                        "the remote has these rows, and has compacted them; pull to get that";
                    return Ok(Some(self.report(offer.cid, false, vec![notice.to_owned()])));
                }
                (parting, offer) => {
                    let parting = parting.filter(|_| lost.is_none() && !options.rewrite);
                    let seen = self.work.seen(&state.view.table.dataset);
                    plan.follow(
                        io,
                        &offer,
                        parting,
                        seen.and_then(|it| it.tags_for(&afar.manifest)),
                    )?;
                    if plan.is_met_by(io, &offer)? {
                        self.work.finish(&afar.manifest, &offer.view, plan.own_tags.take());
                        return Ok(Some(self.report(offer.cid, false, plan.notices)));
                    }
                }
            }
        }
        let (signed_head, roots) = plan.sign(out)?;
        let extended = manifest.filter(|_| plan.extends());
        // With no head to go by, a rewrite must pass the old files' generation to clear them.
        let listed = listing.iter().filter_map(|file| File::generation_in(&file.name));
        let latest = listed.max().filter(|_| options.rewrite).unwrap_or(0);
        let generation = manifest.map_or(latest, |it| it.generation).saturating_add(1);
        // A file that is there under the right name and length may be the damaged one.
        let reused = if options.rewrite { &[] } else { &listing[..] };
        let new = self.send(&stage, &roots, signed_head, generation, extended, reused)?;
        if !self.swap(&new)? {
            return Ok(None);
        }
        site.clear(&listing, &new, manifest.filter(|_| plan.extends()));
        self.work.finish(&new, &state.view, plan.own_tags.take());
        let kept = plan.is_whole_here.then(|| state.keep_head(&stage, signed_head, &plan.named));
        plan.notices.extend(kept.and_then(Result::err).map(|error| {
            format!("the push is whole, but this store could not keep its signed head: {error}")
        }));
        Ok(Some(self.report(signed_head, true, plan.notices)))
    }

    /// Sends the blocks, and signs the head that names them.
    fn send(
        &self,
        stage: &Stage,
        roots: &[Cid],
        head: Cid,
        generation: u64,
        extended: Option<&Manifest>,
        listing: &[Listed],
    ) -> Result<Manifest> {
        let Push { state, site, work, .. } = *self;
        let (packs, runs) = extended.map(|it| (it.packs.clone(), &it.runs[..])).unwrap_or_default();
        let sent = Sender { site, work, generation, listing }.send(stage, roots, packs, runs);
        let (packs, runs) = state.explain(sent)?;
        let signer = state.repository.signer_for(&*state.io().load(&state.view.authority)?)?;
        signer.sign(Manifest {
            tag: Default::default(),
            name: site.name.clone(),
            generation,
            head,
            packs,
            runs,
            blocks: opening_blocks(stage, &head, &signer.did)?,
            author: signer.did.clone(),
            signature: None,
        })
    }

    fn swap(&self, new: &Manifest) -> Result<bool> {
        let bytes = Bytes::from(encode(new)?);
        if !new.is_within_limits() || bytes.len() as u64 > MAX_HEAD_BYTES {
            return Err(Error::Refused(format!(
                "{} would pass 1 TiB or {MAX_REMOTE_BLOCKS} blocks; `cullet prune` the dataset, \
                 then push with --rewrite",
                self.site
            )));
        }
        // A reply may have been lost after the write took effect.
        Ok(self.site.swap_head(self.before, bytes.clone())? || self.site.head()? == Some(bytes))
    }
}

impl Repository {
    /// The present state of `name`, as it may be shown to others.
    pub(super) fn state_to_push(&self, name: &str) -> Result<State> {
        let mut state = self.head_state(name)?;
        // On a full or read-only disk this fails, and the index is left out with a notice.
        let _ = state.shed_stale_keys();
        Ok(state)
    }

    /// Makes `remote` hold the present state of the dataset `name`, with its history, tags, indexes
    /// and private commitments. Only blocks that it lacks are sent, and a push that was cut goes on
    /// where it stopped. It refuses to replace a state that this one does not descend from.
    pub fn push(&self, name: &str, remote: &Remote, options: PushOptions) -> Result<Pushed> {
        self.entry(name)?;
        let site = &Arc::new(Site::new(remote, name)?);
        let work = &Work::lock(self.store(), site)?;
        let mut head = site.head()?;
        for _ in 0..ROUNDS {
            let (state, before) = (&self.state_to_push(name)?, head.as_deref());
            head = match (Push { state, site, work, options, before, overrules: false }).run() {
                Ok(Some(pushed)) => return Ok(pushed),
                Ok(None) => site.head()?,
                // The push that won may have cleared files from under this one.
                Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Io) => {
                    work.keep_only(&[]);
                    site.head().ok().filter(|now| *now != head).ok_or(error)?
                }
                Err(error) => return Err(error),
            };
        }
        Err(Error::Conflict(format!("other pushes keep changing {site}; try again")))
    }
}
