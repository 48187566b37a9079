//! What the tests share.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cullet_store::codec::RAW;
use cullet_store::disk::Mode;
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Cid, Disk, Options, Store};

pub use crate::contract::trees::*;

pub fn init(disk: &Arc<SimulatedDisk>) -> Store {
    Store::init_on(disk.clone(), sim::path(), Options::default()).unwrap()
}

pub fn open(disk: &Arc<SimulatedDisk>) -> Store {
    Store::open_on(disk.clone(), sim::path()).unwrap()
}

/// A store on a simulated disk with the sizes of a real one, so nothing is folded or checkpointed early.
pub fn roomy() -> (Arc<SimulatedDisk>, Store) {
    let disk = SimulatedDisk::with_sizes(0, Default::default());
    let store = init(&disk);
    (disk, store)
}

pub fn files(disk: &SimulatedDisk, folder: &str) -> Vec<(PathBuf, Arc<Vec<u8>>)> {
    disk.files(&sim::path().join(folder))
}

pub fn overwrite(disk: &SimulatedDisk, path: &Path, offset: usize, bytes: &[u8]) {
    let file = disk.open(path, Mode::Write).unwrap();
    file.write_at(&mut [IoSlice::new(bytes)], offset as u64).unwrap();
}

pub fn flip(disk: &SimulatedDisk, path: &Path, offset: usize, bit: usize) {
    overwrite(disk, path, offset, &[disk.files(path)[0].1[offset] ^ 1 << (bit % 8)]);
}

/// The file and offset at which the record of a block starts, and its length.
pub fn find_record(disk: &SimulatedDisk, cid: &Cid) -> (PathBuf, usize, usize) {
    let found = [files(disk, "log"), files(disk, "packs")].concat().into_iter().find_map(
        |(path, bytes)| {
            let codec_and_digest = [&[RAW as u8, 0, 0, 0], cid.hash().digest()].concat();
            let start = bytes.windows(36).position(|window| window == codec_and_digest)? - 8;
            let stored = u32::from_le_bytes(bytes[start + 4..start + 8].try_into().unwrap());
            Some((path, start, 52 + stored as usize))
        },
    );
    found.unwrap()
}

pub fn assert_clean(disk: &Arc<SimulatedDisk>) {
    let report = Store::fsck_on(disk.clone(), sim::path()).unwrap();
    assert!(report.is_clean(), "{report:?}");
}
