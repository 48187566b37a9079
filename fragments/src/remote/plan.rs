//! What a push publishes: how much history, which tags and indexes, and the signed head over them.

use bytes::Bytes;
use cullet_store::{Cid, Stage};

use super::PushOptions;
use super::compare::{Parting, is_same, roots_after};
use super::offer::Offer;
use crate::archive::{LINKS_PER_LIST, kept_heads, save_links};
use crate::block::{Authority, Did, mentioned};
use crate::error::{Error, Result};
use crate::head::Tags;
use crate::history::at_cid;
use crate::index::NamedIndexes;
use crate::io::{Decoded, Io, Out};
use crate::private::last_fragment;
use crate::proof::Recorder;
use crate::state::State;
use crate::table::View;

/// A signed head's lists of links become one list once there are this many.
const MAX_PARTS: usize = 64;
const OPENING_BYTES: usize = 256 << 10;

/// What the remote's signed head already links.
struct Earlier {
    parting: Parting,
    parts: Vec<Cid>,
    tags: Tags,
}

pub(super) struct Plan<'a> {
    state: &'a State,
    options: PushOptions,
    is_writer: bool,
    floor: u64,
    /// Whether the remote's files stay, so that only what they lack is sent.
    extends: bool,
    earlier: Option<Earlier>,
    /// The remote's tags, which stay but for this store's changes.
    carried: Tags,
    /// This store's tags at its last transfer. What it has not changed since, others may have.
    settled: Tags,
    /// This store's tags as the push has read them.
    pub own_tags: Option<Tags>,
    pub named: NamedIndexes,
    /// Whether this store holds all that the signed head will link.
    pub is_whole_here: bool,
    pub notices: Vec<String>,
}

impl<'a> Plan<'a> {
    /// For a remote that has nothing yet.
    pub fn new(state: &'a State, options: PushOptions) -> Result<Self> {
        let ((named, notices), view) = (state.indexes_to_export()?, &state.view);
        let floor =
            if options.history == Some(false) { view.height() } else { view.oldest_height() };
        Ok(Plan {
            state,
            options,
            is_writer: state.repository.may_write(state.io(), view)?,
            floor,
            extends: false,
            earlier: None,
            carried: Tags::default(),
            settled: Tags::default(),
            own_tags: None,
            named,
            is_whole_here: true,
            notices,
        })
    }

    pub fn extends(&self) -> bool {
        self.extends
    }

    /// Goes on from `offer`. With no `parting`, everything is sent again.
    pub fn follow(
        &mut self,
        io: Io<'_>,
        offer: &Offer,
        parting: Option<Parting>,
        settled: Option<Tags>,
    ) -> Result<()> {
        let (state, theirs) = (self.state, offer.signed.floor);
        let pruned = io.load::<Authority>(&state.view.authority)?.floor;
        let usual = theirs.max(pruned).min(state.view.height());
        self.extends = parting.is_some();
        self.floor = match self.options.history {
            Some(true) => usual.min(self.floor),
            Some(false) if self.options.rewrite => self.floor,
            _ => usual,
        };
        if let Some(parting) = parting.filter(|_| self.floor == theirs) {
            let published =
                state.repository.entry(state.name().unwrap_or_default())?.head.published;
            self.is_whole_here = kept_heads(io, published)?.contains(&offer.cid);
            let is_known =
                self.is_whole_here || state.repository.holds_key_of(&offer.signed.author);
            let (parts, tags) = (offer.signed.parts.clone(), offer.tags(io)?);
            if settled.is_some() || !is_known || state.view.floor > self.floor {
                (self.carried, self.settled) = (tags.clone(), settled.unwrap_or_default());
            }
            self.earlier = Some(Earlier { parting, parts, tags });
        } else if state.view.oldest_height() > self.floor {
            return Err(Error::Refused(format!(
                "the remote's history starts at version {}, and this copy's only at {}; push from \
                 a full copy, or give that history up with --rewrite --no-history",
                self.floor,
                state.view.oldest_height()
            )));
        }
        Ok(())
    }

    /// The tags to publish, and the states below the floor that those which are new to it name.
    fn tags(&mut self, io: Io<'_>) -> Result<(Tags, Vec<View>)> {
        let (State { repository, view, .. }, mut spared) = (self.state, Vec::new());
        if !self.is_writer {
            return Ok((Tags::default(), spared));
        }
        let mut tags = self.carried.clone();
        let is_pruned = self.floor == io.load::<Authority>(&view.authority)?.floor;
        let own = repository.entry(self.state.name().unwrap_or_default())?.head.tags(io)?;
        let settled = &self.settled.states;
        tags.states.retain(|name, _| own.states.contains_key(name) || !settled.contains_key(name));
        self.own_tags = Some(own.clone());
        for (name, state) in own.states {
            if settled.get(&name) == Some(&state) && tags.states.contains_key(&name) {
                continue;
            }
            let published = self.earlier.as_ref().and_then(|it| it.tags.states.get(&name));
            if published != Some(&state) {
                let tagged = view.at(io, &state.0.0, mentioned(state.1))?;
                if tagged.height() < self.floor && is_pruned {
                    spared.push(tagged);
                } else if tagged.height() < self.floor || !holds(io, view, &tagged)? {
                    let notice = format!(
                        "the tag {name:?} is left out: its state is not in the pushed history"
                    );
                    if !self.notices.contains(&notice) {
                        self.notices.push(notice);
                    }
                    continue;
                }
            }
            tags.states.insert(name, state);
        }
        Ok((tags, spared))
    }

    /// Whether `offer` is all that a push would leave there.
    pub fn is_met_by(&mut self, io: Io<'_>, offer: &Offer) -> Result<bool> {
        let Some(theirs) = self.earlier.as_ref().map(|it| it.tags.clone()) else {
            return Ok(false);
        };
        // What a writer has published, a mirror has nothing to add to.
        let is_as_good = match (self.is_writer, offer.is_by_a_writer) {
            (false, true) => true,
            (true, false) => false,
            _ => self.named == offer.head.named && self.tags(io)?.0.states == theirs.states,
        };
        Ok(is_as_good && is_same(&self.state.view, &offer.view))
    }

    /// The signed head, and the roots of what it adds, oldest first and itself last.
    pub fn sign(&mut self, out: Out<'_>) -> Result<(Cid, Vec<Cid>)> {
        let (tags, spared) = self.tags(out.io)?;
        let (io, view, earlier) = (out.io, &self.state.view, self.earlier.as_ref());
        let mut roots = roots_after(io, view, self.floor, earlier.map(|it| &it.parting))?;
        for tagged in spared {
            roots.extend(roots_after(io, &tagged, tagged.height(), None)?);
        }
        let mut parts = earlier.map(|it| it.parts.clone()).unwrap_or_default();
        if parts.len() >= MAX_PARTS {
            parts = vec![save_links(out, &parts)?];
        }
        for links in roots.chunks(LINKS_PER_LIST) {
            parts.push(save_links(out, links)?);
        }
        let head = self.state.seal(out, self.floor, parts, &tags, &self.named)?;
        roots.reverse();
        // Before the head, where a pull that goes on from that head does not pass them again.
        roots.extend(self.named.values().chain([&head]));
        Ok((head, roots))
    }
}

/// Whether `state` is in the history that `view` holds.
pub(super) fn holds(io: Io<'_>, view: &View, state: &View) -> Result<bool> {
    let has = |cid: &Cid| at_cid(io, view, cid).map(|found| found.is_some());
    Ok(has(&state.base.cid)? && has(&state.head())?)
}

/// The blocks that opening the signed head `head` and checking its authority reads.
pub(super) fn opening_blocks(stage: &Stage, head: &Cid, author: &Did) -> Result<Vec<(Cid, Bytes)>> {
    let recorder = Recorder::over(stage);
    let io = Io { blocks: &recorder, decoded: &Decoded::default() };
    let offer = Offer::open(io, head, author)?;
    last_fragment(io, offer.view.private)?;
    offer.tags(io)?;
    io.read(&offer.view.table.meta)?;
    let mut blocks: Vec<_> = recorder.into_blocks().collect();
    blocks.sort_by_key(|(_, block)| block.len());
    let mut room = OPENING_BYTES;
    let fitting = blocks.into_iter().map_while(|(cid, block)| {
        room = room.checked_sub(block.len())?;
        Some((cid, block.into()))
    });
    Ok(fitting.collect())
}
