//! Push, pull and reads from afar, through a host that a test can watch and spoil.

mod costs;
mod faults;
mod history;
mod writers;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use cullet_fragments::remote::{
    Folder, Host, Listed, PullOptions, Pulled, PushOptions, Pushed, Remote,
};
use cullet_fragments::{Error, ErrorKind, Repository, Result};
use cullet_store::Bytes;
use tempfile::TempDir;

use crate::support::{TestStore, assert_refused, csv, plain};

const HEADER: &str = "id,v\n";

/// Seeded rows that compress little.
fn rows(ids: Range<u64>) -> String {
    let row = |id| format!("{id},{:032x}\n", fastrand::Rng::with_seed(id).u128(..));
    HEADER.to_owned() + &ids.map(row).collect::<String>()
}

fn append(store: &TestStore, ids: Range<u64>) {
    store.append("d", csv(&rows(ids)), &plain()).unwrap();
}

type Write = fn(&TestStore);

/// Is told of each call and its path before it is made, and may fail it.
type Hook = Box<dyn FnMut(&str, &str) -> Result<()> + Send>;

struct Watched {
    folder: Folder,
    hook: Mutex<Option<Hook>>,
}

impl Watched {
    fn before(&self, call: &str, path: &str) -> Result<&Folder> {
        self.hook.lock().unwrap().as_mut().map_or(Ok(()), |hook| hook(call, path))?;
        Ok(&self.folder)
    }
}

impl Host for Watched {
    fn location(&self) -> String {
        self.folder.location()
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.before("read", path)?.read(path, range)
    }

    fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.before("write", path)?.write(path, bytes)
    }

    fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: Bytes) -> Result<bool> {
        self.before("swap", path)?.swap(path, expected, bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        self.before("list", folder)?.list(folder)
    }

    fn remove(&self, paths: &[String]) -> Result<bool> {
        self.before("remove", "")?.remove(paths)
    }
}

/// A remote in a temporary folder, for the dataset `d`.
struct Site(TempDir);

impl Site {
    fn new() -> Site {
        Site(TempDir::new().unwrap())
    }

    fn of(store: &Repository) -> Site {
        let site = Site::new();
        site.push(store);
        site
    }

    fn remote(&self) -> Remote {
        Remote::on(Arc::new(Folder::new(self.0.path())))
    }

    fn hooked(&self, hook: impl FnMut(&str, &str) -> Result<()> + Send + 'static) -> Remote {
        let folder = Folder::new(self.0.path());
        Remote::on(Arc::new(Watched { folder, hook: Mutex::new(Some(Box::new(hook))) }))
    }

    /// A remote that fails every call after the first `calls`.
    fn cut_after(&self, mut calls: u64) -> Remote {
        self.hooked(move |_, _| {
            calls = calls.checked_sub(1).ok_or(Error::Remote("the line is cut".to_owned()))?;
            Ok(())
        })
    }

    fn try_push(&self, store: &Repository) -> Result<Pushed> {
        store.push("d", &self.remote(), PushOptions::default())
    }

    #[track_caller]
    fn push(&self, store: &Repository) -> Pushed {
        self.try_push(store).unwrap()
    }

    fn pull_with(&self, store: &Repository, options: PullOptions) -> Result<Pulled> {
        store.pull(&self.remote(), "d", &options)
    }

    fn try_pull(&self, store: &Repository) -> Result<Pulled> {
        self.pull_with(store, PullOptions::default())
    }

    #[track_caller]
    fn pull(&self, store: &Repository) -> Pulled {
        self.try_pull(store).unwrap()
    }

    #[track_caller]
    fn copy(&self) -> TestStore {
        let store = TestStore::new();
        self.pull(&store);
        store
    }

    fn text(&self, reference: &str) -> Result<String> {
        let mut bytes = Vec::new();
        self.remote().state(reference, None)?.state.export(None, &mut bytes)?;
        Ok(String::from_utf8(bytes).unwrap())
    }

    fn head(&self) -> PathBuf {
        self.0.path().join("v1/published/d/head")
    }

    /// Every file with its bytes, the largest first.
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let entries = fs::read_dir(self.head().parent().unwrap()).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
        files.sort_by_key(|(path, bytes)| (std::cmp::Reverse(bytes.len()), path.clone()));
        files
    }

    fn size(&self) -> u64 {
        self.files().iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

fn restore(files: &[(PathBuf, Vec<u8>)]) {
    files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

fn shallow() -> PullOptions {
    PullOptions { skip_history: true, ..PullOptions::default() }
}

/// `copy` has the state of `store`, and all that it needs, even after a collection.
#[track_caller]
fn assert_same(copy: &TestStore, store: &TestStore) {
    copy.gc(false).unwrap();
    assert!(copy.touched_by(&[]).unwrap().is_empty());
    let verified = copy.another_handle().state("d").unwrap().verify().unwrap();
    assert_eq!(verified.status, store.state("d").unwrap().status());
    assert!(copy.text("d") == store.text("d"));
}

/// The pull fails with this kind and these words, and no root of the store changes.
#[track_caller]
fn assert_pull_refused(site: &Site, store: &TestStore, kind: ErrorKind, words: &[&str]) {
    let before = store.store().roots("").unwrap();
    let pulled = site.try_pull(store);
    assert_eq!(pulled.as_ref().map_err(Error::kind).err(), Some(kind), "{pulled:?}");
    assert_refused(pulled, words);
    assert_eq!(store.store().roots("").unwrap(), before);
}
