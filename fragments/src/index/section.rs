//! Cuts a body into sections whose names survive changes elsewhere.
//!
//! A section is the rows that end in some consecutive level-1 nodes, so listing the sections reads
//! none of those nodes. Its first row may start in the node before, which its name therefore covers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::block::{Digest, digest};
use crate::body::{Body, Extent};
use crate::error::Result;
use crate::io::{Io, encode};
use crate::state::State;
use crate::table::{Shape, Table};
use crate::tree::{Entry, Summary, Walk};

const MIN_COARSE_BYTES: u64 = 4 << 20;
const MAX_COARSE_BYTES: u64 = 12 << 20;
/// From the minimum on, one fine section in this many ends a coarse one.
const END_ODDS: u8 = 4;

/// How large sections are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// About 1 MB of rows.
    Fine,
    /// About 8 MB: several whole fine sections.
    Coarse,
}

/// Stands for a section's rows, with their format, columns and declared schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SectionName(pub(super) Digest);

/// Consecutive whole rows of a version, at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// The same in every version that has these rows after the same neighbours.
    pub name: SectionName,
    /// Their numbers in the version.
    pub rows: Range<u64>,
    /// About how many bytes they take.
    pub bytes: u64,
}

/// Stands for all that gives a row's bytes their meaning.
pub(super) fn basis(shape: &Shape) -> Result<Digest> {
    let schema = shape.schema.as_ref().map(|schema| schema.as_json());
    let described = encode(&(shape.layout.format, &shape.layout.columns, schema))?;
    Ok(digest(&[b"cullet/basis/1", &described]))
}

fn lowest_nodes(io: Io<'_>, body: &Body) -> Result<Vec<Entry<Extent>>> {
    if body.level == 1 {
        return Ok(vec![body.own.clone()]);
    }
    let (mut walk, mut nodes) = (Walk::new(body), Vec::new());
    while let Some(stop) = walk.stop() {
        if stop.level > 1 {
            walk.enter(io)?;
        } else {
            nodes.push(stop.entry.clone());
            walk.pass();
        }
    }
    Ok(nodes)
}

fn fine(io: Io<'_>, table: &Table) -> Result<Vec<Section>> {
    let (basis, header) = (basis(&table.shape)?, table.shape.header_records());
    let (mut sections, mut records, mut start, mut bytes) = (Vec::new(), 0, 0, 0);
    // The first section follows no node, which tells it from the same bytes without a header.
    let mut nodes = vec![0];
    for node in lowest_nodes(io, &table.body)? {
        // The offset index's node stands for the body's and for its counts of records.
        let (own, summary) = (Extent::node_cid(&node).to_bytes(), &node.summary);
        nodes.extend_from_slice(&own);
        records += summary.records;
        bytes += summary.bytes;
        let end = records.saturating_sub(header);
        if end > start {
            let name = SectionName(digest(&[b"cullet/section/1", &basis[..], &nodes]));
            sections.push(Section { name, rows: start..end, bytes });
            (nodes, start, bytes) = (own, end, 0);
        }
    }
    Ok(sections)
}

fn coarse(fine: &[Section]) -> Vec<Section> {
    let (mut sections, mut names, mut start, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
    for (at, section) in fine.iter().enumerate() {
        names.extend_from_slice(&section.name.0[..]);
        bytes += section.bytes;
        let chosen = bytes >= MIN_COARSE_BYTES && section.name.0[0] % END_ODDS == 0;
        if chosen || bytes >= MAX_COARSE_BYTES || at + 1 == fine.len() {
            let name = SectionName(digest(&[b"cullet/sections/1", &names]));
            sections.push(Section { name, rows: start..section.rows.end, bytes });
            (start, bytes) = (section.rows.end, 0);
            names.clear();
        }
    }
    sections
}

pub(super) fn sections(io: Io<'_>, table: &Table, grain: Grain) -> Result<Vec<Section>> {
    table.shape.require_rows()?;
    let fine = fine(io, table)?;
    Ok(if grain == Grain::Fine { fine } else { coarse(&fine) })
}

impl State {
    /// The sections of its version, in order. Opaque bytes are refused.
    pub fn sections(&self, grain: Grain) -> Result<Vec<Section>> {
        sections(self.io(), &self.view.table, grain)
    }
}
