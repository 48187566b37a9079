//! Many threads and processes on one store.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;

use cullet_store::sim::{Call, Fault, SimulatedDisk};
use cullet_store::{Cid, Options, Store};

use crate::support::*;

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
