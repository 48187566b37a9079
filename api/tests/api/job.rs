//! The compaction job, alone and under load.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use cullet_fragments::rows::Input;
use cullet_fragments::{Policy, WriteOptions};

use crate::feed::{next_event, subscribe};
use crate::support::{RIVERS, Site, eventually};

fn append_elsewhere(site: &Site, name: &str) {
    let more = Input::bytes("more.csv", b"name,km\nInn,518\n");
    site.repository.append(name, more, &WriteOptions::default()).unwrap();
}

fn pending(site: &Site, name: &str) -> u64 {
    site.repository.state(name).unwrap().status().fragments
}

#[test]
fn other_processes_fragments_are_compacted_by_count_bytes_and_age() {
    let site = Site::new();
    let usual = Policy::default();
    let policies = [
        ("not-due", usual),
        ("count", Policy { fragments: 2, ..usual }),
        ("bytes", Policy { bytes: 12, ..usual }),
        ("age", Policy { seconds: 1, ..usual }),
    ];
    for (name, policy) in policies {
        site.create(name, RIVERS);
        site.repository.set_policy(name, |old| *old = policy).unwrap();
        (0..2).for_each(|_| append_elsewhere(&site, name));
    }
    eventually("compaction", || policies.map(|(name, _)| pending(&site, name)) == [2, 0, 0, 0]);
    eventually("the metrics", || site.metric("pending_fragments") == 2.0);
    assert!(site.metric("compactions_total") >= 3.0);

    let Site { server, repository, folder, .. } = site;
    drop(server);
    repository.set_policy("not-due", |policy| policy.fragments = 1).unwrap();
    let site = Site::in_folder(folder, |_| {});
    eventually("compaction after a restart", || pending(&site, "not-due") == 0);
}

#[test]
fn a_failing_dataset_is_reported_and_holds_no_other_up() {
    let site = Site::new();
    let bytes = crate::support::noise(1, 400_000);
    let create = site.owner("PUT /v1/datasets/broken?format=bytes");
    create.send(&bytes).is(201);
    site.damage(&bytes[bytes.len() - 32..]);
    site.create("sound", RIVERS);
    for name in ["broken", "sound"] {
        site.repository.set_policy(name, |policy| policy.fragments = 1).unwrap();
        append_elsewhere(&site, name);
    }
    eventually("a second try", || site.metric("compaction_failures_total") >= 2.0);
    eventually("the other dataset", || pending(&site, "sound") == 0);
    assert_eq!(site.metric("compaction_failing_datasets"), 1.0);
}

#[test]
fn racing_appends_are_kept_once_and_reads_never_go_back() {
    const CLIENTS: usize = 32;
    let site = Site::new();
    site.create("log", "client,n\n");
    site.repository.set_policy("log", |policy| policy.fragments = 8).unwrap();
    let (mut feed, done) = (subscribe(&site, "log", ""), AtomicBool::new(false));
    let write = |client: usize| {
        let mut acknowledged = Vec::new();
        while !done.load(Relaxed) {
            let row = format!("{client},{}", acknowledged.len());
            site.owner("POST /v1/datasets/log/rows").send(format!("client,n\n{row}\n")).is(200);
            acknowledged.push(row);
        }
        acknowledged
    };
    let mut acknowledged: Vec<_> = thread::scope(|scope| {
        let writers: Vec<_> =
            (0..CLIENTS).map(|client| scope.spawn(move || write(client))).collect();
        let reader = scope.spawn(|| {
            let mut last = Vec::new();
            eventually("three compactions", || {
                let rows = site.get("/v1/datasets/log/rows").body;
                assert!(rows.starts_with(&last), "a read went backwards");
                last = rows;
                site.metric("compactions_total") >= 3.0
            });
        });
        let read = reader.join();
        done.store(true, Relaxed);
        read.unwrap();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let rows = site.get("/v1/datasets/log/rows");
    let mut stored: Vec<_> = rows.text().lines().skip(1).collect();
    stored.sort_unstable();
    acknowledged.sort_unstable();
    assert_eq!(stored, acknowledged);
    site.get("/v1/datasets/log/verify");

    // Appends overtook those compactions, and still the feed has each commit once, in order.
    let (mut number, mut heights) = (0, BTreeSet::new());
    while number < stored.len() {
        let (_, commit) = next_event(&mut feed);
        if let Some(height) = commit["height"].as_u64() {
            assert!(heights.insert(height) && height == heights.len() as u64 + 1);
        } else {
            number += 1;
            assert_eq!(commit["number"], number);
        }
    }
}
