//! Gives redb a file in which every page has a checksum, since redb trusts whatever it reads.
//!
//! The file is redb's image, then eight bytes for each of its pages. It is never changed once it
//! has its name, so a page that passes is the page that was written.

use std::fmt;
use std::io::{self, IoSlice};
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::disk::File;
use crate::handle::Handle;

/// redb passes a failure on only as text.
pub(crate) const BAD_PAGE: &str = "a page fails its checksum";
const PAGE: usize = 4096;
const CHECK: usize = 8;

fn check(seed: u64, page: u64, bytes: &[u8]) -> [u8; CHECK] {
    xxh3_64_with_seed(bytes, seed ^ page).to_le_bytes()
}

fn invalid(reason: &str) -> BackendError {
    io::Error::new(io::ErrorKind::InvalidData, reason).into()
}

/// A finished file.
pub(super) struct Checked {
    file: Box<dyn File>,
    seed: u64,
    pages: u64,
}

impl Checked {
    pub fn new(handle: Handle, seed: u64) -> crate::Result<Checked> {
        let pages = handle.size()? / (PAGE + CHECK) as u64;
        Ok(Checked { file: handle.file, seed, pages })
    }

    fn read_pages(&self, first: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut checks = vec![0; out.len() / PAGE * CHECK];
        self.file.read_at(out, first * PAGE as u64)?;
        self.file.read_at(&mut checks, self.pages * PAGE as u64 + first * CHECK as u64)?;
        let mut pages = (first..).zip(out.chunks(PAGE).zip(checks.chunks(CHECK)));
        if pages.any(|(page, (bytes, stored))| check(self.seed, page, bytes) != stored) {
            return Err(invalid(BAD_PAGE));
        }
        Ok(())
    }
}

impl StorageBackend for Checked {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.pages * PAGE as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (first, skip) = (offset / PAGE as u64, offset as usize % PAGE);
        if skip == 0 && out.len().is_multiple_of(PAGE) {
            return self.read_pages(first, out);
        }
        let mut pages = vec![0; (skip + out.len()).next_multiple_of(PAGE)];
        self.read_pages(first, &mut pages)?;
        out.copy_from_slice(&pages[skip..skip + out.len()]);
        Ok(())
    }

    fn set_len(&self, _: u64) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }
}

/// A file that redb is still writing. Nobody reads it yet, so redb's own syncs are not needed.
#[derive(Clone)]
pub(super) struct Draft(Arc<DraftFile>);

struct DraftFile {
    file: Box<dyn File>,
    seed: u64,
    /// Zero for a page that redb has not written, and so will not read.
    checks: Mutex<Vec<[u8; CHECK]>>,
}

impl Draft {
    pub fn new(handle: Handle, seed: u64) -> Draft {
        Draft(Arc::new(DraftFile { file: handle.file, seed, checks: Mutex::default() }))
    }

    /// Adds the checksums, once redb has closed the file.
    pub fn finish(&self) -> io::Result<()> {
        let checks = self.0.checks.lock();
        let end = (checks.len() * PAGE) as u64;
        self.0.file.resize(end)?;
        self.0.file.write_at(&mut [IoSlice::new(checks.as_flattened())], end)
    }
}

impl StorageBackend for Draft {
    fn len(&self) -> Result<u64, BackendError> {
        Ok((self.0.checks.lock().len() * PAGE) as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let read = self.0.file.read_at(out, offset)?;
        out[read..].fill(0);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut checks = self.0.checks.lock();
        let pages = (length as usize).div_ceil(PAGE);
        if pages < checks.len() {
            self.0.file.resize(length)?;
        }
        checks.resize(pages, [0; CHECK]);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let (first, skip) = (offset as usize / PAGE, offset as usize % PAGE);
        if skip != 0 || !data.len().is_multiple_of(PAGE) {
            let mut pages = vec![0; (skip + data.len()).next_multiple_of(PAGE)];
            self.read((first * PAGE) as u64, &mut pages)?;
            pages[skip..skip + data.len()].copy_from_slice(data);
            return self.write((first * PAGE) as u64, &pages);
        }
        self.0.file.write_at(&mut [IoSlice::new(data)], offset)?;
        let mut checks = self.0.checks.lock();
        for (page, bytes) in (first..).zip(data.chunks(PAGE)) {
            *checks.get_mut(page).ok_or_else(|| invalid("a write is past the end"))? =
                check(self.0.seed, page as u64, bytes);
        }
        Ok(())
    }
}

impl fmt::Debug for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Checked")
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Draft")
    }
}
