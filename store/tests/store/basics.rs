//! One process, no faults.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use cullet_store::codec::{DAG_PB, RAW};
use cullet_store::sim::{self, Call, SimulatedDisk};
use cullet_store::{Blocks, Cid, Compression, Error, Hash, MAX_BLOCK, Options, Pin, Store};

use crate::support::*;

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
fn blocks_are_found_by_multihash() {
    let (_, store) = roomy();
    let cid = store.put_pinned(Hash::Sha2_256, DAG_PB, b"").unwrap();
    let old_form: Cid = "QmdfTbBqBPQ7VNxZEYEj14VmRuZBkqFbiwReogJgS1zR1n".parse().unwrap();
    assert_eq!(store.get(&old_form).unwrap(), "");
    assert_eq!(store.get(&Cid::new_v1(RAW, *cid.hash())).unwrap(), "");
    assert_eq!(store.pinned(&old_form).unwrap(), Some(Pin::Partial));
    let mut out = b"say ".to_vec();
    store.read_into(&"bafkqaatine".parse().unwrap(), &mut out).unwrap();
    assert!(matches!(store.read_into(&raw(b"absent"), &mut out), Err(Error::Missing { .. })));
    assert_eq!(out, b"say hi");
}

#[test]
fn a_cid_that_shares_only_a_prefix_is_missing_and_not_damaged() {
    let (_, store) = roomy();
    for block in [noise(1, 50), prose(1, 5000)] {
        let mut near = store.put_pinned(Hash::Blake3, RAW, &block).unwrap().to_bytes();
        *near.last_mut().unwrap() ^= 1;
        assert!(matches!(store.get(&near.try_into().unwrap()), Err(Error::Missing { .. })));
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
fn a_failed_change_writes_nothing_and_its_stage_can_be_used_again() {
    let disk = SimulatedDisk::new(0);
    let store = init(&disk);
    let (stage, leaves) = (store.stage(), vec![noise(1, 3000), noise(2, 10)]);
    let node = put_tree(&stage, &leaves).unwrap();
    let refused = store.commit(&stage, |transaction| {
        transaction.set_root("tree", Some(b"no"));
        stage.put(Hash::Blake3, RAW, &noise(3, 4000))?;
        assert_eq!(transaction.get(&raw(&leaves[0]))?, leaves[0]);
        store.get(&node)
    });
    assert!(matches!(refused, Err(Error::Missing { .. })));
    assert_eq!(store.roots("").unwrap(), []);

    set_root(&stage, "tree", Some(node)).unwrap();
    drop(stage);
    let again = open(&disk.after_power_cut());
    assert_eq!(load(&again, "tree"), Some(leaves));
    assert_eq!(again.get(&raw(&noise(3, 4000))).unwrap(), noise(3, 4000));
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
fn input_past_a_limit_is_refused() {
    let (_, store) = roomy();
    let stage = store.stage();
    assert!(matches!(
        stage.put(Hash::Blake3, RAW, &vec![0; MAX_BLOCK + 1]),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(save(&store, &"n".repeat(1025), &[]), Err(Error::TooLarge { .. })));
    assert!(matches!(store.secret("../key", Vec::new), Err(Error::InvalidName { .. })));
}

#[test]
fn roots_match_a_map_through_checkpoints_and_folds_and_files_stay_few() {
    let disk = SimulatedDisk::new(0);
    let (mut store, mut rng) = (init(&disk), fastrand::Rng::with_seed(1));
    let mut model = BTreeMap::new();
    for step in 0..if long() { 20_000 } else { 800 } {
        let name = format!("{}/{}", rng.char('a'..='c'), rng.u8(..60));
        let (stage, length) = (store.stage(), if step % 40 == 0 { 2500 } else { 30 });
        let cid = rng.bool().then(|| stage.put(Hash::Blake3, RAW, &noise(step, length)).unwrap());
        set_root(&stage, &name, cid).unwrap();
        match cid {
            Some(cid) => model.insert(name, cid.to_bytes().into()),
            None => model.remove(&name),
        };
        if step % 53 == 0 {
            store = open(&disk);
            let expected = model.clone().into_iter().filter(|(name, _)| name.starts_with("b/"));
            assert_eq!(store.roots("b/").unwrap(), Vec::from_iter(expected));
        }
    }
    for (name, value) in &model {
        assert_eq!(store.root(name).unwrap().as_ref(), Some(value));
        store.get(&value[..].try_into().unwrap()).unwrap();
    }
    assert!(files(&disk, "log").len() <= 4 && files(&disk, "index").len() <= 6);
    assert!(files(&disk, "packs").iter().filter(|(_, bytes)| bytes.len() < 8192).count() <= 3);
    assert_clean(&disk);
    assert_eq!(open(&disk).roots("").unwrap(), Vec::from_iter(model));
}

#[test]
fn a_recursive_pin_needs_the_whole_dag() {
    let (_, store) = roomy();
    let stage = store.stage();
    let node = put_list(&stage, &[raw(b"later")]).unwrap();
    let refused = store.commit_pinned(&stage, &[node], Pin::Recursive);
    assert!(matches!(refused, Err(Error::Missing { cid }) if cid == raw(b"later")));
    stage.put(Hash::Blake3, RAW, b"later").unwrap();
    store.commit_pinned(&stage, &[node], Pin::Recursive).unwrap();
    store.pin(&node, Pin::Direct).unwrap();
    assert_eq!(store.pins().unwrap(), [(node, Pin::Recursive)]);
    assert_eq!((store.unpin(&node).unwrap(), store.unpin(&node).unwrap()), (true, false));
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
