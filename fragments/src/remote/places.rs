//! The index of a remote: where in the stream each block lies.
//!
//! It is a few runs that merge by tiers. A run is a hash table of equal pages, so a look-up is one
//! range request whatever the run's size.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use cullet_store::Cid;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::layout::{File, PACK_BYTES, PAGE_BYTES, Run, short_hash};
use super::site::Site;
use super::work::Work;
use crate::error::Result;
use crate::io::short_key;

const SLOT_BYTES: usize = 24;
const SLOTS: usize = PAGE_BYTES as usize / SLOT_BYTES;
/// Leaves four standard deviations of room in a page.
const MEAN_SLOTS: usize = 430;
const EMPTY: Slot = Slot([0xff; SLOT_BYTES]);
/// A run joins the next if it has at most this many entries, or `TIER` times as many as that.
const SMALL_RUN: u64 = 2048;
const TIER: u64 = 8;
/// A run of this many pages costs less to fetch whole than to ask twice.
const FEW_PAGES: u64 = 20;
/// After this many requests for single pages, a reader is taken to want much of a run.
const FEW_MISSES: u32 = 8;
const PAGES_AT_ONCE: u64 = PACK_BYTES / PAGE_BYTES;
const CACHED_PAGES: usize = 4096;

/// A block's key, then the address and length of its record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot([u8; SLOT_BYTES]);

impl Slot {
    pub fn new(cid: &Cid, address: u64, length: usize) -> Slot {
        let mut slot = [0; SLOT_BYTES];
        slot[..16].copy_from_slice(&key_of(cid));
        slot[16..].copy_from_slice(&(address << 24 | length as u64).to_be_bytes());
        Slot(slot)
    }
}

fn key_of(cid: &Cid) -> [u8; 16] {
    short_key(cid).to_le_bytes()
}

fn page_of(key: &[u8], seed: u64, pages: u64) -> u64 {
    xxh3_64_with_seed(key, seed) % pages
}

fn search(page: &[u8], key: &[u8; 16]) -> Option<Range<u64>> {
    let slots = page.as_chunks::<SLOT_BYTES>().0;
    let slot = &slots[slots.binary_search_by(|slot| slot[..16].cmp(key)).ok()?];
    let place = u64::from_be_bytes(*slot.last_chunk()?);
    Some(place >> 24..(place >> 24) + (place & 0xff_ffff))
}

/// The pages of a run of `slots`, with its seed.
fn lay_out(mut slots: Vec<Slot>) -> (Vec<u8>, u64) {
    slots.sort_unstable();
    slots.dedup_by(|next, last| next.0[..16] == last.0[..16]);
    let least = slots.len().div_ceil(MEAN_SLOTS);
    let mut seed = 0;
    loop {
        let pages = least + least.min(seed as usize * least / 32);
        let (mut table, mut filled) = (vec![EMPTY.0; pages * SLOTS], vec![0; pages]);
        let fits = slots.iter().all(|slot| {
            let page = page_of(&slot.0[..16], seed, pages as u64) as usize;
            let has_room = filled[page] < SLOTS;
            if has_room {
                table[page * SLOTS + filled[page]] = slot.0;
                filled[page] += 1;
            }
            has_room
        });
        if fits {
            return (table.into_flattened(), seed);
        }
        seed += 1;
    }
}

type NewRun = (Run, Bytes);

pub(super) struct Places {
    runs: Vec<(Run, AtomicU32)>,
    /// For a transfer, a whole copy of each run. A reader asks the remote for single pages.
    copies: Vec<fs::File>,
    pages: Cache<(usize, u64), Bytes>,
}

/// The local copy of `file`, which is fetched and checked unless an earlier transfer did that.
fn copy_of(site: &Site, work: &Work, file: &File) -> Result<fs::File> {
    work.kept_file(&file.name(), file.size(), |copy| {
        let mut hasher = blake3::Hasher::new();
        for start in (0..file.size()).step_by(PACK_BYTES as usize) {
            let bytes = site.read(file, start..file.size().min(start + PACK_BYTES))?;
            hasher.update(&bytes);
            copy.write_all(&bytes).map_err(work.failure())?;
        }
        if short_hash(hasher.finalize()) == file.1 { Ok(()) } else { Err(site.changed(file)) }
    })
}

impl Places {
    pub fn afar(runs: &[Run]) -> Places {
        let runs = runs.iter().map(|run| (*run, AtomicU32::new(0))).collect();
        Places { runs, copies: Vec::new(), pages: Cache::new(CACHED_PAGES) }
    }

    pub fn copied(site: &Site, work: &Work, runs: &[Run]) -> Result<Places> {
        let copies = runs.iter().map(|run| copy_of(site, work, &run.file));
        Ok(Places { copies: copies.collect::<Result<_>>()?, ..Places::afar(runs) })
    }

    /// The part of the stream that holds the record of `cid`.
    pub fn find(&self, site: &Site, cid: &Cid) -> Result<Option<Range<u64>>> {
        let key = key_of(cid);
        for (number, (run, _)) in self.runs.iter().enumerate().rev() {
            let page = page_of(&key, run.seed, run.pages());
            let bytes = match self.pages.get(&(number, page)) {
                Some(bytes) => bytes,
                None => self.load(site, number, page)?,
            };
            if let Some(place) = search(&bytes, &key) {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    fn read_copy(&self, number: usize, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.copies[number].read_exact_at(&mut bytes, range.start);
        read.map(|()| bytes.into()).map_err(crate::Error::Temporary)
    }

    fn load(&self, site: &Site, number: usize, page: u64) -> Result<Bytes> {
        let (run, misses) = &self.runs[number];
        let is_afar = self.copies.is_empty();
        let wants_many =
            is_afar && (run.pages() <= FEW_PAGES || misses.fetch_add(1, Relaxed) >= FEW_MISSES);
        let count = if wants_many { PAGES_AT_ONCE } else { 1 };
        let first = page - page % count;
        let range = first * PAGE_BYTES..run.pages().min(first + count) * PAGE_BYTES;
        let bytes =
            if is_afar { site.read(&run.file, range) } else { self.read_copy(number, range) }?;
        // Copies, so that a page in the cache holds on to no more than itself.
        let pages = bytes.chunks(PAGE_BYTES as usize).map(Bytes::copy_from_slice);
        pages.zip(first..).for_each(|(bytes, page)| self.pages.insert((number, page), bytes));
        let start = ((page - first) * PAGE_BYTES) as usize;
        Ok(bytes.slice(start..start + PAGE_BYTES as usize))
    }

    /// The runs that stay, and a new one with its bytes that holds `slots` and the other runs.
    pub fn with(
        &self,
        site: &Site,
        mut slots: Vec<Slot>,
        generation: u64,
    ) -> Result<(Vec<Run>, Option<NewRun>)> {
        let mut runs: Vec<_> = self.runs.iter().map(|(run, _)| *run).collect();
        if slots.is_empty() {
            return Ok((runs, None));
        }
        while let Some(run) =
            runs.pop_if(|run| run.entries <= SMALL_RUN.max(TIER * slots.len() as u64))
        {
            let bytes = self.read_copy(runs.len(), 0..run.file.size())?;
            if !run.file.holds(&bytes) {
                return Err(site.changed(&run.file));
            }
            let held = bytes.as_chunks().0.iter().map(|slot| Slot(*slot));
            slots.extend(held.filter(|slot| *slot != EMPTY));
        }
        let entries = slots.len() as u64;
        let (bytes, seed) = lay_out(slots);
        Ok((runs, Some((Run { file: File::of(generation, &bytes), seed, entries }, bytes.into()))))
    }
}
