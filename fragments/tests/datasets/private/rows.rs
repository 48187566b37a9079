//! Adding, checking, reading back and disclosing.

use std::os::unix::fs::PermissionsExt;

use cullet_fragments::ErrorKind;
use cullet_fragments::private::Holding;
use cullet_fragments::rows::Format;

use super::*;
use crate::support::assert_refused;

#[test]
fn a_commitment_leaves_the_state_alone_and_never_repeats() {
    let store = TestStore::with("id\n1\n", &[]);
    let (vault, before) = (store.vault(None), store.state("d").unwrap().status());
    for (text, labels) in [(patients(0..3), ["a", "b"]), (patients(0..0), ["c", "d"])] {
        let [one, other] = labels.map(|label| add(&vault, label, &text).unwrap().commitment);
        assert_ne!(one.root, other.root);
        assert_eq!(one.version, before.version);
        assert_eq!(read_back(&vault, &one.label).unwrap(), text.as_bytes());
    }
    let state = store.state("d").unwrap();
    assert_eq!((state.status().head, state.verify().unwrap().private), (before.head, 4));
    assert_refused(add(&vault, "a", "x\n1\n"), &["already has", "choose another"]);
    assert_refused(add(&vault, "../a", "x\n1\n"), &["cannot be the name"]);
}

#[test]
fn check_accepts_the_same_rows_saved_another_way_and_no_others() {
    let (_store, vault) = with_patients(2);
    let resaved = "\u{feff}diagnosis;id\r\n\"SECRET-0-MARK\";p0\r\nSECRET-1-MARK;p1";
    assert!(check(&vault, csv(resaved)).matches);
    let tabs = patients(0..2).replace(',', "\t");
    assert!(check(&vault, Input::bytes("rows.tsv", tabs.as_bytes())).matches);
    for (text, difference) in [
        (patients([0, 2]), "row 1 differs"),
        (patients([1, 0]), "row 0 differs"),
        (patients([0]), "it ends before row 1"),
        (patients([0, 1, 1]), "it goes on"),
        (patients(0..2).replace("diagnosis", "other"), "its columns are not"),
    ] {
        let compared = check(&vault, csv(&text));
        assert!(!compared.matches && compared.difference.unwrap().contains(difference), "{text}");
    }
}

#[test]
fn json_and_cbor_rows_are_disclosed_and_found() {
    let cbor = b"\xa1\x61n\x01\xa1\x61n\x18\x2a";
    for (added, resaved) in [
        (
            ("a.json", &b"[{\"n\": 1}, {\"n\": 42}]"[..]),
            ("b.jsonl", &b"{\"n\":1}\r\n{\"n\":42}"[..]),
        ),
        (("a.cbor", cbor), ("b.cbor", &[b"\x82", &cbor[..]].concat())),
    ] {
        let store = TestStore::with("id\n1\n", &[]);
        let vault = store.vault(None);
        vault.add("d", "l", Input::bytes(added.0, added.1), &plain()).unwrap();
        assert!(check(&vault, Input::bytes(resaved.0, resaved.1)).matches);
        assert_eq!(vault.find("d", "l", "n", "42").unwrap(), [1]);
        assert_eq!(disclose(&vault, 1).unwrap().row.get(), r#"{"n":42}"#);
        let mut table = Vec::new();
        vault.export("d", "l", Some(Format::Csv), &mut table).unwrap();
        assert_eq!(table, b"n\n1\n42\n");
    }
}

#[test]
fn any_other_file_is_kept_exactly() {
    for size in [0, 1, 65_536, 1_200_001] {
        let store = TestStore::with("id\n1\n", &[]);
        let (vault, mut bytes) = (store.vault(None), vec![0; size]);
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        vault.add("d", "l", Input::bytes("scan.pdf", &bytes), &plain()).unwrap();
        assert_eq!(read_back(&vault, "l").unwrap(), bytes);
        assert!(check(&vault, Input::bytes("renamed.csv", &bytes)).matches);
        bytes.push(0);
        assert!(!check(&vault, Input::bytes("scan.pdf", &bytes)).matches);
        assert_refused(disclose(&vault, 0), &["no rows"]);
        assert_refused(erase(&vault, &[0]), &["no rows"]);
    }
}

#[test]
fn a_disclosure_shows_its_row_and_no_other() {
    for rows in [1, 2, 7, 1025, 3500] {
        let (store, vault) = with_patients(rows);
        for row in [0, rows / 2, rows - 1] {
            let (file, _) = vault.disclose("d", "l", row).unwrap();
            assert_eq!(memchr::memmem::find_iter(&file, "SECRET").count(), 1);
            assert!(file.len() < 2000);
            let shown = disclose(&vault, row).unwrap();
            let expected = format!(r#"{{"id":"p{row}","diagnosis":"{}"}}"#, marker(row));
            assert_eq!((shown.row.get(), shown.number, shown.rows), (&*expected, row, rows));
            assert_eq!((&*shown.label, shown.signer), ("l", store.did().unwrap()));
        }
        assert_refused(disclose(&vault, rows), &["has no row"]);
    }
}

#[test]
fn no_changed_byte_of_a_disclosure_passes() {
    let (file, _) = with_patients(5).1.disclose("d", "l", 2).unwrap();
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 1;
        for bad in [&changed[..], &file[..at]] {
            let error = as_stranger(bad).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Damaged, "byte {at}: {error}");
        }
    }
}

#[test]
fn rows_of_very_different_sizes_form_one_tree() {
    let store = TestStore::with("id\n1\n", &[]);
    let size = |row: usize| [1, 400_000, 3, 3, 3, 1_100_000, 0][row % 7];
    let rows = (0..19_usize).map(|row| format!("{row},x{}\n", "x".repeat(size(row))));
    let (vault, text) = (store.vault(None), HEADER.to_owned() + &rows.collect::<String>());
    add(&vault, "l", &text).unwrap();
    assert!(read_back(&vault, "l").unwrap() == text.as_bytes());
    (0..19).for_each(|row| assert_eq!(disclose(&vault, row).unwrap().number, row));
}

#[test]
fn damage_is_found_and_never_read_back() {
    let (_store, vault) = with_patients(3);
    let path = &files(vault.path())[0];
    let whole = fs::read(path).unwrap();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        fs::write(path, damaged).unwrap();
        match read_back(&vault, "l") {
            Ok(bytes) => assert_eq!(bytes, patients(0..3).as_bytes()),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Damaged, "byte {at}: {error}");
                assert!(!error.to_string().contains("SECRET"));
            }
        }
    }
    fs::write(path, &whole[..whole.len() / 2]).unwrap();
    assert!(matches!(vault.list("d").unwrap()[0].holding, Holding::Damaged { .. }));
}

#[test]
fn one_row_is_disclosed_without_reading_the_rest() {
    let (_store, vault) = with_patients(3000);
    let path = &files(vault.path())[0];
    let mut bytes = fs::read(path).unwrap();
    let at = memchr::memmem::find(&bytes, marker(5).as_bytes()).unwrap();
    bytes[at] = b's';
    fs::write(path, bytes).unwrap();
    assert_eq!(disclose(&vault, 2000).unwrap().number, 2000);
    assert_refused(disclose(&vault, 6), &["rows 0 to 1023", "backup"]);
}

#[test]
fn a_vault_is_private_to_its_owner_wherever_it_is() {
    let (store, inside) = with_patients(1);
    let made_by_hand = store.folder.path().join("empty");
    fs::create_dir(&made_by_hand).unwrap();
    let elsewhere = store.vault(Some(made_by_hand));
    add(&elsewhere, "other", &patients(1..2)).unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    for vault in [&inside, &elsewhere] {
        assert_eq!((mode(vault.path()), mode(&files(vault.path())[0])), (0o700, 0o600));
    }
    assert_refused(read_back(&inside, "other"), &["does not hold", "--vault"]);
}

#[test]
fn a_refused_file_leaves_nothing() {
    let (store, vault) = with_patients(1);
    assert_refused(add(&vault, "bad", &(patients(1..3000) + "a,b,c\n")), &["line 3001"]);
    assert!(!vault_holds(&vault, marker(1)));
    assert_eq!(store.state("d").unwrap().commitments().unwrap().len(), 1);
}
