//! The bytes of a frame and of its seal.

use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Position;
use crate::Result;
use crate::directory::Directory;
use crate::pack::Pack;
use crate::place::{FileId, field};
use crate::record::Header;

pub(super) const HEAD: usize = 32;
pub(super) const SEAL: usize = 8;

/// One effect of a frame, apart from the blocks that it carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Root(String, Option<Bytes>),
    AddPack(Pack),
    DropPack(FileId),
    /// The blocks in segments below this one have moved to packs, or were collected.
    Floor(u32),
    /// The log goes on in the next segment.
    EndSegment,
    /// No pack of this family may be added from now on.
    Condemn(FileId),
    /// The random number by which the writer of this segment knows it for its own.
    Receipt(u32, u64),
}

impl Change {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let text = |out: &mut Vec<u8>, bytes: &[u8]| {
            out.extend(unsigned_varint::encode::usize(bytes.len(), &mut Default::default()));
            out.extend(bytes);
        };
        match self {
            Change::Root(name, value) => {
                out.push(if value.is_some() { 1 } else { 2 });
                text(out, name.as_bytes());
                value.iter().for_each(|value| text(out, value));
            }
            Change::AddPack(pack) => {
                out.push(3);
                out.extend(pack.id.0.to_le_bytes());
                out.extend(pack.size.to_le_bytes());
                out.extend(pack.records.to_le_bytes());
            }
            Change::DropPack(id) => {
                out.push(4);
                out.extend(id.0.to_le_bytes());
            }
            Change::Floor(segment) => {
                out.push(5);
                out.extend(segment.to_le_bytes());
            }
            Change::EndSegment => out.push(6),
            Change::Condemn(family) => {
                out.push(7);
                out.extend(family.0.to_le_bytes());
            }
            Change::Receipt(segment, receipt) => {
                out.push(8);
                out.extend(segment.to_le_bytes());
                out.extend(receipt.to_le_bytes());
            }
        }
    }

    pub fn decode_all(mut bytes: &[u8]) -> Option<Vec<Change>> {
        fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
            let (length, rest) = unsigned_varint::decode::usize(bytes).ok()?;
            *bytes = rest;
            bytes.split_off(..length)
        }
        let mut changes = Vec::new();
        while let Ok(tag) = bytes.try_get_u8() {
            changes.push(match tag {
                1 | 2 => {
                    let name = str::from_utf8(text(&mut bytes)?).ok()?.to_owned();
                    let value = if tag == 1 { Some(text(&mut bytes)?) } else { None };
                    Change::Root(name, value.map(Bytes::copy_from_slice))
                }
                3 => Change::AddPack(Pack {
                    id: FileId(bytes.try_get_u64_le().ok()?),
                    size: bytes.try_get_u32_le().ok()?,
                    records: bytes.try_get_u32_le().ok()?,
                }),
                4 => Change::DropPack(FileId(bytes.try_get_u64_le().ok()?)),
                5 => Change::Floor(bytes.try_get_u32_le().ok()?),
                6 => Change::EndSegment,
                7 => Change::Condemn(FileId(bytes.try_get_u64_le().ok()?)),
                8 => Change::Receipt(bytes.try_get_u32_le().ok()?, bytes.try_get_u64_le().ok()?),
                _ => return None,
            });
        }
        Some(changes)
    }
}

/// A record's header and its offset in its file.
pub(crate) type Stored = (Header, u32);

#[derive(Debug)]
pub(crate) struct Frame {
    pub start: Position,
    /// The length without the seal.
    pub length: usize,
    pub changes: Vec<Change>,
    pub records: Vec<Stored>,
}

impl Frame {
    /// Lays out a frame from encoded changes and records, without its seal.
    pub fn encode(salt: u64, start: Position, changes: &[u8], records: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEAD + changes.len() + records.len() + SEAL);
        bytes.extend([0; 8]);
        bytes.extend(start.number().to_le_bytes());
        bytes.extend((changes.len() as u32).to_le_bytes());
        bytes.extend((records.len() as u32).to_le_bytes());
        bytes.extend(xxh3_64_with_seed(records, salt).to_le_bytes());
        bytes.extend(changes);
        let check = xxh3_64_with_seed(&bytes[8..], salt);
        bytes[..8].copy_from_slice(&check.to_le_bytes());
        bytes.extend(records);
        bytes
    }

    /// The same with its seal, for a file that appears whole or not at all.
    pub fn sealed(salt: u64, start: Position, changes: &[u8], records: &[u8]) -> Vec<u8> {
        let mut bytes = Frame::encode(salt, start, changes, records);
        bytes.extend(seal(salt, start.plus(bytes.len())));
        bytes
    }

    /// Decodes a frame that is about to be written.
    pub fn decode_new(directory: &Directory, bytes: &[u8], start: Position) -> Result<Frame> {
        Frame::decode(directory.salt, bytes, start)
            .ok_or_else(|| directory.damaged_log(start, "a new frame was garbled in memory"))
    }

    /// The lengths of the changes and of the whole frame, if `bytes` claims to start one at `start`.
    pub(super) fn lengths(bytes: &[u8], start: Position) -> Option<(usize, usize)> {
        let head: &[u8; HEAD] = bytes.first_chunk()?;
        let length = |at| u32::from_le_bytes(field(head, at)) as usize;
        (u64::from_le_bytes(field(head, 8)) == start.number())
            .then(|| (length(16), HEAD + length(16) + length(20)))
    }

    /// Whether `bytes` starts with the sound head and changes of a frame at `start`.
    pub(super) fn starts(salt: u64, bytes: &[u8], start: Position) -> bool {
        Frame::lengths(bytes, start)
            .and_then(|(changes, _)| bytes.get(8..HEAD + changes))
            .is_some_and(|covered| bytes[..8] == xxh3_64_with_seed(covered, salt).to_le_bytes())
    }

    /// Checks everything but the bytes of the blocks, so that one damaged block stays one damaged block.
    pub fn decode(salt: u64, bytes: &[u8], start: Position) -> Option<Frame> {
        let (changes, length) = Frame::lengths(bytes, start)?;
        let bytes = bytes.get(..length).filter(|bytes| Frame::starts(salt, bytes, start))?;
        u32::try_from(start.offset as usize + length + SEAL).ok()?;
        let mut records = Vec::new();
        let mut at = HEAD + changes;
        while at != length {
            let header = Header::decode(bytes.get(at..)?)?;
            records.push((header, start.plus(at).offset));
            at += header.length() as usize;
        }
        let changes = Change::decode_all(&bytes[HEAD..HEAD + changes])?;
        Some(Frame { start, length, changes, records })
    }

    /// Whether the blocks of a decoded frame are as they were written too.
    pub(super) fn is_whole(&self, salt: u64, bytes: &[u8]) -> bool {
        let first = self.records.first().map(|(_, offset)| (offset - self.start.offset) as usize);
        let records = &bytes[first.unwrap_or(self.length)..self.length];
        bytes[24..HEAD] == xxh3_64_with_seed(records, salt).to_le_bytes()
    }

    pub fn seal_position(&self) -> Position {
        self.start.plus(self.length)
    }

    /// Where the following frame starts.
    pub fn next(&self) -> Position {
        match self.changes.last() {
            Some(Change::EndSegment) => self.start.next_segment(),
            _ => self.start.plus(self.length + SEAL),
        }
    }
}

/// Says that the log is durable up to `position`, where it stands. It needs no frame to be checked.
pub(super) fn seal(salt: u64, position: Position) -> [u8; SEAL] {
    xxh3_64_with_seed(&position.number().to_le_bytes(), salt).to_le_bytes()
}
