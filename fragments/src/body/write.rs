//! Writes bodies: on one thread from pieces of older ones, or on all cores from a stream.

use std::ops::Range;

use cullet_store::parallel::Turn;
use parking_lot::Mutex;

use super::read::{Held, LeafReader, Piece};
use super::{Body, Cutter, Extent, Leaf};
use crate::error::{Error, Result};
use crate::io::Out;
use crate::rows::{Layout, RowFormat};
use crate::tree::{Builder, Entry, Splice};

fn store(out: Out<'_>, leaves: &[Leaf<'_>]) -> Result<Vec<Entry<Extent>>> {
    if leaves.is_empty() {
        return Ok(Vec::new());
    }
    let cids = out.put_leaves(&leaves.iter().map(|leaf| &*leaf.bytes).collect::<Vec<_>>())?;
    let entry = |(cid, leaf): (_, &Leaf<'_>)| Extent::leaf(cid, leaf.records, leaf.bytes.len());
    Ok(cids.into_iter().zip(leaves).map(entry).collect())
}

fn add(builder: &mut Builder<'_, Extent>, leaves: &[Leaf<'_>]) -> Result<()> {
    store(builder.out, leaves)?.into_iter().try_for_each(|leaf| builder.push_leaf(leaf))
}

/// Joins new rows and ranges of older bodies into the body that a fresh import would give.
pub(crate) struct BodyWriter<'a> {
    layout: &'a Layout,
    cutter: Cutter,
    builder: Builder<'a, Extent>,
    source: LeafReader<'a>,
    ends: Vec<u32>,
}

impl<'a> BodyWriter<'a> {
    pub fn new(out: Out<'a>, layout: &'a Layout) -> Self {
        let (cutter, builder) = (Cutter::new(layout.format), Builder::new(out));
        BodyWriter {
            layout,
            cutter,
            builder,
            source: LeafReader::new(out.io, layout),
            ends: Vec::new(),
        }
    }

    /// Takes leaves that the next pieces will need, so that they are not read again.
    pub(super) fn expect(&mut self, leaves: Vec<Held>) {
        self.source.ahead = leaves;
    }

    pub fn write(&mut self, piece: &Piece) -> Result<()> {
        match piece {
            Piece::Stored(body, records) => self.copy(body, records.clone()),
            Piece::Loose(records) => {
                self.layout.row_ends(records, &mut self.ends);
                add(&mut self.builder, &self.cutter.feed(records, &self.ends))
            }
        }
    }

    pub fn finish(mut self) -> Result<Body> {
        add(&mut self.builder, self.cutter.flush().as_slice())?;
        self.builder.finish()
    }
}

impl<'a> Splice<'a, Extent> for BodyWriter<'a> {
    fn builder(&mut self) -> &mut Builder<'a, Extent> {
        &mut self.builder
    }

    fn is_between_leaves(&self) -> bool {
        self.cutter.is_between_leaves()
    }

    fn copy_from_leaf(&mut self, leaf: &Entry<Extent>, records: Range<u64>) -> Result<()> {
        if leaf.summary.records == 0 {
            // An early part of a long row is the same leaf wherever the row stands.
            add(&mut self.builder, self.cutter.flush().as_slice())?;
            return self.builder.push_leaf(leaf.clone());
        }
        let (bytes, ends) = self.source.records(leaf, records)?;
        let start = ends.last().map_or(0, |last| last - bytes.len() as u32);
        self.ends.clear();
        if self.layout.format != RowFormat::Bytes {
            self.ends.extend(ends.iter().map(|end| end - start));
        }
        add(&mut self.builder, &self.cutter.feed(bytes, &self.ends))
    }
}

/// Writes a body from batches that arrive on several threads. Only cutting and linking are done in
/// order; hashing, compressing and writing are not.
pub(crate) struct ParallelWriter<'a> {
    out: Out<'a>,
    /// With the number of rows that have passed.
    cutter: Mutex<(Cutter, u64)>,
    builder: Mutex<Builder<'a, Extent>>,
}

impl<'a> ParallelWriter<'a> {
    /// `header` is one record, or empty.
    pub fn new(out: Out<'a>, format: RowFormat, header: &[u8]) -> Result<Self> {
        let (mut cutter, mut builder) = (Cutter::new(format), Builder::new(out));
        if !header.is_empty() {
            add(&mut builder, &cutter.feed(header, &[header.len() as u32]))?;
        }
        Ok(ParallelWriter { out, cutter: Mutex::new((cutter, 0)), builder: Mutex::new(builder) })
    }

    /// Adds a batch, and gives the number of its first row.
    pub fn write(&self, bytes: &[u8], ends: &[u32], turn: &mut Turn<'_>) -> Result<u64> {
        let (leaves, first_row) = turn.in_order(&self.cutter, |(cutter, rows)| {
            *rows += ends.len() as u64;
            Ok::<_, Error>((cutter.feed(bytes, ends), *rows - ends.len() as u64))
        })?;
        let entries = store(self.out, &leaves)?;
        turn.in_order(&self.builder, |builder| {
            entries.into_iter().try_for_each(|leaf| builder.push_leaf(leaf))
        })?;
        Ok(first_row)
    }

    pub fn rows(&self) -> u64 {
        self.cutter.lock().1
    }

    /// All that was written, if it is less than one leaf.
    pub fn take_if_small(&mut self) -> Option<Vec<u8>> {
        let whole =
            |leaf: Option<Leaf<'_>>| leaf.map(|leaf| leaf.bytes.into_owned()).unwrap_or_default();
        self.builder.get_mut().is_empty().then(|| whole(self.cutter.get_mut().0.flush()))
    }

    pub fn finish(self) -> Result<Body> {
        let mut builder = self.builder.into_inner();
        add(&mut builder, self.cutter.into_inner().0.flush().as_slice())?;
        builder.finish()
    }
}
