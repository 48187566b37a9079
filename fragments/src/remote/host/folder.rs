//! A folder as a remote.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Host, Listed};
use crate::error::{Error, Result};

/// A folder on this machine. It is made by the first write.
pub struct Folder(PathBuf);

fn failure(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Remote(format!("cannot {action} {}: {cause}", path.display()))
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn read(path: &Path, range: Range<u64>) -> io::Result<Bytes> {
    // Opening a pipe would never return.
    let found = fs::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let length = range.end.min(found.len()).saturating_sub(range.start);
    let (mut file, mut bytes) = (File::open(path)?, Vec::with_capacity(length as usize));
    file.seek(SeekFrom::Start(range.start.min(found.len())))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

fn made_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map(|()| folder)
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Named after its file, so that a later push clears what a killed one left.
    let mut file = tempfile::Builder::new()
        .prefix(path.file_name().unwrap_or_default())
        .suffix(".part")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(made_folder_of(path)?)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

impl Folder {
    /// The folder `path`.
    pub fn new(path: &Path) -> Folder {
        Folder(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    fn swap_file(&self, path: &Path, expected: Option<&[u8]>, bytes: &[u8]) -> io::Result<bool> {
        let folder = made_folder_of(path)?;
        let lock = File::open(folder)?;
        lock.lock()?;
        let enough = expected.map_or(0, <[u8]>::len) as u64 + 1;
        if if_found(read(path, 0..enough))?.as_deref() != expected {
            return Ok(false);
        }
        lock.sync_all()?;
        if expected.is_none() {
            // Any of these folders may be new. One that cannot be opened is not.
            let above = folder.ancestors().skip(1).filter_map(|it| File::open(it).ok());
            above.take(4).try_for_each(|it| it.sync_all())?;
        }
        write(path, bytes)?;
        lock.sync_all().map(|()| true)
    }
}

impl Host for Folder {
    fn location(&self) -> String {
        self.0.display().to_string()
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let path = self.0.join(path);
        if_found(read(&path, range)).map_err(failure("read", &path))
    }

    fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        let path = self.0.join(path);
        write(&path, &bytes).map_err(failure("write", &path))
    }

    fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: Bytes) -> Result<bool> {
        let path = self.0.join(path);
        self.swap_file(&path, expected, &bytes).map_err(failure("write", &path))
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let folder = self.0.join(folder);
        let list = || {
            let mut files = Vec::new();
            for entry in if_found(fs::read_dir(&folder))?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let found = if_found(fs::metadata(entry.path()))?;
                files.extend(found.map(|found| Listed { name, size: found.len() }));
            }
            Ok(files)
        };
        list().map_err(failure("list", &folder))
    }

    fn remove(&self, paths: &[String]) -> Result<bool> {
        paths.iter().map(|path| self.0.join(path)).try_for_each(|path| {
            if_found(fs::remove_file(&path)).map(drop).map_err(failure("remove", &path))
        })?;
        Ok(true)
    }
}
