//! The store through its public interface.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use cullet_store::{Blocks, Error, Hash, Options, Store, codec::RAW};

#[test]
fn commits_survive_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::init(folder.path(), Options::default()).unwrap();
    let mut all = Vec::new();
    for n in 0..2000_usize {
        let stage = store.stage();
        let block = n.to_le_bytes().repeat(if n % 500 == 0 { 100_000 } else { n % 300 });
        let noise: Vec<u8> =
            (0..if n % 700 == 0 { 400_000 } else { 9 }).map(|_| fastrand::u8(..)).collect();
        let cids = stage.put_many(Hash::Blake3, RAW, &[&block, &noise]).unwrap();
        store
            .commit(&stage, |tx| {
                Ok::<_, Error>(tx.set_root(&format!("r{}", n % 50), Some(&noise[..4])))
            })
            .unwrap();
        all.extend(cids.into_iter().zip([block, noise]));
    }
    assert!(std::fs::read_dir(folder.path().join("index")).unwrap().count() > 0);
    let again = Store::open(folder.path()).unwrap();
    assert_eq!(again.roots("r").unwrap().len(), 50);
    assert_eq!(again.roots("r").unwrap(), store.roots("").unwrap());
    for (cid, block) in all {
        assert_eq!(again.get(&cid).unwrap(), block);
    }
}
