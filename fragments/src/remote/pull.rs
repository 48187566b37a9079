//! Brings a dataset up to a remote's state, and decides whether it may be.

use cullet_store::Cid;
use serde::Serialize;

use super::bounds::weigh_list;
use super::compare::{Parting, breach, is_past_a_gap, is_same};
use super::layout::Manifest;
use super::offer::Offer;
use super::site::{Site, Traffic};
use super::spool::Spool;
use super::take::Take;
use super::work::Work;
use super::{ROUNDS, Remote};
use crate::block::{Authority, Did, Verifier};
use crate::error::{Error, ErrorKind, Result};
use crate::head::{Entry, check_name};
use crate::history::{ancestor, dag_roots};
use crate::io::{Decoded, Io};
use crate::private::{last_fragment, lists};
use crate::report::{Status, as_text};
use crate::repository::Repository;
use crate::table::View;
use crate::verify::{Chain, Standing, blame};

/// What a pull is to do besides the usual.
#[derive(Clone, Debug, Default)]
pub struct PullOptions {
    /// What to call the dataset here, if not what the remote calls it.
    pub name: Option<String>,
    /// A key that must have signed the dataset's authority chain, as an owner.
    pub trust: Option<Did>,
    /// Makes a first pull take the latest version and what is pending on it, and nothing earlier.
    pub skip_history: bool,
    /// Where both sides have only appended, writes this store's rows again after the remote's.
    pub rebase: bool,
    /// Takes a state although its owners have pruned the history that would show whether it
    /// descends from the one here.
    pub allow_gap: bool,
    /// Reads every block of the dataset here, and fetches those that are missing or damaged.
    pub repair: bool,
}

/// The outcome of a pull.
#[derive(Clone, Debug, Serialize)]
pub struct Pulled {
    /// Where the dataset stands now.
    #[serde(flatten)]
    pub status: Status,
    /// The remote's signed head.
    #[serde(serialize_with = "as_text")]
    pub signed_head: Cid,
    /// Whose it is. Later pulls take only states of this dataset that descend from this one.
    #[serde(flatten)]
    pub standing: Standing,
    /// Whether the dataset is new to this store.
    pub created: bool,
    /// False if the store was up to date.
    pub committed: bool,
    /// How many of this store's appends were written again after the remote's.
    pub rebased: u64,
    /// What it cost.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// What a person should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// What becomes of the dataset here.
pub(super) enum Course {
    /// It has all that the remote has, and more of its own.
    Ahead(String),
    /// It takes the remote's state.
    Forward(Option<Parting>),
    /// The same, and then its appends after the parting are written again.
    Rebase(Parting),
}

/// One try, against one head of the remote.
pub(super) struct Pull<'a> {
    pub repository: &'a Repository,
    pub site: &'a Site,
    pub work: &'a Work,
    pub options: &'a PullOptions,
    /// For a server that is being pushed to: it takes that very state, tags included, or refuses.
    pub is_hosting: bool,
}

impl Pull<'_> {
    pub fn name(&self) -> &str {
        self.options.name.as_deref().unwrap_or(&self.site.name)
    }

    /// Where in the stream the blocks start that `local` lacks, as far as can be told cheaply.
    fn news_start(&self, io: Io<'_>, spool: &Spool<'_>, local: &View) -> Result<u64> {
        let seen = self.work.seen(&local.table.dataset).filter(|seen| !seen.is_past(local));
        let mut start = seen.map(|seen| spool.find(&seen.head)).transpose()?.flatten();
        let mut is_missing = |cid: &Cid| {
            // A failure shows again at the next look-up.
            start = start.take().or_else(|| spool.find(cid).ok().flatten());
            start.is_none()
        };
        dag_roots(io, local, local.floor, &mut is_missing, |_| Ok(()))?;
        Ok(start.map_or(u64::MAX, |place| place.end))
    }

    fn weigh_private(io: Io<'_>, offer: &Offer, known: Option<Cid>) -> Result<()> {
        let new = offer.view.private.filter(|list| Some(*list) != known);
        new.map_or(Ok(()), |list| weigh_list(io, &list, "list of private commitments"))
    }

    fn course(&self, io: Io<'_>, here: &View, offer: &mut Offer) -> Result<Course> {
        let (site, is_writer) = (self.site, self.repository.may_write(io, here)?);
        Self::weigh_private(io, offer, here.private)?;
        let last = last_fragment(io, offer.view.private)?;
        let has_them_all = last.map_or(Ok(true), |(_, last)| lists(io, here.private, &last.0))?;
        if is_writer && has_them_all && !self.is_hosting {
            // Commitments that are not pushed yet stand apart from the rows, and can stay.
            offer.head.private = here.private;
            offer.view.private = here.private;
        }
        let there = &offer.view;
        let parting = Parting::of(io, here, there, &self.repository.own_dids())?;
        let is_uncompacted =
            there.tally().number == here.tally().number && there.height() < here.height();
        let reason = match breach(io, there, here)? {
            None if !is_uncompacted || self.is_hosting => {
                return Ok(Course::Forward(Some(parting)));
            }
            None => "it is an earlier state, so this is a rollback".to_owned(),
            Some(_) if parting.is_fork() => "it has other writes, so this is a fork".to_owned(),
            Some(reason) => reason,
        };
        let seen = self.work.seen(&here.table.dataset);
        if is_past_a_gap(io, there, here)? {
            let has_unpushed = is_writer && seen.as_ref().is_none_or(|seen| seen.is_before(here));
            if self.options.allow_gap && !has_unpushed {
                return Ok(Course::Forward(Some(parting)));
            }
            let step = match has_unpushed {
                true => "this store may have writes that it lacks, so pull it under another --name",
                false => "--allow-gap takes it on their word",
            };
            return Err(Error::Conflict(format!(
                "the owners of {site} have pruned the history that would show that it descends \
                 from the state here; {step}"
            )));
        }
        let differences = parting.describe(here, there);
        let had_more = seen.is_some_and(|seen| seen.is_past(there));
        let is_own_doing = is_writer && !parting.here.has_strangers && !had_more;
        if self.is_hosting {
            return Err(Error::Conflict(format!(
                "the server has changes that this push lacks; pull first ({reason})"
            )));
        } else if !is_own_doing {
            return Err(Error::Untrusted(format!(
                "{site} is refused: {reason}; {differences}. Nothing here has changed; to look at \
                 the remote's state, pull it under another name with --name"
            )));
        } else if breach(io, here, there)?.is_none() {
            return Ok(Course::Ahead(format!("{differences}; `cullet push` publishes that")));
        }
        let step = match parting.can_rebase(io, here, there)? {
            true if self.options.rebase => return Ok(Course::Rebase(parting)),
            true => "`cullet pull --rebase` writes this store's rows again after the remote's",
            false => {
                "only appends can be rebased, so `cullet rename` this dataset, pull again, and \
                 make its changes anew"
            }
        };
        Err(Error::Conflict(format!(
            "{site} and this store have both changed: {differences}; {step}"
        )))
    }

    fn local(&self) -> Result<Option<Entry>> {
        match self.repository.entry(self.name()) {
            Err(Error::NotFound(_)) => Ok(None),
            entry => entry.map(Some),
        }
    }

    /// `None` if a write here got in between.
    pub fn run(&self, manifest: &Manifest) -> Result<Option<Pulled>> {
        let pulled = self.attempt(manifest).map_err(|error| self.site.lacking(error));
        if pulled.as_ref().is_err_and(|error| error.kind() == ErrorKind::Damaged) {
            self.work.keep_only(&[]);
        }
        pulled
    }

    fn attempt(&self, manifest: &Manifest) -> Result<Option<Pulled>> {
        let Pull { repository, site, work, options, .. } = *self;
        let (local, spool) = (self.local()?, Spool::new(repository.store(), site, work, manifest));
        let io = Io { blocks: &spool, decoded: &Decoded::default() };
        let mut offer = Offer::open(io, &manifest.head, &manifest.author)?;
        let chain = Chain::check(io, &offer.view.authority, &mut Verifier::default());
        let (author, trust) = (Some(&manifest.author), options.trust.as_ref());
        let standing = blame(&offer.cid, chain?.standing(io, &offer.view, author, trust))?.0;
        let course = match local.as_ref().map(|local| &local.view) {
            None => {
                let there = &offer.view;
                let first =
                    if options.skip_history { there.height() } else { there.oldest_height() };
                (offer.head.copied_from, offer.view.floor) = (first, first);
                let start = (first > 1).then(|| spool.find(&ancestor(io, &offer.view, first)?));
                spool.download_from(start.transpose()?.flatten().map_or(0, |place| place.start))?;
                Self::weigh_private(io, &offer, None)?;
                Course::Forward(None)
            }
            Some(here) if here.table.dataset != standing.dataset => {
                return Err(self.another_dataset(io, here, &standing)?);
            }
            Some(here) if is_same(here, &offer.view) => {
                Course::Forward(Some(Parting::of(io, here, &offer.view, &[])?))
            }
            Some(here) => {
                spool.download_from(self.news_start(io, &spool, here)?)?;
                self.course(io, here, &mut offer)?
            }
        };
        let mut notices = Vec::from_iter(offer.notice());
        let (signed_head, there) = (offer.cid, offer.view.clone());
        let is_ahead = matches!(course, Course::Ahead(_));
        let take = Take { pull: self, io, spool: &spool, local: local.as_ref() };
        let Some((entry, rebased)) = take.run(offer, course, &mut notices)? else {
            return Ok(None);
        };
        let tags = match is_ahead {
            true => work.seen(&standing.dataset).and_then(|seen| seen.tags_for(manifest)),
            false => entry.head.tags(io).ok(),
        };
        work.finish(manifest, &there, tags);
        let (created, status) = (local.is_none(), Status::from(&entry.view));
        let committed = local.is_none_or(|local| local.root != entry.root);
        let traffic = site.traffic();
        Ok(Some(Pulled {
            status,
            signed_head,
            standing,
            created,
            committed,
            rebased,
            traffic,
            notices,
        }))
    }

    fn another_dataset(&self, io: Io<'_>, here: &View, there: &Standing) -> Result<Error> {
        let list = |dids: &[Did]| dids.iter().map(Did::to_string).collect::<Vec<_>>().join(", ");
        let owners = &io.load::<Authority>(&here.authority)?.owners;
        if self.is_hosting {
            return Ok(Error::Conflict("the server has another dataset of that name".to_owned()));
        }
        Ok(Error::Untrusted(format!(
            "{} is another dataset than {:?} here: its owner is {}, and this one's is {}; \
             --name pulls it under another name",
            self.site,
            self.name(),
            list(&there.owners),
            list(owners)
        )))
    }
}

impl Repository {
    /// Brings the dataset `name` of `remote` here, or brings it up to date. Only what is missing
    /// travels, and a pull that was cut goes on where it stopped. All that is new is verified
    /// first, and a rollback, a fork or another dataset is refused; a refusal changes nothing.
    pub fn pull(&self, remote: &Remote, name: &str, options: &PullOptions) -> Result<Pulled> {
        let site = &Site::new(remote, name)?;
        options.name.iter().try_for_each(|name| check_name("dataset", name))?;
        let mut head = site.head()?.ok_or_else(|| site.absent())?;
        let work = &Work::lock(self.store(), site)?;
        let pull = Pull { repository: self, site, work, options, is_hosting: false };
        for _ in 0..ROUNDS {
            match pull.run(&site.manifest(&head)?) {
                Ok(Some(pulled)) => return Ok(pulled),
                Ok(None) => {}
                // Later pushes may have cleared files from under this pull.
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    head = site.head().ok().flatten().filter(|now| *now != head).ok_or(error)?;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::Conflict(format!("{site} or this store keeps changing; try again")))
    }
}
