//! Makes DAGs whole in a stage, level by level.
//!
//! That the store has a block says nothing of what lies beneath it, nor that `gc` will spare it. So
//! the walk stops only at blocks of the state that is being replaced, and reads only as much of
//! that state as differs from the new one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use cullet_store::travel::Check;
use cullet_store::{Blocks, Cid, Hash, Stage, codec, parallel};
use parking_lot::Mutex;

use super::spool::Spool;
use super::windows::is_absent;
use crate::error::{Error, Result};
use crate::io::short_key;
use crate::verify::blame;

const BLOCKS_PER_WAVE: usize = 4096;
const BYTES_PER_JOB: u64 = 512 << 10;

/// A block to get, and its place if the remote has it.
struct Wanted {
    cid: Cid,
    place: Option<Range<u64>>,
}

#[derive(Default)]
struct Progress {
    /// Blocks that the stage has or will have, and blocks that the dataset keeps whole.
    settled: HashSet<u128>,
    /// Kept blocks whose links are not yet among `settled`, and that nothing new has linked.
    unmatched: HashMap<u128, Cid>,
    wanted: Vec<Wanted>,
}

pub(super) struct Fetch<'a> {
    spool: &'a Spool<'a>,
    stage: &'a Stage,
    /// Whether the store is asked for a block before the remote is.
    prefers_store: bool,
    check: Check,
    progress: Mutex<Progress>,
}

impl<'a> Fetch<'a> {
    pub fn new(spool: &'a Spool<'a>, stage: &'a Stage, prefers_store: bool, check: Check) -> Self {
        Fetch { spool, stage, prefers_store, check, progress: Mutex::default() }
    }

    /// Takes `cids` as whole, and as kept until the commit.
    pub fn assume(&self, cids: impl IntoIterator<Item = Cid>) {
        self.progress.lock().settled.extend(cids.into_iter().map(|cid| short_key(&cid)));
    }

    /// The same for DAGs that the next ones to be completed may share parts with.
    pub fn replace(&self, cids: impl IntoIterator<Item = Cid>) {
        let mut progress = self.progress.lock();
        for cid in cids {
            if progress.settled.insert(short_key(&cid)) && !codec::is_leaf(cid.codec()) {
                progress.unmatched.insert(short_key(&cid), cid);
            }
        }
    }

    /// Only a block that is somewhere is queued, so links alone cannot fill the memory.
    fn want(&self, cids: &[Cid]) -> Result<()> {
        let mut progress = self.progress.lock();
        for cid in cids {
            if !progress.settled.insert(short_key(cid)) {
                progress.unmatched.remove(&short_key(cid));
                continue;
            }
            let place = self.spool.find(cid)?;
            if place.is_none() && !self.stage.has(cid)? {
                return Err(self.spool.site.lacks(cid));
            }
            progress.wanted.push(Wanted { cid: *cid, place });
        }
        Ok(())
    }

    fn follow(&self, cid: &Cid, block: &[u8]) -> Result<()> {
        match blame(cid, codec::links(cid.codec(), block).map_err(Error::from))? {
            links if links.is_empty() => Ok(()),
            links => self.want(&links),
        }
    }

    /// Puts every block beneath `roots` into the stage, but for those that are kept.
    pub fn complete(&self, roots: &[Cid]) -> Result<()> {
        self.want(roots)?;
        loop {
            let mut progress = self.progress.lock();
            let rest = progress.wanted.len().saturating_sub(BLOCKS_PER_WAVE);
            let mut wave = progress.wanted.split_off(rest);
            let replaced = std::mem::take(&mut progress.unmatched);
            drop(progress);
            if wave.is_empty() {
                return Ok(());
            }
            for cid in replaced.values() {
                self.replace(codec::links(cid.codec(), &self.stage.get(cid)?)?);
            }
            wave.sort_unstable_by_key(|wanted| wanted.place.as_ref().map(|place| place.start));
            let absent =
                self.take_from_store(self.take_from_spool(&wave.iter().collect::<Vec<_>>())?)?;
            let places: Vec<_> = absent.iter().filter_map(|wanted| wanted.place.clone()).collect();
            self.spool.download(&places)?;
            if let Some(bad) = self.take_from_spool(&absent)?.first() {
                return Err(self.spool.site.mismatch(&bad.cid));
            }
        }
    }

    /// Gives back, in order, the blocks of which the spool has no sound record.
    fn take_from_spool<'w>(&self, wave: &[&'w Wanted]) -> Result<Vec<&'w Wanted>> {
        let (placeless, mut left) = wave.split_at(wave.partition_point(|it| it.place.is_none()));
        let absent = Mutex::new(placeless.to_vec());
        let place = |wanted: &Wanted| wanted.place.clone().unwrap_or_default();
        let next = |_: &mut Vec<u8>| {
            let Some(first) = left.first() else { return Ok(None) };
            let (mut range, mut count) = (place(first), 1);
            while let Some(next) = left.get(count).map(|next| place(next))
                && next.start <= range.end + BYTES_PER_JOB / 64
                && next.end <= range.start + BYTES_PER_JOB
            {
                (range.end, count) = (range.end.max(next.end), count + 1);
            }
            Ok(left.split_off(..count).map(|job| (range, job)))
        };
        parallel::run(next, |bytes, (range, job): (Range<u64>, &[&Wanted]), _| {
            self.spool.read(range.clone(), bytes)?;
            let offset = |address: u64| (address - range.start) as usize;
            let record =
                |it: &&'w Wanted| (&it.cid, &bytes[offset(place(it).start)..offset(place(it).end)]);
            self.stage.put_records(
                self.check,
                &job.iter().map(record).collect::<Vec<_>>(),
                |number, block| {
                    let Some(block) = block else {
                        absent.lock().push(job[number]);
                        return Ok(());
                    };
                    self.follow(&job[number].cid, block)
                },
            )
        })?;
        let mut absent = absent.into_inner();
        absent.sort_unstable_by_key(|wanted| wanted.place.as_ref().map(|place| place.start));
        Ok(absent)
    }

    /// Gives back the blocks of which the store has no sound copy. The stage holds on to the others.
    fn take_from_store<'w>(&self, wave: Vec<&'w Wanted>) -> Result<Vec<&'w Wanted>> {
        let (mut absent, mut block) = (Vec::new(), Vec::new());
        for wanted in wave {
            if wanted.place.is_some() && !self.prefers_store {
                absent.push(wanted);
                continue;
            }
            let cid = &wanted.cid;
            block.clear();
            match self.stage.store().read_into(cid, &mut block) {
                Err(error) if is_absent(&error) => absent.push(wanted),
                read => {
                    read?;
                    let hash = blame(cid, Hash::of(cid).map_err(Error::from))?;
                    self.stage.put(hash, cid.codec(), &block)?;
                    self.follow(cid, &block)?;
                }
            }
        }
        Ok(absent)
    }
}
