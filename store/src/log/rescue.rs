//! Reads what can still be read of a damaged segment, from a copy of it in memory.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frame::{Frame, HEAD, SEAL, seal};
use super::read::used_length;
use super::{Change, Position};
use crate::record::{HEADER, Header};

/// The most bytes that are hashed in the search for one flipped bit: a few seconds' worth.
const SEARCH_BYTES: usize = 1 << 35;

/// What a segment still says.
#[derive(Default)]
pub(crate) struct Rescued {
    /// The changes of each frame whose head and changes are sound, by where it starts.
    pub frames: Vec<(Position, Vec<Change>)>,
    /// Where the records of those frames are.
    pub records: Vec<Range<usize>>,
    /// The bytes that belong to no such frame.
    pub gaps: Vec<Range<usize>>,
    /// The bytes in which a bit was put right.
    pub repaired: Vec<usize>,
    /// Where the last frame or gap ends.
    pub end: usize,
}

/// Reads the frames of a segment, and puts single flipped bits right in `bytes`.
pub(crate) fn segment(salt: u64, number: u32, bytes: &mut [u8]) -> Rescued {
    let (mut found, used, mut at) = (Rescued::default(), used_length(bytes), 0);
    while at < used {
        let start = Position::start_of(number).plus(at);
        // Within a gap, only bytes that name their own position are worth a closer look.
        let likely = at == found.end || Frame::lengths(&bytes[at..], start).is_some();
        let frame = likely.then(|| frame(salt, start, &mut bytes[at..], &mut found.repaired));
        let Some((changes, records)) = frame.flatten() else {
            at += 1;
            continue;
        };
        found.gaps.extend((found.end < at).then_some(found.end..at));
        found.frames.push((start, changes));
        found.records.push(at + records.start..bytes.len().min(at + records.end));
        at += records.end + SEAL;
        found.end = at;
    }
    found.gaps.extend((found.end < used).then_some(found.end..used));
    found.end = found.end.max(used);
    found
}

/// The changes of the frame that `bytes` starts with, and where its records are.
fn frame(
    salt: u64,
    start: Position,
    bytes: &mut [u8],
    repaired: &mut Vec<usize>,
) -> Option<(Vec<Change>, Range<usize>)> {
    let mut note = |at| repaired.push(start.offset as usize + at);
    let starts = |bytes: &[u8]| Frame::starts(salt, bytes, start);
    if !starts(bytes) {
        note(flip_until(bytes, 0..HEAD, HEAD, starts).or_else(|| {
            let (changes, _) = Frame::lengths(bytes, start)?;
            flip_until(bytes, HEAD..HEAD + changes, changes, starts)
        })?);
    }
    let (changes, length) = Frame::lengths(bytes, start)?;
    let records = HEAD + changes..length;
    let is_whole = |bytes: &[u8]| {
        let check = bytes.get(records.clone()).map(|records| xxh3_64_with_seed(records, salt));
        check.is_some_and(|check| bytes[24..HEAD] == check.to_le_bytes())
    };
    if !is_whole(bytes) {
        let suspect = first_fault(bytes, records.clone());
        match suspect.and_then(|range| flip_until(bytes, range, records.len(), is_whole)) {
            Some(at) => note(at),
            None => {
                // With no proof that it was durable it is torn, and its roots may lack their blocks.
                let (after, next) = (bytes.get(length..)?, start.plus(length + SEAL));
                let sealed = after.starts_with(&seal(salt, start.plus(length)));
                (sealed || Frame::starts(salt, after.get(SEAL..)?, next)).then_some(())?;
            }
        }
    }
    Some((Change::decode_all(&bytes[HEAD..records.start])?, records))
}

/// The first header or block among `records` that fails its own check.
fn first_fault(bytes: &[u8], records: Range<usize>) -> Option<Range<usize>> {
    let mut at = records.start;
    while at < records.end {
        let Some(header) = Header::decode(bytes.get(at..)?) else { return Some(at..at + HEADER) };
        let body = at + HEADER..at + header.length() as usize;
        if !header.unpack(bytes.get(body.clone())?, &mut Vec::new()) {
            return Some(body);
        }
        at = body.end;
    }
    None
}

/// Flips the one bit in `range` that makes `is_sound` hold, and returns its byte. A try hashes about
/// `cost` bytes. The checks have 64 bits, so the chance of a wrong find is below one in 2^40.
fn flip_until(
    bytes: &mut [u8],
    range: Range<usize>,
    cost: usize,
    is_sound: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    if range.end > bytes.len() || range.len().saturating_mul(cost) > SEARCH_BYTES / 8 {
        return None;
    }
    for (at, bit) in range.flat_map(|at| (0..8).map(move |bit| (at, 1 << bit))) {
        bytes[at] ^= bit;
        if is_sound(bytes) {
            return Some(at);
        }
        bytes[at] ^= bit;
    }
    None
}

/// The store's salt, worked out from the first frame of a segment that is sound and sealed.
pub(crate) fn salt(number: u32, bytes: &[u8]) -> Option<u64> {
    (0..bytes.len()).find_map(|at| {
        let (bytes, start) = (&bytes[at..], Position::start_of(number).plus(at));
        let (_, length) = Frame::lengths(bytes, start)?;
        let seal = u64::from_le_bytes(*bytes.get(length..)?.first_chunk()?);
        Some(seed_of(seal, start.plus(length).number()))
            .filter(|salt| Frame::starts(*salt, bytes, start))
    })
}

/// The seed with which XXH3 gives `hash` for the eight bytes of `input`. Each of its steps for an
/// input of that length can be undone.
fn seed_of(hash: u64, input: u64) -> u64 {
    const MULTIPLIER_INVERSE: u64 = 0x02ab_9c72_0d10_24ad;
    const SECRET: u64 = 0xc73a_b174_c5ec_d5a2;
    let mut value = (hash ^ hash >> 28 ^ hash >> 56).wrapping_mul(MULTIPLIER_INVERSE);
    value = (value ^ ((value >> 35) + 8)).wrapping_mul(MULTIPLIER_INVERSE);
    // This step comes back to its start after 64 rounds, and the hash has made one of them.
    for _ in 1..64 {
        value ^= value.rotate_left(49) ^ value.rotate_left(24);
    }
    let seed = SECRET.wrapping_sub(value ^ input.rotate_left(32));
    seed ^ u64::from((seed as u32).swap_bytes()) << 32
}
