//! Entry points for the fuzz targets. Each must return on any input.

use std::io::IoSlice;
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::directory::Directory;
use crate::disk::{Disk, Mode};
use crate::log::{Change, Frame, Position};
use crate::pack::{MAGIC, Pack};
use crate::place::FileId;
use crate::record::{HEADER, Header};
use crate::sim::{self, SimulatedDisk};
use crate::{Blocks, Hash, Options, Store, car, codec};

const SALT: u64 = 0;

/// Reads the bytes as a log segment. A fuzzer cannot guess checksums, so they are also read as the
/// changes and the records of a frame whose checksums are right.
pub fn log(bytes: &[u8]) {
    let (changes, blocks) =
        bytes.split_at(bytes.first().map_or(0, |n| usize::from(*n).min(bytes.len())));
    let (records, _) = records(blocks);
    let framed =
        Frame::encode(SALT, Position::FIRST, changes.get(1..).unwrap_or_default(), &records);
    for segment in [bytes, &framed, &[&framed, bytes].concat()] {
        exercise(&[(FileId::segment(Position::FIRST.segment), segment)]);
    }
}

/// Reads the bytes as a pack, and as the records of a pack whose checksums are right.
pub fn pack(bytes: &[u8]) {
    let (records, mut table) = records(bytes);
    table.extend(((table.len() / HEADER) as u32).to_le_bytes());
    table.extend(xxh3_64(&table).to_le_bytes());
    let sound = [MAGIC.as_slice(), &records, &table].concat();
    let cut = bytes.last().map_or(0, |n| usize::from(*n).min(sound.len()));
    for pack in [bytes, &sound, &sound[..sound.len() - cut]] {
        let (id, mut changes) = (FileId::pack(0, 0), Vec::new());
        Change::AddPack(Pack { id, size: pack.len() as u32, records: 1 }).encode(&mut changes);
        let log = Frame::encode(SALT, Position::FIRST, &changes, &[]);
        exercise(&[(FileId::segment(Position::FIRST.segment), &log), (id, pack)]);
    }
}

/// Reads the bytes as a CAR, and as a block of each codec.
pub fn car(bytes: &[u8]) {
    if let Ok(mut reader) = car::Reader::new(bytes) {
        while let Ok(Some(_)) = reader.next_block() {}
    }
    for codec in [codec::DAG_PB, codec::DAG_CBOR, codec::DAG_JSON] {
        let _ = codec::links(codec, bytes);
    }
}

/// Records whose bodies and claimed sizes come from the input, and their headers alone.
fn records(mut bytes: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut records, mut headers) = (Vec::new(), Vec::new());
    while let [stored, extra, rest @ ..] = bytes {
        let body;
        (body, bytes) = rest.split_at(usize::from(*stored).min(rest.len()));
        let size = body.len() + usize::from(*extra).pow(2);
        let header = Header::new(Hash::Blake3.key(body), codec::RAW, size, body).encode();
        records.extend(header.iter().chain(body));
        headers.extend(header);
    }
    (records, headers)
}

fn exercise(files: &[(FileId, &[u8])]) {
    let write = |disk: &dyn Disk, path: &Path, bytes: &[u8]| {
        disk.create_folder(path.parent().unwrap_or(path))?;
        disk.open(path, Mode::Create)?.write_at(&mut [IoSlice::new(bytes)], 0)
    };
    let disk = SimulatedDisk::new(0);
    let directory = Directory::new(disk.clone(), sim::path(), Options::default(), SALT);
    let format = crate::directory::format_text(directory.options, SALT);
    let _ = write(&*disk, &sim::path().join("format"), format.as_bytes());
    for (id, bytes) in files {
        let _ = write(&*disk, &directory.path_of(*id), bytes);
    }
    // Without this most of the time goes into writing checkpoints.
    let frozen = disk.after_restart();
    frozen.make_read_only();
    let damaged = Store::fsck_on(frozen, sim::path()).map(|report| report.damaged_blocks);
    if let Ok(store) = Store::open_on(disk as Arc<dyn Disk>, sim::path()) {
        let _ = store.roots("");
        for cid in damaged.unwrap_or_default() {
            if let Ok(block) = store.get(&cid) {
                assert_eq!(
                    Hash::of(&cid).ok().map(|hash| hash.cid(cid.codec(), &block)),
                    Some(cid)
                );
            }
        }
    }
}
