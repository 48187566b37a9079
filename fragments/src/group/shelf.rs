//! The blocks of a group's state: values, and sorted records.

use std::any::Any;
use std::sync::Arc;

use cullet_store::{Cid, Hash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::Out;
use crate::runs::{Reader, Runs, number_at};

/// Reads and writes blocks. Collection keeps all that the group's state links to.
#[derive(Clone, Copy)]
pub struct Shelf<'a>(pub(super) Out<'a>);

impl Shelf<'_> {
    /// Decodes a DAG-CBOR block, through a cache.
    pub fn load<T: DeserializeOwned + Any + Send + Sync>(self, cid: &Cid) -> Result<Arc<T>> {
        self.0.io.load(cid)
    }

    /// Writes a DAG-CBOR block.
    pub fn save(self, value: &impl Serialize) -> Result<Cid> {
        self.0.save(value)
    }

    /// A block's bytes.
    pub fn read(self, cid: &Cid) -> Result<Vec<u8>> {
        self.0.io.read(cid)
    }

    /// Writes blocks as they are. Many threads may call this at once.
    pub fn put(self, hash: Hash, codec: u64, blocks: &[&[u8]]) -> Result<Vec<Cid>> {
        self.0.sink.put_many(hash, codec, blocks)
    }
}

/// A sorted set of `W`-byte records, of which the first `K` bytes identify one. Adding some costs
/// about their size times the logarithm of the set's. Look-ups go by the first six bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Records<const W: usize, const K: usize>(Runs<W, K>);

impl<const W: usize, const K: usize> Records<W, K> {
    /// Adds sorted records, in place of any that have the same identity.
    pub fn add(
        &mut self,
        shelf: Shelf<'_>,
        records: impl ExactSizeIterator<Item = [u8; W]> + Send,
    ) -> Result<()> {
        self.0.add(shelf.0, records.len() as u64, records.map(Ok), |_| true)
    }

    /// Every record, in order.
    pub fn iter<'a>(
        &self,
        shelf: Shelf<'a>,
    ) -> Result<impl Iterator<Item = Result<[u8; W]>> + use<'a, W, K>> {
        self.0.iter(shelf.0.io)
    }

    /// Something to look records up with, which is quickest when asked in their order.
    pub fn reader<'a>(&self, shelf: Shelf<'a>) -> Result<RecordsReader<'a, W>> {
        self.0.reader(shelf.0.io).map(RecordsReader)
    }
}

/// Finds [`Records`] by how they start, which must be six bytes or more.
pub struct RecordsReader<'a, const W: usize>(Reader<'a, W>);

impl<const W: usize> RecordsReader<'_, W> {
    /// The newest record that starts with `key`.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<[u8; W]>> {
        self.0.get(key)
    }

    /// Visits the records that start with `prefix`. One that was replaced may come too, after the
    /// one that replaced it.
    pub fn scan(&mut self, prefix: &[u8], mut visit: impl FnMut(&[u8; W])) -> Result<()> {
        let lead = number_at(prefix);
        self.0.scan_from(lead, |record| {
            if record.starts_with(prefix) {
                visit(record);
            }
            number_at(record) == lead
        })
    }
}
