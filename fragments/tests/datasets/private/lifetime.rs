//! Commitments through a dataset's life: versions, pruning, archives and removal.

use std::time::Duration;

use cullet_fragments::{Keep, Meta};
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Options, Store};

use super::*;
use crate::support::{keyed, seeds};

#[test]
fn commitments_outlive_every_kind_of_version_and_come_back_from_an_archive() {
    let (mut store, vault) = with_patients(3);
    erase(&vault, &[0]).unwrap();
    let before = store.state("d").unwrap().commitments().unwrap();
    store.append("d", csv("id,arm\n2,b\n"), &plain()).unwrap();
    store.compact("d").unwrap();
    store.replace("d", "id,arm\n3,c\n").unwrap();
    let title = |meta: &mut Meta| meta.set("title", "Trial");
    store.describe("d", title, &plain()).unwrap();
    store.revert("d@1", &plain()).unwrap();
    store.prune("d", Keep::Versions(1), false).unwrap();
    add(&vault, "later", &patients(5..6)).unwrap();
    store.gc(false).unwrap();
    store.reopen();
    let state = store.state("d").unwrap();
    assert_eq!((state.status().height, state.verify().unwrap().private), (5, 3));
    assert_eq!(state.commitments().unwrap()[..1], before);

    for history in [false, true] {
        let other = TestStore::new();
        let restored = other.restore("d", &archive(&store, "d", history)[..]).unwrap();
        assert_eq!(restored.verified.private, 3);
        other.gc(false).unwrap();
        assert_eq!(other.state("d").unwrap().commitments().unwrap(), state.commitments().unwrap());
        let vault = other.vault(Some(vault.path().to_owned()));
        assert!(check(&vault, csv(&patients(1..3))).matches);
        assert_eq!(disclose(&vault, 2).unwrap().signer, store.did().unwrap());
        assert!(add(&vault, "stranger", "a\n1\n").is_err() && erase(&vault, &[1]).is_err());
        assert!(vault_holds(&vault, marker(1)));
    }
}

#[test]
fn an_older_state_has_the_commitments_of_its_time() {
    let (store, vault) = with_patients(1);
    store.replace("d", "id,arm\n2,b\n").unwrap();
    add(&vault, "later", &patients(5..6)).unwrap();
    assert_eq!(store.state("d@1").unwrap().commitments().unwrap().len(), 1);
    store.state("d@1").unwrap().verify().unwrap();
    let restored = TestStore::new().restore("d", &archive(&store, "d@1", true)[..]).unwrap();
    assert_eq!(restored.verified.private, 1);
}

#[test]
fn many_commitments_cost_a_compaction_nothing() {
    let count = seeds(200).end;
    let disk = SimulatedDisk::with_sizes(1, Default::default());
    let store = Store::init_on(disk.clone(), sim::path(), Options::default()).unwrap();
    let repository = Repository::from(store);
    repository.create("d", csv("id\n0\n"), &keyed(&["id"])).unwrap();
    let (vault, head) = (repository.vault(None), || {
        let root = repository.store().root("dataset/d").unwrap().unwrap();
        let (head, _): (serde_bytes::ByteBuf, ()) = serde_ipld_dagcbor::from_slice(&root).unwrap();
        cullet_store::Blocks::get(repository.store(), &head[..].try_into().unwrap()).unwrap().len()
    });
    let reads_to_compact = |id: u64| {
        repository.append("d", csv(&format!("id\n{id}\n")), &plain()).unwrap();
        let copy = disk.after_restart();
        let fresh = Repository::from(Store::open_on(copy.clone(), sim::path()).unwrap());
        let before = copy.calls().len();
        fresh.compact("d").unwrap();
        copy.calls().len() - before
    };
    add(&vault, "first", "a\n1\n").unwrap();
    let (head_bytes, reads) = (head(), reads_to_compact(1));
    repository.compact("d").unwrap();
    (1..count).for_each(|label| drop(add(&vault, &format!("l{label}"), "a\n1\n").unwrap()));
    assert_eq!(head(), head_bytes);
    assert!(reads_to_compact(2) < 2 * reads);
    let restored = TestStore::new().restore("d", &archive(&repository, "d", false)[..]).unwrap();
    assert_eq!(restored.verified.private, count);
}

#[test]
fn a_removed_datasets_data_outlives_collection_for_the_sake_of_its_archives() {
    let (store, vault) = with_patients(1);
    let backup = archive(&store, "d", false);
    store.restore("twin", &backup[..]).unwrap();
    store.remove("twin", Duration::ZERO).unwrap();
    store.remove("d", Duration::from_secs(3600)).unwrap();
    assert!(vault.gc(false).unwrap().1.is_empty());
    store.undo_removal("d").unwrap();
    assert_eq!(disclose(&vault, 0).unwrap().number, 0);

    store.remove("d", Duration::ZERO).unwrap();
    assert_eq!(vault.gc(true).unwrap().1.len(), 1);
    assert_eq!(vault.gc(false).unwrap().1[0].label.as_deref(), Some("l"));
    assert!(vault_holds(&vault, marker(0)));
    store.restore("d", &backup[..]).unwrap();
    assert_eq!(disclose(&vault, 0).unwrap().number, 0);

    store.remove("d", Duration::ZERO).unwrap();
    store.gc(false).unwrap();
    assert_eq!(vault.sweep(true).unwrap().destroyed.len(), 1);
    assert!(files(vault.path()).is_empty());
}

#[test]
fn another_stores_data_is_reported_and_destroyed_only_on_request() {
    let (store, vault) = with_patients(1);
    let other = TestStore::new();
    other.restore("copy", &archive(&store, "d", false)[..]).unwrap();
    other.remove("copy", Duration::ZERO).unwrap();
    let (shared, notes) = (other.vault(Some(vault.path().into())), vault.path().join("my.private"));
    fs::write(&notes, "not ours").unwrap();
    assert_eq!(shared.gc(false).unwrap().1[0].dataset.as_deref(), Some("d"));
    assert_eq!(disclose(&vault, 0).unwrap().number, 0);
    assert_eq!(shared.sweep(true).unwrap().destroyed.len(), 1);
    assert_eq!(files(vault.path()), [notes]);
}
