//! Reads any range of any UnixFS file.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use cid::Cid;

use super::Resolved;
use super::unixfs::{Link, Node};
use crate::codec::invalid;
use crate::{Blocks, Error, Result};

/// A UnixFS file: a raw block, or a tree of file nodes.
#[derive(Clone, Copy, Debug)]
pub struct File(Link);

/// One block of a file that has bytes in a range.
pub(super) struct Part<'a> {
    pub cid: &'a Cid,
    pub block: &'a [u8],
    /// The bytes of the range that are in this very block.
    pub content: &'a [u8],
    /// Whether all that lies beneath it is in the range.
    pub is_covered: bool,
}

impl File {
    /// The file at the end of a path.
    pub fn open(end: &Resolved) -> Result<File> {
        match end.node()? {
            Node::File { size, .. } => Ok(File(Link { cid: end.cid, bytes: size, dag_bytes: 0 })),
            _ => Err(Error::NotAFile { cid: end.cid }),
        }
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.0.bytes
    }

    /// Writes the bytes that it has within `range`, and reads no block that has none.
    pub fn read(&self, blocks: &dyn Blocks, range: Range<u64>, out: &mut dyn Write) -> Result<()> {
        self.walk(blocks, range, |part| {
            out.write_all(part.content).map(|()| true).map_err(Error::Output)
        })
    }

    /// Visits the root, then depth first the blocks with bytes in `range`. `visit` says whether to
    /// go on beneath each.
    pub(super) fn walk(
        &self,
        blocks: &dyn Blocks,
        range: Range<u64>,
        mut visit: impl FnMut(Part<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut stack = vec![(0u64, self.0)];
        while let Some((start, link)) = stack.pop() {
            let mut block = Vec::new();
            blocks.read_into(&link.cid, &mut block)?;
            let block = Bytes::from(block);
            // Checking each size against its parent's keeps every offset within the file's.
            let (data, links) = match Node::decode(link.cid.codec(), block.clone())? {
                Node::File { data, links, size } if size == link.bytes => (data, links),
                _ => return Err(invalid("UnixFS")("a part of a file is not what its parent says")),
            };
            let within = |offset: u64| offset.saturating_sub(start).min(data.len() as u64) as usize;
            let part = Part {
                cid: &link.cid,
                block: &block,
                content: data.get(within(range.start)..within(range.end)).unwrap_or_default(),
                is_covered: range.start <= start && start + link.bytes <= range.end,
            };
            if visit(part)? {
                let mut end = start + link.bytes;
                for child in links.into_iter().rev() {
                    let start = end - child.bytes;
                    if start.max(range.start) < end.min(range.end) {
                        stack.push((start, child));
                    }
                    end = start;
                }
            }
        }
        Ok(())
    }
}
