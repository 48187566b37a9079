//! Imports a file as Kubo's `add` does, so that it gets the same CID.

use std::io::Read;

use cid::Cid;
use parking_lot::Mutex;

use super::unixfs::{Link, encode_file};
use crate::codec::{DAG_PB, RAW};
use crate::{Error, Hash, MAX_WRITTEN_BLOCK, Result, Stage, parallel};

const LINKS_PER_NODE: usize = 174;

/// The choices that decide a file's CID. The default is Kubo's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddOptions {
    /// Whether nodes have CIDs of version 0, which only sha2-256 allows.
    pub cid_v0: bool,
    /// The hash of every block.
    pub hash: Hash,
    /// The length of every leaf but the last, from 1 byte to 1 MiB.
    pub chunk_size: usize,
    /// Whether leaves are raw blocks, and not nodes.
    pub raw_leaves: bool,
}

impl Default for AddOptions {
    fn default() -> Self {
        AddOptions { cid_v0: true, hash: Hash::Sha2_256, chunk_size: 256 << 10, raw_leaves: false }
    }
}

struct Builder<'a> {
    stage: &'a Stage,
    options: AddOptions,
}

impl Builder<'_> {
    fn leaf(&self, chunk: &[u8]) -> Result<Link> {
        if !self.options.raw_leaves {
            return self.node(chunk, &[]);
        }
        let (cid, bytes) = (self.stage.put(self.options.hash, RAW, chunk)?, chunk.len() as u64);
        Ok(Link { cid, bytes, dag_bytes: bytes })
    }

    fn node(&self, data: &[u8], links: &[Link]) -> Result<Link> {
        let block = encode_file(data, links, Some(""));
        let cid = self.stage.put(self.options.hash, DAG_PB, &block)?;
        Ok(Link {
            cid: Cid::new_v0(*cid.hash()).ok().filter(|_| self.options.cid_v0).unwrap_or(cid),
            bytes: data.len() as u64 + links.iter().map(|link| link.bytes).sum::<u64>(),
            dag_bytes: block.len() as u64 + links.iter().map(|link| link.dag_bytes).sum::<u64>(),
        })
    }

    /// `levels` has the links of the open node at each height. One closes only when it overflows.
    fn push(&self, levels: &mut Vec<Vec<Link>>, height: usize, link: Link) -> Result<()> {
        if levels.len() == height {
            levels.push(Vec::new());
        }
        if levels[height].len() == LINKS_PER_NODE {
            self.close(levels, height)?;
        }
        levels[height].push(link);
        Ok(())
    }

    fn close(&self, levels: &mut Vec<Vec<Link>>, height: usize) -> Result<()> {
        let node = self.node(&[], &std::mem::take(&mut levels[height]))?;
        self.push(levels, height + 1, node)
    }

    fn root(&self, mut levels: Vec<Vec<Link>>) -> Result<Link> {
        let mut height = 0;
        loop {
            match &levels[height..] {
                [] => return self.leaf(&[]),
                [top] if top.len() == 1 => return Ok(top[0]),
                _ => self.close(&mut levels, height)?,
            }
            height += 1;
        }
    }
}

/// Stages `input` as a balanced tree of equal chunks, on all cores, and gives a link to its root.
pub fn add(stage: &Stage, mut input: impl Read + Send, options: AddOptions) -> Result<Link> {
    let refuse = |given: String, expected| Err(Error::InvalidName { given, expected });
    if !(1..=MAX_WRITTEN_BLOCK).contains(&options.chunk_size) {
        return refuse(options.chunk_size.to_string(), "a chunk size from 1 to 1048576");
    }
    if options.cid_v0 && options.hash != Hash::Sha2_256 {
        return refuse(options.hash.to_string(), "the hash of a version 0 CID, which is sha2-256");
    }
    let (builder, levels) = (Builder { stage, options }, Mutex::new(Vec::new()));
    parallel::run(
        |chunk: &mut Vec<u8>| {
            chunk.clear();
            let read = input.by_ref().take(options.chunk_size as u64).read_to_end(chunk);
            Ok((read.map_err(Error::Input)? > 0).then_some(()))
        },
        |chunk, (), turn| {
            let leaf = builder.leaf(chunk)?;
            turn.in_order(&levels, |levels| builder.push(levels, 0, leaf))
        },
    )?;
    builder.root(levels.into_inner())
}
