//! Where a stored block is.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// A log segment or a pack. A pack's id has its top bit set, then the random number of the stage
/// that wrote it, then its place among that stage's packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(pub u64);

const PACK_BIT: u64 = 1 << 63;
const SEQUENCE_BITS: u64 = 0xffff;

impl FileId {
    /// Stands for a stage's memory. No segment has this number.
    pub const MEMORY: FileId = FileId(0);

    pub fn segment(number: u32) -> FileId {
        FileId(number.into())
    }

    pub fn pack(family: u64, sequence: u16) -> FileId {
        FileId(PACK_BIT | family & !SEQUENCE_BITS | u64::from(sequence))
    }

    /// The first pack of the same writer.
    pub fn family(self) -> FileId {
        FileId::pack(self.0, 0)
    }

    pub fn as_segment(self) -> Option<u32> {
        self.0.try_into().ok()
    }

    pub fn name(self) -> String {
        match self.as_segment() {
            Some(number) if crate::log::is_base(number) => format!("{number:08x}.base"),
            Some(number) => format!("{number:08x}.log"),
            None => format!("{:016x}.pack", self.0),
        }
    }

    pub fn parse(name: &str) -> Option<FileId> {
        let id = FileId(u64::from_str_radix(name.split_once('.')?.0, 16).ok()?);
        (id.name() == name).then_some(id)
    }
}

/// A block's record: its header, then `stored` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub file: FileId,
    pub offset: u32,
    /// The stored length, with the top bit set if the bytes are compressed.
    length: u32,
}

impl Place {
    pub fn new(file: FileId, offset: u32, stored: u32, compressed: bool) -> Place {
        Place { file, offset, length: stored | u32::from(compressed) << 31 }
    }

    pub fn stored(self) -> usize {
        (self.length & !(1 << 31)) as usize
    }

    pub fn is_compressed(self) -> bool {
        self.length >> 31 == 1
    }
}

/// A fingerprint and a place: what an index knows of a block.
pub(crate) type Located = (u64, Place);
pub(crate) const LOCATED_BYTES: usize = 24;

pub(crate) fn encode((fingerprint, place): Located, out: &mut Vec<u8>) {
    out.extend(fingerprint.to_be_bytes());
    out.extend(place.file.0.to_le_bytes());
    out.extend(place.offset.to_le_bytes());
    out.extend(place.length.to_le_bytes());
}

#[inline]
pub(crate) fn decode(bytes: &[u8; LOCATED_BYTES]) -> Located {
    let place = Place {
        file: FileId(u64::from_le_bytes(field(bytes, 8))),
        offset: u32::from_le_bytes(field(bytes, 16)),
        length: u32::from_le_bytes(field(bytes, 20)),
    };
    (u64::from_be_bytes(field(bytes, 0)), place)
}

/// The `N` bytes at a fixed offset of a fixed-size structure.
#[inline]
pub(crate) fn field<const N: usize, const SIZE: usize>(bytes: &[u8; SIZE], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..at + N]);
    field
}

/// The places of one fingerprint in a sorted list. Fingerprints are spread evenly, so the search
/// starts where this one should be, and touches little memory.
pub(crate) fn search(sorted: &[Located], fingerprint: u64) -> impl Iterator<Item = Place> {
    let expected = |fingerprint| ((u128::from(fingerprint) * sorted.len() as u128) >> 64) as usize;
    let first = expected(fingerprint);
    // The entry that stands there shows how far off its neighbours are too.
    let correct = |(there, _): &Located| (2 * first).saturating_sub(expected(*there));
    let guess = sorted.get(first).map_or(0, correct).min(sorted.len());
    let (mut low, mut high, mut step) = (guess, guess, 8);
    while low > 0 && sorted[low - 1].0 >= fingerprint {
        (high, low, step) = (low, low.saturating_sub(step), step * 2);
    }
    while high < sorted.len() && sorted[high].0 < fingerprint {
        (low, high, step) = (high, (high + step).min(sorted.len()), step * 2);
    }
    let first = low + sorted[low..high].partition_point(|(other, _)| *other < fingerprint);
    sorted[first..]
        .iter()
        .take_while(move |(other, _)| *other == fingerprint)
        .map(|(_, place)| *place)
}

/// Places by fingerprint. Nearly every fingerprint has just one.
#[derive(Default)]
pub(crate) struct Places {
    first: HashMap<u64, Place>,
    more: HashMap<u64, Vec<Place>>,
}

impl Places {
    pub fn insert(&mut self, (fingerprint, place): Located) {
        match self.first.entry(fingerprint) {
            Entry::Vacant(slot) => drop(slot.insert(place)),
            Entry::Occupied(_) => self.more.entry(fingerprint).or_default().push(place),
        }
    }

    pub fn get(&self, fingerprint: u64) -> impl Iterator<Item = Place> {
        let first = self.first.get(&fingerprint);
        let more = first.and_then(|_| self.more.get(&fingerprint));
        first.into_iter().chain(more.into_iter().flatten()).copied()
    }

    pub fn retain(&mut self, keep: impl Fn(Place) -> bool) {
        let old = std::mem::take(self);
        old.iter().filter(|(_, place)| keep(*place)).for_each(|entry| self.insert(entry));
    }

    pub fn len(&self) -> usize {
        self.first.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Located> {
        let more = self.more.iter().flat_map(|(key, all)| all.iter().map(|place| (*key, *place)));
        self.first.iter().map(|(key, place)| (*key, *place)).chain(more)
    }
}
