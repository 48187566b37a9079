//! Blocks and roots for tests, on any kind of store.

use std::collections::HashSet;
use std::thread;

use cullet_store::codec::{DAG_CBOR, RAW};
use cullet_store::{Blocks, Bytes, Cid, Hash, Marks, References, Result, Stage, Store};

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

pub fn leaves(seed: u64) -> Vec<Vec<u8>> {
    (0..10).map(|n| noise(seed * 100 + n, 5000)).collect()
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

/// Adds a node to the chain under "head", and returns its leaf.
pub fn extend(store: &Store, text: &str) -> Result<Cid> {
    let stage = store.stage();
    let leaf = stage.put(Hash::Blake3, RAW, text.as_bytes())?;
    store.commit(&stage, |transaction| {
        let previous = transaction.root("head")?.map(|head| Cid::try_from(&head[..]).unwrap());
        previous.map(|node| Blocks::get(transaction, &node)).transpose()?;
        let node = put_list(&stage, &Vec::from_iter([leaf].into_iter().chain(previous)))?;
        transaction.set_root("head", Some(&node.to_bytes()));
        Ok(leaf)
    })
}

pub fn chain(store: &Store) -> HashSet<Cid> {
    let mut leaves = HashSet::new();
    let mut next = store.root("head").unwrap().map(|head| Cid::try_from(&head[..]).unwrap());
    while let Some(node) = next {
        let links = links(store, &node);
        Blocks::get(store, &links[0]).unwrap();
        assert!(leaves.insert(links[0]));
        next = links.get(1).copied();
    }
    leaves
}

/// Has eight threads extend the chain, and returns what was acknowledged.
pub fn crowd(stores: &[Store], each: usize) -> HashSet<Cid> {
    thread::scope(|scope| {
        let writer = |n: usize| {
            let store = &stores[n % stores.len()];
            scope.spawn(move || {
                Vec::from_iter((0..each).flat_map(|i| extend(store, &format!("{n} {i}"))))
            })
        };
        let writers: Vec<_> = (0..8).map(writer).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    })
}
