//! Sorts fixed-size records in bounded memory, spilling sorted runs to temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::ops::Range;

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::error::{Error, Result};

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 16 << 20 };
const READ_BYTES: usize = RUN_BYTES / 512;

/// Sorted runs, end to end in one file.
#[derive(Default)]
struct Spill {
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

impl Spill {
    fn add(&mut self, run: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile()?),
        };
        file.write_all(run)?;
        let start = self.runs.last().map_or(0, |last| last.end);
        self.runs.push(start..start + run.len() as u64);
        Ok(())
    }
}

/// Takes records from any number of threads.
pub(crate) struct Sorter<T> {
    buffer: Mutex<Vec<T>>,
    spill: Mutex<Spill>,
}

impl<T: Pod + Ord> Sorter<T> {
    pub fn new() -> Self {
        Sorter { buffer: Mutex::default(), spill: Mutex::default() }
    }

    pub fn extend(&self, records: &[T]) -> Result<()> {
        let mut buffer = self.buffer.lock();
        buffer.extend_from_slice(records);
        if size_of_val(buffer.as_slice()) < RUN_BYTES {
            return Ok(());
        }
        let mut full = mem::take(&mut *buffer);
        drop(buffer);
        full.sort_unstable();
        self.spill.lock().add(bytemuck::cast_slice(&full)).map_err(Error::Temporary)
    }

    pub fn push(&self, record: T) -> Result<()> {
        self.extend(&[record])
    }

    pub fn finish(self) -> impl Iterator<Item = Result<T>> + Send
    where
        T: Send,
    {
        let mut last = self.buffer.into_inner();
        last.sort_unstable();
        let Spill { file, runs } = self.spill.into_inner();
        let file = file.map(|file| std::sync::Arc::new(Mutex::new(file)));
        let spilled =
            runs.into_iter().map(|unread| Run { file: file.clone(), unread, ..Run::of(vec![]) });
        Merge::new(spilled.chain([Run::of(last)]).collect())
    }
}

/// One sorted run: what is in memory, then what is still in the file.
struct Run<T> {
    ready: std::vec::IntoIter<T>,
    file: Option<std::sync::Arc<Mutex<File>>>,
    unread: Range<u64>,
}

impl<T: Pod> Run<T> {
    fn of(records: Vec<T>) -> Self {
        Run { ready: records.into_iter(), file: None, unread: 0..0 }
    }

    fn refill(&mut self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let left = (self.unread.end - self.unread.start) / size_of::<T>() as u64;
        let count = left.min(READ_BYTES.div_ceil(size_of::<T>()) as u64) as usize;
        let mut records = vec![T::zeroed(); count];
        let mut file = file.lock();
        file.seek(SeekFrom::Start(self.unread.start))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut records))?;
        self.unread.start += size_of_val(records.as_slice()) as u64;
        self.ready = records.into_iter();
        Ok(())
    }
}

impl<T: Pod> Iterator for Run<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        if self.ready.len() == 0
            && let Err(error) = self.refill()
        {
            return Some(Err(Error::Temporary(error)));
        }
        self.ready.next().map(Ok)
    }
}

/// Merges sorted sources. Of equal records, the earlier source's comes first.
pub(crate) struct Merge<T, I> {
    sources: Vec<I>,
    started: usize,
    heads: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Ord, I: Iterator<Item = Result<T>>> Merge<T, I> {
    pub fn new(sources: Vec<I>) -> Self {
        Merge { sources, started: 0, heads: BinaryHeap::new() }
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<T>> {
        while let Some(source) = self.sources.get_mut(self.started) {
            self.heads.extend(source.next().transpose()?.map(|head| Reverse((head, self.started))));
            self.started += 1;
        }
        let Some(mut least) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match self.sources[least.0.1].next().transpose()? {
            Some(next) => mem::replace(&mut least.0.0, next),
            None => PeekMut::pop(least).0.0,
        }))
    }
}

impl<T: Ord, I: Iterator<Item = Result<T>>> Iterator for Merge<T, I> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        self.advance().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_runs_come_back_in_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut records: Vec<u64> = (0..10_000).map(|_| rng.u64(..5_000)).collect();
        let sorter = Sorter::new();
        for chunk in records.chunks(77) {
            sorter.extend(chunk).unwrap();
        }
        assert!(sorter.spill.lock().runs.len() > 10);
        records.sort_unstable();
        assert_eq!(sorter.finish().collect::<Result<Vec<_>>>().unwrap(), records);
    }
}
