//! Named indexes, with a toy indexer in place of the real kinds.

mod disks;
mod keeping;
mod lifetime;
mod scans;
pub mod toy;

use cullet_fragments::index::{Condition, Kind};

use self::toy::{Toy, on};
use crate::support::TestStore;

const HEADER: &str = "id,shade,note\n";
const ALL: [&str; 3] = ["column", "sorted-shade", "statistics"];

/// Rows of about a kilobyte, so that few make many sections.
fn rows(ids: impl IntoIterator<Item = u64>, shift: u64) -> String {
    let row =
        |id| format!("{id},s{},{}\n", (id * 7919 + shift) % 1009, format!("{id:010}").repeat(100));
    HEADER.to_owned() + &ids.into_iter().map(row).collect::<String>()
}

/// A store whose dataset `d` has `count` rows and an index of each shape.
fn indexed(count: u64) -> (TestStore, Toy) {
    let toy = Toy::default();
    let store = TestStore::with(&rows(0..count, 0), &["id"]).indexing(&toy);
    let before = store.state("d").unwrap().status();
    for definition in
        [on(Kind::Column, &[]), on(Kind::Sorted, &["shade"]), on(Kind::Statistics, &[])]
    {
        store.add_index("d", None, definition).unwrap();
    }
    assert_eq!(store.state("d").unwrap().status(), before);
    assert_eq!(toy.work(), 3 * count);
    (store, toy)
}

fn conditions(store: &TestStore) -> Vec<Condition> {
    store.state("d").unwrap().list_indexes().unwrap().iter().map(|index| index.condition).collect()
}

/// Every index is of the latest version, gives the state's rows and verifies.
#[track_caller]
fn assert_current(store: &TestStore) {
    let state = store.state("d").unwrap();
    assert!(conditions(store).iter().all(|condition| *condition == Condition::Current));
    assert_eq!(toy::assert_indexes_agree(&state).len(), conditions(store).len());
    assert_eq!(state.verify().unwrap().unchecked_indexes, [""; 0]);
}
