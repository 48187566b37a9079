//! A power cut, a full disk or an I/O error at every call of every kind of write, and again during
//! recovery. An acknowledged write must survive, any other must be whole or absent.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use cullet_fragments::{CreateOptions, Error, Keep, Repository, Result, SnapshotOptions};
use cullet_store::sim::{self, Call, Fault, SimulatedDisk};
use cullet_store::{Options, Store};

use crate::support::{csv, export, keyed, plain, seeds};

pub type Step = fn(&Repository) -> Result<()>;

pub fn open(disk: Arc<SimulatedDisk>) -> Result<Repository> {
    Ok(Store::open_on(disk, sim::path())?.into())
}

fn rows(ids: std::ops::Range<u64>) -> String {
    let row = |id: u64| format!("{id},{:0>200x}\n", id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    "id,value\n".to_owned() + &ids.map(row).collect::<String>()
}

/// What a user can see of a store: each dataset's name, version number and rows.
fn contents(repository: &Repository) -> Vec<(String, u64, Vec<u8>)> {
    let describe = |name: String| {
        let (height, rows) =
            (repository.state(&name).unwrap().status().height, export(repository, &name));
        (name, height, rows)
    };
    repository.names().unwrap().into_iter().map(describe).collect()
}

/// A store that `steps` have been applied to, with all of it on disk.
pub fn prepared(seed: u64, steps: &[Step]) -> Arc<SimulatedDisk> {
    let disk = SimulatedDisk::new(seed);
    let repository =
        Repository::from(Store::init_on(disk.clone(), sim::path(), Options::default()).unwrap());
    steps.iter().for_each(|step| step(&repository).unwrap());
    drop(repository);
    disk.after_restart()
}

/// Returns the number of faults that were tried.
fn survive(start: &SimulatedDisk, fault: Fault, steps: &[Step]) -> u64 {
    let whole = open(start.after_restart()).unwrap();
    let mut states = vec![contents(&whole)];
    for step in steps {
        step(&whole).unwrap();
        states.push(contents(&whole));
    }
    let work = |disk| {
        let Ok(repository) = open(disk) else { return 0 };
        steps.iter().take_while(|step| step(&repository).is_ok()).count()
    };
    sim::at_every_call(start, fault, work, |disk, acknowledged| {
        let repository = open(disk.clone()).unwrap();
        let found = contents(&repository);
        assert!(
            states.iter().skip(*acknowledged).take(2).any(|state| *state == found),
            "{acknowledged} writes were acknowledged"
        );
        assert!(Store::fsck_on(disk, sim::path()).unwrap().is_clean());
        assert!(repository.touched_by(&[]).unwrap().is_empty());
        for (name, ..) in &found {
            repository.append(name, csv("id,value\nlater,1\n"), &plain()).unwrap();
        }
    })
}

fn survive_every_fault(before: &[Step], steps: &[Step]) {
    for seed in seeds(1) {
        for fault in [Fault::PowerCut, Fault::NoSpace, Fault::Io] {
            assert!(survive(&prepared(seed, before), fault, steps) >= steps.len() as u64);
        }
    }
}

const CREATE: Step =
    |repository| repository.create("d", csv(&rows(0..150)), &keyed(&["id"])).map(drop);
const APPEND: Step = |repository| repository.append("d", csv(&rows(150..151)), &plain()).map(drop);
const APPEND_MANY: Step =
    |repository| repository.append("d", csv(&rows(200..300)), &plain()).map(drop);
const COMPACT: Step = |repository| repository.compact("d").map(drop);

#[test]
fn create_survives() {
    survive_every_fault(&[], &[CREATE]);
}

#[test]
fn appends_and_compaction_survive() {
    survive_every_fault(&[CREATE], &[APPEND, APPEND_MANY, COMPACT]);
}

#[test]
fn row_changes_survive() {
    let upsert: Step =
        |repository| repository.upsert("d", csv("id,value\n7,new\n"), &plain()).map(drop);
    let snapshot: Step = |repository| {
        repository.snapshot("d", csv(&rows(9..160)), &SnapshotOptions::default()).map(drop)
    };
    survive_every_fault(&[CREATE], &[upsert, snapshot]);
}

#[test]
fn pruning_and_collection_survive() {
    let litter: Step = |repository| {
        repository.create("gone", csv(&rows(500..600)), &CreateOptions::default())?;
        repository.remove("gone", Duration::ZERO).map(drop)
    };
    let prune: Step = |repository| repository.prune("d", Keep::Versions(1), false).map(drop);
    let gc: Step = |repository| match repository.gc(false)?.removed_blocks {
        0 => Err(Error::Refused("there was nothing to collect".to_owned())),
        _ => Ok(()),
    };
    survive_every_fault(&[CREATE, APPEND_MANY, COMPACT, litter, APPEND], &[prune, gc]);
}

#[test]
fn these_tests_fail_when_a_sync_is_left_out() {
    for (kind, folder) in [(Call::Sync, "log"), (Call::Sync, "packs"), (Call::SyncFolder, "packs")]
    {
        let is_caught = (0..8).any(|seed| {
            let start = prepared(seed, &[CREATE]);
            start.ignore_syncs(move |_, call, path| {
                call == kind && path.iter().any(|part| part == folder)
            });
            catch_unwind(AssertUnwindSafe(|| survive(&start, Fault::PowerCut, &[APPEND_MANY])))
                .is_err()
        });
        assert!(is_caught, "nothing was lost without {kind:?} in {folder}");
    }
}
