//! A store's signing keys: `signing-key`, then `signing-key.2` and on as rotations add them, and
//! `signing-key.adopted-…` for those of other stores.
//!
//! No key is ever replaced or deleted, and each dataset is signed with a key that it accepts. So a
//! rotation that stops anywhere leaves every dataset writable.

use std::sync::OnceLock;

use crate::block::{Authority, Did, Signer};
use crate::error::{Error, Result};
use crate::io::Io;
use crate::repository::{Repository, decode_secret, random};
use crate::table::View;

const KEY_FILE: &str = "signing-key";
const ADOPTED: &str = ".adopted-";

/// The keys that have been read. The list only grows, so it can lend them out.
#[derive(Default)]
pub(crate) struct Keyring(OnceLock<Box<Key>>);

struct Key {
    file: KeyFile,
    signer: Signer,
    rest: Keyring,
}

/// The greatest signs new datasets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum KeyFile {
    /// By the end of its DID.
    Adopted(String),
    Own(u32),
}

impl KeyFile {
    fn parse(name: &str) -> Option<Self> {
        let suffix = name.strip_prefix(KEY_FILE)?;
        match suffix.strip_prefix(ADOPTED) {
            Some(id) => {
                id.chars().all(|it| it.is_ascii_alphanumeric()).then(|| Self::Adopted(id.into()))
            }
            None if suffix.is_empty() => Some(Self::Own(1)),
            None => suffix.strip_prefix('.')?.parse().ok().map(Self::Own),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Adopted(id) => format!("{KEY_FILE}{ADOPTED}{id}"),
            Self::Own(1) => KEY_FILE.to_owned(),
            Self::Own(number) => format!("{KEY_FILE}.{number}"),
        }
    }

    fn number(&self) -> Option<u32> {
        if let Self::Own(number) = self { Some(*number) } else { None }
    }
}

impl Keyring {
    fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::successors(self.0.get(), |key| key.rest.0.get()).map(|key| &**key)
    }

    /// The newest key that `entry` makes an owner, else the newest that it lets write.
    fn accepted_by(&self, entry: &Authority) -> Option<&Signer> {
        let newest_of = |dids: &[Did]| {
            self.keys().filter(|key| dids.contains(&key.signer.did)).max_by_key(|key| &key.file)
        };
        newest_of(&entry.owners).or_else(|| newest_of(&entry.writers)).map(|key| &key.signer)
    }
}

impl Repository {
    /// The key in `file`, which is read once, and made if there is none.
    fn load_key(&self, file: &KeyFile) -> Result<&Key> {
        let mut ring = &self.shared.keys;
        loop {
            let key = match ring.0.get() {
                Some(key) => key,
                None => {
                    let signer = Signer::new(&self.secret(&file.name(), random()?)?);
                    let key = Key { file: file.clone(), signer, rest: Keyring::default() };
                    ring.0.get_or_init(|| Box::new(key))
                }
            };
            if key.file == *file {
                return Ok(key);
            }
            ring = &key.rest;
        }
    }

    /// Takes in the keys that other processes have made, and gives the newest one's number.
    fn read_keys(&self) -> Result<u32> {
        let files = self.store().path().read_dir().into_iter().flatten().flatten();
        for file in files.filter_map(|file| KeyFile::parse(file.file_name().to_str()?)) {
            self.load_key(&file)?;
        }
        Ok(self.shared.keys.keys().filter_map(|key| key.file.number()).max().unwrap_or(1))
    }

    /// The key that new datasets get.
    pub(crate) fn signer(&self) -> Result<&Signer> {
        Ok(&self.load_key(&KeyFile::Own(self.read_keys()?))?.signer)
    }

    /// Makes sure that the first key exists, which must not wait for the writer lock.
    pub(crate) fn load_keys(&self) -> Result<()> {
        let has_own = self.shared.keys.keys().any(|key| key.file.number().is_some());
        if has_own { Ok(()) } else { self.signer().map(drop) }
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
        self.load_keys()?;
        let file = KeyFile::Own(self.read_keys()?.saturating_add(1));
        Ok(self.load_key(&file)?.signer.did.clone())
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
            let id = did.to_string().replace("did:key:", "");
            self.secret(&KeyFile::Adopted(id).name(), adopted)?;
        }
        Ok(did)
    }

    /// The keys of this store, or none if the key files cannot be read. It makes no key.
    pub(crate) fn own_dids(&self) -> Vec<Did> {
        let has_keys = self.store().path().join(KEY_FILE).exists();
        has_keys.then(|| self.dids().ok()).flatten().unwrap_or_default()
    }

    pub(crate) fn holds_key_of(&self, did: &Did) -> bool {
        self.own_dids().contains(did)
    }

    /// Whether a key of this store may write to the dataset of `view`.
    pub(crate) fn may_write(&self, io: Io<'_>, view: &View) -> Result<bool> {
        let entry = io.load::<Authority>(&view.authority)?;
        Ok(self.own_dids().iter().any(|did| entry.may_write(did)))
    }

    /// Every key that this store holds: those adopted, then its own from the oldest. The last is
    /// [`did`](Self::did).
    pub fn dids(&self) -> Result<Vec<Did>> {
        self.signer()?;
        let mut keys: Vec<_> = self.shared.keys.keys().collect();
        keys.sort_by_key(|key| &key.file);
        Ok(keys.iter().map(|key| key.signer.did.clone()).collect())
    }
}
