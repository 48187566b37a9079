//! Reads objects that never change in chunks, further ahead the longer a reader goes straight on.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::spool::Spool;
use crate::Result;
use crate::objects::Bucket;

pub(super) const CHUNK: u64 = 256 << 10;
const MOST_AHEAD: u64 = 32;
const MEMORY_BYTES: usize = 64 << 20;
/// A small reply may hold on to a larger buffer.
const LEAST_WEIGHT: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Chunk {
    pub bytes: Bytes,
    pub object_size: u64,
}

/// An object's name and a chunk's number.
type Key = (Arc<str>, u64);

/// The oldest chunk goes first. A cleverer rule would drop what was read ahead, as never used.
#[derive(Default)]
struct Held {
    /// `None` while some thread fetches it.
    chunks: HashMap<Key, Option<Chunk>>,
    order: VecDeque<(Key, usize)>,
    bytes: usize,
}

impl Held {
    fn insert(&mut self, key: Key, chunk: Chunk) {
        let weight = chunk.bytes.len().max(LEAST_WEIGHT);
        if self.chunks.insert(key.clone(), Some(chunk)).flatten().is_none() {
            self.order.push_back((key, weight));
            self.bytes += weight;
        }
        while self.bytes > MEMORY_BYTES
            && let Some((oldest, weight)) = self.order.pop_front()
        {
            self.chunks.remove(&oldest);
            self.bytes -= weight;
        }
    }
}

pub(super) struct Cache {
    pub bucket: Bucket,
    spool: Spool,
    held: Mutex<Held>,
    fetched: Condvar,
}

fn split(bytes: &Bytes, object_size: u64) -> Vec<Chunk> {
    let starts = (0..bytes.len().max(1)).step_by(CHUNK as usize);
    let slice = |start: usize| bytes.slice(start..bytes.len().min(start + CHUNK as usize));
    starts.map(|start| Chunk { bytes: slice(start), object_size }).collect()
}

impl Cache {
    pub fn new(bucket: Bucket, spool: Spool) -> Cache {
        Cache { bucket, spool, held: Mutex::default(), fetched: Condvar::new() }
    }

    /// One chunk, unless the object is gone.
    pub fn chunk(&self, name: &Arc<str>, number: u64) -> Result<Option<Chunk>> {
        let key = |number| (name.clone(), number);
        let mut held = self.held.lock();
        while let Some(entry) = held.chunks.get(&key(number)) {
            if entry.is_some() {
                return Ok(entry.clone());
            }
            self.fetched.wait(&mut held);
        }
        let has = |number: &u64| held.chunks.contains_key(&key(*number));
        let behind = (0..number).rev().take(MOST_AHEAD as usize).take_while(has).count() as u64;
        let ahead = (number..number + (2 * behind).clamp(1, MOST_AHEAD)).take_while(|n| !has(n));
        let wanted = number..number + ahead.count() as u64;
        held.chunks.extend(wanted.clone().map(|number| (key(number), None)));

        let chunks = MutexGuard::unlocked(&mut held, || self.fetch(name, wanted.clone()));
        for number in wanted {
            if held.chunks.get(&key(number)).is_some_and(Option::is_none) {
                held.chunks.remove(&key(number));
            }
        }
        self.fetched.notify_all();
        let chunks = chunks?;
        (number..).zip(&chunks).for_each(|(number, it)| held.insert(key(number), it.clone()));
        Ok(chunks.into_iter().next())
    }

    fn fetch(&self, name: &str, wanted: std::ops::Range<u64>) -> Result<Vec<Chunk>> {
        if let Some(chunk) = self.spool.read(name, wanted.start) {
            return Ok(vec![chunk]);
        }
        let part = self.bucket.part(name, wanted.start * CHUNK..wanted.end * CHUNK)?;
        let chunks = part.map_or(Vec::new(), |part| split(&part.bytes, part.size));
        wanted.zip(&chunks).for_each(|(number, chunk)| self.spool.write(name, number, chunk));
        Ok(chunks)
    }

    /// Takes in a whole object that this node has written.
    pub fn keep(&self, name: &str, bytes: &Bytes) {
        for (number, chunk) in (0..).zip(split(bytes, bytes.len() as u64)) {
            self.spool.write(name, number, &chunk);
            self.held.lock().insert((name.into(), number), chunk);
        }
    }
}
