//! What a commit's closure sees and may change.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use cid::Cid;

use crate::commit::Pending;
use crate::{Blocks, Result, Stage};

pub(crate) type RootChanges = BTreeMap<String, Option<Bytes>>;

pub(crate) fn with_prefix<'a>(
    roots: &'a RootChanges,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Option<Bytes>)> {
    let from = roots.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    from.take_while(move |(name, _)| name.starts_with(prefix))
}

/// The store as it will be if every earlier commit succeeds. Nobody else changes it meanwhile.
/// Reads see the stage, then earlier commits that are not durable yet, then the store.
pub struct Transaction<'a> {
    pub(crate) stage: &'a Stage,
    /// Oldest first.
    pub(crate) earlier: Vec<Arc<Pending>>,
    pub(crate) roots: RootChanges,
}

impl Transaction<'_> {
    fn layers(&self) -> impl DoubleEndedIterator<Item = &RootChanges> {
        self.earlier.iter().map(|pending| &pending.roots).chain([&self.roots])
    }

    /// The value of a root.
    pub fn root(&self, name: &str) -> Result<Option<Bytes>> {
        match self.layers().rev().find_map(|layer| layer.get(name)) {
            Some(value) => Ok(value.clone()),
            None => self.stage.store().0.index.query(|view| view.root(name)),
        }
    }

    /// The roots whose names start with `prefix`, sorted by name.
    pub fn roots(&self, prefix: &str) -> Result<Vec<(String, Bytes)>> {
        let durable = self.stage.store().0.index.roots(prefix)?;
        let mut roots = BTreeMap::from_iter(durable);
        for layer in self.layers() {
            for (name, value) in with_prefix(layer, prefix) {
                match value {
                    Some(value) => roots.insert(name.clone(), value.clone()),
                    None => roots.remove(name),
                };
            }
        }
        Ok(roots.into_iter().collect())
    }

    /// Sets a root, or removes it with `None`.
    pub fn set_root(&mut self, name: &str, value: Option<&[u8]>) {
        self.roots.insert(name.to_owned(), value.map(Bytes::copy_from_slice));
    }

    fn read_uncommitted(&self, cid: &Cid, out: &mut Vec<u8>) -> Result<bool> {
        for pending in self.earlier.iter().rev() {
            if pending.batch.read_into(cid, out)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Blocks for Transaction<'_> {
    fn get(&self, cid: &Cid) -> Result<Bytes> {
        let mut block = Vec::new();
        if self.read_uncommitted(cid, &mut block)? { Ok(block.into()) } else { self.stage.get(cid) }
    }

    fn read_into(&self, cid: &Cid, out: &mut Vec<u8>) -> Result<()> {
        if self.read_uncommitted(cid, out)? { Ok(()) } else { self.stage.read_into(cid, out) }
    }

    fn has(&self, cid: &Cid) -> Result<bool> {
        for pending in &self.earlier {
            if pending.batch.has(cid)? {
                return Ok(true);
            }
        }
        self.stage.has(cid)
    }
}
