//! Verification: are these the bytes, who wrote them, were they allowed to, and does every step
//! follow from the one before?
//!
//! The oldest version is checked row by row. Each later one is made again from its parent by the
//! code that wrote it, and must come out with the same CIDs, so its cost is that of its change.

mod authority;
mod content;
mod file;
#[cfg(test)]
mod forgeries;
mod fragments;
mod indexes;
mod lineage;
mod recursive;
mod replay;
mod report;
mod seen;
mod since;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cullet_store::{Blocks, Cid};

pub(crate) use self::authority::Chain;
pub(crate) use self::file::lacking;
pub use self::file::{VerifiedFile, verify_file, verify_file_with};
pub(crate) use self::indexes::Named;
use self::lineage::NamedSessions;
pub use self::recursive::{Recursion, Replay, Replayer, VerifiedInput};
pub use self::report::{Expected, Exported, History, Standing, Unreplayed, Verified};
use self::seen::{Seen, Watched};
pub(crate) use self::since::Known;
use self::since::Settled;
use crate::block::{Did, IndexFragment, IndexKind, Time, Verifier};
use crate::error::{Error, ErrorKind, Result, require};
use crate::history::Step;
use crate::io::{Decoded, Io};
use crate::private::check_list;
use crate::report::Status;
use crate::repository::Repository;
use crate::state::State;
use crate::table::{Base, KeyIndex, Table, View};

const RETRIES_AFTER_COLLECTION: usize = 3;

/// A state to verify, with what comes with it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub view: &'a View,
    pub indexes: &'a [Cid],
    pub named: Option<Named<'a>>,
    /// A signed head over it, whose own signature has been checked.
    pub exported: Option<&'a Exported>,
}

/// What one verification has established so far.
struct Verification<'a> {
    io: Io<'a>,
    seen: &'a Seen<'a>,
    view: &'a View,
    authority: Chain,
    signatures: Verifier,
    settled: Settled,
    /// The CID at each height from `first_height` on.
    heights: Vec<Cid>,
    first_height: u64,
    /// The versions that the next fragment may have been written against, with their times: the
    /// last one that was no compaction, and the compactions since.
    bases: HashMap<Cid, Time>,
    /// The oldest of `bases`, while it is a compaction whose parent has not been looked at.
    unfinished_bases: Option<Step>,
    last_fragment_time: Time,
    named_sessions: NamedSessions,
    unreplayed: Vec<Unreplayed>,
    signers: BTreeSet<Did>,
    changes: u64,
}

/// Turns a refusal that a writer would have met into a fault of the block that was written anyway.
pub(crate) fn blame<T>(cid: &Cid, result: Result<T>) -> Result<T> {
    use cullet_store::Error::{InvalidBlock, TooLarge, UnsupportedCodec, UnsupportedHash};
    result.map_err(|error| match error {
        Error::UnknownType { cid, tag } => {
            Error::invalid(&cid, format!("its type, {tag:?}, is unknown to this release of Cullet"))
        }
        Error::Store(
            InvalidBlock { .. }
            | TooLarge { .. }
            | UnsupportedCodec { .. }
            | UnsupportedHash { .. },
        ) => Error::invalid(cid, error.to_string()),
        _ if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Io) => error,
        _ => Error::invalid(cid, error.to_string()),
    })
}

impl Verification<'_> {
    fn check_index(&mut self, cid: &Cid, base: &Base) -> Result<()> {
        let index = self.io.load::<IndexFragment>(cid)?;
        self.signatures.check(cid, &*index)?;
        self.authority.check_index(cid, &index.authority, &index.author)?;
        self.signers.insert(index.author.clone());
        require(index.dataset.0 == base.cid, cid, "it is an index of another version")?;
        let named = match index.kind {
            IndexKind::Offset => Some(base.version.offsets),
            IndexKind::Key => base.version.keys,
            IndexKind::Named(_) => return Err(Error::invalid(cid, "it is listed with no name")),
        };
        if let Some(root) = named {
            return require(
                root.0 == index.root,
                cid,
                "it is not the index that its version names",
            );
        }
        let keys = Some(KeyIndex::load(self.io, &index.root)?);
        self.check_table(cid, &Table { keys, ..Table::clone(&base.table) })?;
        self.seen.read_dag(cid)
    }

    fn check_history(&mut self) -> Result<()> {
        let mut parent: Option<Arc<Base>> = None;
        for place in 0..self.heights.len() {
            let cid = self.heights[place];
            let base = blame(&cid, Base::open(self.io, &cid))?;
            let checked = match base.version.height == self.settled.height {
                true => self.assume_version(&base),
                false => self.check_version(&base, parent.as_deref()),
            };
            blame(&cid, checked)?;
            parent = Some(base);
        }
        self.check_fragments(&self.view.table, self.view.pending_links(self.io))?;
        self.check_named_sessions()
    }
}

/// Verifies a state, the history before it and the index fragments of its version.
pub(crate) fn verify(
    blocks: &dyn Blocks,
    subject: Subject<'_>,
    expected: &Expected,
) -> Result<Verified> {
    verify_through(Seen::over(blocks), subject, expected)
}

/// The same, where every block is known to be there and to match its hash.
pub(crate) fn verify_whole(
    blocks: &dyn Blocks,
    subject: Subject<'_>,
    expected: &Expected,
) -> Result<Verified> {
    verify_through(Seen::over(blocks).all_whole(), subject, expected)
}

fn verify_through(seen: Seen<'_>, subject: Subject<'_>, expected: &Expected) -> Result<Verified> {
    // Nothing that was decoded earlier is trusted to be on disk still.
    let decoded = Decoded::default();
    let io = Io { blocks: &seen, decoded: &decoded };
    let known = Known::load(io, subject.view, &expected.since)?;
    blame(&subject.view.head(), verify_since(io, &seen, subject, expected, &known))
}

fn verify_since(
    io: Io<'_>,
    seen: &Seen<'_>,
    Subject { view, indexes, named, exported }: Subject<'_>,
    expected: &Expected,
    known: &[Known],
) -> Result<Verified> {
    let view = &view.at(io, &view.base.cid, view.chain_end())?;
    let mut signatures = Verifier::default();
    let authority = Chain::check(io, &view.authority, &mut signatures)?;
    let exporter = exported.map(|exported| &exported.exported_by);
    let settled = Known::settle(known, io, view, &authority)?;
    // A stranger's dataset is refused before any work is spent on it, but a forged block is the
    // better thing to name.
    let standing = match authority.standing(io, view, exporter, expected.trust.as_ref()) {
        Err(error @ Error::Untrusted(_)) => return Err(error),
        standing => standing,
    };

    let mut heights = Vec::new();
    let mut step = Some(Step::of(view));
    while let Some(present) = step {
        heights.push(present.cid);
        step = present.parent(io, view.floor.max(settled.height))?;
    }
    heights.reverse();
    let versions = heights.len() as u64 - u64::from(settled.height > 0);
    let mut check = Verification {
        io,
        seen,
        view,
        authority,
        signatures,
        settled,
        first_height: view.height() + 1 - heights.len() as u64,
        heights,
        bases: HashMap::new(),
        unfinished_bases: None,
        last_fragment_time: Time::default(),
        named_sessions: NamedSessions::default(),
        unreplayed: Vec::new(),
        signers: BTreeSet::new(),
        changes: 0,
    };
    check.check_history()?;
    indexes.iter().try_for_each(|cid| blame(cid, check.check_index(cid, &view.base)))?;
    let (named, unchecked_indexes) = check.check_named(named)?;
    seen.read_dag(&view.authority)?;
    if let Some(exported) = exported.filter(|_| check.settled.height == 0) {
        seen.read_dag(&exported.signed_head)?;
    }
    let private = check_list(
        io,
        view,
        &check.authority,
        &check.heights,
        &mut check.signatures,
        &mut check.signers,
    )?;
    view.private.iter().try_for_each(|list| seen.read_dag(list))?;
    let (standing, history) = standing?;
    Ok(Verified {
        status: Status::from(view),
        standing,
        exported: exported.cloned(),
        versions,
        changes: check.changes,
        indexes: indexes.len() as u64 + named,
        unchecked_indexes,
        private,
        blocks: seen.count(),
        history_starts_at: view.oldest_height(),
        history,
        unreplayed: check.unreplayed,
        since: expected.since.iter().map(Cid::to_string).collect(),
        signers: check.signers,
        recursion: None,
    })
}

impl State {
    /// Checks every hash, signature and authority entry, every row and index, and replays every
    /// change, back to where history starts. A fault is an error of [`ErrorKind::Damaged`].
    pub fn verify(&self) -> Result<Verified> {
        self.verify_against(&Expected::default())
    }

    fn verify_against(&self, expected: &Expected) -> Result<Verified> {
        // The tags belong to no state, so nothing below would read their block.
        if let Some(Err(error)) = self.name.as_ref().map(|name| self.repository.tags(name))
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error);
        }
        let (home, mut state) = (&self.repository, self.clone());
        let check = |State { view, indexes, named, .. }: &State| {
            let named =
                Some(Named { fragments: named, indexers: &home.indexers, home: Some(home) });
            verify(&Watched::over(home), Subject { view, indexes, named, exported: None }, expected)
        };
        // Index fragments are the one thing that a compaction and `gc` can take from under a check.
        for _ in 0..RETRIES_AFTER_COLLECTION {
            match check(&state) {
                Err(error) => state = state.with_newer_indexes(&error).ok_or(error)?,
                verified => return verified,
            }
        }
        check(&state)
    }
}

impl Repository {
    /// As [`State::verify`] for the state that `reference` names, and holds it against what the
    /// reader knows.
    pub fn verify(&self, reference: &str, expected: &Expected) -> Result<Verified> {
        Ok(self.verified_state(reference, expected)?.1)
    }

    fn verified_state(&self, reference: &str, expected: &Expected) -> Result<(State, Verified)> {
        if let Ok(root) = reference.parse()
            && crate::archive::is_signed_head(self.io(), &root)
        {
            let io = Io { blocks: &Watched::over(self), ..self.io() };
            let verified = crate::archive::verify_archived(io, &root, expected, &self.indexers)?.2;
            return Ok((self.signed_state(&root)?, verified));
        }
        match self.state(reference) {
            Err(error @ Error::UnknownType { .. }) => blame(&Cid::default(), Err(error)),
            state => {
                let state = self.with_latest_authority(state?)?;
                state.verify_against(expected).map(|verified| (state, verified))
            }
        }
    }

    /// A block outside every dataset's history cites an authority entry of its own choosing. If a
    /// dataset here has carried that chain further, the block must answer to the later entries too.
    pub(crate) fn with_latest_authority(&self, mut state: State) -> Result<State> {
        for name in if state.name.is_none() { self.names()? } else { Vec::new() } {
            if let Ok(named) = self.entry(&name)
                && named.view.table.dataset == state.view.table.dataset
                && Chain::check(self.io(), &named.view.authority, &mut Verifier::default())?
                    .entry(&state.view.authority)
                    .is_some()
            {
                state.view.authority = named.view.authority;
            }
        }
        Ok(state)
    }
}
