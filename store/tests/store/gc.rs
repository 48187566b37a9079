//! Collection removes what nothing refers to, and nothing else.

use cullet_store::sim::{Fault, SimulatedDisk};
use cullet_store::{Blocks, Error, Hash};

use crate::support::*;

fn stored_bytes(disk: &SimulatedDisk) -> i64 {
    [files(disk, "log"), files(disk, "packs"), files(disk, "index")]
        .concat()
        .iter()
        .map(|(_, bytes)| bytes.len() as i64)
        .sum()
}

#[test]
fn garbage_goes_and_the_report_says_how_much() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    save(&store, "a", &leaves(1)).unwrap();
    save(&store, "b", &leaves(2)).unwrap();
    save(&store, "a", &leaves(1)[..4]).unwrap();
    set_root(&store.stage(), "b", None).unwrap();
    store.get(&raw(&leaves(2)[0])).unwrap();

    let before = stored_bytes(&disk);
    let plan = store.gc(&Dags, true).unwrap();
    assert_eq!(stored_bytes(&disk), before);
    let done = store.gc(&Dags, false).unwrap();
    for report in [plan, done] {
        assert_eq!((report.kept_blocks, report.removed_blocks), (5, 18));
        assert!(report.freed_bytes.abs_diff(before - stored_bytes(&disk)) < 500, "{report:?}");
    }
    assert_eq!(done.freed_bytes, before - stored_bytes(&disk));
    assert!(matches!(store.get(&raw(&leaves(2)[0])), Err(Error::Missing { .. })));
    assert_eq!(load(&open(&disk), "a").unwrap(), leaves(1)[..4]);
    assert_eq!(store.gc(&Dags, false).unwrap().removed_blocks, 0);
    assert_clean(&disk);
}

#[test]
fn a_broken_dag_stops_collection_before_anything_goes() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    save(&store, "a", &leaves(1)).unwrap();
    set_root(&store.stage(), "a", Some(Hash::Blake3.cid(0x71, b"absent"))).unwrap();
    let before = (files(&disk, "log"), files(&disk, "packs"));
    assert!(matches!(store.gc(&Dags, false), Err(Error::Missing { .. })));
    assert!((files(&disk, "log"), files(&disk, "packs")) == before);
}

#[test]
fn a_full_disk_can_be_freed() {
    let (disk, store) = roomy();
    store.gc(&Dags, false).unwrap();
    save(&store, "big", &[noise(1, 300_000)]).unwrap();
    disk.fail_at(0, Fault::NoSpace);
    for seed in 0..3 {
        assert!(save(&store, "more", &[noise(seed, 200_000)]).is_err());
    }
    set_root(&store.stage(), "big", None).unwrap();
    // This disk stays full whatever is removed, so only the steps that need no room succeed.
    let stopped = store.gc(&Dags, false);
    assert!(
        matches!(stopped, Err(Error::NoRoom { freed: 300_000.., needed: 1.., .. })),
        "{stopped:?}"
    );
    assert_eq!(files(&disk, "packs"), []);
}

#[test]
fn a_small_store_shrinks_and_with_nothing_to_free_nothing_is_written() {
    let (disk, store) = roomy();
    (0..12).for_each(|n| save(&store, "a", &[noise(n, 100)]).unwrap());
    let before = stored_bytes(&disk);
    let done = store.gc(&Dags, false).unwrap();
    assert_eq!((done.removed_blocks, done.freed_bytes), (22, before - stored_bytes(&disk)));
    assert!(stored_bytes(&disk) < 1000);

    save(&store, "b", &[noise(20, 300_000)]).unwrap();
    let before = files(&disk, "");
    disk.fail_at(0, Fault::NoSpace);
    let done = store.gc(&Dags, false).unwrap();
    assert_eq!((done.kept_blocks, done.removed_blocks, done.freed_bytes), (4, 0, 0));
    assert!(files(&disk, "") == before);
}

#[test]
fn the_packs_of_a_dead_import_go() {
    let disk = SimulatedDisk::new(0);
    let stage = init(&disk).stage();
    put_tree(&stage, &leaves(1)).unwrap();
    let rebooted = disk.after_restart();
    assert!(open(&rebooted).gc(&Dags, false).unwrap().freed_bytes > 49_000);
    assert_eq!(files(&rebooted, "packs"), []);
}
