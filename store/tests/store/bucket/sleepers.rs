//! Nodes that stand still at the worst moment, while the others move on and delete.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cullet_store::objects::{Call, Fault, Memory};
use cullet_store::{Blocks, Cid, Error, Store};

use super::site_with_outsider;
use crate::contract::Site;
use crate::support::*;

/// Runs `meanwhile` ahead of the first request that `is_moment` picks.
fn pause(
    line: &Memory,
    is_moment: impl Fn(Call, &str) -> bool + Send + Sync + 'static,
    meanwhile: impl FnOnce() + Send + 'static,
) {
    let meanwhile = Mutex::new(Some(meanwhile));
    line.inject(move |call, name| {
        let work = is_moment(call, name).then(|| meanwhile.lock().unwrap().take());
        work.flatten().into_iter().for_each(|work| work());
        None
    });
}

fn is_commit(call: Call, name: &str) -> bool {
    call == Call::Put && name.starts_with("log/")
}

/// Picks the requests after the first commit was sent.
fn after_commit() -> impl Fn(Call, &str) -> bool {
    let is_sent = AtomicBool::new(false);
    move |call, name| is_sent.fetch_or(is_commit(call, name), Relaxed)
}

fn move_on(store: &Store, commits: u32) -> HashSet<Cid> {
    let added = (0..commits).map(|n| extend(store, &format!("busy {n}")).unwrap()).collect();
    store.gc(&Dags, false).unwrap();
    added
}

#[test]
fn a_pause_before_any_request_of_a_commit_leaves_it_stored_once() {
    for moment in 0.. {
        let (site, line, sleeper) = site_with_outsider();
        let (other, calls, expected) = (site.open(), AtomicU32::new(0), Arc::new(Mutex::default()));
        let added = expected.clone();
        pause(
            &line,
            move |_, _| calls.fetch_add(1, Relaxed) == moment,
            move || *added.lock().unwrap() = move_on(&other, 20),
        );
        let leaf = extend(&sleeper, &"long ".repeat(150)).unwrap();
        line.inject(|_, _| None);
        let mut expected: HashSet<Cid> = expected.lock().unwrap().clone();
        if expected.is_empty() {
            assert!(moment > 2);
            break;
        }
        expected.insert(leaf);
        assert_eq!((chain(&site.open()), chain(&sleeper)), (expected.clone(), expected));
        site.assert_clean();
    }
}

#[test]
fn nobody_believes_a_commit_that_was_made_under_a_number_long_used() {
    let (site, line, sleeper) = site_with_outsider();
    let (other, reader) = (site.open(), site.open());
    let (is_after, seen) = (after_commit(), Arc::new(AtomicU32::new(0)));
    let step = seen.clone();
    line.inject(move |call, name| {
        if is_after(call, name) && step.fetch_add(1, Relaxed) == 0 {
            assert_eq!(chain(&reader).len(), 20);
        } else if is_commit(call, name) && step.load(Relaxed) == 0 {
            move_on(&other, 20);
        }
        None
    });
    extend(&sleeper, "late").unwrap();
    assert!(seen.load(Relaxed) > 0 && line.objects().contains_key("log/00000002.log"));
    assert_eq!(chain(&site.open()).len(), 21);
    site.open().gc(&Dags, false).unwrap();
    assert!(!line.objects().contains_key("log/00000002.log"));
}

#[test]
fn a_writer_that_slept_past_all_receipts_says_that_it_cannot_tell() {
    let (site, line, sleeper) = site_with_outsider();
    let other = site.open();
    pause(&line, after_commit(), move || {
        (0..1030).for_each(|n| set_root(&other.stage(), &format!("{}", n % 2), None).unwrap());
    });
    assert!(matches!(extend(&sleeper, "a").unwrap_err().origin(), Error::Overslept));
    extend(&sleeper, "b").unwrap();
    assert_eq!(chain(&site.open()).len(), 2);
}

#[test]
fn a_lost_reply_is_not_mistaken_for_a_rivals_equal_commit() {
    let count = |store: &Store| {
        store.commit(&store.stage(), |transaction| {
            let before = transaction.root("count")?.map_or(0, |value| value[0]);
            transaction.set_root("count", Some(&[before + 1]));
            Ok::<_, Error>(before + 1)
        })
    };
    let (site, line, store) = site_with_outsider();
    let (other, is_done) = (site.open(), AtomicBool::new(false));
    line.inject(move |call, name| {
        let is_first = is_commit(call, name) && !is_done.swap(true, Relaxed);
        is_first.then(|| count(&other).map(|_| Fault::LostReply).unwrap())
    });
    assert_eq!(count(&store).unwrap(), 2);
}

#[test]
fn a_refusal_never_rests_on_an_old_state() {
    let (site, _, store) = site_with_outsider();
    let cid = site.open().put_pinned(Default::default(), cullet_store::codec::RAW, b"a").unwrap();
    assert!(store.unpin(&cid).unwrap());
}

#[test]
fn a_writer_whose_packs_were_collected_is_refused_and_changes_nothing() {
    let (site, line, sleeper) = site_with_outsider();
    let stage = sleeper.stage();
    let node = put_tree(&stage, &[noise(1, 200_000)]).unwrap();
    let packs = || line.objects().keys().filter(|name| name.starts_with("packs/")).count();
    assert_eq!((site.open().gc(&Dags, false).unwrap().freed_bytes, packs()), (0, 1));

    let mut impatient = site.node();
    impatient.patience = Duration::ZERO;
    let collector = Store::open_in(impatient).unwrap();
    assert!(collector.gc(&Dags, false).unwrap().freed_bytes > 199_000 && packs() == 0);
    move_on(&collector, 20);
    assert!(matches!(set_root(&stage, "late", Some(node)), Err(Error::Condemned)));
    assert!(collector.root("late").unwrap().is_none() && !collector.has(&node).unwrap());
    site.assert_clean();
}

#[test]
fn a_pause_before_any_request_of_a_collection_loses_nothing() {
    for moment in 0.. {
        let (site, line, collector) = site_with_outsider();
        let other = site.open();
        save(&other, "a", &leaves(1)).unwrap();
        save(&other, "a", &leaves(1)[..2]).unwrap();
        let (calls, paused) = (AtomicU32::new(0), Arc::new(AtomicBool::new(false)));
        let note = paused.clone();
        pause(
            &line,
            move |_, _| calls.fetch_add(1, Relaxed) == moment,
            move || {
                save(&other, "b", &leaves(1)[5..]).unwrap();
                move_on(&other, 3);
                note.store(true, Relaxed);
            },
        );
        collector.gc(&Dags, false).unwrap();
        if !paused.load(Relaxed) {
            break;
        }
        let after = site.open();
        assert!(load(&after, "a").unwrap() == leaves(1)[..2], "at {moment}");
        assert!(load(&after, "b").unwrap() == leaves(1)[5..], "at {moment}");
        assert_eq!(chain(&after).len(), 3);
        site.assert_clean();
    }
}

#[test]
fn a_slow_transaction_gets_its_turn_beside_a_busy_node() {
    let (site, _, slow) = site_with_outsider();
    let (busy, done) = (site.open(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                set_root(&busy.stage(), "busy", None).unwrap();
            }
        });
        let committed = slow.commit(&slow.stage(), |transaction| {
            std::thread::sleep(Duration::from_millis(100));
            transaction.set_root("slow", Some(b"done"));
            Ok::<_, Error>(())
        });
        done.store(true, Relaxed);
        committed.unwrap();
    });
    assert_eq!(busy.root("slow").unwrap().unwrap(), "done");
}
