//! The files of a part: bytes kept as blocks, and read by range.

use std::ops::Range;

use bytes::Bytes;
use cullet_store::Cid;

use super::Index;
use super::amount::{self, Amount};
use crate::error::{Error, Result, require};
use crate::io::{Io, Out};
use crate::tree::{Builder, Entry};

const LEAF_BYTES: usize = 64 << 10;
const MISMEASURED: &str = "the index's block is not as long as its parent says";

/// Stores `files` end to end. Each starts a leaf, so reading one reads nothing of the others.
pub(super) fn write_files<'f>(out: Out<'_>, files: impl Iterator<Item = &'f [u8]>) -> Result<Cid> {
    let leaves: Vec<&[u8]> = files.flat_map(|file| file.chunks(LEAF_BYTES)).collect();
    let mut builder = Builder::new(out);
    for (cid, leaf) in out.put_leaves(&leaves)?.into_iter().zip(leaves) {
        builder.push_leaf(Entry { cid, summary: Amount(leaf.len() as u64, leaf.len() as u64) })?;
    }
    Ok(builder.finish()?.own.cid)
}

/// Some of the bytes that [`write_files`] stored under `root`.
pub(super) fn read_range(io: Io<'_>, root: &Cid, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let tree = amount::open(io, root)?;
    let (leaf, first) = amount::leaf_at(io, &tree, range.start)?;
    let bytes = if range.end <= first.end {
        // Small reads come back to the same blocks, so only they go through the cache.
        let block = io.blocks.get(&leaf.cid)?;
        require(block.len() as u64 == leaf.summary.0, &leaf.cid, MISMEASURED)?;
        block
    } else {
        let wanted = (range.end - first.start).min(1 << 30) as usize;
        let (mut bytes, mut next) = (Vec::with_capacity(wanted), first.start);
        while next < range.end {
            let (leaf, held) = amount::leaf_at(io, &tree, next)?;
            io.blocks.read_into(&leaf.cid, &mut bytes)?;
            require(bytes.len() as u64 == held.end - first.start, &leaf.cid, MISMEASURED)?;
            next = held.end;
        }
        bytes.into()
    };
    Ok(bytes.slice((range.start - first.start) as usize..(range.end - first.start) as usize))
}

#[derive(Clone)]
enum Content {
    Memory(Bytes),
    Stored { index: Index, root: Cid, start: u64 },
}

/// One file of a [`Part`](super::Part), in memory or in the store.
#[derive(Clone)]
pub struct PartFile {
    content: Content,
    length: u64,
}

impl std::fmt::Debug for PartFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a file of {} bytes", self.length)
    }
}

impl From<Bytes> for PartFile {
    fn from(bytes: Bytes) -> Self {
        PartFile { length: bytes.len() as u64, content: Content::Memory(bytes) }
    }
}

impl From<Vec<u8>> for PartFile {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl PartFile {
    pub(super) fn stored(index: &Index, root: Cid, place: Range<u64>) -> Self {
        let content = Content::Stored { index: index.clone(), root, start: place.start };
        PartFile { content, length: place.end - place.start }
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.length
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Some of its bytes, checked against their hashes.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.length {
            let length = self.length;
            return Err(Error::Refused(format!(
                "an index file of {length} bytes has no {range:?}"
            )));
        }
        match &self.content {
            Content::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Content::Stored { index, root, start } => {
                let range = start + range.start..start + range.end;
                index.state().explain(read_range(index.state().io(), root, range))
            }
        }
    }

    /// All its bytes.
    pub fn read_all(&self) -> Result<Bytes> {
        self.read(0..self.length)
    }
}
