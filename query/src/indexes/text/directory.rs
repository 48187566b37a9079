//! A part's files as the read-only directory of one tantivy segment.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use cullet_fragments::Error;
use cullet_fragments::index::{Part, PartFile};
use parking_lot::Mutex;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{FileHandle, OwnedBytes, WatchCallback, WatchHandle, WritePtr};
use tantivy::{Directory, HasLen, IndexMeta};

/// Why the store could not give a file's bytes. tantivy would turn it into text.
pub(super) type StoreFailure = Arc<Mutex<Option<Error>>>;

#[derive(Clone)]
pub(super) struct PartDirectory {
    pub part: Part,
    pub failure: StoreFailure,
}

struct Handle {
    file: PartFile,
    failure: StoreFailure,
}

fn read_only() -> io::Error {
    io::ErrorKind::ReadOnlyFilesystem.into()
}

impl Directory for PartDirectory {
    /// A part names its files by their extensions, so the segment's random name is not stored.
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        let file = path.extension().and_then(|name| self.part.files.get(name.to_str()?));
        let file = file.ok_or_else(|| OpenReadError::FileDoesNotExist(path.to_owned()))?;
        Ok(Arc::new(Handle { file: file.clone(), failure: self.failure.clone() }))
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.get_file_handle(path).is_ok())
    }

    /// The schema is ours, and never the part's to say.
    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        let meta = (path == Path::new("meta.json"))
            .then(|| serde_json::to_vec(&IndexMeta::with_schema(super::part::schema())).ok());
        meta.flatten().ok_or_else(|| OpenReadError::FileDoesNotExist(path.to_owned()))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError { io_error: read_only().into(), filepath: path.to_owned() })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(read_only(), path.to_owned()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(read_only())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

impl HasLen for Handle {
    fn len(&self) -> usize {
        self.file.len() as usize
    }
}

impl FileHandle for Handle {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        match self.file.read(range.start as u64..range.end as u64) {
            Ok(bytes) => Ok(OwnedBytes::new(Vec::from(bytes))),
            Err(error) => {
                *self.failure.lock() = Some(error);
                Err(io::ErrorKind::InvalidData.into())
            }
        }
    }
}

impl fmt::Debug for PartDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.part.files.keys()).finish()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
