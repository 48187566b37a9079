//! The vault's folder: the names in it, its lock, and how files come and go.

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cullet_store::Disk;
use cullet_store::disk::{File, Mode};

use crate::error::{Error, Result};
use crate::repository::random;

/// The endings of a whole file's name, and of one that an `add` is writing or has abandoned.
pub(super) const WHOLE: &str = ".private";
const DRAFT: &str = ".draft";
const LOCK: &str = "vault.lock";
const ZEROS_AT_ONCE: u64 = 1 << 20;

fn attempt<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|cause| cullet_store::Error::Io { action, path: path.to_owned(), cause }.into())
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// An open file of the vault, whose errors name it.
pub(super) struct Handle {
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

impl Handle {
    pub fn size(&self) -> Result<u64> {
        attempt("read", &self.path, self.file.size())
    }

    /// Fills all of `buffer`.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let read = attempt("read", &self.path, self.file.read_at(buffer, offset))?;
        if read == buffer.len() { Ok(()) } else { Err(self.damaged("it is cut short")) }
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        attempt("write", &self.path, self.file.write_at(&mut [IoSlice::new(bytes)], offset))
    }

    pub fn sync(&self) -> Result<()> {
        attempt("sync", &self.path, self.file.sync())
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        Error::DamagedVault { path: self.path.clone(), reason: reason.into() }
    }

    /// Removing a file alone would leave its bytes in the disk's free space.
    fn overwrite(&self) -> Result<()> {
        let size = self.size()?;
        let zeros = vec![0; size.min(ZEROS_AT_ONCE) as usize];
        for offset in (0..size).step_by(ZEROS_AT_ONCE as usize) {
            self.write(&zeros[..(size - offset).min(ZEROS_AT_ONCE) as usize], offset)?;
        }
        self.sync()
    }
}

pub(super) struct Folder {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

impl Folder {
    fn open(&self, name: &str, mode: Mode) -> Result<Handle> {
        let path = self.path.join(name);
        Ok(Handle { file: attempt("open", &path, self.disk.open(&path, mode))?, path })
    }

    fn open_if_there(&self, name: &str, mode: Mode) -> Result<Option<Handle>> {
        let path = self.path.join(name);
        let file = attempt("open", &path, if_found(self.disk.open(&path, mode)))?;
        Ok(file.map(|file| Handle { file, path }))
    }

    pub fn find(&self, name: &str) -> Result<Option<Handle>> {
        self.open_if_there(name, Mode::Read)
    }

    pub fn open_to_write(&self, name: &str) -> Result<Handle> {
        self.open(name, Mode::Write)
    }

    fn sync(&self, folder: &Path) -> Result<()> {
        attempt("sync", folder, self.disk.sync_folder(folder))
    }

    /// Keeps others from destroying, naming or changing a whole file, until it is dropped.
    pub fn lock(&self) -> Result<Handle> {
        let lock = self.open(LOCK, Mode::CreatePrivate)?;
        attempt("lock", &lock.path, lock.file.lock())?;
        Ok(lock)
    }

    /// Our files whose names end so, in order. Anything else in the folder is left alone.
    pub fn names(&self, ending: &str) -> Result<Vec<String>> {
        let names = attempt("list", &self.path, if_found(self.disk.list(&self.path)))?;
        let is_id = |id: &str| hex::decode_to_slice(id, &mut [0; 16]).is_ok();
        let mut names = names.unwrap_or_default();
        names.retain(|name| name.strip_suffix(ending).is_some_and(is_id));
        names.sort();
        Ok(names)
    }

    /// Its lock file is the last thing that [`Folder::create`] makes.
    pub fn is_made(&self) -> Result<bool> {
        Ok(self.find(LOCK)?.is_some())
    }

    /// Makes the folder durable, unless that was done.
    pub fn create(&self) -> Result<()> {
        if self.is_made()? {
            return Ok(());
        }
        attempt("create", &self.path, self.disk.create_private_folder(&self.path))?;
        // An interrupted attempt may have made any of the folders above. One that we may not read
        // is not among them.
        let absolute = attempt("create", &self.path, std::path::absolute(&self.path))?;
        for parent in absolute.ancestors().skip(1) {
            match self.disk.sync_folder(parent) {
                Err(error) if is_out_of_reach(&error) => break,
                synced => attempt("sync", parent, synced)?,
            }
        }
        self.lock().map(drop)
    }

    /// Starts a file. Its own lock tells others that it is not abandoned.
    pub fn start_draft(&self) -> Result<Handle> {
        let _lock = self.lock()?;
        let name = format!("{}{DRAFT}", hex::encode(random::<16>()?));
        let draft = self.open(&name, Mode::CreatePrivate)?;
        attempt("lock", &draft.path, draft.file.lock())?;
        Ok(draft)
    }

    /// Gives a synced draft its lasting name. The caller holds the lock.
    pub fn publish(&self, draft: &mut Handle, name: &str) -> Result<()> {
        let path = self.path.join(name);
        attempt("create", &path, self.disk.rename(&draft.path, &path))?;
        draft.path = path;
        self.sync(&self.path)
    }

    fn remove(&self, handle: &Handle) -> Result<()> {
        attempt("remove", &handle.path, if_found(self.disk.remove(&handle.path)))?;
        self.sync(&self.path)
    }

    /// Removes a file that nothing commits to, even where a full disk refuses to overwrite it.
    pub fn discard(&self, handle: &Handle) -> Result<()> {
        let _ = handle.overwrite();
        self.remove(handle)
    }

    /// Overwrites and removes a whole file, if it is there. The caller holds the lock.
    pub fn destroy(&self, name: &str) -> Result<()> {
        let Some(handle) = self.open_if_there(name, Mode::Write)? else { return Ok(()) };
        handle.overwrite()?;
        self.remove(&handle)
    }

    /// Discards the drafts of adds that were killed.
    pub fn discard_abandoned(&self) -> Result<()> {
        for name in self.names(DRAFT)? {
            let _lock = self.lock()?;
            if let Some(draft) = self.open_if_there(&name, Mode::Write)?
                && attempt("lock", &draft.path, draft.file.try_lock())?
            {
                self.discard(&draft)?;
            }
        }
        Ok(())
    }
}

fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput)
}
