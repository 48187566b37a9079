//! A store's signing keys: `signing-key`, then `signing-key.2` and on, as rotations and
//! adoptions add them.
//!
//! No key is ever replaced or deleted, and each dataset is signed with a key that it accepts. So a
//! rotation that stops anywhere leaves every dataset writable.

use std::sync::OnceLock;

use crate::block::{Authority, Did, Signer};
use crate::error::{Error, Result};
use crate::repository::{Repository, decode_secret, random};

const KEY_FILE: &str = "signing-key";

/// The keys that have been read, oldest first. The list only grows, so it can lend them out.
#[derive(Default)]
pub(crate) struct Keyring(OnceLock<Box<Key>>);

struct Key {
    number: u32,
    signer: Signer,
    newer: Keyring,
}

impl Keyring {
    fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::successors(self.0.get(), |key| key.newer.0.get()).map(|key| &**key)
    }

    /// The newest key that `entry` makes an owner, else the newest that it lets write.
    fn accepted_by(&self, entry: &Authority) -> Option<&Signer> {
        let newest_of =
            |dids: &[Did]| self.keys().filter(|key| dids.contains(&key.signer.did)).last();
        newest_of(&entry.owners).or_else(|| newest_of(&entry.writers)).map(|key| &key.signer)
    }
}

fn file_name(number: u32) -> String {
    match number {
        1 => KEY_FILE.to_owned(),
        _ => format!("{KEY_FILE}.{number}"),
    }
}

impl Repository {
    /// Reads the key file `number`, or makes it, unless a key as new has been read. Gives the newest.
    fn load_key(&self, number: u32) -> Result<&Key> {
        let mut ring = &self.shared.keys;
        loop {
            let key = match ring.0.get() {
                Some(key) => key,
                None => {
                    let signer = Signer::new(&self.secret(&file_name(number), random()?)?);
                    ring.0
                        .get_or_init(|| Box::new(Key { number, signer, newer: Keyring::default() }))
                }
            };
            if key.number >= number && key.newer.0.get().is_none() {
                return Ok(key);
            }
            ring = &key.newer;
        }
    }

    /// Takes in the keys that other processes have made.
    fn newest_key(&self) -> Result<&Key> {
        let number = |name: &str| match name.strip_prefix(KEY_FILE)? {
            "" => Some(1),
            suffix => suffix.strip_prefix('.')?.parse().ok(),
        };
        let files = self.store().path().read_dir().into_iter().flatten().flatten();
        let mut numbers: Vec<u32> =
            files.filter_map(|file| number(file.file_name().to_str()?)).collect();
        numbers.sort_unstable();
        let newest = numbers.pop().unwrap_or(1);
        numbers.into_iter().try_for_each(|number| self.load_key(number).map(drop))?;
        self.load_key(newest)
    }

    /// The key that new datasets get.
    pub(crate) fn signer(&self) -> Result<&Signer> {
        Ok(&self.newest_key()?.signer)
    }

    /// Makes sure that the first key exists, which must not wait for the writer lock.
    pub(crate) fn load_keys(&self) -> Result<()> {
        self.shared.keys.0.get().map_or_else(|| self.signer().map(drop), |_| Ok(()))
    }

    /// The key to sign with under `entry`; the newest, if that accepts none.
    pub(crate) fn signer_for(&self, entry: &Authority) -> Result<&Signer> {
        let keys = &self.shared.keys;
        match keys.accepted_by(entry) {
            Some(signer) => Ok(signer),
            None => self.signer().map(|newest| keys.accepted_by(entry).unwrap_or(newest)),
        }
    }

    /// Makes a key, durably, which is the newest from then on.
    pub(crate) fn add_key(&self) -> Result<Did> {
        Ok(self.load_key(self.newest_key()?.number.saturating_add(1))?.signer.did.clone())
    }

    /// Takes in the key file of another store, so that this one can write to that one's datasets.
    /// New datasets are signed as before.
    pub fn adopt_key(&self, key_file: &[u8]) -> Result<Did> {
        let adopted = decode_secret(key_file).ok_or_else(|| {
            Error::Refused(format!(
                "that is no key; a `{KEY_FILE}` file is a line of 64 hex digits"
            ))
        })?;
        let did = Signer::new(&adopted).did;
        if !self.dids()?.contains(&did) {
            // The highest number is the store's own key, so that is written again after the other.
            let own = self.secret(&file_name(self.newest_key()?.number), random()?)?;
            for secret in [adopted, own] {
                let next =
                    || Ok::<_, Error>(file_name(self.newest_key()?.number.saturating_add(1)));
                while self.secret(&next()?, secret)? != secret {}
            }
        }
        Ok(did)
    }

    /// False too if the key files cannot be read. It makes no key.
    pub(crate) fn holds_key_of(&self, did: &Did) -> bool {
        self.store().path().join(KEY_FILE).exists()
            && self.dids().is_ok_and(|own| own.contains(did))
    }

    /// Every key that this store holds, oldest first. The last is [`did`](Self::did).
    pub fn dids(&self) -> Result<Vec<Did>> {
        self.newest_key()?;
        let mut dids: Vec<Did> = Vec::new();
        for Key { signer, .. } in self.shared.keys.keys() {
            dids.retain(|did| *did != signer.did);
            dids.push(signer.did.clone());
        }
        Ok(dids)
    }
}
