//! The narrow door to the file system, so that tests can put a failing disk behind it.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// An existing file, for reading.
    Read,
    /// An existing file, for reading and writing.
    Write,
    /// Like `Write`, but an absent file is created.
    Create,
    /// Like `Create`, but only its owner may read a new file.
    CreatePrivate,
}

/// A file system. A change to a folder is durable only after [`Disk::sync_folder`].
pub trait Disk: Send + Sync {
    /// Opens a file. The handle keeps working after the file is removed.
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>>;
    /// Makes a folder, and those above it, unless they exist.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Like [`Disk::create_folder`], but only its owner may enter a new or empty folder.
    fn create_private_folder(&self, path: &Path) -> io::Result<()> {
        self.create_folder(path)
    }
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Renames a file within its folder, replacing any other in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder's list of names durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// The sizes that suit this disk.
    fn sizes(&self) -> Sizes {
        Sizes::default()
    }
}

/// An open file. A change to its bytes or length is durable only after [`File::sync`].
pub trait File: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` as far as the file goes, and returns how far that is.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all the parts, one after another.
    fn write_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()>;
    /// Cuts the file or extends it with zeros.
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Makes the bytes and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// Hints that a range will soon be synced.
    fn start_writeback(&self, _offset: u64, _length: u64) {}
    /// Waits for the file's lock, which excludes all other handles and ends with this one.
    fn lock(&self) -> io::Result<()>;
    /// Takes the file's lock if it is free.
    fn try_lock(&self) -> io::Result<bool>;
    /// Gives the lock back.
    fn unlock(&self) -> io::Result<()>;
}

/// When the store starts a new file or tidies old ones. None of these changes the format.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// A log segment ends once it has this many bytes.
    pub segment: u32,
    /// The log is extended by this many zeros at a time, since overwriting syncs faster.
    pub prewritten: u32,
    /// A checkpoint is due after this many blocks and roots, or 2 KiB of log for each.
    pub tail: usize,
    /// Finished segments are folded into a pack once there are this many.
    pub fold_segments: u32,
    /// A stage keeps this many bytes in memory before it starts a pack, and its transaction as many again.
    pub stage_memory: usize,
    /// A pack ends once it has this many bytes.
    pub pack: u32,
    /// Packs under a sixteenth of the full size are merged once there are this many.
    pub small_packs: usize,
}

impl Default for Sizes {
    fn default() -> Sizes {
        Sizes {
            segment: 8 << 20,
            prewritten: 64 << 10,
            tail: 768,
            fold_segments: 4,
            stage_memory: 256 << 10,
            pack: 256 << 20,
            small_packs: 32,
        }
    }
}

/// The operating system's file system.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LocalDisk;

impl Disk for LocalDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let file = OpenOptions::new()
            .read(true)
            .write(mode != Mode::Read)
            .create(matches!(mode, Mode::Create | Mode::CreatePrivate))
            .truncate(false)
            .mode(if mode == Mode::CreatePrivate { 0o600 } else { 0o666 })
            .open(path)?;
        Ok(Box::new(LocalFile(file)))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn create_private_folder(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        // A folder that already holds files has other uses, which its mode may serve.
        if fs::read_dir(path)?.next().is_none() {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        fs::File::open(folder)?.sync_all()
    }
}

struct LocalFile(fs::File);

fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

impl LocalFile {
    #[cfg(target_os = "linux")]
    fn write_some(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pwritev(&self.0, parts, offset)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn write_some(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        self.0.write_at(&parts[0], offset)
    }
}

impl File for LocalFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match uninterrupted(|| self.0.read_at(&mut buffer[filled..], offset + filled as u64))? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }

    fn write_at(&self, mut parts: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let written = uninterrupted(|| self.write_some(parts, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut parts, written);
        }
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, offset: u64, length: u64) {
        use std::os::fd::AsRawFd;
        let (fd, flags) = (self.0.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
        // SAFETY: the call takes no pointer, and `self` keeps the descriptor open. Without a WAIT
        // flag it consumes no write error, so the sync that follows still reports one.
        unsafe { libc::sync_file_range(fd, offset as _, length as _, flags) };
    }

    fn lock(&self) -> io::Result<()> {
        uninterrupted(|| self.0.lock())
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }
}
