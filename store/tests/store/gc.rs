//! Collection removes what nothing refers to, and nothing else.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cullet_store::codec::RAW;
use cullet_store::sim::{Fault, SimulatedDisk};
use cullet_store::{Blocks, Bytes, Cid, Error, Hash, Marks, Pin, References, Result};

use crate::support::*;

fn leaves(seed: u64) -> Vec<Vec<u8>> {
    (0..10).map(|n| noise(seed * 100 + n, 5000)).collect()
}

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
fn each_kind_of_pin_keeps_what_it_promises() {
    let (_, store) = roomy();
    let stage = store.stage();
    let leaf = |text: &str| stage.put(Hash::Blake3, RAW, text.as_bytes()).unwrap();
    let direct = put_list(&stage, &[leaf("below direct")]).unwrap();
    let partial =
        put_list(&stage, &[Hash::Blake3.cid(0x71, b"absent"), leaf("below partial")]).unwrap();
    let shared = put_list(&stage, &[leaf("below both")]).unwrap();
    // The same bytes under a codec with no links must not hide the links.
    let recursive = put_list(&stage, &[shared, Cid::new_v1(RAW, *shared.hash())]).unwrap();
    store.commit_pinned(&stage, &[direct, shared], Pin::Direct).unwrap();
    store.pin(&partial, Pin::Partial).unwrap();
    store.pin(&recursive, Pin::Recursive).unwrap();
    assert_eq!(store.gc(&Dags, false).unwrap().removed_blocks, 1);
    assert!(!store.has(&raw(b"below direct")).unwrap());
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
fn an_import_in_flight_keeps_its_packs_and_the_blocks_that_it_skipped() {
    let disk = SimulatedDisk::new(0);
    let (store, collector) = (init(&disk), open(&disk));
    save(&store, "old", &leaves(1)).unwrap();
    save(&store, "old", &[noise(7, 10)]).unwrap();
    set_root(&store.stage(), "old", None).unwrap();
    let (stage, all) = (store.stage(), [leaves(1), leaves(2), vec![noise(7, 10)]].concat());
    let node = put_tree(&stage, &all).unwrap();
    assert_eq!(collector.gc(&Dags, false).unwrap().removed_blocks, 13);
    set_root(&stage, "new", Some(node)).unwrap();
    assert!(load(&open(&disk.after_power_cut()), "new") == Some(all));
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

#[test]
fn garbage_that_gains_a_root_during_marking_stays() {
    struct Meddling<F>(AtomicBool, F);
    impl<F: Fn()> References for Meddling<F> {
        fn mark(
            &self,
            blocks: &dyn Blocks,
            roots: &[(String, Bytes)],
            marks: &mut Marks,
        ) -> Result<()> {
            if !self.0.swap(true, Relaxed) {
                self.1();
            }
            Dags.mark(blocks, roots, marks)
        }
    }
    let disk = SimulatedDisk::new(0);
    let (store, other) = (init(&disk), open(&disk));
    save(&store, "a", &leaves(1)).unwrap();
    save(&store, "a", &[]).unwrap();
    let meddle = || {
        save(&other, "b", &leaves(1)[..5]).unwrap();
        other.pin(&raw(&leaves(1)[9]), Pin::Direct).unwrap();
    };
    assert_eq!(store.gc(&Meddling(false.into(), meddle), false).unwrap().removed_blocks, 5);
    assert_eq!(load(&other, "b").unwrap(), leaves(1)[..5]);
    assert_eq!(other.get(&raw(&leaves(1)[9])).unwrap(), leaves(1)[9]);
}

#[test]
fn a_process_that_slept_through_many_folds_carries_on() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    save(&store, "early", &[noise(99, 10)]).unwrap();
    let (reader, writer) = (open(&disk), open(&disk));
    save(&writer, "mine", &[]).unwrap();
    (0..30).for_each(|n| save(&store, "busy", &[noise(n, 1400)]).unwrap());
    store.gc(&Dags, false).unwrap();
    assert_eq!(reader.get(&raw(&noise(99, 10))).unwrap(), noise(99, 10));
    assert_eq!(load(&reader, "busy"), Some(vec![noise(29, 1400)]));
    save(&writer, "mine", &[noise(5, 5)]).unwrap();
    assert_eq!(load(&store, "mine"), Some(vec![noise(5, 5)]));
    assert_clean(&disk);
}
