//! One handle at a time.

use std::collections::BTreeMap;

use cullet_store::codec::{DAG_PB, RAW};
use cullet_store::{Blocks, Cid, Error, Hash, MAX_BLOCK, Pin};

use super::Site;
use super::trees::*;

pub fn blocks_are_found_by_multihash(site: &dyn Site) {
    let store = site.open();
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

pub fn a_cid_that_shares_only_a_prefix_is_missing_and_not_damaged(site: &dyn Site) {
    let store = site.open();
    for block in [noise(1, 50), prose(1, 5000)] {
        let mut near = store.put_pinned(Hash::Blake3, RAW, &block).unwrap().to_bytes();
        *near.last_mut().unwrap() ^= 1;
        assert!(matches!(store.get(&near.try_into().unwrap()), Err(Error::Missing { .. })));
    }
}

pub fn a_failed_change_writes_nothing_and_its_stage_can_be_used_again(site: &dyn Site) {
    let store = site.open();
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
    let again = site.restart();
    assert_eq!(load(&again, "tree"), Some(leaves));
    assert_eq!(again.get(&raw(&noise(3, 4000))).unwrap(), noise(3, 4000));
}

pub fn input_past_a_limit_is_refused(site: &dyn Site) {
    let store = site.open();
    let stage = store.stage();
    assert!(matches!(
        stage.put(Hash::Blake3, RAW, &vec![0; MAX_BLOCK + 1]),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(save(&store, &"n".repeat(1025), &[]), Err(Error::TooLarge { .. })));
    assert!(matches!(store.secret("../key", Vec::new), Err(Error::InvalidName { .. })));
}

pub fn roots_match_a_map_through_checkpoints_and_folds_and_files_stay_few(site: &dyn Site) {
    let (mut store, mut rng) = (site.open(), fastrand::Rng::with_seed(1));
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
            store = site.open();
            let expected = model.clone().into_iter().filter(|(name, _)| name.starts_with("b/"));
            assert_eq!(store.roots("b/").unwrap(), Vec::from_iter(expected));
        }
    }
    for (name, value) in &model {
        assert_eq!(store.root(name).unwrap().as_ref(), Some(value));
        store.get(&value[..].try_into().unwrap()).unwrap();
    }
    site.assert_few_files();
    site.assert_clean();
    assert_eq!(site.open().roots("").unwrap(), Vec::from_iter(model));
}

pub fn a_recursive_pin_needs_the_whole_dag(site: &dyn Site) {
    let store = site.open();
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
