//! Indexes on a disk that fails, or cannot be written.

use std::sync::Arc;

use cullet_fragments::Repository;
use cullet_fragments::index::Kind;
use cullet_store::sim::{self, Fault, SimulatedDisk};

use super::rows;
use super::toy::{Toy, assert_indexes_agree, on};
use crate::crashes::{self, Step, prepared};
use crate::support::{csv, keyed, plain};

const CREATE: Step =
    |repository| repository.create("d", csv(&rows(0..5, 0)), &keyed(&["id"])).map(drop);

fn open(disk: Arc<SimulatedDisk>) -> Option<Repository> {
    Some(crashes::open(disk).ok()?.with_indexers(Toy::default().indexers()))
}

#[test]
fn a_read_only_store_makes_statistics_once_and_saves_none() {
    let (disk, toy) = (prepared(0, &[CREATE]), Toy::default());
    disk.make_read_only();
    let repository = open(disk).unwrap();
    for _ in 0..2 {
        assert_eq!(
            repository.state("d").unwrap().statistics(&toy).unwrap(),
            [&5u64.to_be_bytes()[..]]
        );
    }
    assert_eq!(toy.work(), 5);
    assert!(repository.state("d").unwrap().list_indexes().unwrap().is_empty());
    assert!(repository.add_index("d", None, on(Kind::Column, &[])).is_err());
}

#[test]
fn a_fault_at_any_point_of_a_compaction_leaves_indexes_true_and_able_to_catch_up() {
    let index_and_edit: Step = |repository| {
        let repository = repository.clone().with_indexers(Toy::default().indexers());
        repository.add_index("d", None, on(Kind::Sorted, &["shade"]))?;
        repository.add_index("d", None, on(Kind::Column, &[]))?;
        repository.upsert("d", csv(&rows(4..6, 1)), &plain()).map(drop)
    };
    let start = prepared(0, &[CREATE, index_and_edit]);
    for fault in [Fault::PowerCut, Fault::NoSpace] {
        let compact = |disk| open(disk).map(|repository| repository.compact("d").is_ok());
        let tried = sim::at_every_call(&start, fault, compact, |disk, acknowledged| {
            let repository = open(disk).unwrap();
            let state = repository.state("d").unwrap();
            assert!(*acknowledged != Some(true) || state.status().fragments == 0);
            assert_indexes_agree(&state);
            assert_eq!(repository.compact("d").unwrap().notices, [""; 0]);
            assert_eq!(assert_indexes_agree(&repository.state("d").unwrap()).len(), 2);
        });
        assert!(tried >= 3);
    }
}
