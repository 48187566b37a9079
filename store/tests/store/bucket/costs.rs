//! How many requests things take, and how much a node keeps.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cullet_store::objects::{Bucket, Call, Counts, Memory};
use cullet_store::{Blocks, Node, Options, Store};

use super::site_with_outsider;
use crate::support::*;

fn counts(store: &Store) -> Counts {
    store.bucket().unwrap().counts()
}

/// A node with the real sizes.
fn node(memory: &std::sync::Arc<Memory>, folder: &Path, cache_bytes: u64) -> Node {
    let mut node = Node::new(Bucket::new(memory.clone()), folder, &folder.join("cache"));
    node.cache_bytes = cache_bytes;
    node
}

#[test]
fn a_small_commit_is_one_put_and_a_cold_node_reads_no_history() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    let store = Store::init_in(node(&memory, folder.path(), 0), Options::default()).unwrap();
    extend(&store, "first").unwrap();
    let before = counts(&store);
    extend(&store, "second").unwrap();
    assert_eq!((counts(&store) - before).puts, 1);
    (0..200).try_for_each(|n| extend(&store, &n.to_string()).map(drop)).unwrap();
    assert!(counts(&store).puts < 240, "{:?}", counts(&store));
    let cold = counts(&Store::open_in(node(&memory, folder.path(), 0)).unwrap());
    assert!(cold.gets <= 64 && cold.requests() == cold.gets, "{cold:?}");
}

#[test]
fn commits_that_arrive_during_a_request_share_the_next() {
    let (_site, line, store) = site_with_outsider();
    let sent = std::sync::Arc::new(std::sync::Mutex::new(0));
    let count = sent.clone();
    line.inject(move |call, name| {
        if call == Call::Put && name.starts_with("log/") {
            *count.lock().unwrap() += 1;
            std::thread::sleep(Duration::from_millis(20));
        }
        None
    });
    assert_eq!(crowd(&[store], 10).len(), 80);
    assert!(*sent.lock().unwrap() < 80);
}

fn cached_files(folder: &Path) -> Vec<PathBuf> {
    let paths = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths(folder.join("cache")).flat_map(paths).collect()
}

#[test]
fn a_bulk_read_takes_large_ranges_through_a_bounded_cache_that_may_be_damaged() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    let blocks: Vec<_> = (0..1000).map(|n| noise(n, 20_000)).collect();
    let store = Store::init_in(node(&memory, folder.path(), 0), Options::default()).unwrap();
    save(&store, "big", &blocks).unwrap();
    let read = |cache_bytes| {
        let store = Store::open_in(node(&memory, folder.path(), cache_bytes)).unwrap();
        assert!(load(&store, "big").unwrap() == blocks);
        counts(&store)
    };
    let cold = read(64 << 20);
    assert!(cold.gets < 25 && cold.bytes_read < 21_000_000, "{cold:?}");
    assert!(read(64 << 20).bytes_read < 1000);
    for path in cached_files(folder.path()) {
        let mut bytes = fs::read(&path).unwrap();
        bytes[100] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    assert!(read(4 << 20).bytes_read > 20_000_000);
    let sizes = cached_files(folder.path()).into_iter().map(|it| it.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() <= 4 << 20);
}

#[test]
fn a_bulk_read_leaves_most_of_a_large_index_unread() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    let mut node = node(&memory, folder.path(), 0);
    node.sizes.tail = 16;
    let store = Store::init_in(node.clone(), Options::default()).unwrap();
    let blocks = |range: std::ops::Range<u64>| Vec::from_iter(range.map(|n| noise(n, 8)));
    for part in 0..2 {
        let stage = store.stage();
        for chunk in blocks(part * 100_000..(part + 1) * 100_000).chunks(5000) {
            put_tree(&stage, chunk).unwrap();
        }
        set_root(&stage, "any", None).unwrap();
    }
    let wanted = blocks(1_000_000..1_000_400);
    save(&store, "wanted", &wanted.iter().map(|it| it.repeat(120)).collect::<Vec<_>>()).unwrap();
    assert!(Store::fsck_in(node.clone(), &|_, _| ()).unwrap().index_rebuilt);

    let (before, cold) = (counts(&store), Store::open_in(node).unwrap());
    wanted.iter().for_each(|block| drop(cold.get(&raw(&block.repeat(120))).unwrap()));
    let objects = memory.objects();
    let index = objects.iter().find(|(name, _)| name.starts_with("index/")).unwrap().1.len();
    let cost = counts(&cold) - before;
    assert!(cost.bytes_read < index as u64 * 3 / 4, "{cost:?} of {index}");
}
