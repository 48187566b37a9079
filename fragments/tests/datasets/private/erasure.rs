//! Erasing rows, and all of the data.

use std::thread;

use super::*;
use crate::support::assert_refused;

/// The salt that lies before a row in the vault's only file.
fn salt_of(vault: &Vault, row: u64) -> Vec<u8> {
    let bytes = fs::read(&files(vault.path())[0]).unwrap();
    let at = memchr::memmem::find(&bytes, format!("p{row},SECRET").as_bytes()).unwrap();
    bytes[at - 16..at].to_vec()
}

#[test]
fn an_erased_row_and_its_salt_are_gone_and_the_rest_still_verifies() {
    let (store, vault) = with_patients(2100);
    let (salt, (earlier, _)) = (salt_of(&vault, 7), vault.disclose("d", "l", 6).unwrap());
    assert!(vault_holds(&vault, marker(7)) && vault_holds(&vault, &salt));

    assert_eq!(vault.find("d", "l", "id", "p7").unwrap(), [7]);
    assert_eq!(erase(&vault, &[2099, 7, 7]).unwrap().private_rows, Some(2));
    assert!(!vault_holds(&vault, marker(7)) && !vault_holds(&vault, marker(2099)));
    assert!(!vault_holds(&vault, &salt));
    assert_refused(disclose(&vault, 7), &["row 7", "erased"]);
    assert!(vault.find("d", "l", "id", "p7").unwrap().is_empty());
    assert_eq!(vault.disclose("d", "l", 6).unwrap().0, earlier);
    assert_eq!(disclose(&vault, 2098).unwrap().number, 2098);
    let left = patients((0..2099).filter(|row| *row != 7));
    assert_eq!(read_back(&vault, "l").unwrap(), left.as_bytes());

    assert!(!erase(&vault, &[7]).unwrap().committed);
    let state = store.state("d").unwrap();
    assert_eq!(state.verify().unwrap().private, 2);
    assert_eq!(state.commitments().unwrap()[0].erasures[0].rows, Some(vec![7, 2099]));
}

#[test]
fn check_takes_a_file_with_or_without_the_erased_rows() {
    let (_store, vault) = with_patients(5);
    erase(&vault, &[0, 3]).unwrap();
    for (rows, outcome) in [
        (&[1, 2, 4][..], (true, 0)),
        (&[0, 1, 2, 3, 4], (true, 2)),
        (&[1, 1, 2, 9, 4], (true, 2)),
        (&[0, 1, 2, 4], (false, 0)),
        (&[1, 2, 3], (false, 0)),
        (&[0, 1, 9, 3, 4], (false, 0)),
    ] {
        let compared = check(&vault, csv(&patients(rows.iter().copied())));
        assert_eq!((compared.matches, compared.unchecked_rows), outcome, "{rows:?}");
    }
}

#[test]
fn erasing_all_overwrites_the_file_before_removing_it() {
    let (store, vault) = with_patients(10);
    let second_name = store.folder.path().join("hard-link");
    fs::hard_link(&files(vault.path())[0], &second_name).unwrap();
    assert!(vault.erase("d", "l", &Erase::All, &plain()).unwrap().commitment.erased);
    assert!(files(vault.path()).is_empty());
    assert!(fs::read(second_name).unwrap().iter().all(|byte| *byte == 0));
    assert_refused(read_back(&vault, "l"), &["erased"]);
    assert!(!vault.erase("d", "l", &Erase::All, &plain()).unwrap().committed);
    assert_eq!(store.state("d").unwrap().verify().unwrap().private, 2);
}

#[test]
fn no_note_is_published_for_data_that_is_in_another_vault() {
    let (store, _) = with_patients(2);
    let wrong = store.vault(Some(store.folder.path().join("wrong")));
    assert_refused(erase(&wrong, &[0]), &["does not hold"]);
    assert_refused(wrong.erase("d", "l", &Erase::All, &plain()), &["does not hold", "--lost"]);
    assert!(store.state("d").unwrap().commitments().unwrap()[0].erasures.is_empty());
    assert!(wrong.erase("d", "l", &Erase::AllEvenIfLost, &plain()).unwrap().committed);
}

#[test]
fn a_restored_backup_has_its_erasures_repeated() {
    let (_store, vault) = with_patients(4);
    let path = &files(vault.path())[0];
    let backup = fs::read(path).unwrap();
    erase(&vault, &[1]).unwrap();
    fs::write(path, &backup).unwrap();
    assert_eq!(read_back(&vault, "l").unwrap(), patients([0, 2, 3]).as_bytes());
    assert!(!vault_holds(&vault, marker(1)));

    vault.erase("d", "l", &Erase::All, &plain()).unwrap();
    fs::write(path, &backup).unwrap();
    vault.gc(false).unwrap();
    assert!(files(vault.path()).is_empty());
}

#[test]
fn the_vault_keeps_the_leaf_hash_for_an_archive_from_before_the_note() {
    let (store, vault) = with_patients(4);
    let (car, other) = (archive(&store, "d", false), TestStore::new());
    erase(&vault, &[1]).unwrap();
    other.restore("d", &car[..]).unwrap();
    let vault = other.vault(Some(vault.path().to_owned()));
    assert_eq!(read_back(&vault, "l").unwrap(), patients([0, 2, 3]).as_bytes());
    assert_eq!(disclose(&vault, 0).unwrap().number, 0);

    let without_note = || match vault.list("d").unwrap().remove(0).holding {
        Holding::Held { erased_without_note, .. } => erased_without_note,
        other => panic!("{other:?}"),
    };
    assert_eq!(without_note(), [1]);
    other.adopt_key(&std::fs::read(store.store().path().join("signing-key")).unwrap()).unwrap();
    erase(&vault, &[3]).unwrap();
    assert_eq!(without_note(), [1]);
    erase(&vault, &[1]).unwrap();
    assert!(without_note().is_empty());
}

#[test]
fn processes_add_erase_read_and_sweep_at_once() {
    let (store, vault) = with_patients(40);
    thread::scope(|scope| {
        for process in 0..4 {
            let vault = store.another_handle().vault(None);
            scope.spawn(move || {
                for turn in 0..5 {
                    add(&vault, &format!("{process}-{turn}"), &patients(100..102)).unwrap();
                    // A reader that an erasure overtakes is told to try again, and nothing worse.
                    while let Err(error) = erase(&vault, &[process * 5 + turn]) {
                        assert!(error.to_string().contains("while it was being read"), "{error}");
                    }
                    assert!(vault.sweep(true).unwrap().destroyed.is_empty());
                }
            });
        }
        let rivals = [(); 3].map(|()| {
            let vault = store.another_handle().vault(None);
            scope.spawn(move || add(&vault, "wanted", &patients(200..201)).is_ok())
        });
        assert_eq!(rivals.into_iter().filter_map(|it| it.join().unwrap().then_some(())).count(), 1);
    });
    assert_eq!(read_back(&vault, "l").unwrap(), patients(20..40).as_bytes());
    assert!((0..20).all(|row| !vault_holds(&vault, marker(row))));
    assert_eq!(files(vault.path()).len(), 22);
    assert_eq!(store.state("d").unwrap().verify().unwrap().private, 42);
}
