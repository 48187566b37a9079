//! Writers, readers and collection on several handles.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use cullet_store::codec::RAW;
use cullet_store::{Blocks, Bytes, Cid, Error, Hash, Marks, Pin, References, Result};

use super::Site;
use super::trees::*;

pub fn each_kind_of_pin_keeps_what_it_promises(site: &dyn Site) {
    let store = site.open();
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

pub fn an_import_in_flight_keeps_its_packs_and_the_blocks_that_it_skipped(site: &dyn Site) {
    let (store, collector) = (site.open(), site.open());
    save(&store, "old", &leaves(1)).unwrap();
    save(&store, "old", &[noise(7, 10)]).unwrap();
    set_root(&store.stage(), "old", None).unwrap();
    let (stage, all) = (store.stage(), [leaves(1), leaves(2), vec![noise(7, 10)]].concat());
    let node = put_tree(&stage, &all).unwrap();
    assert_eq!(collector.gc(&Dags, false).unwrap().removed_blocks, 13);
    set_root(&stage, "new", Some(node)).unwrap();
    assert!(load(&site.restart(), "new") == Some(all));
}

pub fn garbage_that_gains_a_root_during_marking_stays(site: &dyn Site) {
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
    let (store, other) = (site.open(), site.open());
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

pub fn a_process_that_slept_through_many_folds_carries_on(site: &dyn Site) {
    let store = site.open();
    save(&store, "early", &[noise(99, 10)]).unwrap();
    let (reader, writer) = (site.open(), site.open());
    save(&writer, "mine", &[]).unwrap();
    (0..30).for_each(|n| save(&store, "busy", &[noise(n, 1400)]).unwrap());
    store.gc(&Dags, false).unwrap();
    assert_eq!(reader.get(&raw(&noise(99, 10))).unwrap(), noise(99, 10));
    assert_eq!(load(&reader, "busy"), Some(vec![noise(29, 1400)]));
    save(&writer, "mine", &[noise(5, 5)]).unwrap();
    assert_eq!(load(&store, "mine"), Some(vec![noise(5, 5)]));
    site.assert_clean();
}

pub fn writers_a_reader_and_collection_run_together(site: &dyn Site) {
    let stores = [site.open(), site.open(), site.open()];
    let (each, done) = (if long() { 300 } else { 30 }, AtomicBool::new(false));
    let acknowledged = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                site.open().gc(&Dags, false).unwrap();
            }
        });
        scope.spawn(|| {
            let (reader, mut seen) = (site.open(), HashSet::new());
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
    assert_eq!(chain(&site.restart()), acknowledged);
    site.assert_clean();
}

pub fn roots_set_during_a_checkpoint_are_kept(site: &dyn Site) {
    let store = site.open();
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
    assert_eq!(site.open().roots("").unwrap(), store.roots("").unwrap());
}

pub fn readers_do_not_wait_for_a_writer(site: &dyn Site) {
    let store = site.open();
    extend(&store, "first").unwrap();
    let other = site.open();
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
        for reader in [store, &other, &site.open()] {
            assert_eq!(chain(reader).len(), 1);
        }
        release.send(()).unwrap();
    });
    assert_eq!(chain(&other).len(), 0);
}
