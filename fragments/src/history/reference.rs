//! The ways to name a state: `air`, `air@3`, `air@TAG`, `air@2026-03-01`, `air@CID`, or a bare CID.

use std::str::FromStr;

use cullet_store::{Cid, codec};

use super::{at_fragment, at_height, first_link, fragments_after, latest, pruned};
use crate::block::{Authority, Fragment, Time, Version, mentioned};
use crate::error::{Error, Result};
use crate::head::Head;
use crate::io::{Io, tag_of};
use crate::repository::Repository;
use crate::state::State;
use crate::table::View;

pub(crate) enum Selector {
    Height(u64),
    Time(Time),
    Cid(Cid),
    Tag(String),
}

pub(crate) enum Reference {
    Named(String, Option<Selector>),
    Bare(Cid),
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let looks_like_a_date = text
            .split(['-', 'T', ' '])
            .take(3)
            .map(|part| part.parse::<u32>().map(|_| part.len()))
            .eq([Ok(4), Ok(2), Ok(2)]);
        if let Ok(height) = text.parse() {
            Ok(Selector::Height(height))
        } else if looks_like_a_date {
            let refusal = || {
                format!(
                    "{text:?} is neither a date (2026-03-01) nor a time with an offset (2026-03-01T12:00:00Z)"
                )
            };
            Time::parse(text).map(Selector::Time).ok_or_else(|| Error::Refused(refusal()))
        } else {
            Ok(text.parse().map_or_else(|_| Selector::Tag(text.to_owned()), Selector::Cid))
        }
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('@') {
            Some((name, selector)) => Reference::Named(name.to_owned(), Some(selector.parse()?)),
            None => text
                .parse()
                .map_or_else(|_| Reference::Named(text.to_owned(), None), Reference::Bare),
        })
    }
}

/// The state that `selector` picks from the history of the dataset `name`, which stands at `view`.
pub(crate) fn select(
    io: Io<'_>,
    name: &str,
    head: &Head,
    view: &View,
    selector: &Selector,
) -> Result<View> {
    let missing = |what: String| Error::NotFound(format!("{name:?} has no {what}"));
    let tagged = |wanted: &dyn Fn(&str, &View) -> bool| {
        for (tag, (version, tip)) in &head.tags(io)?.states {
            let state = view.at(io, &version.0, mentioned(*tip))?;
            if wanted(tag, &state) {
                return Ok(Some(state));
            }
        }
        Ok::<_, Error>(None)
    };
    let found = match selector {
        Selector::Height(height) if !(1..=view.height()).contains(height) => {
            return Err(missing(format!(
                "version {height}; its versions are 1 to {}",
                view.height()
            )));
        }
        Selector::Height(height) => match at_height(io, view, *height)? {
            Some(found) => found,
            None => {
                let spared =
                    tagged(&|_, state| state.height() == *height)?.ok_or_else(|| pruned(view))?;
                view.at(io, &spared.base.cid, None)?
            }
        },
        Selector::Time(time) => at_time(io, view, *time)?.ok_or_else(|| match view.floor {
            1 => missing(format!("state at {time}, which is before it was created")),
            _ => pruned(view),
        })?,
        Selector::Tag(tag) => {
            let state = head.tags(io)?.states.remove(tag);
            let (version, tip) = state
                .ok_or_else(|| missing(format!("tag {tag:?}; `cullet tag {name}` lists them")))?;
            view.at(io, &version.0, mentioned(tip))?
        }
        Selector::Cid(cid) => match at_cid(io, view, cid)? {
            Some(found) => found,
            None => tagged(&|_, state| state.head() == *cid)?
                .ok_or_else(|| missing(format!("state {cid} in the history that it holds")))?,
        },
    };
    Ok(if found.head() == view.head() { view.clone() } else { found })
}

/// The state that a version or change fragment names, if it is in the history that `view` holds.
pub(crate) fn at_cid(io: Io<'_>, view: &View, cid: &Cid) -> Result<Option<View>> {
    let found = match named_block(io, cid)? {
        Some(Named::Version(version)) => at_height(io, view, version.height)?,
        Some(Named::Fragment(fragment)) => at_fragment(io, view, fragment.tally.number)?,
        None => None,
    };
    Ok(found.filter(|found| found.head() == *cid))
}

fn at_time(io: Io<'_>, view: &View, time: Time) -> Result<Option<View>> {
    let Some(base) = latest(io, view, |version| Ok(version.created <= time))? else {
        return Ok(None);
    };
    // Fragments may have overtaken a compaction that was signed later, so the chain is searched apart.
    let has_folded_nothing_later = |version: &Version| match version.compacts {
        Some(end) if version.created > time && version.tally.number > base.version.tally.number => {
            Ok(io.load::<Fragment>(&end.0)?.created <= time)
        }
        _ => Ok(true),
    };
    let last = latest(io, view, has_folded_nothing_later)?.unwrap_or_else(|| base.clone());
    let link = first_link(fragments_after(io, view, &last)?, |link| link.fragment.created <= time)?;
    view.at(io, &base.cid, link.map(|link| link.cid).or(mentioned(last.version.compacts))).map(Some)
}

enum Named {
    Version(std::sync::Arc<Version>),
    Fragment(std::sync::Arc<Fragment>),
}

/// What a CID that a user typed stands for, if it is held and names a state.
fn named_block(io: Io<'_>, cid: &Cid) -> Result<Option<Named>> {
    let bytes = match io.read(cid) {
        Err(Error::Store(cullet_store::Error::Missing { .. })) => return Ok(None),
        read => read?,
    };
    Ok(match tag_of(&bytes).filter(|_| cid.codec() == codec::DAG_CBOR) {
        Some(tag) if tag.starts_with("cullet/version/") => Some(Named::Version(io.load(cid)?)),
        Some(tag) if tag.starts_with("cullet/fragment/") => Some(Named::Fragment(io.load(cid)?)),
        _ => None,
    })
}

impl Repository {
    /// The state that `reference` names: `air` (the head), `air@3` (the third version), `air@TAG`,
    /// `air@2026-03-01` (the end of that day in UTC) or an RFC 3339 time, `air@CID`, or the bare
    /// CID of a version, a change fragment or a signed head.
    pub fn state(&self, reference: &str) -> Result<State> {
        match reference.parse()? {
            Reference::Named(name, selector) => self.named_state(name, selector.as_ref()),
            Reference::Bare(cid) => self.bare_state(&cid),
        }
    }

    /// The present state of the dataset `name`, which is no other kind of reference.
    pub(crate) fn head_state(&self, name: &str) -> Result<State> {
        self.named_state(name.to_owned(), None)
    }

    pub(crate) fn named_state(&self, name: String, selector: Option<&Selector>) -> Result<State> {
        let entry = self.entry(&name)?;
        let view = selector
            .map(|selector| select(self.io(), &name, &entry.head, &entry.view, selector))
            .transpose()?;
        let view = view.unwrap_or(entry.view);
        let indexes = if view.base.cid == entry.head.version {
            entry.head.indexes.clone()
        } else {
            Vec::new()
        };
        Ok(State {
            repository: self.clone(),
            name: Some(name),
            view,
            indexes,
            named: entry.head.named.clone(),
        })
    }

    fn bare_state(&self, cid: &Cid) -> Result<State> {
        let io = self.io();
        let (authority, version, tip) = match named_block(io, cid)? {
            Some(Named::Version(version)) => (version.authority, *cid, None),
            Some(Named::Fragment(fragment)) => (fragment.authority, fragment.dataset.0, Some(*cid)),
            None if !self.holds(cid)? => {
                return Err(Error::NotFound(format!("block {cid} is not in this store")));
            }
            None => return self.signed_state(cid),
        };
        // Its dataset, if it is here, knows the latest authority entry and where history starts.
        let entry = io.load::<Authority>(&authority)?;
        let mut refusal = None;
        for name in self.names()? {
            if self
                .entry(&name)
                .is_ok_and(|named| named.view.table.dataset == entry.dataset(&authority))
            {
                match self.named_state(name, Some(&Selector::Cid(*cid))) {
                    Err(error @ Error::NotFound(_)) => refusal = Some(error),
                    found => return found,
                }
            }
        }
        if let Some(input) = self.kept_input(cid)? {
            return Ok(input);
        }
        match (View::open(io, &version, tip, authority, entry.floor), refusal) {
            (Err(Error::Store(cullet_store::Error::Missing { .. })), Some(refusal)) => Err(refusal),
            (view, _) => Ok(self.unnamed(view?)),
        }
    }

    /// A state that is reached through no dataset, and so has no indexes.
    pub(crate) fn unnamed(&self, view: View) -> State {
        let (indexes, named) = Default::default();
        State { repository: self.clone(), name: None, view, indexes, named }
    }
}
