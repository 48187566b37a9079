//! Indexes under collection, pruning, archives and changes of writers.

use cullet_fragments::index::Condition::{Current, Untrusted};
use cullet_fragments::index::{Grain, Kind};
use cullet_fragments::{
    ErrorKind, Expected, Keep, Role, VerifiedFile, WriterChange, verify_file, verify_file_with,
};

use super::toy::{Toy, on};
use super::{assert_current, conditions, indexed, rows};
use crate::support::{TestStore, csv, plain};

fn archive(store: &TestStore, reference: &str) -> (Vec<u8>, Vec<String>) {
    let mut bytes = Vec::new();
    let archived = store.state(reference).unwrap().export_car(true, &mut bytes).unwrap();
    (bytes, archived.notices)
}

fn copy(store: &TestStore, into: &TestStore) {
    into.restore("d", archive(store, "d").0.as_slice()).unwrap();
}

fn names(store: &TestStore) -> Vec<String> {
    store.state("d").unwrap().list_indexes().unwrap().into_iter().map(|index| index.name).collect()
}

#[test]
fn only_the_latest_indexes_outlive_a_collection() {
    let (with, without) = (indexed(300).0, TestStore::with(&rows(0..300, 0), &["id"]));
    let extra = || with.gc(false).unwrap().kept_blocks - without.gc(false).unwrap().kept_blocks;
    let at_first = extra();
    for (store, id) in (300..310).flat_map(|id| [(&with, id), (&without, id)]) {
        store.upsert("d", csv(&rows([id - 300, id], 1)), &plain()).unwrap();
        store.compact("d").unwrap();
    }
    // The sorted index may have gained two runs.
    assert!(extra() <= at_first + 4);
    assert_current(&with);
    with.prune("d", Keep::Versions(1), false).unwrap();
    without.prune("d", Keep::Versions(1), false).unwrap();
    extra();
    assert_current(&with);
    names(&with).iter().for_each(|name| with.drop_index("d", name).unwrap());
    assert_eq!(extra(), 0);
}

#[test]
fn the_sort_key_of_a_redacted_row_is_neither_exported_nor_left_by_pruning() {
    let secret = "id,shade\n9999,secret-shade\n";
    let holds_secret = |bytes: &[u8]| memchr::memmem::find(bytes, b"secret-shade").is_some();
    let redacted = || {
        let store = TestStore::with(&(secret.to_owned() + "1,a\n2,b\n3,c\n4,d\n"), &["id"]);
        let repository = store.another_handle().with_indexers(Toy::default().indexers());
        repository.add_index("d", None, on(Kind::Sorted, &["shade"])).unwrap();
        repository.redact("d", csv(secret), &plain()).unwrap();
        repository.compact("d").unwrap();
        (store, repository)
    };
    let ((_store, repository), mut bytes) = (redacted(), Vec::new());
    assert!(
        repository.state("d").unwrap().export_car(false, &mut bytes).unwrap().notices.is_empty()
    );
    assert!(!holds_secret(&bytes));
    let copy = TestStore::new();
    copy.restore("d", bytes.as_slice()).unwrap();
    assert_eq!(names(&copy), ["sorted-shade"]);
    repository.state("d").unwrap().verify().unwrap();

    let (store, repository) = redacted();
    repository.prune("d", Keep::Versions(1), false).unwrap();
    repository.gc(false).unwrap();
    for folder in ["log", "packs"] {
        for file in store.store().path().join(folder).read_dir().unwrap() {
            assert!(!holds_secret(&std::fs::read(file.unwrap().path()).unwrap()));
        }
    }
}

#[test]
fn an_index_whose_version_was_pruned_is_unused_until_it_is_built_again() {
    let (store, _) = indexed(50);
    let plain_handle = store.another_handle();
    plain_handle.snapshot("d", csv(&rows(1..51, 0)), &Default::default()).unwrap();
    plain_handle.prune("d", Keep::Versions(1), false).unwrap();
    store.gc(false).unwrap();
    let state = store.state("d").unwrap();
    assert!(state.index("sorted-shade").unwrap().unwrap().sorted().unwrap().is_none());
    assert!(state.verify().unwrap().unchecked_indexes[0].contains("pruned"));
    assert_eq!(archive(&store, "d").1.len(), 2);
    store.compact("d").unwrap();
    assert_current(&store);
}

#[test]
fn a_reader_of_a_collected_index_scans_or_is_told_to_try_again() {
    let (store, toy) = indexed(300);
    let other = store.another_handle().with_indexers(toy.indexers());
    let (opened, unopened) = (store.state("d").unwrap(), other.state("d").unwrap());
    let section = &opened.sections(Grain::Coarse).unwrap()[0];
    let part = opened.index("column").unwrap().unwrap().part(section).unwrap().unwrap();
    store.replace("d", &rows(0..300, 1)).unwrap();
    store.gc(false).unwrap();
    assert_eq!(part.files["rows"].read_all().unwrap_err().kind(), ErrorKind::Conflict);
    // Until it looks at the store again, another handle may still have the old files open.
    other.names().unwrap();
    assert!(unopened.indexes().unwrap().is_empty());
    assert_eq!(unopened.statistics(&toy).unwrap().len(), 1);
    unopened.verify().unwrap();
}

#[test]
fn an_archive_carries_the_indexes_that_a_writer_added() {
    let (store, toy) = indexed(300);
    store.append("d", csv(&rows([300], 0)), &plain()).unwrap();
    let (bytes, notices) = archive(&store, "d");
    store.drop_index("d", "statistics").unwrap();
    assert!(archive(&store, "d") == (bytes.clone(), notices), "statistics changed the archive");
    let unchecked = |file| match file {
        Ok(VerifiedFile::Archive(verified)) => (verified.indexes, verified.unchecked_indexes.len()),
        other => panic!("{other:?}"),
    };
    let expected = &Expected::default();
    assert_eq!(unchecked(verify_file_with(&bytes[..], expected, &toy.indexers())), (4, 0));
    assert_eq!(unchecked(verify_file(&bytes[..], expected)), (2, 2));

    // A reader who is no writer uses them, and adds its own, which stay with it.
    let reader = TestStore::new().indexing(&toy);
    copy(&store, &reader);
    reader.state("d").unwrap().statistics(&toy).unwrap();
    reader.add_index("d", Some("mine"), on(Kind::Sorted, &["id"])).unwrap();
    assert_eq!(names(&reader), ["column", "mine", "sorted-shade", "statistics"]);
    assert_current(&reader);
    assert_eq!(archive(&reader, "d").1, ["the index \"mine\" is left out, as no writer signed it"]);

    store.compact("d").unwrap();
    assert_eq!(unchecked(verify_file(&archive(&store, "d@1").0[..], expected)), (0, 0));
}

#[test]
fn a_removed_writers_index_is_not_used_until_it_is_built_again() {
    let toy = Toy::default();
    let (owner, writer) = (TestStore::with(&rows(0..50, 0), &[]), TestStore::new().indexing(&toy));
    let did = writer.did().unwrap();
    owner.change_writers("d", &WriterChange::Add(did.clone(), Role::Writer), false).unwrap();
    copy(&owner, &writer);
    writer.add_index("d", None, on(Kind::Column, &[])).unwrap();
    owner.rename("d", "old").unwrap();
    copy(&writer, &owner);
    assert_eq!(conditions(&owner), [Current]);

    owner.change_writers("d", &WriterChange::Remove(did, Role::Writer), false).unwrap();
    let state = owner.state("d").unwrap();
    assert_eq!((conditions(&owner), state.indexes().unwrap().len()), (vec![Untrusted], 0));
    assert!(state.verify().unwrap().unchecked_indexes[0].contains("no longer a writer"));
    verify_file(&archive(&owner, "d").0[..], &Expected::default()).unwrap();

    let owner = owner.indexing(&toy);
    toy.work();
    owner.compact("d").unwrap();
    assert_eq!(toy.work(), 50);
    assert_current(&owner);

    // The store's own earlier key is trusted, so a rotation only signs again.
    toy.work();
    let rotated = owner.rotate_key().unwrap();
    assert_eq!(owner.state("d").unwrap().list_indexes().unwrap()[0].author, rotated.did);
    assert_eq!(toy.work(), 0);
}
