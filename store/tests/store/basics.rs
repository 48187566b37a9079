//! A store in a folder, with no faults.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use cullet_store::codec::RAW;
use cullet_store::sim::{self, Call, SimulatedDisk};
use cullet_store::{Compression, Error, Hash, MAX_BLOCK, Options, Store};

use crate::contract::{Site, tests_on};
use crate::support::*;

struct OnDisk(Arc<SimulatedDisk>);

impl OnDisk {
    fn new(disk: Arc<SimulatedDisk>) -> OnDisk {
        init(&disk);
        OnDisk(disk)
    }
}

impl Site for OnDisk {
    fn open(&self) -> Store {
        open(&self.0)
    }

    fn restart(&self) -> Store {
        open(&self.0.after_power_cut())
    }

    fn assert_clean(&self) {
        assert_clean(&self.0);
    }

    fn assert_few_files(&self) {
        assert!(files(&self.0, "log").len() <= 4 && files(&self.0, "index").len() <= 6);
        assert!(
            files(&self.0, "packs").iter().filter(|(_, bytes)| bytes.len() < 8192).count() <= 3
        );
    }
}

tests_on!(OnDisk::new(SimulatedDisk::new(0)));

#[test]
fn blocks_and_roots_survive_reopening_on_a_real_disk() {
    for compression in [Compression::Zstd, Compression::None] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a/b");
        assert!(matches!(Store::open(&path), Err(Error::NoStore { .. })));
        let options = Options { hash: Hash::Sha2_256, compression };
        let store = Store::init(&path, options).unwrap();
        let mut leaves: Vec<_> = (0..1500).map(|n| noise(n, 300)).collect();
        leaves.extend([Vec::new(), prose(1, 20_000), vec![7; MAX_BLOCK]]);
        save(&store, "big", &leaves).unwrap();
        save(&store, "small", &[noise(1, 9)]).unwrap();

        assert!(matches!(Store::init(&path, options), Err(Error::AlreadyExists { .. })));
        let again = Store::open(&path).unwrap();
        assert_eq!(again.options(), options);
        assert!(load(&again, "big") == Some(leaves));
        assert_eq!(load(&again, "small"), Some(vec![noise(1, 9)]));
        let stat = again.stat(&raw(&prose(1, 20_000))).unwrap().unwrap();
        assert_eq!(
            (stat.size, stat.stored_size < 10_000),
            (20_000, compression == Compression::Zstd)
        );
    }
}

#[test]
fn a_small_commit_is_one_sync_and_a_repeat_is_none() {
    let (disk, store) = roomy();
    save(&store, "first", &[]).unwrap();
    let cost = || {
        let before = disk.calls().len();
        store.put_pinned(Hash::Blake3, RAW, &noise(1, 500)).unwrap();
        let calls = disk.calls().split_off(before).into_iter().map(|(call, _)| call);
        calls.filter(|call| *call != Call::Read).collect::<Vec<_>>()
    };
    assert_eq!(cost(), [Call::Write, Call::Sync, Call::Write]);
    assert_eq!(cost(), []);
}

#[test]
fn a_dropped_stage_leaves_nothing() {
    let disk = SimulatedDisk::new(0);
    let stage = init(&disk).stage();
    (0..5).for_each(|n| drop(put_tree(&stage, &[noise(n, 100_000)])));
    assert!(files(&disk, "packs").len() > 1);
    drop(stage);
    assert_eq!(files(&disk, "packs"), []);
}

#[test]
fn racing_callers_get_one_private_secret() {
    let folder = tempfile::tempdir().unwrap();
    Store::init(folder.path(), Options::default()).unwrap();
    let path = folder.path();
    let secrets = std::thread::scope(|scope| {
        let race =
            |n| scope.spawn(move || Store::open(path).unwrap().secret("key", || vec![n]).unwrap());
        [1, 2, 3, 4].map(race).map(|thread| thread.join().unwrap())
    });
    assert!(secrets.iter().all(|secret| *secret == secrets[0]));
    assert_eq!(path.join("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (disk, _) = roomy();
    overwrite(&disk, &sim::path().join("format"), 0, b"cullet store 2\n");
    let before = disk.files(sim::path());
    let opened = Store::open_on(disk.clone(), sim::path());
    assert!(matches!(opened, Err(Error::NewerFormat { found: 2, .. })));
    assert!(matches!(Store::fsck_on(disk.clone(), sim::path()), Err(Error::NewerFormat { .. })));
    assert_eq!(disk.files(sim::path()), before);
}

#[test]
fn a_read_only_store_can_be_read_even_if_its_last_seal_was_lost() {
    let disk = SimulatedDisk::new(0);
    save(&init(&disk), "tree", &[noise(1, 10)]).unwrap();
    for _ in 0..10 {
        let frozen = disk.after_power_cut();
        frozen.make_read_only();
        let store = open(&frozen);
        assert_eq!(load(&store, "tree"), Some(vec![noise(1, 10)]));
        assert_eq!(
            save(&store, "new", &[]).unwrap_err().io_kind(),
            Some(std::io::ErrorKind::ReadOnlyFilesystem)
        );
        assert_clean(&frozen);
    }
}
