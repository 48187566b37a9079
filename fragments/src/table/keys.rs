//! The key index, and the checks that every row passes on its way into it.
//!
//! An entry is 48 bits of a key's hash and a row id. Entries are only ever added, so a look-up
//! yields candidates, which are then read. That also lets a removed row be found for its history.

use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use super::{Rows, Shape};
use crate::block::tag;
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::runs::{MAX_NUMBER, Runs, number_at};
use crate::sorter::Sorter;

/// A collision costs a row read and never a wrong answer, so this need only make them hard to mass
/// produce. SipHash does that at a tenth of BLAKE3's cost on short keys.
#[inline]
pub(crate) fn key_hash(key: &[u8]) -> u64 {
    siphasher::sip::SipHasher24::new().hash(key) >> 16
}

/// An index entry as a number, which sorts faster than its bytes.
pub(crate) fn key_entry(hash: u64, id: u64) -> u128 {
    u128::from(hash) << 48 | u128::from(id)
}

pub(crate) fn split_entry(entry: u128) -> (u64, u64) {
    ((entry >> 48) as u64, entry as u64 & MAX_NUMBER)
}

tag!(KeysTag = "cullet/keys/1");

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyIndex {
    #[serde(rename = "type")]
    tag: KeysTag,
    pub runs: Runs<12, 12>,
}

impl KeyIndex {
    pub fn load(io: Io<'_>, root: &Cid) -> Result<Self> {
        Ok(Self::clone(&*io.load(root)?))
    }

    /// Adds `count` sorted entries.
    pub fn add(
        &mut self,
        out: Out<'_>,
        count: u64,
        entries: impl Iterator<Item = Result<u128>> + Send,
    ) -> Result<()> {
        let record = |entry: u128| {
            let [_, _, _, _, record @ ..] = entry.to_be_bytes();
            record
        };
        self.runs.add(out, count, entries.map(|entry| entry.map(record)), |_| true)
    }

    pub fn entries<'a>(&self, io: Io<'a>) -> Result<impl Iterator<Item = Result<u128>> + use<'a>> {
        let entry = |record: [u8; 12]| key_entry(number_at(&record), number_at(&record[6..]));
        Ok(self.runs.iter(io)?.map(move |record| record.map(entry)))
    }
}

/// The refusal for a key that two rows share.
pub(crate) fn repeated_key(shape: &Shape, key: &[u8], place: String, first_place: &str) -> Error {
    let reason =
        format!("the key {} is repeated; it is also at {first_place}", shape.describe_key(key));
    Error::BadRow { place, reason }
}

/// Checks rows against the schema and collects their index entries, from any number of threads.
pub(crate) struct Audit<'a> {
    shape: &'a Shape,
    check_schema: bool,
    entries: Option<Sorter<u128>>,
}

impl<'a> Audit<'a> {
    pub fn new(shape: &'a Shape, check_schema: bool, index: bool) -> Self {
        let check_schema = check_schema && shape.schema.is_some();
        Audit { shape, check_schema, entries: index.then(Sorter::new) }
    }

    pub fn is_needed(&self) -> bool {
        self.check_schema || self.entries.is_some()
    }

    /// `place` words where the row with a given number came from.
    pub fn visit(
        &self,
        rows: Rows<'_>,
        ids: impl Iterator<Item = u64>,
        place: impl Fn(u64) -> String,
    ) -> Result<()> {
        if !self.is_needed() {
            return Ok(());
        }
        let checker = if self.check_schema { self.shape.checker()? } else { None };
        let mut entries = Vec::with_capacity(self.entries.as_ref().map_or(0, |_| rows.ends.len()));
        let mut key = Vec::new();
        for ((number, row), id) in rows.iter().zip(ids) {
            let refuse = |reason| Error::BadRow { place: place(number), reason };
            if let Some(checker) = checker {
                checker.check(row).map_err(|violation| refuse(violation.to_string()))?;
            }
            if self.entries.is_some() {
                self.shape.key_of(row, &mut key).map_err(refuse)?;
                entries.push(key_entry(key_hash(&key), id));
            }
        }
        self.entries.as_ref().map_or(Ok(()), |sorter| sorter.extend(&entries))
    }

    /// Hands the sorted entries to `consume`, and then refuses the earliest repeated key. `read`
    /// gives the row with an id, and `place` words where it came from.
    pub fn finish<T>(
        self,
        mut read: impl FnMut(u64) -> Result<Vec<u8>> + Send,
        mut place: impl FnMut(u64) -> String,
        consume: impl FnOnce(&mut (dyn Iterator<Item = Result<u128>> + Send)) -> Result<T>,
    ) -> Result<Option<T>> {
        let Audit { shape, entries: Some(sorter), .. } = self else { return Ok(None) };
        let mut key_of = |id| {
            let mut key = Vec::new();
            shape.key_of(&read(id)?, &mut key).map_err(Error::Refused)?;
            Ok::<_, Error>(key)
        };
        let mut repeat: Option<(u64, u64, Vec<u8>)> = None;
        let (mut group_hash, mut group) = (u64::MAX, Vec::new());
        let mut watch = |entry: Result<u128>| {
            let entry = entry?;
            let (hash, id) = split_entry(entry);
            if hash != group_hash {
                group_hash = hash;
                group.clear();
            }
            // Only a repeat earlier than the one in hand is worth reading rows for.
            if shape.is_keyed() && repeat.as_ref().is_none_or(|(_, second, _)| id < *second) {
                for first in &group {
                    let key = key_of(id)?;
                    if key_of(*first)? == key {
                        repeat = Some((*first, id, key));
                    }
                }
                group.push(id);
            }
            Ok(entry)
        };
        let result = consume(&mut sorter.finish().map(&mut watch))?;
        match repeat {
            Some((first, second, key)) => {
                Err(repeated_key(shape, &key, place(second), &place(first)))
            }
            None => Ok(Some(result)),
        }
    }

    /// As [`Audit::finish`], making an index of the `count` entries.
    pub fn into_index(
        self,
        out: Out<'_>,
        count: u64,
        read: impl FnMut(u64) -> Result<Vec<u8>> + Send,
        place: impl FnMut(u64) -> String,
    ) -> Result<Option<KeyIndex>> {
        self.finish(read, place, |entries| {
            let mut index = KeyIndex::default();
            index.add(out, count, entries)?;
            Ok(index)
        })
    }
}
