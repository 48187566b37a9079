//! The store's folder: its `format` file, the names of its other files, and careful ways to make them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::bucket::Remote;
use crate::disk::{Disk, Mode, Sizes};
use crate::error::{Context, if_found};
use crate::format::Format;
use crate::handle::Handle;
use crate::log::Position;
use crate::place::FileId;
use crate::{Error, Options, Result};

pub(crate) const FORMAT: &str = "format";
pub(crate) const LOG: &str = "log";
pub(crate) const PACKS: &str = "packs";
pub(crate) const INDEX: &str = "index";
pub(crate) const TORN: &str = "torn";
pub(crate) const LOCKS: &str = "locks";
/// Any other name at the top of the folder belongs to the store's user.
pub(crate) const OWN_NAMES: [&str; 6] = [FORMAT, LOG, PACKS, INDEX, TORN, LOCKS];
const OPEN_FILES: usize = 128;

pub(crate) struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub options: Options,
    /// Seeds the checksums of the log and the index, so that no block can pass for a frame.
    pub salt: u64,
    pub sizes: Sizes,
    /// Set if the files are objects on a bucket.
    pub remote: Option<Box<Remote>>,
    open_files: quick_cache::sync::Cache<FileId, Arc<Handle>>,
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, path: &Path, Format { options, salt }: Format) -> Directory {
        let open_files =
            crate::cache::bounded(OPEN_FILES, OPEN_FILES as u64, quick_cache::UnitWeighter);
        let (sizes, path) = (disk.sizes(), path.to_owned());
        Directory { disk, path, options, salt, sizes, remote: None, open_files }
    }

    /// Lays out a new store. `format` comes last, so a folder without it holds no commit.
    pub fn create(disk: Arc<dyn Disk>, path: &Path, options: Options) -> Result<Directory> {
        let format = Format { options, salt: random()? };
        let this = Directory::new(disk, path, format);
        let refuse_existing = || {
            if this.format_file()?.is_some() {
                return Err(Error::AlreadyExists { path: path.to_owned() });
            }
            Ok(())
        };
        refuse_existing()?;
        let absolute = std::path::absolute(path).context("create", path)?;
        let is_new = |folder: &&Path| {
            this.disk.list(folder).is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
        };
        let new_folders = absolute.ancestors().skip(1).take_while(is_new).count();
        for folder in [LOG, PACKS, INDEX] {
            this.create_folder(folder)?;
        }
        let _lock = this.lock("open")?;
        refuse_existing()?;
        this.open_file(this.segment_path(Position::FIRST.segment), Mode::Create)?.sync()?;
        this.sync_folder(LOG)?;
        this.sync_folder("")?;
        for parent in absolute.ancestors().skip(1).take(new_folders + 1) {
            this.disk.sync_folder(parent).context("sync", parent)?;
        }
        this.publish("", FORMAT, Mode::Create, |file| file.write(format.text().as_bytes(), 0))?;
        Ok(this)
    }

    /// The `format` file, or `None` if the folder holds no store. A log without one is damage.
    fn format_file(&self) -> Result<Option<Handle>> {
        let open = |path| if_found(self.open_file(path, Mode::Read));
        if let Some(file) = open(self.path.join(FORMAT))? {
            return Ok(Some(file));
        }
        for id in self.files_in(LOG)? {
            if open(self.path_of(id))?.map_or(Ok(0), |log| log.size())? > 0 {
                // Another process may have made the store, and committed, since the first look.
                let path = self.path.join(FORMAT);
                return open(path.clone())?.map(Some).ok_or(Error::MissingFile { path });
            }
        }
        Ok(None)
    }

    pub fn open(disk: Arc<dyn Disk>, path: &Path) -> Result<Directory> {
        let mut this = Directory::new(disk, path, Format::default());
        let file = this.format_file()?.ok_or_else(|| Error::NoStore { path: path.to_owned() })?;
        let text = String::from_utf8_lossy(&file.read_from(0, 4096)?).into_owned();
        let format = Format::parse(&text, path)?.filter(|format| format.text() == text);
        let Format { options, salt } =
            format.ok_or_else(|| file.damaged(0, "it fails its checksum"))?;
        (this.options, this.salt) = (options, salt);
        Ok(this)
    }

    /// The local folder that goes with the store.
    pub fn home(&self) -> &Directory {
        self.remote.as_ref().map_or(self, |remote| &remote.home)
    }

    pub fn secret(&self, name: &str, make: impl FnOnce() -> Vec<u8>) -> Result<Vec<u8>> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let taken = name.is_empty() || OWN_NAMES.contains(&name);
        if taken || name.starts_with('.') || !name.chars().all(plain) {
            return Err(Error::InvalidName { given: name.into(), expected: "a name for a secret" });
        }
        let read = || {
            let file = if_found(self.open_file(self.path.join(name), Mode::Read))?;
            file.map(|file| file.read_from(0, 1 << 20)).transpose()
        };
        if let Some(secret) = read()? {
            return Ok(secret);
        }
        let _lock = self.lock("open")?;
        if let Some(secret) = read()? {
            return Ok(secret);
        }
        let secret = make();
        self.publish("", name, Mode::CreatePrivate, |file| file.write(&secret, 0))?;
        Ok(secret)
    }

    /// Makes a file appear whole and durable, or not at all. The caller holds a lock that keeps
    /// others from publishing in the same folder.
    pub fn publish(
        &self,
        folder: &str,
        name: &str,
        mode: Mode,
        fill: impl FnOnce(&Handle) -> Result<()>,
    ) -> Result<()> {
        self.replace(folder, name, mode, |file| fill(file).and_then(|()| file.sync()))?;
        self.sync_folder(folder)
    }

    /// Like [`Directory::publish`], but syncs nothing.
    pub fn replace(
        &self,
        folder: &str,
        name: &str,
        mode: Mode,
        fill: impl FnOnce(&Handle) -> Result<()>,
    ) -> Result<()> {
        let folder = self.path.join(folder);
        let (draft, path) = (folder.join(".draft"), folder.join(name));
        self.remove(&draft)?;
        let result = fill(&self.open_file(draft.clone(), mode)?)
            .and_then(|()| self.disk.rename(&draft, &path).context("create", &path));
        if result.is_err() {
            let _ = self.remove(&draft);
        }
        result
    }

    pub fn open_file(&self, path: PathBuf, mode: Mode) -> Result<Handle> {
        Handle::open(&*self.disk, path, mode)
    }

    pub fn create_folder(&self, folder: &str) -> Result<()> {
        let path = self.path.join(folder);
        self.disk.create_folder(&path).context("create", &path)
    }

    /// Makes a folder again if it is gone: tools that copy a store often leave out empty ones.
    pub fn create_in(&self, folder: &str, path: PathBuf) -> Result<Handle> {
        if let Some(file) = if_found(self.open_file(path.clone(), Mode::Create))? {
            return Ok(file);
        }
        self.create_folder(folder)?;
        if folder != LOCKS {
            self.sync_folder("")?;
        }
        self.open_file(path, Mode::Create)
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.path.join(folder);
        Ok(if_found(self.disk.list(&path).context("list", &path))?.unwrap_or_default())
    }

    pub fn sync_folder(&self, folder: &str) -> Result<()> {
        let path = self.path.join(folder);
        self.disk.sync_folder(&path).context("sync", &path)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        if_found(self.disk.remove(path).context("remove", path)).map(drop)
    }

    pub fn lock_file(&self, name: &str) -> Result<Handle> {
        self.create_in(LOCKS, self.path.join(LOCKS).join(name))
    }

    /// Waits for a lock, which lasts as long as the handle.
    pub fn lock(&self, name: &str) -> Result<Handle> {
        let file = self.lock_file(name)?;
        file.lock()?;
        Ok(file)
    }

    /// Like [`Directory::lock`], but makes no file. If there is none, nobody holds the lock.
    pub fn lock_if_there(&self, name: &str) -> Result<Option<Handle>> {
        let file = if_found(self.open_file(self.path.join(LOCKS).join(name), Mode::Read))?;
        file.map(|file| file.lock().map(|()| file)).transpose()
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<Handle>> {
        let file = self.lock_file(name)?;
        Ok(file.try_lock()?.then_some(file))
    }

    pub fn segment_path(&self, segment: u32) -> PathBuf {
        self.path_of(FileId::segment(segment))
    }

    pub fn damaged_log(&self, at: Position, reason: &'static str) -> Error {
        Error::DamagedFile { path: self.segment_path(at.segment), offset: at.offset.into(), reason }
    }

    pub fn path_of(&self, id: FileId) -> PathBuf {
        self.path.join(if id.as_segment().is_some() { LOG } else { PACKS }).join(id.name())
    }

    /// The segments or the packs that are on disk, in order.
    pub fn files_in(&self, folder: &str) -> Result<Vec<FileId>> {
        let mut ids: Vec<_> = self.list(folder)?.iter().filter_map(|n| FileId::parse(n)).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// A segment or pack for reading, from a bounded set of open files.
    pub fn reader(&self, id: FileId) -> Result<Arc<Handle>> {
        self.open_files
            .get_or_insert_with(&id, || self.open_file(self.path_of(id), Mode::Read).map(Arc::new))
    }

    /// Closes files, since the space of a removed file is not free while it is open.
    pub fn close_unless(&self, keep: impl Fn(FileId) -> bool) {
        self.open_files.retain(|id, _| keep(*id));
    }
}

pub(crate) fn random() -> Result<u64> {
    getrandom::u64()
        .map_err(|cause| io::Error::other(cause.to_string()))
        .context("read", Path::new("the system's random numbers"))
}
