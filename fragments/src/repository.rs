//! The datasets of one store, and the key that signs for it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use cullet_store::{Blocks, Cid, Options, Store};
use parking_lot::Mutex;

use crate::block::Did;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::head::{DATASETS, Entry, root_name};
use crate::index::Indexers;
use crate::io::{Decoded, Io};
use crate::keyring::Keyring;
use crate::report::Description;

const TOKEN_FILE: &str = "token";

pub(crate) struct Shared {
    pub decoded: Decoded,
    pub keys: Keyring,
    /// The datasets that a writer in this process is compacting because they are due.
    pub compacting: Mutex<HashSet<String>>,
}

/// A store's datasets. Clones share one store and its caches, and any number of threads and
/// processes may use one store at once.
#[derive(Clone)]
pub struct Repository {
    store: Store,
    pub(crate) shared: Arc<Shared>,
    pub(crate) compacts_on_write: bool,
    pub(crate) indexers: Indexers,
    pub(crate) budget: Option<Arc<Budget>>,
    /// What blocks are read from in place of the store.
    pub(crate) elsewhere: Option<Arc<dyn Blocks>>,
    pub(crate) progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

pub(crate) fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes)
        .map_err(|error| Error::Refused(format!("the system gives no random numbers: {error}")))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    fill_randomly(&mut bytes).map(|()| bytes)
}

pub(crate) fn decode_secret(line: &[u8]) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(line.trim_ascii()).ok()
}

impl From<Store> for Repository {
    fn from(store: Store) -> Self {
        let shared = Shared {
            decoded: Decoded::default(),
            keys: Keyring::default(),
            compacting: Mutex::default(),
        };
        Repository {
            store,
            shared: Arc::new(shared),
            compacts_on_write: true,
            indexers: Indexers::default(),
            budget: None,
            elsewhere: None,
            progress: None,
        }
    }
}

impl Repository {
    /// Makes a store, with a new signing key, in the folder `path`.
    pub fn init(path: &Path, options: Options) -> Result<Self> {
        let repository = Repository::from(Store::init(path, options)?);
        repository.signer()?;
        Ok(repository)
    }

    /// Opens the store in the folder `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Store::open(path)?.into())
    }

    /// Opens the store in the folder `path`, or makes it with the default options.
    pub fn open_or_init(path: &Path) -> Result<Self> {
        use cullet_store::Error::{AlreadyExists, NoStore};
        match Repository::open(path) {
            Err(Error::Store(NoStore { .. })) => match Repository::init(path, Options::default()) {
                // Another process got there first.
                Err(Error::Store(AlreadyExists { .. })) => Repository::open(path),
                made => made,
            },
            opened => opened,
        }
    }

    /// A handle whose writes never compact, for a program that runs
    /// [`compact_if_due`](Self::compact_if_due) as a job.
    pub fn without_compaction_on_write(self) -> Self {
        Repository { compacts_on_write: false, ..self }
    }

    /// A handle that builds, brings forward and verifies these kinds of named index.
    pub fn with_indexers(self, indexers: Indexers) -> Self {
        Repository { indexers, ..self }
    }

    /// A handle whose verifications call `report` with the number of bytes checked so far.
    pub fn with_progress(self, report: Arc<dyn Fn(u64) + Send + Sync>) -> Self {
        Repository { progress: Some(report), ..self }
    }

    /// The blocks beneath the datasets.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Who this store signs as.
    pub fn did(&self) -> Result<Did> {
        Ok(self.signer()?.did.clone())
    }

    /// The token that lets an HTTP client write. It is made on first use.
    pub fn token(&self) -> Result<String> {
        Ok(hex::encode(self.secret(TOKEN_FILE, random()?)?))
    }

    /// The names of the datasets, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let roots = self.store.roots(DATASETS)?;
        Ok(roots.into_iter().map(|(name, _)| name[DATASETS.len()..].to_owned()).collect())
    }

    /// Each dataset whose name sorts after `after`, in order, described as it is asked for. Each
    /// fails by itself, so that a damaged one hides no other.
    pub fn datasets(
        &self,
        after: &str,
    ) -> Result<impl Iterator<Item = (String, Result<Description>)>> {
        let names = self.names()?.into_iter().filter(move |name| name.as_str() > after);
        Ok(names.filter_map(|name| match self.head_state(&name).and_then(|it| it.describe()) {
            Err(Error::NotFound(_)) => None,
            described => Some((name, described)),
        }))
    }

    /// The 32 bytes in a file that only its owner can read. If there is none, it is made of `fresh`.
    pub(crate) fn secret(&self, file: &str, fresh: [u8; 32]) -> Result<[u8; 32]> {
        let text = self.store.secret(file, || format!("{}\n", hex::encode(fresh)).into_bytes())?;
        decode_secret(&text).ok_or_else(|| {
            let path = self.store.path().join(file);
            Error::Refused(format!(
                "{} does not hold 64 hex digits; restore it from a backup",
                path.display()
            ))
        })
    }

    pub(crate) fn io(&self) -> Io<'_> {
        let decoded = &self.shared.decoded;
        match &self.budget {
            Some(budget) => Io { blocks: &**budget, decoded },
            None => Io { blocks: self.elsewhere.as_deref().unwrap_or(&self.store), decoded },
        }
    }

    pub(crate) fn entry(&self, name: &str) -> Result<Entry> {
        Entry::named(self.io(), name, self.store.root(&root_name(name))?.as_deref())
    }

    pub(crate) fn holds(&self, cid: &Cid) -> Result<bool> {
        Ok(self.store.stat(cid)?.is_some())
    }
}
