//! A sorted map in the store's blocks, with the changes of one write laid over it.

use std::collections::{BTreeMap, HashMap};

use cullet_fragments::Result;
use cullet_fragments::group::{Records, Shelf};
use serde::{Deserialize, Serialize};

use super::fields::{Fields, Packer, Unpacker};
use crate::batches::on_all_cores;

/// Keys of `K` bytes to values of `W - K`. Nothing is ever removed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Map<V, const K: usize, const W: usize> {
    stored: Records<W, K>,
    /// What `stored` was found to hold.
    #[serde(skip)]
    seen: HashMap<[u8; K], Option<V>>,
    #[serde(skip)]
    changed: BTreeMap<[u8; K], V>,
}

impl<V, const K: usize, const W: usize> Default for Map<V, K, W> {
    fn default() -> Self {
        Map { stored: Records::default(), seen: HashMap::new(), changed: BTreeMap::new() }
    }
}

impl<V: Fields + Copy + Send + Sync, const K: usize, const W: usize> Map<V, K, W> {
    fn entry(record: &[u8; W]) -> ([u8; K], V) {
        let mut fields = Unpacker(record);
        (fields.take(), fields.take())
    }

    pub fn get(&mut self, shelf: Shelf<'_>, key: &[u8; K]) -> Result<Option<V>> {
        if let Some(value) = self.changed.get(key) {
            return Ok(Some(*value));
        }
        if let Some(value) = self.seen.get(key) {
            return Ok(*value);
        }
        let value = self.stored.reader(shelf)?.get(key)?.map(|record| Self::entry(&record).1);
        self.seen.insert(*key, value);
        Ok(value)
    }

    /// Looks `keys` up together, which reads each block once, for later calls of [`Map::get`].
    pub fn prefetch(&mut self, shelf: Shelf<'_>, mut keys: Vec<[u8; K]>) -> Result<()> {
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|key| !self.seen.contains_key(key));
        let found = on_all_cores(&keys, |keys| {
            let mut reader = self.stored.reader(shelf)?;
            let get = |key: &[u8; K]| Ok((*key, reader.get(key)?.map(|it| Self::entry(&it).1)));
            keys.iter().map(get).collect()
        })?;
        self.seen.extend(found);
        Ok(())
    }

    pub fn put(&mut self, key: [u8; K], value: V) {
        self.changed.insert(key, value);
    }

    /// Visits the entries whose keys start with each of `prefixes`, in no order. Of several with
    /// one key, the first counts.
    pub fn scan<P: AsRef<[u8]>>(
        &self,
        shelf: Shelf<'_>,
        prefixes: impl IntoIterator<Item = P>,
        mut visit: impl FnMut([u8; K], V),
    ) -> Result<()> {
        let mut reader = self.stored.reader(shelf)?;
        for prefix in prefixes {
            let (prefix, mut first) = (prefix.as_ref(), [0; K]);
            first[..prefix.len()].copy_from_slice(prefix);
            let changed =
                self.changed.range(first..).take_while(|(key, _)| key.starts_with(prefix));
            changed.for_each(|(key, value)| visit(*key, *value));
            reader.scan(prefix, |record| {
                let (key, value) = Self::entry(record);
                visit(key, value);
            })?;
        }
        Ok(())
    }

    /// Every entry that has been flushed, in order.
    pub fn stored<'a>(
        &self,
        shelf: Shelf<'a>,
    ) -> Result<impl Iterator<Item = Result<([u8; K], V)>> + use<'a, V, K, W>> {
        Ok(self.stored.iter(shelf)?.map(|record| Ok(Self::entry(&record?))))
    }

    /// How many entries are in memory.
    pub fn held(&self) -> usize {
        self.seen.len() + self.changed.len()
    }

    /// Writes the changes to blocks, and lets go of everything in memory.
    pub fn flush(&mut self, shelf: Shelf<'_>) -> Result<()> {
        self.seen.clear();
        let records = std::mem::take(&mut self.changed).into_iter();
        self.stored.add(shelf, records.map(|(key, value)| Packer::record(&(key, value))))
    }
}
