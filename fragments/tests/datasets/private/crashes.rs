//! A power cut, a full disk or an I/O error at every call of an add and an erasure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cullet_store::sim::{self, Call, Fault, SimulatedDisk};
use cullet_store::{Options, Store};

use super::*;
use crate::support::{keyed, seeds};

const VAULT: &str = "/elsewhere/vault";

type Step = fn(&Vault) -> Result<Recorded>;

const ADD: Step = |vault| add(vault, "l", &patients(0..4));
const ERASE_ROWS: Step = |vault| erase(vault, &[1, 2]);
const ERASE_ALL: Step = |vault| vault.erase("d", "l", &Erase::All, &plain());
const STEPS: [Step; 3] = [ADD, ERASE_ROWS, ERASE_ALL];
/// The rows that are held after none, one, two and all of the steps.
const HELD: [&[u64]; 4] = [&[], &[0, 1, 2, 3], &[0, 3], &[]];

fn open(disk: Arc<SimulatedDisk>) -> Result<(Repository, Vault)> {
    let repository = Repository::from(Store::open_on(disk, sim::path())?);
    Ok((repository.clone(), repository.vault(Some(VAULT.into()))))
}

fn before_step(seed: u64, step: usize) -> Arc<SimulatedDisk> {
    let disk = SimulatedDisk::new(seed);
    Store::init_on(disk.clone(), sim::path(), Options::default()).unwrap();
    let (repository, vault) = open(disk.clone()).unwrap();
    repository.create("d", csv("id\n1\n"), &keyed(&[])).unwrap();
    STEPS[..step].iter().for_each(|step| drop(step(&vault).unwrap()));
    drop((repository, vault));
    disk.after_restart()
}

fn rows_on(disk: &SimulatedDisk) -> Vec<u64> {
    let files = disk.files(Path::new("/"));
    (0..4).filter(|row| files.iter().any(|(_, bytes)| holds(bytes, marker(*row)))).collect()
}

fn survive(start: &SimulatedDisk, fault: Fault, step: usize) {
    let work = |disk| open(disk).and_then(|(_, vault)| STEPS[step](&vault)).is_ok();
    let faults = sim::at_every_call(start, fault, work, |disk, is_acknowledged| {
        let (repository, vault) = open(disk.clone()).unwrap();
        let state = repository.state("d").unwrap();
        let done = state.commitments().unwrap().first().map_or(0, |it| 1 + it.erasures.len());
        assert!(done == step + 1 || (done == step && !is_acknowledged));
        if *is_acknowledged {
            assert_eq!(rows_on(&disk), HELD[done], "an acknowledged step needs no recovery");
        }
        match HELD[done] {
            [] => assert!(read_back(&vault, "l").is_err()),
            rows => {
                let expected = patients(rows.iter().copied());
                assert_eq!(read_back(&vault, "l").unwrap(), expected.as_bytes());
            }
        }
        // All that may be left over is the file of an add that did not commit, and it is reported.
        assert!(vault.sweep(true).unwrap().destroyed.len() <= usize::from(done == 0));
        assert_eq!(rows_on(&disk), HELD[done]);
        assert!(done == 0 || rows_on(&disk.after_power_cut()) == HELD[done]);
    });
    assert!(faults > 3);
}

fn survive_every_fault(step: usize) {
    for seed in seeds(1) {
        for fault in [Fault::PowerCut, Fault::NoSpace, Fault::Io] {
            survive(&before_step(seed, step), fault, step);
        }
    }
}

#[test]
fn an_add_is_whole_or_absent() {
    survive_every_fault(0);
}

#[test]
fn erasing_rows_finishes_or_is_absent() {
    survive_every_fault(1);
}

#[test]
fn erasing_all_finishes_or_is_absent() {
    survive_every_fault(2);
}

#[test]
fn these_tests_notice_a_missing_sync() {
    for (step, skipped) in [(0, Call::Sync), (0, Call::SyncFolder), (1, Call::Sync)] {
        let fails = |seed| {
            let start = before_step(seed, step);
            start.ignore_syncs(move |_, call, path| call == skipped && path.starts_with(VAULT));
            catch_unwind(AssertUnwindSafe(|| survive(&start, Fault::PowerCut, step))).is_err()
        };
        assert!((0..20).any(fails), "{skipped:?} in step {step}");
    }
}
