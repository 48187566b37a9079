//! Writers, compaction and collection at once, through handles that share only the disk.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use cullet_fragments::ErrorKind;

use crate::support::{TestStore, csv, plain};

#[test]
fn appends_that_race_compaction_are_neither_lost_doubled_nor_refused() {
    let store = TestStore::with("writer,n\n", &[]);
    let done = AtomicBool::new(false);
    let heads: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            let handle = store.another_handle();
            while !done.load(Ordering::Relaxed) {
                handle.compact("d").unwrap();
            }
        });
        let write = |writer| {
            let handle = if writer % 2 == 0 { store.another_handle() } else { store.clone() };
            scope.spawn(move || {
                let append = |n| {
                    (
                        format!("{writer},{n}"),
                        handle.append("d", csv(&format!("writer,n\n{writer},{n}\n")), &plain()),
                    )
                };
                (0..60).map(append).collect::<Vec<_>>()
            })
        };
        let writers: Vec<_> = (0..6).map(write).collect();
        let heads: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        done.store(true, Ordering::Relaxed);
        heads.into_iter().flat_map(Result::unwrap).collect()
    });
    let text = store.text("d");
    assert_eq!((text.lines().count(), text.lines().collect::<BTreeSet<_>>().len()), (361, 361));
    for (row, written) in heads {
        let then = store.text(&written.unwrap().status.head.to_string());
        assert!(text.starts_with(&then) && then.ends_with(&format!("\n{row}\n")));
    }
    assert_eq!(store.state("d").unwrap().verify().unwrap().changes, 360);
}

#[test]
fn of_writers_that_race_for_a_key_exactly_one_wins() {
    let store = TestStore::with("key,writer\n", &["key"]);
    store.set_policy("d", |policy| policy.fragments = 7).unwrap();
    let wins: usize = thread::scope(|scope| {
        let race = |writer| {
            let handle = store.another_handle();
            scope.spawn(move || {
                let wins = |key: &u32| match handle.append(
                    "d",
                    csv(&format!("key,writer\n{key},{writer}\n")),
                    &plain(),
                ) {
                    Ok(_) => true,
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
                        false
                    }
                };
                (0..50).filter(wins).count()
            })
        };
        (0..4).map(race).collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!((wins, store.state("d").unwrap().verify().unwrap().status.rows), (50, 50));
}
