//! Checks the authority chain, and each signer against the entry that was in force.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cullet_store::Cid;

use super::{History, Standing};
use crate::block::{Authority, Did, Fragment, Point, Verifier, Version, mentioned};
use crate::error::{Error, Result, require};
use crate::history::at_cid;
use crate::io::Io;
use crate::table::View;

const REWRITTEN: &str = "an owner's authority entry names another block at this point of history";

pub(crate) struct Chain {
    /// Oldest first.
    pub entries: Vec<Arc<Authority>>,
    /// In the same order.
    pub cids: Vec<Cid>,
    places: HashMap<Cid, usize>,
    last: (Cid, Arc<Authority>),
    /// What owners let stand when they removed its signer.
    kept: HashSet<Cid>,
}

/// How a state stands to the one that the latest authority entry names.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    /// It is that state or a later one.
    Reaches,
    /// It is in that state's history.
    Ancestor,
    /// It is earlier, and not in that history.
    Stray,
    /// It is earlier, and the blocks between are not held.
    Unknown,
}

fn follows(entry: &Authority, before: &Authority, first: &Cid) -> bool {
    let after = entry.after;
    mentioned(entry.first) == Some(*first)
        && entry.nonce.is_none()
        && after.version.is_some()
        && after.tip.is_some() == (after.number > 0)
        && after.height >= before.after.height
        && after.number >= before.after.number
        && (before.floor..=after.height).contains(&entry.floor)
        && entry.created >= before.created
}

impl Chain {
    /// Checks the chain that ends with `last`.
    pub fn check(io: Io<'_>, last: &Cid, signatures: &mut Verifier) -> Result<Self> {
        let mut entries = Vec::new();
        let mut next = Some(*last);
        while let Some(cid) = next {
            let entry = io.load::<Authority>(&cid)?;
            next = entry.prev;
            entries.push((cid, entry));
        }
        entries.reverse();
        for (place, (cid, entry)) in entries.iter().enumerate() {
            signatures.check(cid, &**entry)?;
            require(!entry.owners.is_empty(), cid, "it leaves the dataset with no owner")?;
            let before = place.checked_sub(1).map(|place| &entries[place].1);
            let is_by_an_owner = before.unwrap_or(entry).owners.contains(&entry.author);
            require(is_by_an_owner, cid, "its author was not an owner")?;
            let is_in_line = match before {
                None => {
                    entry.first.is_none() && entry.after == Point::default() && entry.floor == 1
                }
                Some(before) => follows(entry, before, &entries[0].0),
            };
            require(is_in_line, cid, "it does not follow from the authority entry before it")?;
        }
        Ok(Chain {
            places: entries.iter().zip(0..).map(|((cid, _), place)| (*cid, place)).collect(),
            last: (*last, io.load(last)?),
            kept: entries.iter().flat_map(|(_, entry)| &entry.keeps).map(|kept| kept.0).collect(),
            cids: entries.iter().map(|(cid, _)| *cid).collect(),
            entries: entries.into_iter().map(|(_, entry)| entry).collect(),
        })
    }

    /// The entry `cid`, if it is in this chain.
    pub fn entry(&self, cid: &Cid) -> Option<&Authority> {
        self.places.get(cid).map(|place| &*self.entries[*place])
    }

    /// The place of the entry that the block `cid` cites, if that lets `author` write.
    pub fn cited(&self, cid: &Cid, entry: &Cid, author: &Did) -> Result<usize> {
        let foreign =
            || Error::invalid(cid, "it cites an authority entry that is not this dataset's");
        let place = *self.places.get(entry).ok_or_else(foreign)?;
        if !self.entries[place].may_write(author) {
            let reason = format!("its author, {author}, was not allowed to write");
            return Err(Error::invalid(cid, reason));
        }
        Ok(place)
    }

    /// Refuses a block that stands at `at`, by the count `measure`, outside its entry's term.
    fn check_term(&self, cid: &Cid, place: usize, at: u64, measure: Measure) -> Result<()> {
        let is_in_force = measure(&self.entries[place].after) < at
            && self.entries.get(place + 1).is_none_or(|next| at <= measure(&next.after));
        require(
            is_in_force,
            cid,
            "the authority entry that it cites was not in force at that point",
        )
    }

    /// The points that entries name at `at`, by the count `measure`.
    fn points(&self, at: u64, measure: Measure) -> impl Iterator<Item = &Point> {
        let first = self.entries.partition_point(|entry| measure(&entry.after) < at);
        let points = self.entries[first..].iter().map(|entry| &entry.after);
        points.take_while(move |point| measure(point) == at)
    }

    /// Checks that a version's author was allowed to write it, and that no owner says otherwise.
    pub fn check_version(&self, cid: &Cid, version: &Version) -> Result<()> {
        let place = self.cited(cid, &version.authority, &version.author)?;
        self.check_term(cid, place, version.height, HEIGHT)?;
        let is_named =
            self.points(version.height, HEIGHT).all(|at| mentioned(at.version) == Some(*cid))
                && self.points(version.tally.number, NUMBER).all(|at| at.tip == version.compacts);
        require(is_named, cid, REWRITTEN)
    }

    /// The same for a change fragment.
    pub fn check_fragment(&self, cid: &Cid, fragment: &Fragment) -> Result<()> {
        let number = fragment.tally.number;
        self.check_term(
            cid,
            self.cited(cid, &fragment.authority, &fragment.author)?,
            number,
            NUMBER,
        )?;
        require(
            self.points(number, NUMBER).all(|at| mentioned(at.tip) == Some(*cid)),
            cid,
            REWRITTEN,
        )
    }

    /// An index fragment has no place in time. So its author must be a writer
    /// still, or the owner who removed that writer must have listed it.
    pub fn check_index(&self, cid: &Cid, entry: &Cid, author: &Did) -> Result<()> {
        self.cited(cid, entry, author)?;
        let is_allowed = self.last.1.may_write(author) || self.kept.contains(cid);
        require(is_allowed, cid, "its author was removed, and it was not there at the time")
    }

    fn tie(&self, io: Io<'_>, view: &View) -> Result<Tie> {
        let after = self.last.1.after;
        let Some(version) = after.version.filter(|_| view.is_before(&after)) else {
            return Ok(Tie::Reaches);
        };
        let is_ancestor = || {
            let named = view.at(io, &version.0, mentioned(after.tip))?;
            let holds = |cid: &Cid| at_cid(io, &named, cid).map(|found| found.is_some());
            // A compaction that the entry overtook stands above it.
            Ok((view.height() > after.height || holds(&view.base.cid)?)
                && view.tip.as_ref().map_or(Ok(true), |tip| holds(&tip.cid))?)
        };
        match is_ancestor() {
            Ok(true) => Ok(Tie::Ancestor),
            Ok(false) if view.height() >= view.floor => Ok(Tie::Stray),
            Ok(false) | Err(Error::Store(cullet_store::Error::Missing { .. })) => Ok(Tie::Unknown),
            Err(error) => Err(error),
        }
    }

    /// Holds `view` as a whole against the chain and the reader's trusted key. `exporter` has
    /// signed a head over it.
    pub fn standing(
        &self,
        io: Io<'_>,
        view: &View,
        exporter: Option<&Did>,
        trust: Option<&Did>,
    ) -> Result<(Standing, History)> {
        let (head, (authority, last)) = (view.head(), &self.last);
        let mut points = self.entries.iter().map(|entry| entry.after);
        let is_spliced =
            points.any(|at| view.height() < at.height && view.tally().number > at.number);
        require(!is_spliced, &view.base.cid, "it is older than its fragments allow")?;

        let tie = self.tie(io, view)?;
        let is_tied = matches!(tie, Tie::Reaches | Tie::Ancestor);
        let mut authors = view.tip.iter().map(|tip| &tip.fragment.author);
        let is_by_writers =
            last.may_write(&view.base.version.author) && authors.all(|did| last.may_write(did));
        require(
            tie != Tie::Stray || is_by_writers,
            &head,
            "its author was removed, and it was not there at the time",
        )?;
        let confirmed = is_tied || exporter.is_some_and(|did| last.may_write(did));

        if let Some(trust) = trust {
            let Some(signed) = self.entries.iter().find(|entry| entry.author == *trust) else {
                return Err(Error::Untrusted(format!(
                    "the trusted key {trust} has signed no entry of the authority chain \
                     that ends with block {authority}"
                )));
            };
            if !confirmed && (view.is_before(&signed.after) || !is_by_writers) {
                return Err(Error::Untrusted(format!(
                    "block {head} claims to be from before a change of owners or writers, and \
                     nothing ties it to the history that the authority chain names"
                )));
            }
        }

        let is_owners_history = |prune: &Arc<Authority>| {
            is_tied
                || !view.is_before(&prune.after)
                || exporter.is_some_and(|did| last.owners.contains(did))
        };
        let oldest = view.oldest_height();
        let prune = self.entries.iter().find(|entry| entry.floor == oldest && oldest == last.floor);
        let history = match prune {
            _ if oldest == 1 => History::Whole,
            Some(prune) if is_owners_history(prune) => History::Pruned,
            _ => History::Shallow,
        };
        let standing = Standing {
            dataset: last.dataset(authority),
            authority: *authority,
            owners: last.owners.clone(),
            writers: last.writers.clone(),
            trusted: trust.cloned(),
            superseded: tie != Tie::Reaches,
            confirmed,
        };
        Ok((standing, history))
    }
}

type Measure = fn(&Point) -> u64;
const HEIGHT: Measure = |point| point.height;
const NUMBER: Measure = |point| point.number;

impl View {
    /// Whether this state stops short of `point`. A compaction may have been overtaken by
    /// fragments and by the entry, so one that stands above the point has reached it.
    pub fn is_before(&self, point: &Point) -> bool {
        let is_above = self.height() > point.height && self.tip.is_none();
        self.height() < point.height || (self.tally().number < point.number && !is_above)
    }

    /// The height at which this state's own history starts. A tagged state may lie below the floor.
    pub fn oldest_height(&self) -> u64 {
        self.floor.clamp(1, self.height())
    }
}
