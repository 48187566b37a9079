//! Reads and copies the files of a damaged store as far as the disk allows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{BATCH_BYTES, LostBytes, SalvageReport};
use crate::Result;
use crate::directory::{Directory, FORMAT, LOG};
use crate::disk::{Disk, Mode};
use crate::error::Context;
use crate::log::rescue;
use crate::place::FileId;

const SECTOR: usize = 4096;

/// Opens a store's folder even if `format` is lost, in which case the options are the defaults.
pub(super) fn open_damaged(
    disk: Arc<dyn Disk>,
    path: &Path,
    report: &mut SalvageReport,
) -> Result<Directory> {
    let damage = match Directory::open(disk.clone(), path) {
        Err(error) if error.is_damage() => error,
        opened => return opened,
    };
    let mut directory = Directory::new(disk, path, Default::default());
    for id in directory.files_in(LOG)? {
        let bytes = read_all(&directory, id)?;
        if let Some(salt) = id.as_segment().and_then(|number| rescue::salt(number, &bytes)) {
            directory.salt = salt;
            let reason = "the new store has the default hash and compression instead";
            report.lost.push(LostBytes {
                path: path.join(FORMAT),
                offset: 0,
                length: None,
                reason,
            });
            return Ok(directory);
        }
    }
    Err(damage)
}

/// The bytes of a file, with zeros for the sectors that the disk cannot read.
pub(super) fn read_all(directory: &Directory, id: FileId) -> Result<Vec<u8>> {
    let file = directory.reader(id)?;
    let mut bytes = vec![0; file.size()?.min(u32::MAX.into()) as usize];
    if file.read(&mut bytes, 0).is_err() {
        for (number, sector) in bytes.chunks_mut(SECTOR).enumerate() {
            if file.read(sector, (number * SECTOR) as u64).is_err() {
                sector.fill(0);
            }
        }
    }
    Ok(bytes)
}

/// `path` with its links followed as far as it exists.
pub(super) fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).context("open", path)?;
    let real = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()))
}

/// Copies a file or a folder so that only its owner can read the copy. The caller syncs its name.
pub(super) fn copy_privately(old: &Directory, from: &Path, to: &Path) -> Result<()> {
    // What its owner keeps elsewhere, perhaps on an encrypted disk, stays there.
    if let Ok(target) = from.read_link() {
        let target = real_path(&from.with_file_name("").join(target))?;
        return std::os::unix::fs::symlink(target, to).context("create", to);
    }
    if let Ok(names) = old.disk.list(from) {
        old.disk.create_private_folder(to).context("create", to)?;
        for name in names {
            copy_privately(old, &from.join(&name), &to.join(&name))?;
        }
        return old.disk.sync_folder(to).context("sync", to);
    }
    let source = old.open_file(from.into(), Mode::Read)?;
    let copy = old.open_file(to.into(), Mode::CreatePrivate)?;
    for offset in (0..source.size()?).step_by(BATCH_BYTES) {
        copy.write(&source.read_from(offset, BATCH_BYTES as u64)?, offset)?;
    }
    copy.sync()
}
