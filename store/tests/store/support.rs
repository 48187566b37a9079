//! What the tests share.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cullet_store::codec::{DAG_CBOR, RAW};
use cullet_store::disk::Mode;
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{
    Blocks, Bytes, Cid, Disk, Hash, Marks, Options, References, Result, Stage, Store,
};

pub fn long() -> bool {
    std::env::var_os("CULLET_LONG_TESTS").is_some()
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Bytes that compress.
pub fn prose(seed: u64, length: usize) -> Vec<u8> {
    noise(seed, length).iter().map(|byte| b'a' + byte % 4).collect()
}

pub fn raw(block: &[u8]) -> Cid {
    Hash::Blake3.cid(RAW, block)
}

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

pub fn put_list(stage: &Stage, links: &[Cid]) -> Result<Cid> {
    stage.put(Hash::Blake3, DAG_CBOR, &serde_ipld_dagcbor::to_vec(&links).unwrap())
}

/// Stages leaves under one node, and returns the node.
pub fn put_tree(stage: &Stage, leaves: &[Vec<u8>]) -> Result<Cid> {
    let leaves: Vec<_> = leaves.iter().map(Vec::as_slice).collect();
    put_list(stage, &stage.put_many(Hash::Blake3, RAW, &leaves)?)
}

pub fn set_root(stage: &Stage, name: &str, cid: Option<Cid>) -> Result<()> {
    stage.store().commit(stage, |transaction| {
        transaction.set_root(name, cid.map(|cid| cid.to_bytes()).as_deref());
        Ok(())
    })
}

pub fn save(store: &Store, name: &str, leaves: &[Vec<u8>]) -> Result<()> {
    let stage = store.stage();
    set_root(&stage, name, Some(put_tree(&stage, leaves)?))
}

pub fn links(blocks: &dyn Blocks, node: &Cid) -> Vec<Cid> {
    cullet_store::codec::links(DAG_CBOR, &blocks.get(node).unwrap()).unwrap()
}

/// The leaves that [`save`] stored under this name.
pub fn load(store: &Store, name: &str) -> Option<Vec<Vec<u8>>> {
    let node = Cid::try_from(&store.root(name).unwrap()?[..]).unwrap();
    Some(links(store, &node).iter().map(|leaf| store.get(leaf).unwrap().to_vec()).collect())
}

/// Each root is the CID of a DAG.
pub struct Dags;

impl References for Dags {
    fn mark(
        &self,
        blocks: &dyn Blocks,
        roots: &[(String, Bytes)],
        marks: &mut Marks,
    ) -> Result<()> {
        roots
            .iter()
            .try_for_each(|(_, cid)| marks.keep_dag(blocks, &Cid::try_from(&cid[..]).unwrap()))
    }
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
