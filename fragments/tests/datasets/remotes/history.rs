//! What travels: history, tags, indexes and commitments, and never private data.

use cullet_fragments::index::Kind;
use cullet_fragments::{History, Keep};

use super::*;
use crate::indexes::toy::{Toy, assert_indexes_agree, on};
use crate::support::seeds;

/// The least that the random digits of one version's rows can take.
const VERSION_BYTES: u64 = 3000 * 16;

/// Three versions, a tag on the first, and a fragment pending.
fn with_history() -> TestStore {
    let store = TestStore::with(&rows(0..3000), &["id"]);
    store.tag("d", "first", false).unwrap();
    store.replace("d", &rows(5000..8000)).unwrap();
    store.describe("d", |meta| meta.set("title", "Codes"), &plain()).unwrap();
    append(&store, 9000..9001);
    store
}

#[test]
fn a_pull_brings_history_and_tags_and_then_has_nothing_to_do() {
    let (store, site, copy) = (with_history(), Site::new(), TestStore::new());
    let pushed = site.push(&store);
    let archived = store.state("d").unwrap().export_car(true, &mut Vec::new()).unwrap();
    let pulled = site.pull(&copy);
    assert_eq!((pushed.committed, pulled.created), (true, true));
    assert_eq!((pulled.signed_head, pulled.status), (pushed.signed_head, archived.status));
    assert_eq!(pulled.standing.owners, [store.did().unwrap()]);
    assert_same(&copy, &store);
    assert_eq!(copy.text("d@first"), rows(0..3000));
    assert_eq!(site.text("d@first").unwrap(), rows(0..3000));
    assert_eq!(site.text("d").unwrap(), store.text("d"));

    let (again, pulled) = (site.push(&store), site.pull(&copy));
    assert_eq!(
        (again.committed, again.signed_head, again.traffic.sent),
        (false, pushed.signed_head, 0)
    );
    assert_eq!((pulled.committed, pulled.traffic.requests), (false, 1));
    store.tag("d@2", "first", true).unwrap();
    let moved = site.push(&store).signed_head.to_string();
    assert!(site.pull(&copy).committed);
    assert_eq!(copy.text("d@first"), rows(5000..8000));
    for holder in [&store, &copy] {
        holder.gc(false).unwrap();
        assert_eq!(holder.verify(&moved, &Default::default()).unwrap().versions, 3);
    }
}

#[test]
fn a_copy_without_history_costs_less_and_follows_later_pushes() {
    let (store, copy) = (with_history(), TestStore::new());
    let site = Site::of(&store);
    assert!(
        site.pull_with(&copy, shallow()).unwrap().traffic.received < site.size() - VERSION_BYTES
    );
    assert_refused(copy.state("d@1").map(drop), &["starts at version 3"]);
    store.compact("d").unwrap();
    append(&store, 9001..9003);
    site.push(&store);
    site.pull(&copy);
    assert_same(&copy, &store);
    assert_eq!(copy.state("d").unwrap().verify().unwrap().history, History::Shallow);
}

#[test]
fn history_that_a_push_left_out_stays_out_until_it_is_asked_for() {
    let (store, site) = (with_history(), Site::new());
    let push = |history| store.push("d", &site.remote(), PushOptions { history, rewrite: false });
    push(Some(false)).unwrap();
    store.compact("d").unwrap();
    push(None).unwrap();
    assert_refused(site.text("d@1"), &["starts at version 3"]);
    assert_refused(site.text("d@first"), &["no tag"]);
    assert_eq!(site.copy().state("d").unwrap().verify().unwrap().versions, 2);
    push(Some(true)).unwrap();
    assert_eq!(site.copy().text("d@first"), rows(0..3000));
}

#[test]
fn pruning_reaches_copies_and_a_rewrite_frees_the_remote() {
    let store = with_history();
    store.replace("d", &rows(20_000..23_000)).unwrap();
    let site = Site::of(&store);
    let (copy, before) = (site.copy(), site.size());
    store.prune("d", Keep::Versions(1), false).unwrap();
    store.gc(false).unwrap();
    assert!(site.push(&store).traffic.sent < before / 4);
    site.pull(&copy);
    store.push("d", &site.remote(), PushOptions { history: None, rewrite: true }).unwrap();
    assert!(site.size() < before - VERSION_BYTES);
    for copy in [copy, site.copy()] {
        assert_same(&copy, &store);
        assert_eq!(copy.state("d").unwrap().verify().unwrap().history, History::Pruned);
        assert_eq!(copy.text("d@first"), rows(0..3000));
    }
}

#[test]
fn a_copy_follows_past_a_prune_if_it_can_see_across_or_is_told_to() {
    let store = TestStore::with(&rows(0..10), &[]);
    let site = Site::of(&store);
    let copy = site.copy();
    for (first, pushes_each) in [(10, true), (20, false)] {
        for id in first..first + 3 {
            append(&store, id..id + 1);
            store.compact("d").unwrap();
            pushes_each.then(|| site.push(&store));
        }
        store.prune("d", Keep::Versions(1), false).unwrap();
        store.gc(false).unwrap();
        site.push(&store);
        if !pushes_each {
            assert_pull_refused(&site, &copy, ErrorKind::Conflict, &["--allow-gap"]);
        }
        let options = PullOptions { allow_gap: !pushes_each, ..PullOptions::default() };
        site.pull_with(&copy, options).unwrap();
        assert_same(&copy, &store);
    }
}

#[test]
fn commitments_and_indexes_travel_and_private_rows_and_former_keys_do_not() {
    let (toy, site) = (Toy::default(), Site::new());
    let store = TestStore::with("id,v\n1,FORMER-KEY\n2,b\n", &["id"]).indexing(&toy);
    let many = rows(10..400);
    store.append("d", csv(&many), &plain()).unwrap();
    store.compact("d").unwrap();
    store.add_index("d", None, on(Kind::Sorted, &["v"])).unwrap();
    store.upsert("d", csv("id,v\n1,a\n"), &plain()).unwrap();
    store.compact("d").unwrap();
    store.vault(None).add("d", "l", csv("id,ill\n1,SECRET-MARK\n"), &plain()).unwrap();
    store.push("d", &site.remote(), PushOptions { history: Some(false), rewrite: false }).unwrap();
    let key = fs::read_to_string(store.store().path().join("signing-key")).unwrap();
    let secrets = ["SECRET-MARK", "FORMER-KEY", key.trim()];
    let mut shown = Vec::new();
    for (path, bytes) in site.files() {
        // Compression must not hide a leak, so the records are unpacked too.
        let mut rest = &bytes[..];
        while let Some((cid, length)) = cullet_store::travel::peek(rest) {
            assert!(cullet_store::travel::unpack(&cid, &rest[..length], &mut shown), "{path:?}");
            rest = &rest[length..];
        }
        shown.extend(bytes);
    }
    let shows = |text: &str| memchr::memmem::find(&shown, text.as_bytes()).is_some();
    assert!(shows(&many[HEADER.len()..][..200]) && !secrets.into_iter().any(shows));

    let copy = TestStore::new().indexing(&toy);
    site.pull(&copy);
    store.vault(None).add("d", "m", csv("id\n2\n"), &plain()).unwrap();
    append(&store, 500..510);
    store.compact("d").unwrap();
    site.push(&store);
    site.pull(&copy);
    assert_same(&copy, &store);
    let state = copy.state("d").unwrap();
    assert_eq!((state.commitments().unwrap().len(), assert_indexes_agree(&state).len()), (2, 1));
}

#[test]
fn copies_follow_any_run_of_writes_pushes_and_collections() {
    for seed in seeds(3) {
        let (mut rng, mut next) = (fastrand::Rng::with_seed(seed), 2000);
        let store = TestStore::with(&rows(0..next), &["id"]);
        let site = Site::of(&store);
        let (full, partial) = (site.copy(), TestStore::new());
        for step in 0..24 {
            let (id, count) = (rng.u64(..2000), [1, 3, 900][rng.usize(..3)]);
            match rng.u8(..7) {
                0 => drop(store.compact("d").unwrap()),
                1 => {
                    drop(store.upsert("d", csv(&format!("id,v\n{id},{step}\n")), &plain()).unwrap())
                }
                2 => drop(store.replace("d", &rows(id..id + 1500)).unwrap()),
                3 => drop(store.revert("d@1", &plain()).unwrap()),
                4 => drop(store.tag("d", "moving", true).unwrap()),
                _ => append(&store, next + 2000..next + 2000 + count),
            }
            next += count;
            if rng.bool() {
                site.push(&store);
                assert!(site.text("d").unwrap() == store.text("d"), "seed {seed}, step {step}");
                let (copy, options) = if rng.bool() {
                    (&full, PullOptions::default())
                } else {
                    (&partial, shallow())
                };
                site.pull_with(copy, options).unwrap();
                assert_same(copy, &store);
            }
        }
        let signed_head = site.push(&store).signed_head.to_string();
        store.gc(false).unwrap();
        store.verify(&signed_head, &Default::default()).unwrap();
        assert_same(&site.copy(), &store);
    }
}
