//! Records that come from another store.

use cullet_store::codec::RAW;
use cullet_store::travel::{self, Check};
use cullet_store::{Blocks, Cid, Error, Hash, Options, Store};
use xxhash_rust::xxh3::xxh3_64;

/// A compressed record of `block`, which claims to be of `claimed` and passes its own checksums.
fn record(store: &Store, block: &[u8], claimed: &Cid) -> Vec<u8> {
    let (stage, mut record) = (store.stage(), Vec::new());
    let cid = stage.put(Hash::Blake3, RAW, block).unwrap();
    store.commit(&stage, |_| Ok::<_, Error>(())).unwrap();
    store.read_record(&cid, &mut record, &mut Vec::new()).unwrap();
    record[12..44].copy_from_slice(claimed.hash().digest());
    let check = xxh3_64(&record[..48]) as u32;
    record[48..travel::HEADER].copy_from_slice(&check.to_le_bytes());
    assert!(record.len() < block.len());
    record
}

#[test]
fn a_leaf_whose_check_was_put_off_is_committed_only_if_it_is_right() {
    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from", "to"]
        .map(|name| Store::init(&folder.path().join(name), Options::default()).unwrap());
    let cid = Hash::Blake3.cid(RAW, &[1; 4096]);
    for (block, is_right) in [([2; 4096], false), ([1; 4096], true)] {
        let (stage, record) = (to.stage(), record(&from, &block, &cid));
        let unpacked = |_, _: Option<&[u8]>| -> Result<(), Error> { panic!("it was unpacked") };
        stage.put_records(Check::OnFirstRead, &[(&cid, &record)], unpacked).unwrap();
        assert_eq!(to.commit(&stage, |_| Ok::<_, Error>(())).is_ok(), is_right);
        assert_eq!(to.has(&cid).unwrap(), is_right);
    }
    assert_eq!(to.get(&cid).unwrap(), [1; 4096][..]);
}
