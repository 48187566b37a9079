//! Writes a vault file, with a fresh salt for each row.

use cullet_store::parallel;
use parking_lot::Mutex;

use super::{LIVE, MAGIC, MARK_AT, PREAMBLE_BYTES, RECORD_HEAD, Trailer, slot_bytes};
use crate::block::Digest;
use crate::error::{Error, Result};
use crate::io::encode;
use crate::private::folder::Handle;
use crate::private::groups::{Group, Groups};
use crate::private::merkle::{Heading, SALT_BYTES, Subtree, fold, leaf};
use crate::repository::fill_randomly;

const WRITEBACK_BYTES: u64 = 8 << 20;

#[derive(Default)]
struct Salting {
    group: Group,
    salts: Vec<u8>,
    records: Vec<u8>,
    leaves: Vec<Subtree>,
}

impl Salting {
    /// Spells the group's records, each with a fresh salt, and gives the node over them.
    fn run(&mut self) -> Result<Subtree> {
        let Salting { group, salts, records, leaves } = self;
        salts.resize((group.end() - group.first) as usize * SALT_BYTES, 0);
        fill_randomly(salts)?;
        records.clear();
        leaves.clear();
        for ((row, salt), number) in group.rows().zip(salts.chunks(SALT_BYTES)).zip(group.first..) {
            records.extend((row.len() as u32).to_be_bytes());
            records.push(LIVE);
            let slot = records.len();
            records.extend_from_slice(salt);
            records.extend_from_slice(row);
            leaves.push(Subtree(number, leaf(&records[slot..])));
            records.resize(slot + slot_bytes(row.len()), 0);
        }
        let node = fold(leaves, group.end(), None, &mut Vec::new());
        Ok(Subtree(group.first, node.unwrap_or_default()))
    }
}

/// Fills and syncs `draft`. Gives the root, and counts the rows into `heading`.
pub(in crate::private) fn write(
    draft: &Handle,
    source: &mut Groups<'_>,
    name: &str,
    heading: &mut Heading,
) -> Result<Digest> {
    let (mut offsets, mut end) = (Vec::new(), PREAMBLE_BYTES as u64);
    let groups = Mutex::new(Vec::new());
    parallel::run(
        |salting: &mut Salting| {
            if !source.next(&mut salting.group)? {
                return Ok(None);
            }
            offsets.push(end);
            let sizes = salting.group.rows().map(|row| RECORD_HEAD + slot_bytes(row.len()));
            end += sizes.sum::<usize>() as u64;
            Ok::<_, Error>(offsets.last().copied())
        },
        |salting, offset, _| {
            let node = salting.run()?;
            groups.lock().push(node);
            draft.write(&salting.records, offset)?;
            let stretch = (offset + salting.records.len() as u64) / WRITEBACK_BYTES;
            if stretch > offset / WRITEBACK_BYTES {
                draft.file.start_writeback((stretch - 1) * WRITEBACK_BYTES, WRITEBACK_BYTES);
            }
            Ok(())
        },
    )?;
    offsets.push(end);
    heading.rows = source.rows;
    let mut groups = groups.into_inner();
    groups.sort_unstable_by_key(|group| group.0);
    let trailer = Trailer { name: name.to_owned(), heading: heading.clone(), groups, offsets };
    let bytes = encode(&trailer)?;
    draft.write(&bytes, end)?;
    draft.write(
        &[&MAGIC[..], &end.to_be_bytes(), &(bytes.len() as u64).to_be_bytes()].concat(),
        0,
    )?;
    draft.write(&*Digest::default(), MARK_AT as u64)?;
    draft.sync()?;
    trailer.root()?.ok_or_else(|| draft.damaged("its groups do not form a tree"))
}
