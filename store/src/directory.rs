//! The store's folder: its `format` file, the names of its other files, and careful ways to make them.

use std::fmt;
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{Disk, File, Mode, Sizes};
use crate::error::{Context, if_found};
use crate::log::Position;
use crate::place::FileId;
use crate::{Error, Hash, Result};

const VERSION: u64 = 1;
pub(crate) const FORMAT: &str = "format";
pub(crate) const LOG: &str = "log";
pub(crate) const PACKS: &str = "packs";
pub(crate) const INDEX: &str = "index";
pub(crate) const TORN: &str = "torn";
const LOCKS: &str = "locks";
/// Any other name at the top of the folder belongs to the store's user.
pub(crate) const OWN_NAMES: [&str; 6] = [FORMAT, LOG, PACKS, INDEX, TORN, LOCKS];
const OPEN_FILES: usize = 128;

/// Whether blocks are compressed at rest. CIDs always cover the plain bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// With zstd, where that pays.
    #[default]
    Zstd,
    /// Never.
    None,
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Compression::Zstd => "zstd",
            Compression::None => "none",
        })
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Compression> {
        match name {
            "zstd" => Ok(Compression::Zstd),
            "none" => Ok(Compression::None),
            _ => Err(Error::InvalidName { given: name.into(), expected: "zstd or none" }),
        }
    }
}

/// The choices made when a store is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The hash for new data, unless the caller names another.
    pub hash: Hash,
    /// How blocks are kept on disk.
    pub compression: Compression,
}

/// An open file whose errors name it.
pub(crate) struct Handle {
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

impl Handle {
    pub fn open(disk: &dyn Disk, path: PathBuf, mode: Mode) -> Result<Handle> {
        Ok(Handle { file: disk.open(&path, mode).context("open", &path)?, path })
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

pub(crate) struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub options: Options,
    /// Seeds the checksums of the log and the index, so that no block can pass for a frame.
    pub salt: u64,
    pub sizes: Sizes,
    open_files: quick_cache::sync::Cache<FileId, Arc<Handle>>,
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, path: &Path, options: Options, salt: u64) -> Directory {
        let open_files =
            crate::cache::bounded(OPEN_FILES, OPEN_FILES as u64, quick_cache::UnitWeighter);
        Directory { sizes: disk.sizes(), disk, path: path.to_owned(), options, salt, open_files }
    }

    /// Lays out a new store. `format` comes last, so a folder without it holds no commit.
    pub fn create(disk: Arc<dyn Disk>, path: &Path, options: Options) -> Result<Directory> {
        let this = Directory::new(disk, path, options, random()?);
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
        let text = format_text(options, this.salt);
        this.publish("", FORMAT, Mode::Create, |file| file.write(text.as_bytes(), 0))?;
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
        let mut this = Directory::new(disk, path, Options::default(), 0);
        let file = this.format_file()?.ok_or_else(|| Error::NoStore { path: path.to_owned() })?;
        let text = String::from_utf8_lossy(&file.read_from(0, 4096)?).into_owned();
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        if let Some(Ok(found)) = field("cullet store ").map(str::parse)
            && found > VERSION
        {
            return Err(Error::NewerFormat { path: path.to_owned(), found });
        }
        let parse = || {
            let hash = field("hash ")?.parse().ok()?;
            let options = Options { hash, compression: field("compression ")?.parse().ok()? };
            let salt = u64::from_str_radix(field("salt ")?, 16).ok()?;
            (format_text(options, salt) == text).then_some((options, salt))
        };
        (this.options, this.salt) =
            parse().ok_or_else(|| file.damaged(0, "it fails its checksum"))?;
        Ok(this)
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

pub(crate) fn format_text(Options { hash, compression }: Options, salt: u64) -> String {
    let body = format!(
        "cullet store {VERSION}\nhash {hash}\ncompression {compression}\nsalt {salt:016x}\n"
    );
    format!("{body}check {:016x}\n", xxh3_64(body.as_bytes()))
}

pub(crate) fn random() -> Result<u64> {
    getrandom::u64()
        .map_err(|cause| io::Error::other(cause.to_string()))
        .context("read", Path::new("the system's random numbers"))
}
