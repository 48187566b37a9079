//! Private data: what is committed to, what is kept out of the store, and what erasure destroys.

mod crashes;
mod erasure;
mod lifetime;
mod rows;

use std::fs;
use std::path::{Path, PathBuf};

use cullet_fragments::private::{Compared, Disclosed, Erase, Holding, Recorded, Vault};
use cullet_fragments::rows::{Input, ReadOptions};
use cullet_fragments::{Repository, Result};

use crate::support::{TestStore, csv, plain};

const HEADER: &str = "id,diagnosis\n";

/// Text that only private row `number` holds.
fn marker(number: u64) -> String {
    format!("SECRET-{number}-MARK")
}

fn patients(numbers: impl IntoIterator<Item = u64>) -> String {
    let rows = numbers.into_iter().map(|number| format!("p{number},{}\n", marker(number)));
    HEADER.to_owned() + &rows.collect::<String>()
}

/// The dataset `d` with so many private rows under the label `l`.
fn with_patients(rows: u64) -> (TestStore, Vault) {
    let store = TestStore::with("id,arm\n1,a\n", &["id"]);
    let vault = store.vault(None);
    add(&vault, "l", &patients(0..rows)).unwrap();
    (store, vault)
}

fn add(vault: &Vault, label: &str, text: &str) -> Result<Recorded> {
    vault.add("d", label, csv(text), &plain())
}

fn erase(vault: &Vault, rows: &[u64]) -> Result<Recorded> {
    vault.erase("d", "l", &Erase::Rows(rows.to_vec()), &plain())
}

fn check(vault: &Vault, input: Input<'_>) -> Compared {
    vault.check("d", "l", input, &ReadOptions::default()).unwrap()
}

fn read_back(vault: &Vault, label: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    vault.export("d", label, None, &mut bytes).map(|()| bytes)
}

fn disclose(vault: &Vault, row: u64) -> Result<Disclosed> {
    as_stranger(&vault.disclose("d", "l", row)?.0)
}

fn as_stranger(disclosure: &[u8]) -> Result<Disclosed> {
    Disclosed::check(disclosure, &Default::default())
}

fn archive(repository: &Repository, reference: &str, history: bool) -> Vec<u8> {
    let mut car = Vec::new();
    repository.state(reference).unwrap().export_car(history, &mut car).unwrap();
    car
}

fn holds(bytes: &[u8], text: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(bytes, text.as_ref()).is_some()
}

/// The files of a vault, less its lock.
fn files(vault: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(vault).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| !path.ends_with("vault.lock")).collect()
}

fn vault_holds(vault: &Vault, text: impl AsRef<[u8]>) -> bool {
    files(vault.path()).iter().any(|path| holds(&fs::read(path).unwrap(), &text))
}
