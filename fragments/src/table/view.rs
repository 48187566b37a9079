//! One state of a dataset: a version and the change fragments after it.

use std::ops::Range;
use std::sync::Arc;

use cullet_store::Cid;

use super::{Lookup, Pending, Table};
use crate::block::{Fragment, Tally, Time, Version, VersionKind, mentioned};
use crate::body::Piece;
use crate::error::{Error, Result, require};
use crate::io::Io;

/// A version with its content opened.
pub(crate) struct Base {
    pub cid: Cid,
    pub version: Arc<Version>,
    pub table: Arc<Table>,
}

impl Base {
    pub fn open(io: Io<'_>, cid: &Cid) -> Result<Arc<Self>> {
        io.cached(cid, || {
            let version = io.load::<Version>(cid)?;
            let table = Arc::new(Table::load(io, cid, &version)?);
            let memory = (16 << 10) + 256 * table.shape.layout.columns.len();
            Ok((Base { cid: *cid, version, table }, memory))
        })
    }
}

/// A change fragment with its CID.
#[derive(Clone)]
pub(crate) struct Link {
    pub cid: Cid,
    pub fragment: Arc<Fragment>,
}

impl Link {
    pub fn load(io: Io<'_>, cid: &Cid) -> Result<Self> {
        Ok(Link { cid: *cid, fragment: io.load(cid)? })
    }

    pub fn number(&self) -> u64 {
        self.fragment.tally.number
    }
}

/// The fragments numbered `after + 1..=number`, newest first, of which `end` is the newest.
pub(crate) fn chain_back(
    io: Io<'_>,
    end: Option<Cid>,
    number: u64,
    after: u64,
) -> impl Iterator<Item = Result<Link>> + use<'_> {
    let (mut next, mut blamed) = (end, end.unwrap_or_default());
    (after..number).rev().map(move |before| {
        let cid =
            next.ok_or_else(|| Error::invalid(&blamed, "the change chain stops short here"))?;
        let link = Link::load(io, &cid)?;
        require(
            link.number() == before + 1,
            &cid,
            "its number is not its place in the change chain",
        )?;
        (next, blamed) = (mentioned(link.fragment.prev), cid);
        Ok(link)
    })
}

#[derive(Clone)]
pub(crate) struct View {
    pub base: Arc<Base>,
    /// The version's table, with any content index that was made for it afterwards.
    pub table: Arc<Table>,
    /// The last pending fragment.
    pub tip: Option<Link>,
    /// The latest authority entry that is known.
    pub authority: Cid,
    /// The height of the oldest version that is held.
    pub floor: u64,
    /// The latest list of private fragments that is known.
    pub private: Option<Cid>,
}

impl View {
    /// The body's bytes and those of the pending changes, which is exact if they are all appends.
    pub fn size_hint(&self) -> u64 {
        self.table.body.own.summary.bytes.saturating_add(self.pending_bytes())
    }

    /// `end` is the end of the change chain, which `version` may already have folded in.
    pub fn open(
        io: Io<'_>,
        version: &Cid,
        end: Option<Cid>,
        authority: Cid,
        floor: u64,
    ) -> Result<Self> {
        let base = Base::open(io, version)?;
        let pending = end.filter(|end| Some(*end) != base.table.compacts);
        let tip = pending.map(|cid| Link::load(io, &cid)).transpose()?;
        if let Some(tip) = &tip {
            require(
                tip.number() > base.table.tally.number,
                &tip.cid,
                "it is older than its version",
            )?;
        }
        Ok(View { table: base.table.clone(), base, tip, authority, floor, private: None })
    }

    /// Another state of the same dataset.
    pub fn at(&self, io: Io<'_>, version: &Cid, end: Option<Cid>) -> Result<Self> {
        let view = View::open(io, version, end, self.authority, self.floor)?;
        Ok(View { private: self.private, ..view })
    }

    /// The CID that names this state.
    pub fn head(&self) -> Cid {
        self.tip.as_ref().map_or(self.base.cid, |tip| tip.cid)
    }

    pub fn chain_end(&self) -> Option<Cid> {
        self.tip.as_ref().map(|tip| tip.cid).or(self.table.compacts)
    }

    /// Refuses if another state was `expected`. A compaction since does not count.
    pub fn expect(&self, expected: Option<Cid>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        let only_compacted =
            self.base.version.kind == VersionKind::Compaction && self.chain_end() == Some(expected);
        if expected == self.head() || only_compacted {
            return Ok(());
        }
        Err(Error::Unexpected { expected: Box::new(expected), found: Box::new(self.head()) })
    }

    pub fn tally(&self) -> Tally {
        self.tip.as_ref().map_or(self.table.tally, |tip| tip.fragment.tally)
    }

    pub fn height(&self) -> u64 {
        self.base.version.height
    }

    /// The latest time that any part of this state claims.
    pub fn time(&self) -> Time {
        let tip = self.tip.as_ref().map(|tip| tip.fragment.created);
        self.base.version.created.max(tip.unwrap_or(self.base.version.created))
    }

    pub fn pending_count(&self) -> u64 {
        self.tally().number - self.table.tally.number
    }

    pub fn pending_bytes(&self) -> u64 {
        self.tally().bytes.saturating_sub(self.table.tally.bytes)
    }

    /// The pending fragments, newest first.
    pub fn pending_links<'a>(&self, io: Io<'a>) -> impl Iterator<Item = Result<Link>> + use<'a> {
        chain_back(io, self.chain_end(), self.tally().number, self.table.tally.number)
    }

    pub fn pending(&self, io: Io<'_>) -> Result<Arc<Pending>> {
        let Some(tip) = &self.tip else { return Ok(Arc::new(Pending::none(&self.table))) };
        let unseen = |pending: &Pending| {
            chain_back(io, Some(tip.cid), tip.number(), pending.tally.number)
                .collect::<Result<Vec<_>>>()
        };
        let overlays = &io.decoded.overlays;
        let mut start = None;
        if let Some(held) = overlays.take(&self.base.cid, &self.table, tip.number()) {
            let links = unseen(&held)?;
            let joint =
                links.last().map_or(Some(tip.cid), |oldest| mentioned(oldest.fragment.prev));
            // The overlay may be of a commit that failed.
            start = (joint == held.tip).then_some((held, links));
        }
        let (mut pending, links) = match start {
            Some(start) => start,
            None => {
                let none = Pending::none(&self.table);
                let links = unseen(&none)?;
                (Arc::new(none), links)
            }
        };
        for link in links.iter().rev() {
            Arc::make_mut(&mut pending).push(io, &self.table, link)?;
        }
        overlays.put(&self.base.cid, &self.table, &pending);
        Ok(pending)
    }

    /// The live rows at `positions`, all of which exist.
    pub fn pieces(&self, io: Io<'_>, positions: Range<u64>) -> Result<Vec<Piece>> {
        let stored = self.table.tally;
        if self.tally().edits == stored.edits && positions.end <= stored.rows {
            // Appends cannot have touched these rows, so the chain is not even read.
            return Ok(vec![self.table.rows_at(positions)]);
        }
        Ok(self.pending(io)?.pieces(&self.table, positions))
    }

    pub fn lookup<'a>(&'a self, io: Io<'a>) -> Result<Lookup<'a>> {
        Lookup::new(io, &self.table, self.pending(io)?)
    }

    /// This state's content with nothing pending.
    pub fn fold(&self, out: crate::io::Out<'_>) -> Result<Table> {
        self.table.fold(out, &*self.pending(out.io)?)
    }
}
