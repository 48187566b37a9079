//! Many threads and processes on one store.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use cullet_store::codec::RAW;
use cullet_store::sim::{Call, Fault, SimulatedDisk};
use cullet_store::{Cid, Error, Hash, Options, Result, Store};

use crate::support::*;

/// Adds a node to the chain under "head", and returns its leaf.
fn extend(store: &Store, text: &str) -> Result<Cid> {
    let stage = store.stage();
    let leaf = stage.put(Hash::Blake3, RAW, text.as_bytes())?;
    store.commit(&stage, |transaction| {
        let previous = transaction.root("head")?.map(|head| Cid::try_from(&head[..]).unwrap());
        previous.map(|node| cullet_store::Blocks::get(transaction, &node)).transpose()?;
        let node = put_list(&stage, &Vec::from_iter([leaf].into_iter().chain(previous)))?;
        transaction.set_root("head", Some(&node.to_bytes()));
        Ok(leaf)
    })
}

fn chain(store: &Store) -> HashSet<Cid> {
    let mut leaves = HashSet::new();
    let mut next = store.root("head").unwrap().map(|head| Cid::try_from(&head[..]).unwrap());
    while let Some(node) = next {
        let links = links(store, &node);
        cullet_store::Blocks::get(store, &links[0]).unwrap();
        assert!(leaves.insert(links[0]));
        next = links.get(1).copied();
    }
    leaves
}

/// Has eight threads extend the chain, and returns what was acknowledged.
fn crowd(stores: &[Store], each: usize) -> HashSet<Cid> {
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

#[test]
fn writers_a_reader_and_collection_run_together() {
    let disk = SimulatedDisk::new(0);
    let stores = [init(&disk), open(&disk), open(&disk)];
    let (each, done) = (if long() { 300 } else { 30 }, AtomicBool::new(false));
    let acknowledged = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                open(&disk).gc(&Dags, false).unwrap();
            }
        });
        scope.spawn(|| {
            let (reader, mut seen) = (open(&disk), HashSet::new());
            while !done.load(Relaxed) {
                let now = chain(&reader);
                assert!(now.is_superset(&seen));
                seen = now;
            }
        });
        let acknowledged = crowd(&stores, each);
        done.store(true, Relaxed);
        acknowledged
    });
    assert_eq!(acknowledged.len(), 8 * each);
    assert_eq!(chain(&open(&disk.after_power_cut())), acknowledged);
    assert_clean(&disk);
}

#[test]
fn a_failed_group_takes_those_that_rest_on_it_along() {
    for seed in 0..if long() { 3000 } else { 60 } {
        let disk = SimulatedDisk::new(seed);
        let stores = [init(&disk), open(&disk)];
        disk.fail_at(seed % 60, Fault::Io);
        let acknowledged = crowd(&stores, 2);
        assert!(chain(&open(&disk.after_power_cut())).is_superset(&acknowledged));
    }
}

#[test]
fn commits_that_arrive_during_a_sync_share_the_next() {
    let (disk, store) = roomy();
    disk.ignore_syncs(|_, _, _| {
        thread::sleep(std::time::Duration::from_millis(5));
        false
    });
    let before = disk.calls().len();
    assert_eq!(crowd(&[store], 10).len(), 80);
    assert!(disk.calls()[before..].iter().filter(|(call, _)| *call == Call::Sync).count() < 80);
    assert_eq!(chain(&open(&disk.after_power_cut())).len(), 80);
}

#[test]
fn roots_set_during_a_checkpoint_are_kept() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    thread::scope(|scope| {
        for n in 0..8 {
            let store = &store;
            scope.spawn(move || {
                for i in 0..40 {
                    let (name, leaves) = (format!("{n}/{}", i % 3), vec![noise(n * 100 + i, 20)]);
                    save(store, &name, &leaves).unwrap();
                    assert_eq!(load(store, &name), Some(leaves));
                }
            });
        }
    });
    assert_eq!(store.roots("").unwrap().len(), 24);
    assert_eq!(open(&disk).roots("").unwrap(), store.roots("").unwrap());
}

#[test]
fn readers_do_not_wait_for_a_writer() {
    let (disk, store) = roomy();
    extend(&store, "first").unwrap();
    let other = open(&disk);
    let (entered, wait) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let store = &store;
        scope.spawn(move || {
            store.commit(&store.stage(), |transaction| {
                transaction.set_root("head", None);
                entered.send(()).unwrap();
                released.recv().unwrap();
                Ok::<_, Error>(())
            })
        });
        wait.recv().unwrap();
        for reader in [store, &other, &open(&disk)] {
            assert_eq!(chain(reader).len(), 1);
        }
        release.send(()).unwrap();
    });
    assert_eq!(chain(&other).len(), 0);
}

const CHILD: &str = "CULLET_TEST_WRITER";

/// Starts copies of itself as writers, and kills them at work.
#[test]
fn killed_processes_lose_nothing_that_they_acknowledged() {
    if let Some(path) = std::env::var_os(CHILD) {
        let store = Store::open(path.as_ref()).unwrap();
        for n in 0..10_000 {
            println!(
                "\nacknowledged {} .",
                extend(&store, &format!("{} {n}", std::process::id())).unwrap()
            );
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let store = Store::init(folder.path(), Options::default()).unwrap();
    let run_and_kill = |commits: usize| {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "killed_processes"])
            .env(CHILD, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut acknowledged = Vec::new();
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            let cid = line.strip_prefix("acknowledged ").and_then(|rest| rest.strip_suffix(" ."));
            acknowledged.extend(cid.map(|cid| cid.parse::<Cid>().unwrap()));
            if acknowledged.len() == commits {
                child.kill().unwrap();
            }
        }
        child.wait().unwrap();
        assert!(acknowledged.len() >= commits);
        acknowledged
    };
    let acknowledged: HashSet<_> = thread::scope(|scope| {
        let rounds = if long() { 40 } else { 4 };
        let lane = |n: usize| {
            scope.spawn(move || {
                Vec::from_iter((0..rounds).flat_map(|i| run_and_kill(5 + 7 * n + i)))
            })
        };
        let lanes: Vec<_> = (0..4).map(lane).collect();
        while !lanes.iter().all(|lane| lane.is_finished()) {
            store.gc(&Dags, false).unwrap();
        }
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert!(chain(&store).is_superset(&acknowledged));
    assert!(Store::fsck(folder.path()).unwrap().is_clean());
}
