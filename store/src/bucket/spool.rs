//! A node's disposable copies of chunks, a file each, which its processes share. A copy that cannot
//! be written or fails its check only costs a request.

use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cache::Chunk;
use crate::directory::random;
use crate::disk::{Disk, LocalDisk};

/// Bounds the number of files too.
const LEAST_WEIGHT: u64 = 64 << 10;
/// The folder is trimmed about this often while it is filled once.
const TRIMS: u64 = 32;

pub(super) struct Spool {
    folder: PathBuf,
    limit: u64,
}

fn file_name(object: &str, number: u64) -> String {
    format!("{}.{number}", object.replace('/', "-"))
}

fn check(file_name: &str, bytes: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(bytes, xxh3_64(file_name.as_bytes())).to_le_bytes()
}

impl Spool {
    pub fn new(folder: PathBuf, limit: u64) -> Spool {
        let is_usable = limit > 0 && LocalDisk.create_private_folder(&folder).is_ok();
        Spool { folder, limit: if is_usable { limit } else { 0 } }
    }

    pub fn read(&self, object: &str, number: u64) -> Option<Chunk> {
        let name = (self.limit > 0).then(|| file_name(object, number))?;
        let file = Bytes::from(fs::read(self.folder.join(&name)).ok()?);
        let (covered, _) =
            file.split_last_chunk().filter(|(it, last)| check(&name, it) == **last)?;
        let (bytes, size) = covered.split_last_chunk()?;
        Some(Chunk { bytes: file.slice_ref(bytes), object_size: u64::from_le_bytes(*size) })
    }

    pub fn write(&self, object: &str, number: u64, chunk: &Chunk) {
        if self.limit == 0 {
            return;
        }
        let name = file_name(object, number);
        let mut file = Vec::with_capacity(chunk.bytes.len() + 16);
        file.extend_from_slice(&chunk.bytes);
        file.extend(chunk.object_size.to_le_bytes());
        file.extend(check(&name, &file));
        let written = fs::write(self.folder.join(name), &file);
        // By chance rather than by count, so that short-lived processes do their share.
        let weight = LEAST_WEIGHT.max(file.len() as u64);
        if written.is_err() || random().is_ok_and(|it| it % (self.limit / TRIMS + 1) < weight) {
            // A full disk gets back what this cache took.
            self.trim(if written.is_ok() { self.limit - self.limit / 8 } else { 0 });
        }
    }

    /// Removes the oldest copies until the rest fit in `room`.
    pub fn trim(&self, mut room: u64) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| {
                let about = entry.metadata().ok()?;
                Some((about.modified().ok()?, about.len().max(LEAST_WEIGHT), entry.path()))
            })
            .collect();
        files.sort_unstable();
        for (_, weight, path) in files.into_iter().rev() {
            if weight > room {
                let _ = fs::remove_file(path);
            }
            room = room.saturating_sub(weight);
        }
    }
}
