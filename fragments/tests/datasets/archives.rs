//! A dataset leaves one store as a CAR archive, and enters another only if it is whole.

use cullet_fragments::{ErrorKind, Keep};

use crate::support::{TestStore, assert_refused, csv, plain};

fn archive(store: &TestStore, reference: &str, history: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    store.state(reference).unwrap().export_car(history, &mut bytes).unwrap();
    bytes
}

/// Three versions, a tag on the first, and a fragment pending.
fn with_history() -> TestStore {
    let rows: String = (0..5000).map(|id| format!("{id},{}\n", id * 31)).collect();
    let store = TestStore::with(&format!("id,v\n{rows}"), &["id"]);
    store.tag("d", "first", false).unwrap();
    store.upsert("d", csv("id,v\n7,x\n"), &plain()).unwrap();
    store.compact("d").unwrap();
    store.describe("d", |meta| meta.set("title", "Codes"), &plain()).unwrap();
    store.append("d", csv("id,v\nlast,1\n"), &plain()).unwrap();
    store
}

#[test]
fn an_archive_restores_a_dataset_with_or_without_its_history() {
    let (store, other) = (with_history(), TestStore::new());
    for (name, history, starts_at) in [("shallow", false, 3), ("whole", true, 1)] {
        let restored = other.restore(name, archive(&store, "d", history).as_slice()).unwrap();
        other.gc(false).unwrap();
        assert_eq!(other.state(name).unwrap().verify().unwrap().history_starts_at, starts_at);
        assert_eq!(restored.verified.status, store.state("d").unwrap().status());
        assert_eq!(other.lineage(name), store.lineage("d"));
        assert_eq!(other.text(&restored.signed_head.to_string()), store.text("d"));
    }
    assert_eq!(other.text("whole@first"), store.text("d@1"));
    assert_refused(other.state("shallow@2").map(drop), &["starts at version 3"]);
    assert_eq!(
        other.append("whole", csv("id,v\nmine,1\n"), &plain()).unwrap_err().kind(),
        ErrorKind::NotAllowed
    );
    assert_refused(other.restore("whole", archive(&store, "d", true).as_slice()), &["already"]);
}

#[test]
fn an_archive_of_a_pruned_dataset_keeps_its_tags() {
    let (store, other) = (with_history(), TestStore::new());
    store.prune("d", Keep::Versions(1), false).unwrap();
    store.gc(false).unwrap();
    other.restore("d", archive(&store, "d", true).as_slice()).unwrap();
    assert_eq!(other.text("d@first"), store.text("d@first"));
}

#[test]
fn a_signed_head_is_the_same_each_time_and_is_kept_until_pruned() {
    let store = with_history();
    let head = || store.state("d").unwrap().export_car(true, &mut Vec::new()).unwrap().signed_head;
    let first = head();
    assert_eq!(head(), first);
    store.compact("d").unwrap();
    store.gc(false).unwrap();
    assert_eq!(store.state(&first.to_string()).unwrap().verify().unwrap().versions, 3);
    store.prune("d", Keep::Versions(1), false).unwrap();
    store.gc(false).unwrap();
    assert!(store.store().stat(&first).unwrap().is_none());
}

#[test]
fn an_archive_that_is_cut_or_altered_anywhere_restores_nothing() {
    let (whole, other) = (archive(&with_history(), "d", true), TestStore::new());
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let at = rng.usize(..whole.len());
        let mut altered = whole.clone();
        altered[at] ^= 1 << rng.u8(..8);
        assert!(other.restore("d", &whole[..at]).is_err(), "cut at {at}");
        assert!(other.restore("d", altered.as_slice()).is_err(), "altered at {at}");
    }
    assert!(other.names().unwrap().is_empty());
}
