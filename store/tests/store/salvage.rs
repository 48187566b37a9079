//! Salvage saves all that can be read, says what cannot, and leaves the damaged store alone.

use std::path::Path;
use std::sync::Arc;

use cullet_store::disk::{Mode, Sizes};
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Blocks, Disk, Error, SalvageReport, Store};

use crate::support::*;

fn salvage(disk: &Arc<SimulatedDisk>) -> (Store, SalvageReport) {
    let (before, new) = (files(disk, ""), Path::new("/new"));
    let report = Store::salvage_on(disk.clone(), sim::path(), new).unwrap();
    assert!(files(disk, "") == before);
    (Store::open_on(disk.after_power_cut(), new).unwrap(), report)
}

fn everything(store: &Store) -> Vec<(Option<Vec<Vec<u8>>>, String)> {
    store.roots("").unwrap().into_iter().map(|(name, _)| (load(store, &name), name)).collect()
}

fn log_end(disk: &SimulatedDisk) -> usize {
    files(disk, "log")[0].1.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

/// Three commits, to `a`, `a` and `b`, and where the second starts and ends.
fn three_commits() -> (Arc<SimulatedDisk>, usize, usize) {
    let (disk, store) = roomy();
    store.secret("key", || noise(9, 32)).unwrap();
    for (seed, name) in [(0, "a"), (1, "a"), (2, "b")] {
        save(&store, name, &[noise(seed, 30)]).unwrap();
    }
    let start = |seed| find_record(&disk, &raw(&noise(seed, 30))).1 - 72;
    (disk.clone(), start(1), start(2))
}

#[test]
fn a_flipped_bit_anywhere_in_the_log_loses_nothing() {
    let (disk, ..) = three_commits();
    let (expected, log) = (everything(&open(&disk)), files(&disk, "log")[0].0.clone());
    let mut unrepaired = 0;
    for offset in 0..log_end(&disk) {
        let copy = disk.after_restart();
        flip(&copy, &log, offset, offset);
        let (new, report) = salvage(&copy);
        assert!(everything(&new) == expected && new.has(&raw(&noise(0, 30))).unwrap(), "{offset}");
        assert!(report.lost.is_empty() && !report.roots_may_be_old, "{report:?}");
        assert!(report.repaired.iter().all(|(_, at)| *at == offset as u64));
        unrepaired += usize::from(report.repaired.is_empty());
    }
    assert!(unrepaired <= 3 * 8, "only the seals need no repair");
}

#[test]
fn a_lost_frame_is_named_and_what_follows_it_is_saved() {
    let (disk, start, end) = three_commits();
    overwrite(&disk, &files(&disk, "log")[0].0, start, &[0; 48]);
    let (new, report) = salvage(&disk);
    let lost: Vec<_> = report.lost.iter().map(|lost| (lost.offset, lost.length)).collect();
    assert_eq!(lost, [(start as u64, Some((end - start) as u64))]);
    assert!(report.roots_may_be_old);
    assert_eq!([load(&new, "a"), load(&new, "b")], [0, 2].map(|seed| Some(vec![noise(seed, 30)])));
    assert_eq!(new.get(&raw(&noise(1, 30))).unwrap(), noise(1, 30));
    assert_eq!(new.secret("key", Vec::new).unwrap(), noise(9, 32));
}

#[test]
fn a_lost_record_leaves_its_frame_and_a_torn_frame_sets_no_root() {
    let (disk, start, end) = three_commits();
    let log = files(&disk, "log")[0].0.clone();
    overwrite(&disk, &log, start + 72 + 52, &[0; 9]);
    overwrite(&disk, &log, end + 100, &[0; 1000]);
    let (new, report) = salvage(&disk);
    assert_eq!(report.lost_blocks, [raw(&noise(1, 30))]);
    assert_eq!((report.roots, new.root("b").unwrap()), (1, None));
    assert_eq!(new.root("a").unwrap(), open(&disk).root("a").unwrap());
}

#[test]
fn a_checkpoint_stands_in_for_the_frames_that_it_covers() {
    let disk = SimulatedDisk::with_sizes(0, Sizes { tail: 16, ..Default::default() });
    let store = init(&disk);
    (0..20).for_each(|n| save(&store, &format!("r{n}"), &[noise(n, 20)]).unwrap());
    overwrite(&disk, &files(&disk, "log")[0].0, 0, &[0; 48]);
    assert!(open(&disk).gc(&Dags, false).unwrap_err().is_damage());
    let (new, report) = salvage(&disk);
    assert_eq!((report.lost.len(), report.roots_may_be_old), (1, false));
    assert!(everything(&new) == everything(&store));
    assert_eq!(new.gc(&Dags, false).unwrap().kept_blocks, 40);
}

#[test]
fn any_file_may_be_missing_or_cut() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    (0..10).for_each(|n| save(&store, &format!("r{n}"), &[noise(n, 1400)]).unwrap());
    let (new, report) = salvage(&disk.after_restart());
    assert!(everything(&new) == everything(&store) && report.lost.is_empty(), "{report:?}");
    for (path, _) in [files(&disk, "log"), files(&disk, "packs")].concat() {
        let (gone, cut) = (disk.after_restart(), disk.after_restart());
        gone.remove(&path).unwrap();
        cut.open(&path, Mode::Write).unwrap().resize(20).unwrap();
        for damaged in [gone, cut] {
            assert!(!salvage(&damaged).1.lost.is_empty(), "{path:?}");
        }
    }
}

#[test]
fn a_lost_format_file_is_damage_and_loses_no_data() {
    let (disk, ..) = three_commits();
    let expected = everything(&open(&disk));
    let (garbled, format) = (disk.after_restart(), sim::path().join("format"));
    flip(&garbled, &format, 50, 0);
    disk.remove(&format).unwrap();
    let made = Store::init_on(disk.clone(), sim::path(), Default::default());
    for refused in [Store::open_on(disk.clone(), sim::path()), made] {
        assert!(matches!(refused, Err(Error::MissingFile { .. })));
    }
    for damaged in [disk, garbled] {
        assert!(Store::fsck_on(damaged.clone(), sim::path()).unwrap().needs_salvage());
        let (new, report) = salvage(&damaged);
        assert!(everything(&new) == expected && !report.roots_may_be_old);
    }
}
