//! Verification: are these the bytes, who wrote them, were they allowed to, and does every step
//! follow from the one before?
//!
//! The oldest version is checked row by row. Each later one is made again from its parent by the
//! code that wrote it, and must come out with the same CIDs, so its cost is that of its change.

mod authority;
mod content;
mod replay;

use std::collections::{BTreeSet, HashMap, HashSet};

use cullet_store::{Blocks, Cid, codec};
use parking_lot::Mutex;
use serde::Serialize;

use self::authority::Chain;
use crate::block::{Did, IndexFragment, IndexKind, Time, Verifier};
use crate::error::{Error, ErrorKind, Result, require};
use crate::history::Step;
use crate::io::{Decoded, Io};
use crate::private::check_list;
use crate::report::Status;
use crate::state::State;
use crate::table::{Base, KeyIndex, Table, View};

/// What was checked. There is a report only if everything passed.
#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    /// The state.
    #[serde(flatten)]
    pub status: Status,
    /// How many versions were checked.
    pub versions: u64,
    /// How many change fragments were checked, pending or compacted.
    pub changes: u64,
    /// How many signed index fragments were checked.
    pub indexes: u64,
    /// How many private fragments were checked: commitments and notes of erasure.
    pub private: u64,
    /// How many distinct blocks were read and hashed.
    pub blocks: u64,
    /// The height of the oldest version that is held: 1, unless history was pruned or not copied.
    pub history_starts_at: u64,
    /// Who the dataset says that its owners are. Nothing here proves who holds those keys.
    pub owners: Vec<Did>,
    /// Everyone whose signature was checked.
    pub signers: BTreeSet<Did>,
}

/// The blocks that have been read and hashed, by the first half of their hash.
#[derive(Default)]
struct Seen(Mutex<HashSet<u128>>);

impl Seen {
    fn insert(&self, cid: &Cid) -> bool {
        self.0.lock().insert(crate::io::short_key(cid))
    }
}

/// What one verification has established so far.
struct Verification<'a> {
    io: Io<'a>,
    authority: Chain,
    signatures: Verifier,
    seen: Seen,
    /// The CID at each height that has passed.
    heights: Vec<Cid>,
    first_height: u64,
    /// The versions that the next fragment may have been written against, with their times: the
    /// last one that was no compaction, and the compactions since.
    bases: HashMap<Cid, Time>,
    /// Whether `bases` may reach back into history that is not held.
    has_unknown_bases: bool,
    last_fragment_time: Time,
    signers: BTreeSet<Did>,
    changes: u64,
}

/// Turns a refusal that a writer would have met into a fault of the block that was written anyway.
fn blame<T>(cid: &Cid, result: Result<T>) -> Result<T> {
    result.map_err(|error| match error.kind() {
        ErrorKind::Damaged | ErrorKind::Io => error,
        _ => Error::invalid(cid, error.to_string()),
    })
}

impl Verification<'_> {
    /// Reads and hashes every block beneath `root` that has not been read yet.
    fn read_dag(&self, root: &Cid) -> Result<()> {
        let (mut stack, mut block) = (vec![*root], Vec::new());
        while let Some(cid) = stack.pop() {
            if self.seen.insert(&cid) {
                block.clear();
                self.io.blocks.read_into(&cid, &mut block)?;
                let links = codec::links(cid.codec(), &block);
                stack.extend(links.map_err(|error| Error::invalid(&cid, error.to_string()))?);
            }
        }
        Ok(())
    }

    fn check_index(&mut self, cid: &Cid, base: &Base) -> Result<()> {
        let index = self.io.load::<IndexFragment>(cid)?;
        self.signatures.check(cid, &*index)?;
        self.authority.check_index(cid, &index, base)?;
        self.signers.insert(index.author.clone());
        require(index.dataset.0 == base.cid, cid, "it is an index of another version")?;
        let named = match index.kind {
            IndexKind::Offset => Some(base.version.offsets),
            IndexKind::Key => base.version.keys,
        };
        match named {
            Some(root) => {
                require(root.0 == index.root, cid, "it is not the index that its version names")?
            }
            None => {
                let table = Table {
                    keys: Some(KeyIndex::load(self.io, &index.root)?),
                    ..Table::clone(&base.table)
                };
                blame(cid, self.check_table(cid, &table))?;
            }
        }
        self.read_dag(cid)
    }
}

/// Checks the authority chain that ends with `last`, and nothing that cites it.
pub(crate) fn check_authority(io: Io<'_>, last: &Cid, signatures: &mut Verifier) -> Result<()> {
    Chain::check(io, last, signatures).map(drop)
}

/// Verifies `view`, the history before it and the index fragments of its version.
pub(crate) fn verify(blocks: &dyn Blocks, view: &View, indexes: &[Cid]) -> Result<Verified> {
    // Nothing that was decoded earlier is trusted to be on disk still.
    let decoded = Decoded::default();
    let io = Io { blocks, decoded: &decoded };
    let view = view.at(io, &view.base.cid, view.chain_end())?;
    let mut heights = Vec::new();
    let mut step = Some(Step::of(&view));
    while let Some(present) = step {
        heights.push(present.cid);
        step = present.parent(io, view.floor)?;
    }
    heights.reverse();

    let mut signatures = Verifier::default();
    let mut check = Verification {
        io,
        authority: Chain::check(io, &view.authority, &mut signatures)?,
        signatures,
        seen: Seen::default(),
        first_height: view.height() + 1 - heights.len() as u64,
        heights: heights.clone(),
        bases: HashMap::new(),
        has_unknown_bases: false,
        last_fragment_time: Time::default(),
        signers: BTreeSet::new(),
        changes: 0,
    };
    let mut parent: Option<std::sync::Arc<Base>> = None;
    for cid in &heights {
        let base = Base::open(io, cid)?;
        blame(cid, check.check_version(&base, parent.as_deref()))?;
        parent = Some(base);
    }
    check.check_fragments(&view.table, view.pending_links(io))?;
    indexes.iter().try_for_each(|cid| check.check_index(cid, &view.base))?;
    check.read_dag(&view.authority)?;
    let private = check_list(io, &view, &heights, &mut check.signatures, &mut check.signers)?;
    view.private.iter().try_for_each(|list| check.read_dag(list))?;
    Ok(Verified {
        status: Status::from(&view),
        versions: heights.len() as u64,
        changes: check.changes,
        indexes: indexes.len() as u64,
        private,
        blocks: check.seen.0.into_inner().len() as u64,
        history_starts_at: check.first_height,
        owners: check.authority.owners(),
        signers: check.signers,
    })
}

impl State {
    /// Checks every hash, signature and authority entry, every row and index, and replays every
    /// change, back to where history starts. A fault is an error of [`ErrorKind::Damaged`].
    pub fn verify(&self) -> Result<Verified> {
        // The tags belong to no state, so nothing below would read their block.
        match self.name.as_ref().map(|name| self.repository.tags(name)) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => verify(self.repository.store(), &self.view, &self.indexes),
        }
    }
}
