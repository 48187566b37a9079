//! A store in a temporary folder, and shorthand for the usual calls.

use std::ops::Deref;

use cullet_fragments::rows::Input;
use cullet_fragments::{
    Changes, CreateOptions, Repository, Result, SnapshotOptions, WriteOptions, Written,
};
use cullet_store::objects::Bucket;
use cullet_store::{Blocks, Cid, Node, Store, codec};
use serde_json::Value;
use tempfile::TempDir;

use super::indexes::toy::Toy;

/// `quick` seeds, or many more when `CULLET_LONG_TESTS` is set.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..if std::env::var_os("CULLET_LONG_TESTS").is_some() { quick * 25 } else { quick }
}

pub fn csv(text: &str) -> Input<'_> {
    Input::bytes("rows.csv", text.as_bytes())
}

pub fn plain() -> WriteOptions {
    WriteOptions::default()
}

pub fn keyed(key: &[&str]) -> CreateOptions {
    CreateOptions {
        key: key.iter().map(|name| (*name).to_owned()).collect(),
        ..CreateOptions::default()
    }
}

pub fn counts(written: Result<Written>) -> [u64; 3] {
    let Changes { added, updated, removed } = written.unwrap().changes.unwrap();
    [added, updated, removed]
}

pub fn export(repository: &Repository, reference: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    repository.state(reference).unwrap().export(None, &mut bytes).unwrap();
    bytes
}

pub struct TestStore {
    repository: Repository,
    pub folder: TempDir,
    node: Option<Node>,
}

impl Deref for TestStore {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
}

impl TestStore {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        TestStore {
            repository: Repository::open_or_init(&folder.path().join("store")).unwrap(),
            folder,
            node: None,
        }
    }

    /// A store on `bucket` that folds its commits often, and caches none on disk.
    pub fn on(bucket: Bucket) -> Self {
        let folder = TempDir::new().unwrap();
        let mut node = Node::new(bucket, folder.path(), folder.path());
        (node.sizes.fold_segments, node.sizes.small_packs, node.cache_bytes) = (6, 4, 0);
        let repository = Store::init_in(node.clone(), Default::default()).unwrap().into();
        TestStore { repository, folder, node: Some(node) }
    }

    /// A store with the dataset `d`.
    pub fn with(text: &str, key: &[&str]) -> Self {
        let store = TestStore::new();
        store.create("d", csv(text), &keyed(key)).unwrap();
        store
    }

    /// This store, with `toy` for its indexers until it is reopened.
    pub fn indexing(self, toy: &Toy) -> Self {
        TestStore { repository: self.repository.with_indexers(toy.indexers()), ..self }
    }

    /// A second handle that shares no memory with this one, as another process would have.
    pub fn another_handle(&self) -> Repository {
        match self.node.clone() {
            Some(node) => Store::open_in(node).unwrap().into(),
            None => Repository::open(&self.folder.path().join("store")).unwrap(),
        }
    }

    pub fn reopen(&mut self) {
        self.repository = self.another_handle();
    }

    pub fn reopen_indexing(&mut self, toy: &Toy) {
        self.repository = self.another_handle().with_indexers(toy.indexers());
    }

    pub fn text(&self, reference: &str) -> String {
        String::from_utf8(export(self, reference)).unwrap()
    }

    pub fn replace(&self, name: &str, text: &str) -> Result<Written> {
        self.snapshot(
            name,
            csv(text),
            &SnapshotOptions { allow_mass_removal: true, ..SnapshotOptions::default() },
        )
    }

    pub fn lineage(&self, reference: &str) -> Vec<Value> {
        let mut lines = Vec::new();
        self.state(reference).unwrap().write_lineage(0..u64::MAX, &mut lines).unwrap();
        serde_json::Deserializer::from_slice(&lines)
            .into_iter()
            .map(|record| record.unwrap())
            .collect()
    }

    pub fn apply_records(&self, records: &[Value]) -> Result<Written> {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        self.apply("d", Input::bytes("records.ndjson", lines.as_bytes()), None, &plain())
    }

    /// The raw leaves of a body, in order, found as any IPFS node would find them.
    pub fn leaves(&self, root: Cid) -> Vec<Cid> {
        if root.codec() == codec::RAW {
            return vec![root];
        }
        let links = codec::links(root.codec(), &self.store().get(&root).unwrap()).unwrap();
        links.into_iter().flat_map(|link| self.leaves(link)).collect()
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, mentions: &[&str]) {
    let message = result.unwrap_err().to_string();
    for mention in mentions {
        assert!(message.contains(mention), "{message:?} does not mention {mention:?}");
    }
}
