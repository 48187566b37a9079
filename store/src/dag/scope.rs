//! The part of a DAG that a trustless gateway sends: a path's proof, then a scope from its end.

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;
use std::str::FromStr;

use cid::Cid;

use super::unixfs::Node;
use super::{File, Resolved};
use crate::hash::inline_block;
use crate::walk::{Walk, short_name};
use crate::{Blocks, Error, Result, car};

/// `from:to`, with both ends included. A negative offset counts from the file's end, and `*` is its
/// last byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    from: i64,
    to: i64,
}

impl FromStr for ByteRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<ByteRange> {
        let range = text.split_once(':').and_then(|(from, to)| {
            let to = if to == "*" { -1 } else { to.parse().ok()? };
            Some(ByteRange { from: from.parse().ok()?, to })
        });
        range.filter(|ByteRange { from, to }| from <= to || (*from < 0) != (*to < 0)).ok_or_else(
            || Error::InvalidName { given: text.into(), expected: "a range such as 0:99 or -5:*" },
        )
    }
}

impl ByteRange {
    fn within(self, size: u64) -> Range<u64> {
        let place = |offset: i64| i128::from(offset) + if offset < 0 { size.into() } else { 0 };
        let clip = |offset: i128| offset.clamp(0, size.into()) as u64;
        clip(place(self.from))..clip(place(self.to) + 1)
    }
}

/// How much to send from the end of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The block alone.
    Block,
    /// A file, or this range of it; a directory's own blocks; of anything else, the block.
    Entity(Option<ByteRange>),
    /// Everything that can be reached.
    All,
}

struct Archive<'a, 'w> {
    blocks: &'a dyn Blocks,
    writer: car::Writer<&'w mut dyn Write>,
    repeats: bool,
}

impl Archive<'_, '_> {
    /// A block that its CID holds is never sent.
    fn add(&mut self, cid: &Cid, block: &[u8]) -> Result<()> {
        if inline_block(cid).is_some() { Ok(()) } else { self.writer.block(cid, block) }
    }

    fn add_dag(&mut self, root: Cid) -> Result<()> {
        let mut walk = Walk::new(self.blocks, &[root]).with_repeats(self.repeats);
        while let Some((cid, block)) = walk.next_block()? {
            self.add(&cid, block)?;
        }
        Ok(())
    }

    fn add_range(&mut self, file: File, range: ByteRange) -> Result<()> {
        // A block that was sent as an edge of the range may come again with more beneath it.
        let (mut sent, mut covered) = (HashSet::new(), HashSet::new());
        file.walk(self.blocks, range.within(file.size()), |part| {
            let name = short_name(part.cid);
            if self.repeats || sent.insert(name) {
                self.add(part.cid, part.block)?;
            }
            Ok(self.repeats || !part.is_covered || covered.insert(name))
        })
    }

    fn add_shards(&mut self, root: Cid) -> Result<()> {
        let (mut stack, mut sent) = (vec![root], HashSet::new());
        while let Some(cid) = stack.pop() {
            if self.repeats || sent.insert(short_name(&cid)) {
                let block = self.blocks.get(&cid)?;
                self.add(&cid, &block)?;
                if let Node::Shard(shards) = Node::decode(cid.codec(), block)? {
                    stack.extend(shards.into_iter().rev());
                }
            }
        }
        Ok(())
    }
}

/// Writes a CARv1, depth first, whose root is the path's end. With `repeats`, a block is sent each
/// time that it is reached. It uses one thread and holds one block at a time.
pub fn export(
    blocks: &dyn Blocks,
    end: &Resolved,
    scope: Scope,
    repeats: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let mut archive = Archive { blocks, writer: car::Writer::new(out, &[end.cid])?, repeats };
    for cid in &end.proof {
        archive.add(cid, &blocks.get(cid)?)?;
    }
    match scope {
        Scope::Block => archive.add(&end.cid, &end.block),
        Scope::All => archive.add_dag(end.cid),
        Scope::Entity(range) => match (end.node()?, range) {
            (Node::File { .. }, Some(range)) => archive.add_range(File::open(end)?, range),
            (Node::File { .. }, None) => archive.add_dag(end.cid),
            (Node::Shard(_), _) => archive.add_shards(end.cid),
            (Node::Directory(_) | Node::Other, _) => archive.add(&end.cid, &end.block),
        },
    }?;
    archive.writer.finish().map(drop)
}
