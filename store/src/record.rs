//! A block at rest: a fixed header, then its bytes, plain or compressed. The log and packs hold the same records.

use std::cell::RefCell;

use cid::Cid;
use xxhash_rust::xxh3::xxh3_64;
use zstd::zstd_safe::{CCtx, CParameter, DCtx, ParamSwitch};

use crate::handle::Handle;
use crate::hash::Key;
use crate::place::{FileId, Located, Place, field};
use crate::{Compression, Hash, MAX_BLOCK, Result, codec};

pub(crate) const HEADER: usize = 52;
/// Smaller blocks are mostly hashes and signatures, and are written when latency matters most.
const SMALLEST_COMPRESSED: usize = 1024;
/// A smaller dag-pb block is as a rule a list of links, which is read often and hardly shrinks.
const SMALLEST_COMPRESSED_NODE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub key: Key,
    /// The codec that the block was first put with. It only serves to name the block in reports.
    codec: u32,
    pub size: u32,
    /// Less than `size` exactly when the bytes are compressed.
    pub stored: u32,
    /// Covers compressed bytes, some bits of which do not affect what they unpack to.
    packed_check: u32,
}

fn check(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

impl Header {
    /// The header of a block of `size` bytes that is stored as `body`.
    pub fn new(key: Key, codec: u64, size: usize, body: &[u8]) -> Header {
        Header {
            key,
            codec: codec.try_into().unwrap_or(codec::RAW as u32),
            size: size as u32,
            stored: body.len() as u32,
            packed_check: if body.len() < size { check(body) } else { 0 },
        }
    }

    pub fn encode(&self) -> [u8; HEADER] {
        let mut bytes = [0; HEADER];
        bytes[..4]
            .copy_from_slice(&(self.size << 8 | u32::from(self.key.hash.code())).to_le_bytes());
        bytes[4..8].copy_from_slice(&self.stored.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.codec.to_le_bytes());
        bytes[12..44].copy_from_slice(&self.key.digest);
        bytes[44..48].copy_from_slice(&self.packed_check.to_le_bytes());
        let own_check = check(&bytes[..48]);
        bytes[48..].copy_from_slice(&own_check.to_le_bytes());
        bytes
    }

    /// The header that `bytes` starts with, if it is sound.
    pub fn decode(bytes: &[u8]) -> Option<Header> {
        let bytes: &[u8; HEADER] = bytes.first_chunk()?;
        let word = |at| u32::from_le_bytes(field(bytes, at));
        let key = Key { hash: Hash::from_code(bytes[0].into())?, digest: field(bytes, 12) };
        let (size, stored) = (word(0) >> 8, word(4));
        (stored <= size && size as usize <= MAX_BLOCK && word(48) == check(&bytes[..48]))
            .then(|| Header { key, codec: word(8), size, stored, packed_check: word(44) })
    }

    pub fn cid(&self) -> Cid {
        self.key.cid(self.codec.into())
    }

    /// The length of the whole record.
    pub fn length(&self) -> u32 {
        HEADER as u32 + self.stored
    }

    pub fn locate(&self, file: FileId, offset: u32) -> Located {
        (self.key.fingerprint(), Place::new(file, offset, self.stored, self.stored < self.size))
    }

    /// Whether `body` is the compressed bytes that this header was made for.
    pub fn is_packed_as(&self, body: &[u8]) -> bool {
        self.stored < self.size
            && body.len() == self.stored as usize
            && check(body) == self.packed_check
    }

    /// Appends the block that `body` holds to `out` if it matches the hash.
    pub fn unpack(&self, body: &[u8], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let unpacked = if self.stored == self.size {
            out.extend_from_slice(body);
            true
        } else {
            out.reserve(self.size as usize);
            let mut end = std::io::Cursor::new(&mut *out);
            end.set_position(start as u64);
            self.is_packed_as(body)
                && UNPACKER.with_borrow_mut(|zstd| zstd.decompress(&mut end, body)).is_ok()
        };
        keep_if_hash_matches(unpacked, &self.key, out, start)
    }
}

fn keep_if_hash_matches(complete: bool, key: &Key, out: &mut Vec<u8>, start: usize) -> bool {
    let matches = complete && key.hash.key(&out[start..]) == *key;
    if !matches {
        out.truncate(start);
    }
    matches
}

thread_local! {
    static PACKER: RefCell<CCtx<'static>> = RefCell::new(packer());
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static STORED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

fn packer() -> CCtx<'static> {
    let mut zstd = CCtx::create();
    for parameter in [
        CParameter::CompressionLevel(-3),
        CParameter::LiteralCompressionMode(ParamSwitch::Enable),
        CParameter::MinMatch(7),
    ] {
        // A refused parameter would only change the ratio.
        let _ = zstd.set_parameter(parameter);
    }
    zstd
}

/// Appends the compressed form of `block` to `out`, if that saves a sixteenth or more.
pub(crate) fn compress(
    compression: Compression,
    codec: u64,
    block: &[u8],
    out: &mut Vec<u8>,
) -> bool {
    let smallest =
        if codec == codec::DAG_PB { SMALLEST_COMPRESSED_NODE } else { SMALLEST_COMPRESSED };
    if compression == Compression::None || block.len() < smallest {
        return false;
    }
    let start = out.len();
    out.reserve(zstd::zstd_safe::compress_bound(block.len()));
    let mut end = std::io::Cursor::new(&mut *out);
    end.set_position(start as u64);
    let size = PACKER.with_borrow_mut(|zstd| zstd.compress2(&mut end, block));
    let pays = size.is_ok_and(|size| size <= block.len() - block.len() / 16);
    if !pays {
        out.truncate(start);
    }
    pays
}

/// What a candidate place turned out to hold.
pub(crate) enum Found<T> {
    Good(T),
    /// A sound record of another block with the same fingerprint.
    Other,
    Damaged,
}

/// Something that holds records: a file, or a stage's memory.
pub(crate) trait Source {
    /// Whether all of `buffer` could be filled.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<bool>;
}

impl Source for Handle {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<bool> {
        Ok(self.read(buffer, offset)? == buffer.len())
    }
}

impl Source for Vec<u8> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<bool> {
        let bytes = self.get(offset as usize..offset as usize + buffer.len());
        Ok(bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some())
    }
}

/// The header at `place`, if it is that of `key`.
pub(crate) fn header(source: &dyn Source, place: Place, key: &Key) -> Result<Found<Header>> {
    let mut bytes = [0; HEADER];
    source.fill(&mut bytes, place.offset.into())?;
    Ok(match Header::decode(&bytes) {
        Some(header) if header.key == *key => Found::Good(header),
        Some(header) if header.key.fingerprint() == key.fingerprint() => Found::Other,
        _ => Found::Damaged,
    })
}

/// Calls `visit` with the header and stored bytes at `place`, unless they are cut or the header is broken.
pub(crate) fn with_stored<T>(
    source: &dyn Source,
    place: Place,
    visit: impl FnOnce(Header, &[u8]) -> T,
) -> Result<Option<T>> {
    STORED.with_borrow_mut(|scratch| {
        let length = HEADER + place.stored().min(MAX_BLOCK);
        if scratch.len() < length {
            scratch.resize(length, 0);
        }
        let record = &mut scratch[..length];
        let whole = source.fill(record, place.offset.into())?;
        let header = Header::decode(record).filter(|h| whole && h.length() as usize == length);
        Ok(header.map(|header| visit(header, &record[HEADER..])))
    })
}

/// Appends the block at `place` to `out`, if it matches `key`.
pub(crate) fn read(
    source: &dyn Source,
    place: Place,
    key: &Key,
    out: &mut Vec<u8>,
) -> Result<Found<()>> {
    let good = if place.is_compressed() {
        with_stored(source, place, |header, body| header.key == *key && header.unpack(body, out))?
            == Some(true)
    } else {
        let start = out.len();
        out.resize(start + place.stored().min(MAX_BLOCK), 0);
        let whole = source.fill(&mut out[start..], u64::from(place.offset) + HEADER as u64);
        let good = keep_if_hash_matches(matches!(whole, Ok(true)), key, out, start);
        whole? && good
    };
    Ok(match good {
        true => Found::Good(()),
        false if matches!(header(source, place, key)?, Found::Other) => Found::Other,
        false => Found::Damaged,
    })
}

/// Whether `place` holds an undamaged copy of `block`, judged without unpacking or hashing it.
pub(crate) fn holds(source: &dyn Source, place: Place, key: &Key, block: &[u8]) -> Result<bool> {
    let sound = with_stored(source, place, |header, body| {
        let compressed = place.is_compressed();
        header.key == *key
            && if compressed { check(body) == header.packed_check } else { body == block }
    })?;
    Ok(sound == Some(true))
}

/// Checks every byte of the record at `place`. `block` is scratch space.
pub(crate) fn is_sound(
    source: &dyn Source,
    place: Place,
    expected: impl FnOnce(&Header) -> bool,
    block: &mut Vec<u8>,
) -> Result<bool> {
    block.clear();
    Ok(with_stored(source, place, |header, body| expected(&header) && header.unpack(body, block))?
        == Some(true))
}
