//! Objects as the files of a store. A new file is a nameless local one until it is synced, or
//! renamed from a name that starts with a dot; then it is uploaded, and never changes again.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use super::cache::{CHUNK, Cache};
use super::file_name;
use crate::Error;
use crate::directory::LOCKS;
use crate::disk::{Disk, File, LocalDisk, Mode, Sizes};
use crate::handle::Handle;

/// A smaller upload goes into the cache as well, since it is likely to be read soon.
const KEPT_BELOW: u64 = 4 << 20;

/// The caller names the object and the action again.
fn plain(error: Error) -> io::Error {
    match error {
        Error::Io { cause, .. } | Error::Input(cause) => cause,
        other => io::Error::other(other),
    }
}

type Drafts = Mutex<HashMap<Arc<str>, Object>>;

pub(super) struct BucketDisk {
    cache: Arc<Cache>,
    home: PathBuf,
    sizes: Sizes,
    drafts: Arc<Drafts>,
}

enum Contents {
    Draft(Box<dyn File>),
    Uploaded { size: u64 },
}

#[derive(Clone)]
struct Object {
    name: Arc<str>,
    contents: Arc<RwLock<Contents>>,
    cache: Arc<Cache>,
    drafts: Weak<Drafts>,
}

impl BucketDisk {
    pub fn new(cache: Arc<Cache>, home: PathBuf, sizes: Sizes) -> BucketDisk {
        BucketDisk { cache, home, sizes, drafts: Arc::default() }
    }

    fn name(&self, path: &Path) -> io::Result<Arc<str>> {
        let name = path.strip_prefix(self.cache.bucket.url()).ok().and_then(Path::to_str);
        Ok(name.ok_or(ErrorKind::InvalidInput)?.into())
    }
}

impl Disk for BucketDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let name = self.name(path)?;
        // Locks only keep the processes of one node from doing the same work.
        if name.starts_with(LOCKS) {
            return LocalDisk.open(&self.home.join(&*name), mode);
        }
        if let Some(draft) = self.drafts.lock().get(&name) {
            return Ok(Box::new(draft.clone()));
        }
        let contents = match mode {
            Mode::Read => {
                let first = self.cache.chunk(&name, 0).map_err(plain)?;
                Contents::Uploaded { size: first.ok_or(ErrorKind::NotFound)?.object_size }
            }
            Mode::Create => Contents::Draft(Handle::nameless(&self.home).map_err(plain)?.file),
            Mode::Write | Mode::CreatePrivate => return Err(ErrorKind::Unsupported.into()),
        };
        let (cache, drafts) = (self.cache.clone(), Arc::downgrade(&self.drafts));
        let object = Object { name, contents: Arc::new(RwLock::new(contents)), cache, drafts };
        if mode == Mode::Create {
            self.drafts.lock().insert(object.name.clone(), object.clone());
        }
        Ok(Box::new(object))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        match &*self.name(path)? {
            LOCKS => LocalDisk.create_folder(&self.home.join(LOCKS)),
            _ => Ok(()),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let entries = self.cache.bucket.list(&self.name(folder)?, "").map_err(plain)?;
        Ok(entries.iter().map(|entry| file_name(entry).to_owned()).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let draft = self.drafts.lock().remove(&self.name(from)?).ok_or(ErrorKind::Unsupported)?;
        Object { name: self.name(to)?, ..draft }.sync()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let name = self.name(path)?;
        if self.drafts.lock().remove(&name).is_some() || is_hidden(&name) {
            return Ok(());
        }
        self.cache.bucket.delete(&[name.to_string()]).map_err(plain)
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }
}

fn is_hidden(name: &str) -> bool {
    name.contains("/.")
}

struct FromStart<'a>(&'a dyn File, u64);

impl io::Read for FromStart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|read| self.1 += *read as u64)
    }
}

impl Object {
    fn change(&self, change: impl FnOnce(&dyn File) -> io::Result<()>) -> io::Result<()> {
        match &*self.contents.read() {
            Contents::Draft(file) => change(&**file),
            Contents::Uploaded { .. } => Err(ErrorKind::Unsupported.into()),
        }
    }

    fn upload(&self, file: &dyn File) -> io::Result<u64> {
        let (size, bucket) = (file.size()?, &self.cache.bucket);
        if size >= KEPT_BELOW {
            return bucket.put_from(&self.name, &mut FromStart(file, 0)).map_err(plain);
        }
        let mut bytes = vec![0; size as usize];
        io::Read::read_exact(&mut FromStart(file, 0), &mut bytes)?;
        let bytes = Bytes::from(bytes);
        bucket.put(&self.name, bytes.clone()).map_err(plain)?;
        self.cache.keep(&self.name, &bytes);
        Ok(size)
    }
}

impl File for Object {
    fn size(&self) -> io::Result<u64> {
        match &*self.contents.read() {
            Contents::Draft(file) => file.size(),
            Contents::Uploaded { size } => Ok(*size),
        }
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let size = match &*self.contents.read() {
            Contents::Draft(file) => return file.read_at(buffer, offset),
            Contents::Uploaded { size } => *size,
        };
        let length = size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut filled = 0;
        while filled < length {
            let at = offset + filled as u64;
            let chunk = self.cache.chunk(&self.name, at / CHUNK).map_err(plain)?;
            let chunk = chunk.ok_or(ErrorKind::NotFound)?;
            let mut rest = chunk.bytes.get((at % CHUNK) as usize..).unwrap_or_default();
            match io::Read::read(&mut rest, &mut buffer[filled..length])? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
        self.change(|file| file.write_at(parts, offset))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.change(|file| file.resize(size))
    }

    fn sync(&self) -> io::Result<()> {
        let size = match &*self.contents.read() {
            Contents::Draft(file) if !is_hidden(&self.name) => self.upload(&**file)?,
            _ => return Ok(()),
        };
        *self.contents.write() = Contents::Uploaded { size };
        self.drafts.upgrade().map(|drafts| drafts.lock().remove(&self.name));
        Ok(())
    }

    // No lock reaches other nodes. Collection is kept from a writer's packs by the log instead.
    fn lock(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(false)
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}
