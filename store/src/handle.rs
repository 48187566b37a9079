//! Open files.

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use crate::directory::random;
use crate::disk::{Disk, File, LocalDisk, Mode};
use crate::error::Context;
use crate::{Error, Result};

/// An open file whose errors name it.
pub(crate) struct Handle {
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

impl Handle {
    pub fn open(disk: &dyn Disk, path: PathBuf, mode: Mode) -> Result<Handle> {
        Ok(Handle { file: disk.open(&path, mode).context("open", &path)?, path })
    }

    /// A new local file that has no name, and so ends with its handle.
    pub fn nameless(folder: &Path) -> Result<Handle> {
        let path = folder.join(format!(".{:016x}", random()?));
        let handle = Handle::open(&LocalDisk, path, Mode::CreatePrivate)?;
        LocalDisk.remove(&handle.path).context("remove", &handle.path)?;
        Ok(handle)
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().context("read", &self.path)
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.file.read_at(buffer, offset).context("read", &self.path)
    }

    /// Everything from `offset` on, but at most `limit` bytes.
    pub fn read_from(&self, offset: u64, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size()?.saturating_sub(offset).min(limit) as usize];
        let read = self.read(&mut bytes, offset)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.write_parts(&mut [IoSlice::new(bytes)], offset)
    }

    pub fn write_parts(&self, parts: &mut [IoSlice<'_>], offset: u64) -> Result<()> {
        self.file.write_at(parts, offset).context("write", &self.path)
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        self.file.resize(size).context("resize", &self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().context("sync", &self.path)
    }

    pub fn lock(&self) -> Result<()> {
        self.file.lock().context("lock", &self.path)
    }

    pub fn try_lock(&self) -> Result<bool> {
        self.file.try_lock().context("lock", &self.path)
    }

    pub fn unlock(&self) -> Result<()> {
        self.file.unlock().context("unlock", &self.path)
    }

    pub fn damaged(&self, offset: u64, reason: &'static str) -> Error {
        Error::DamagedFile { path: self.path.clone(), offset, reason }
    }
}
