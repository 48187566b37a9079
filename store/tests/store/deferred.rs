//! Commits whose wait for the disk is put off.

use cullet_store::codec::RAW;
use cullet_store::sim::{Call, Fault};
use cullet_store::{Blocks, Cid, Deferred, Hash, Result, Store};

use crate::support::*;

fn put(store: &Store, seed: u64) -> Deferred<Result<Cid>> {
    store.defer(|| store.put_pinned(Hash::Blake3, RAW, &noise(seed, 100)))
}

#[test]
fn a_batch_is_one_sync_and_is_unseen_before_it() {
    let (disk, store) = roomy();
    save(&store, "first", &[]).unwrap();
    let before = disk.calls().len();
    let batch: Vec<_> = (0..20).map(|seed| put(&store, seed)).collect();
    assert_eq!(store.pins().unwrap(), []);
    let cids: Vec<_> = batch.into_iter().map(|put| put.wait().unwrap().unwrap()).collect();
    assert_eq!(disk.calls()[before..].iter().filter(|(call, _)| *call == Call::Sync).count(), 1);
    let again = open(&disk.after_power_cut());
    assert!(cids.iter().all(|cid| again.has(cid).unwrap()));
}

#[test]
fn a_failed_write_reaches_every_commit_of_the_batch() {
    let (disk, store) = roomy();
    save(&store, "first", &[]).unwrap();
    // The second changes nothing, but only because of the first.
    let batch = [put(&store, 1), put(&store, 1), put(&store, 2)];
    disk.fail_at(0, Fault::NoSpace);
    assert!(batch.into_iter().all(|put| put.wait().is_err()));
}

#[test]
fn a_commit_that_nobody_waits_for_yet_stops_no_other() {
    let (_disk, store) = roomy();
    // More than one group may hold, so a later commit has to write the earlier ones itself.
    let batch: Vec<_> = (0..200)
        .map(|seed| store.defer(|| store.put_pinned(Hash::Blake3, RAW, &noise(seed, 50_000))))
        .collect();
    assert!(!store.pins().unwrap().is_empty());
    drop(batch);
    assert_eq!(store.pins().unwrap().len(), 200);
}
