//! Writers come and go, keys rotate, and proofs agree with plain reads.

use cullet_fragments::WriterChange::{Add, Remove, Replace};
use cullet_fragments::rows::Input;
use cullet_fragments::{
    Did, ErrorKind, Expected, Proven, Question, Repository, Role, VerifiedFile, verify_file,
};

use crate::support::{TestStore, assert_refused, csv, keyed, plain, seeds};

fn trusting(did: &Did) -> Expected {
    Expected { trust: Some(did.clone()), since: Vec::new() }
}

/// Replaces `to`'s copy of the dataset with `from`'s.
fn hand(from: &TestStore, to: &TestStore) {
    let mut archive = Vec::new();
    from.state("d").unwrap().export_car(true, &mut archive).unwrap();
    drop(to.remove("d", Default::default()));
    to.restore("d", archive.as_slice()).unwrap();
}

fn proven(store: &TestStore, reference: &str, question: Question, expected: &Expected) -> Proven {
    let proof = store.state(reference).unwrap().prove(&question).unwrap();
    match verify_file(proof.file.as_slice(), expected).unwrap() {
        VerifiedFile::Proof(proven) => *proven,
        other => panic!("{other:?}"),
    }
}

#[test]
fn what_a_writer_signed_stays_valid_after_its_removal() {
    let (owner, other) = (TestStore::with("n\n1\n2\n", &[]), TestStore::new());
    let (mine, theirs) = (owner.did().unwrap(), other.did().unwrap());
    owner.change_writers("d", &Add(theirs.clone(), Role::Writer), false).unwrap();
    hand(&owner, &other);
    other.redact("d", csv("n\n1\n"), &plain()).unwrap();
    let promotion = other.change_writers("d", &Add(theirs.clone(), Role::Owner), false);
    assert_eq!(promotion.unwrap_err().kind(), ErrorKind::NotAllowed);

    hand(&other, &owner);
    let writers = owner.change_writers("d", &Remove(theirs.clone(), Role::Writer), false).unwrap();
    assert_eq!((writers.writers, writers.former), (vec![], vec![theirs.clone()]));
    let verified = owner.verify("d", &trusting(&mine)).unwrap();
    assert_eq!((verified.indexes, verified.signers.contains(&theirs)), (2, true));
    hand(&owner, &other);
    let late = other.append("d", csv("n\n3\n"), &plain());
    assert_eq!(late.unwrap_err().kind(), ErrorKind::NotAllowed);
}

#[test]
fn ownership_is_handed_on_and_never_lost_by_accident() {
    let (owner, heir) = (TestStore::with("n\n1\n", &[]), TestStore::new());
    let (mine, theirs) = (owner.did().unwrap(), heir.did().unwrap());
    let change = |change, may_leave| owner.change_writers("d", &change, may_leave);
    assert_refused(change(Remove(mine.clone(), Role::Owner), true), &["last owner"]);
    assert_refused(change(Remove(mine.clone(), Role::Writer), true), &["--owner"]);
    assert_refused(change(Remove(theirs.clone(), Role::Writer), true), &["neither"]);
    assert_refused(change(Replace(mine.clone(), theirs.clone()), false), &["--force"]);
    assert_eq!(
        change(Replace(mine.clone(), theirs.clone()), true).unwrap().owners,
        std::slice::from_ref(&theirs)
    );

    hand(&owner, &heir);
    heir.verify("d", &trusting(&mine)).unwrap();
    assert_refused(heir.verify("d", &trusting(&theirs)), &["has signed no entry"]);
    let accept = || heir.change_writers("d", &Add(theirs.clone(), Role::Owner), false).unwrap();
    assert_eq!(accept().authority, accept().authority);
    heir.verify("d", &trusting(&theirs)).unwrap();
}

#[test]
fn rotation_moves_what_the_store_owns_and_locks_it_out_of_nothing() {
    let (store, other) = (TestStore::with("n\n1\n", &["n"]), TestStore::with("n\n1\n", &[]));
    let (old, running) = (store.did().unwrap(), store.another_handle());
    running.append("d", csv("n\n2\n"), &plain()).unwrap();
    store.rename("d", "mine").unwrap();
    other.change_writers("d", &Add(old.clone(), Role::Writer), false).unwrap();
    hand(&other, &store);
    store.create("gone", csv("n\n1\n"), &keyed(&[])).unwrap();
    store.remove("gone", cullet_fragments::REMOVAL_GRACE).unwrap();

    let rotated = store.rotate_key().unwrap();
    assert_eq!((&rotated.moved[..], &*rotated.left[0].name), (&["mine".to_owned()][..], "d"));
    assert_eq!(running.did().unwrap(), rotated.did);
    assert_eq!(store.writers("mine").unwrap().owners, std::slice::from_ref(&rotated.did));
    store.undo_removal("gone").unwrap();
    for name in ["mine", "d", "gone"] {
        running.append(name, csv("n\n3\n"), &plain()).unwrap();
        store.verify(name, &Expected::default()).unwrap();
    }
    for did in [&old, &rotated.did] {
        store.verify("mine", &trusting(did)).unwrap();
        assert!(proven(&store, "mine@1", Question::Row(0), &trusting(did)).standing.superseded);
    }
}

#[test]
fn a_rotation_that_stops_at_any_step_can_be_written_on_and_finished() {
    for steps in 1..=2 {
        let store = TestStore::with("n\n1\n", &[]);
        std::fs::write(store.store().path().join("signing-key.2"), "07".repeat(32)).unwrap();
        if steps == 2 {
            store.change_writers("d", &Add(store.did().unwrap(), Role::Owner), false).unwrap();
        }
        let restarted = store.another_handle();
        restarted.append("d", csv("n\n2\n"), &plain()).unwrap();
        let did = restarted.rotate_key().unwrap().did;
        assert_eq!(restarted.dids().unwrap().len(), 3);
        assert_eq!(store.verify("d", &trusting(&did)).unwrap().standing.owners, [did]);
    }
}

#[test]
fn an_adopted_key_writes_to_restored_datasets_and_displaces_no_other() {
    let (old, new) = (TestStore::with("n\n1\n", &[]), TestStore::with("n\n7\n", &[]));
    let mut archive = Vec::new();
    old.state("d").unwrap().export_car(true, &mut archive).unwrap();
    new.restore("restored", archive.as_slice()).unwrap();
    assert_refused(new.append("restored", csv("n\n2\n"), &plain()), &["--adopt"]);

    let (own, key) =
        (new.did().unwrap(), std::fs::read(old.store().path().join("signing-key")).unwrap());
    assert_refused(new.adopt_key(b"n\n1\n"), &["no key"]);
    for handle in [Repository::clone(&new), new.another_handle()] {
        assert_eq!(handle.adopt_key(&key).unwrap(), old.did().unwrap());
        assert_eq!(handle.dids().unwrap(), [old.did().unwrap(), own.clone()]);
        for name in ["d", "restored"] {
            assert!(handle.append(name, csv("n\n2\n"), &plain()).unwrap().committed);
        }
    }
    let files = new.store().path().read_dir().unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(files.filter(|name| name.to_string_lossy().starts_with("signing-key")).count(), 2);
    new.vault(None).add("restored", "l", csv("n\n3\n"), &plain()).unwrap();
    new.remove("d", std::time::Duration::from_secs(60)).unwrap();
    let rotated = new.rotate_key().unwrap();
    assert_eq!((rotated.moved, &*rotated.left[0].name), (vec!["restored".to_owned()], "d"));
}

#[test]
fn proofs_agree_with_reads_whatever_is_pending() {
    for seed in seeds(2) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rows = |ids: std::ops::Range<u64>, v: u64| -> String {
            let row = |id| format!("{id},{}{v}\n", "x".repeat(if id == 77 { 210_000 } else { 40 }));
            "id,v\n".to_owned() + &ids.map(row).collect::<String>()
        };
        let store = TestStore::with(&rows(0..1500, 0), &["id"]);
        let (mut next, expected) = (1500, trusting(&store.did().unwrap()));
        for step in 1..=12 {
            let (some, count) = (rng.u64(..next), [1, 600][rng.usize(..2)]);
            match rng.u8(..5) {
                0 => drop(store.compact("d").unwrap()),
                1 => drop(store.upsert("d", csv(&rows(some..some + 1, step)), &plain()).unwrap()),
                2 => {
                    let row =
                        String::from_utf8(store.state("d").unwrap().row(some % 1400).unwrap());
                    store.redact("d", csv(&format!("id,v\n{}", row.unwrap())), &plain()).unwrap();
                }
                _ => {
                    store.append("d", csv(&rows(next..next + count, 0)), &plain()).unwrap();
                    next += count;
                }
            }
            let state = store.state("d").unwrap();
            for id in [some, some % 1400, 77, next - 1, next] {
                let (key, position) = (vec![id.to_string()], id.min(state.rows() - 1));
                let by_key = proven(&store, "d", Question::Key(key.clone()), &expected);
                let by_number = proven(&store, "d", Question::Row(position), &expected);
                assert_eq!(by_key.position, state.find(&key).unwrap().map(|found| found.position));
                assert_eq!(
                    (by_number.position, &by_number.status),
                    (Some(position), &state.status())
                );
                for shown in [by_key, by_number].into_iter().filter(|shown| shown.row.is_some()) {
                    let mut json = Vec::new();
                    state.layout().to_json(&state.row(shown.position.unwrap()).unwrap(), &mut json);
                    assert_eq!(shown.row.unwrap().get().as_bytes(), json);
                }
            }
        }
    }
}

#[test]
fn appends_add_one_block_to_the_proof_of_an_older_row() {
    let store = TestStore::with("n\n0\n", &[]);
    let size = || store.state("d").unwrap().prove(&Question::Row(0)).unwrap().file.len();
    let alone = size();
    (1..50).for_each(|n| drop(store.append("d", csv(&format!("n\n{n}\n")), &plain()).unwrap()));
    assert!(size() < alone + 600);
}

#[test]
fn a_question_with_no_answer_is_refused_as_such() {
    let store = TestStore::with("n\n0\n", &[]);
    store.create("raw", Input::bytes("a.bin", b"abc"), &keyed(&[])).unwrap();
    for (name, question, kind) in [
        ("d", Question::Row(1), ErrorKind::NotFound),
        ("d", Question::Key(vec!["0".into()]), ErrorKind::BadInput),
        ("raw", Question::Row(0), ErrorKind::BadInput),
    ] {
        assert_eq!(store.state(name).unwrap().prove(&question).unwrap_err().kind(), kind);
    }
}

#[test]
fn a_file_that_is_cut_or_altered_anywhere_is_damage() {
    let store = TestStore::with("id,v\n1,a\n", &["id"]);
    store.upsert("d", csv("id,v\n1,b\n"), &plain()).unwrap();
    let (state, mut archive) = (store.state("d").unwrap(), Vec::new());
    state.export_car(true, &mut archive).unwrap();
    for whole in [archive, state.prove(&Question::Key(vec!["1".into()])).unwrap().file] {
        verify_file(whole.as_slice(), &Expected::default()).unwrap();
        for at in (0..whole.len()).step_by(7) {
            let mut altered = whole.clone();
            altered[at] ^= 1 << (at % 8);
            for file in [&whole[..at], &altered] {
                let kind = verify_file(file, &Expected::default()).map_err(|error| error.kind());
                assert_eq!(kind.err(), Some(ErrorKind::Damaged), "at {at}");
            }
        }
    }
}
