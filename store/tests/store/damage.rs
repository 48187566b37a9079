//! Damage is reported, never served and never cut away, and a good copy heals it.

use std::sync::Arc;

use cullet_store::disk::Mode;
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Blocks, Disk, Error, FsckReport, Store};

use crate::support::*;

fn fsck(disk: &Arc<SimulatedDisk>) -> FsckReport {
    Store::fsck_on(disk.clone(), sim::path()).unwrap()
}

/// A plain and a compressed block in a pack, then the same in the last frame of the log.
fn four_blocks() -> (Arc<SimulatedDisk>, [Vec<u8>; 4]) {
    let disk = SimulatedDisk::new(0);
    let blocks = [noise(1, 2000), prose(2, 1100), noise(3, 100), prose(4, 1100)];
    let store = init(&disk);
    save(&store, "packed", &blocks[..2]).unwrap();
    save(&store, "logged", &blocks[2..]).unwrap();
    (disk, blocks)
}

#[test]
fn a_flipped_bit_in_a_block_fails_reads_of_that_block_alone() {
    let (disk, blocks) = four_blocks();
    for block in &blocks {
        let (path, start, length) = find_record(&disk, &raw(block));
        // Each bit of the start, where zstd has bits that change nothing, then a sample.
        for bit in (0..80).chain((80..(length - 52) * 8).step_by(61)) {
            let copy = disk.after_restart();
            flip(&copy, &path, start + 52 + bit / 8, bit);
            let store = open(&copy);
            for other in &blocks {
                match store.get(&raw(other)) {
                    Err(Error::Damaged { cid, .. }) => assert_eq!(cid, raw(block)),
                    read => assert!(other != block && read.unwrap() == other),
                }
            }
        }
    }
}

#[test]
fn fsck_notices_a_flipped_bit_anywhere_but_in_a_seal() {
    let (disk, _) = four_blocks();
    for (path, bytes) in
        [files(&disk, "log"), files(&disk, "packs"), files(&disk, "format")].concat()
    {
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1;
        let unnoticed = (0..used).filter(|offset| {
            let copy = disk.after_restart();
            flip(&copy, &path, *offset, *offset);
            copy.make_read_only();
            Store::fsck_on(copy, sim::path()).is_ok_and(|report| report.is_clean())
        });
        let seal_bytes = if path.extension().is_some_and(|kind| kind == "log") { 2 * 8 } else { 0 };
        assert!(unnoticed.count() <= seal_bytes, "{path:?}");
    }
}

#[test]
fn putting_a_block_again_heals_it() {
    let (disk, blocks) = four_blocks();
    for block in &blocks {
        let disk = disk.after_restart();
        let (path, start, length) = find_record(&disk, &raw(block));
        flip(&disk, &path, start + length - 1, 0);
        assert_eq!(fsck(&disk.after_restart()).damaged_blocks, [raw(block)]);
        // Moving the block must neither lose it nor pass it off as good.
        let moved = disk.after_restart();
        open(&moved).gc(&Dags, false).unwrap();
        assert_eq!(fsck(&moved).damaged_blocks, [raw(block)]);

        save(&open(&disk), "again", std::slice::from_ref(block)).unwrap();
        assert_eq!(open(&disk).get(&raw(block)).unwrap(), block);
        assert_eq!((fsck(&disk).is_clean(), fsck(&disk).replaced_blocks), (true, 1));
        open(&disk).gc(&Dags, false).unwrap();
        assert_eq!((fsck(&disk).is_clean(), fsck(&disk).replaced_blocks), (true, 0));
        assert_eq!(open(&disk).get(&raw(block)).unwrap(), block);
    }
}

#[test]
fn a_cut_pack_gives_up_what_it_still_has_and_goes_once_healed() {
    let (disk, blocks) = four_blocks();
    let (path, start, _) = find_record(&disk, &raw(&blocks[1]));
    disk.open(&path, Mode::Write).unwrap().resize(start as u64 + 60).unwrap();
    let store = open(&disk);
    assert_eq!(store.get(&raw(&blocks[0])).unwrap(), blocks[0]);
    assert!(store.get(&raw(&blocks[1])).unwrap_err().is_damage());
    store.gc(&Dags, false).unwrap();
    assert_eq!(fsck(&disk).damaged_files[0].path, path);

    save(&store, "packed", &blocks[..2]).unwrap();
    store.gc(&Dags, false).unwrap();
    assert_clean(&disk);
    assert_eq!(load(&open(&disk), "packed").unwrap(), blocks[..2]);
}

#[test]
fn damage_to_committed_frames_is_reported_and_left_alone() {
    let (disk, store) = roomy();
    for name in ["a", "b", "c"] {
        save(&store, name, &[name.repeat(200).into()]).unwrap();
    }
    let frame_of = |name: &str| find_record(&disk, &raw(name.repeat(200).as_bytes())).1 - 72;
    let log = files(&disk, "log")[0].0.clone();
    for (offset, bytes) in [
        (frame_of("b"), vec![0; frame_of("c") - frame_of("b")]),
        (frame_of("b") + 20, vec![0xff; 4]),
        (frame_of("c"), vec![0; 32]),
        (frame_of("c") + 34, b"x".to_vec()),
    ] {
        let copy = disk.after_restart();
        overwrite(&copy, &log, offset, &bytes);
        let before = files(&copy, "log");
        assert!(Store::open_on(copy.clone(), sim::path()).unwrap_err().is_damage());
        let report = fsck(&copy);
        assert_eq!((report.damaged_files.len(), report.blocks), (1, 4));
        assert_eq!(files(&copy, "log"), before);
    }
}

#[test]
fn a_torn_last_frame_is_set_aside() {
    let (disk, store) = roomy();
    save(&store, "kept", &[]).unwrap();
    save(&store, "torn", &[noise(1, 500)]).unwrap();
    let (log, start, _) = find_record(&disk, &raw(&noise(1, 500)));
    overwrite(&disk, &log, start + 300, &[0; 1000]);
    let store = open(&disk);
    assert_eq!((load(&store, "kept"), load(&store, "torn")), (Some(Vec::new()), None));
    let report = fsck(&disk);
    assert!(report.is_clean());
    assert!(disk.files(&report.set_aside[0])[0].1.ends_with(&noise(1, 500)[..248]));
}

fn with_checkpoints() -> Arc<SimulatedDisk> {
    let sizes = cullet_store::disk::Sizes { tail: 16, ..Default::default() };
    let disk = SimulatedDisk::with_sizes(0, sizes);
    let store = init(&disk);
    save(&store, "bulk", &Vec::from_iter((0..1500).map(|n| noise(n, 9)))).unwrap();
    (0..20).for_each(|n| save(&store, &format!("r{}", n % 7), &[noise(n, 20)]).unwrap());
    assert!(files(&disk, "index").len() > 1);
    disk
}

#[test]
fn a_lost_cut_or_garbled_index_loses_nothing() {
    let disk = with_checkpoints();
    let everything = |store: &Store| -> Vec<_> {
        store.roots("").unwrap().into_iter().map(|(name, _)| (load(store, &name), name)).collect()
    };
    let (expected, mut rng) = (everything(&open(&disk)), fastrand::Rng::with_seed(1));
    let other_store = files(&with_checkpoints(), "index");
    for round in 0..if long() { 2000 } else { 40 } {
        let copy = disk.after_restart();
        let early = open(&copy);
        let (path, bytes) = rng.choice(files(&copy, "index")).unwrap();
        let used: Vec<_> = (0..bytes.len()).step_by(512).filter(|at| bytes[*at] != 0).collect();
        let at = rng.choice(used).unwrap();
        match round % 8 {
            0 => copy.remove(&path).unwrap(),
            1 => copy.open(&path, Mode::Write).unwrap().resize(at as u64).unwrap(),
            2 => overwrite(&copy, &path, at, &[0; 4096]),
            3 => overwrite(&copy, &path, 0, &other_store[0].1),
            _ => flip(&copy, &path, at, round),
        }
        assert!(everything(&open(&copy)) == expected);
        assert!(everything(&early) == expected);
    }
}

#[test]
fn a_log_that_lost_its_end_is_noticed() {
    let disk = with_checkpoints();
    let (log, start, _) = find_record(&disk, &raw(&noise(3, 20)));
    disk.open(&log, Mode::Write).unwrap().resize(start as u64).unwrap();
    assert!(Store::open_on(disk.clone(), sim::path()).unwrap_err().is_damage());
    assert!(!fsck(&disk).is_clean());
}

#[test]
fn a_missing_file_is_noticed() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    (0..10).for_each(|n| save(&store, "a", &[noise(n, 1400)]).unwrap());
    assert_eq!(files(&disk, "log").len(), 3);
    for (path, _) in [files(&disk, "log"), files(&disk, "packs")].concat() {
        let copy = disk.after_restart();
        copy.remove(&path).unwrap();
        assert!(!fsck(&copy).is_clean(), "{path:?}");
    }
}

#[test]
fn a_read_says_that_its_pack_is_missing() {
    let (disk, blocks) = four_blocks();
    assert_clean(&disk);
    let (path, ..) = find_record(&disk, &raw(&blocks[0]));
    disk.remove(&path).unwrap();
    let message = open(&disk).get(&raw(&blocks[0])).unwrap_err().to_string();
    assert!(message.ends_with(&format!("{} is missing", path.display())), "{message}");
}

#[test]
fn the_fuzz_targets_run() {
    for seed in 0..20 {
        let bytes = noise(seed, seed as usize * 37);
        use cullet_store::fuzz::{car, log, pack, unixfs};
        for target in [log, pack, car, unixfs] {
            assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok());
        }
    }
}
