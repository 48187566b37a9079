//! Writes the blocks that a remote lacks as new packs, and the index that places them.

use std::collections::HashSet;
use std::io::Write;

use bytes::Bytes;
use cullet_store::{Blocks, Cid, Stage, codec, parallel, travel};
use parking_lot::Mutex;

use super::Listed;
use super::layout::{File, PACK_BYTES, Run, Stream};
use super::places::{Places, Slot};
use super::site::Site;
use super::work::Work;
use crate::body::mirrored_node;
use crate::error::{Error, Result};
use crate::io::short_key;

/// This many small packs at the end of the stream are joined.
const SMALL_PACKS: usize = 8;

/// A depth-first walk that passes over what the remote has, since it has all beneath that too.
struct Walk<'a> {
    site: &'a Site,
    stage: &'a Stage,
    places: &'a Places,
    /// Each block, with whether to follow its links.
    stack: Vec<(Cid, bool)>,
    seen: HashSet<u128>,
}

impl Walk<'_> {
    /// The blocks of the next pack.
    fn next_pack(&mut self) -> Result<Option<Vec<Cid>>> {
        let (mut cids, mut size, mut block) = (Vec::new(), 0, Vec::new());
        while size < PACK_BYTES
            && let Some((cid, follows)) = self.stack.pop()
        {
            if !self.seen.insert(short_key(&cid)) || self.places.find(self.site, &cid)?.is_some() {
                continue;
            }
            block.clear();
            if !codec::is_leaf(cid.codec()) {
                self.stage.read_into(&cid, &mut block)?;
            }
            if follows {
                let links = codec::links(cid.codec(), &block)?;
                self.stack.extend(links.iter().rev().map(|link| (*link, true)));
                // A body's node comes right after its offset index's, so one read gets both.
                self.stack.extend(mirrored_node(&cid, &block).map(|it| (it, links.is_empty())));
            }
            let stored = self.stage.store().stat(&cid)?.map(|stat| stat.stored_size);
            size += travel::HEADER as u64 + stored.unwrap_or(block.len() as u64);
            cids.push(cid);
        }
        Ok(Some(cids).filter(|cids| !cids.is_empty()))
    }
}

/// Appends the record of a block of the store, or of one that only the stage has.
fn add_record(stage: &Stage, cid: &Cid, pack: &mut Vec<u8>, block: &mut Vec<u8>) -> Result<()> {
    match stage.store().read_record(cid, pack, block) {
        Err(cullet_store::Error::Missing { .. }) => Ok(travel::pack(cid, &stage.get(cid)?, pack)?),
        read => Ok(read?),
    }
}

/// How many packs at the end to join. Each join at least doubles every one of them.
fn joinable(packs: &[File]) -> Option<usize> {
    let (mut total, mut largest, mut most) = (0, 0, None);
    for (pack, count) in packs.iter().rev().zip(1..) {
        (total, largest) = (total + pack.size(), pack.size().max(largest));
        if total > PACK_BYTES {
            break;
        }
        if count >= SMALL_PACKS && 2 * largest <= total {
            most = Some(count);
        }
    }
    most
}

/// The files of one push.
pub(super) struct Sender<'a> {
    pub site: &'a Site,
    pub work: &'a Work,
    pub generation: u64,
    /// Files that a cut push has left there already.
    pub listing: &'a [Listed],
}

impl Sender<'_> {
    fn upload(&self, file: File, bytes: Bytes) -> Result<File> {
        let name = file.name();
        if !self.listing.iter().any(|there| there.name == name && there.size == file.size()) {
            self.site.write(&name, bytes)?;
        }
        Ok(file)
    }

    /// Keeps the number of files, and so of a reader's requests, from growing with the pushes.
    fn join(&self, packs: &mut Vec<File>) -> Result<()> {
        let Some(count) = joinable(packs) else { return Ok(()) };
        let mut joined = Vec::new();
        for pack in packs.split_off(packs.len() - count) {
            let bytes = self.site.read(&pack, 0..pack.size())?;
            if !pack.holds(&bytes) {
                return Err(self.site.changed(&pack));
            }
            joined.extend_from_slice(&bytes);
        }
        packs.push(self.upload(File::of(self.generation, &joined), joined.into())?);
        Ok(())
    }

    /// Adds the DAGs of `roots`, in that order, to a remote with these `packs` and `runs`. Gives
    /// the packs and runs of its next head.
    pub fn send(
        &self,
        stage: &Stage,
        roots: &[Cid],
        mut packs: Vec<File>,
        runs: &[Run],
    ) -> Result<(Vec<File>, Vec<Run>)> {
        let Sender { site, work, generation, .. } = *self;
        let places = Places::copied(site, work, runs)?;
        self.join(&mut packs)?;
        let stack = roots.iter().rev().map(|root| (*root, true)).collect();
        let mut walk = Walk { site, stage, places: &places, stack, seen: HashSet::new() };
        let written = Mutex::new((Stream::of(&packs).length(), packs, Vec::new()));
        parallel::run(
            |_| walk.next_pack(),
            |block: &mut Vec<u8>, cids: Vec<Cid>, turn| {
                let mut pack = Vec::with_capacity(PACK_BYTES as usize + (64 << 10));
                let mut lengths = Vec::with_capacity(cids.len());
                for cid in &cids {
                    let start = pack.len();
                    add_record(stage, cid, &mut pack, block)?;
                    lengths.push(pack.len() - start);
                }
                let file = self.upload(File::of(generation, &pack), pack.into())?;
                turn.in_order(&written, |(address, packs, slots)| {
                    packs.push(file);
                    for (cid, length) in cids.iter().zip(lengths) {
                        slots.push(Slot::new(cid, *address, length));
                        *address += length as u64;
                    }
                    Ok::<_, Error>(())
                })
            },
        )?;
        let (_, packs, slots) = written.into_inner();
        let (mut runs, new) = places.with(site, slots, generation)?;
        if let Some((run, bytes)) = new {
            let keep = |copy: &mut std::fs::File| copy.write_all(&bytes).map_err(work.failure());
            // The copy only spares the next push a download.
            let _ = work.kept_file(&run.file.name(), run.file.size(), keep);
            self.upload(run.file, bytes)?;
            runs.push(run);
        }
        Ok((packs, runs))
    }
}
