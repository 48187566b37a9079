//! Forgeries, made by editing real blocks and hashing and signing them again.

mod authority;
mod content;
mod derivations;
mod history;
mod indexes;
mod proofs;

use std::any::Any;
use std::sync::Arc;

use cullet_store::Cid;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::block::{Authority, Did, Fragment, Mention, Signed, Signer, Time, Version};
use crate::body::{Body, BodyWriter, Piece};
use crate::head::{Head, Root, root_name};
use crate::io::Out;
use crate::rows::Input;
use crate::schema::ColumnType;
use crate::table::{Table, View};
use crate::write::Effort;
use crate::{
    CreateOptions, ErrorKind, Expected, Repository, Result, Verified, WriteOptions, verify_file,
};

/// Enough for a few leaves.
const ROWS: u64 = 700;

fn rows(ids: impl IntoIterator<Item = u64>) -> String {
    ids.into_iter().map(|id| format!("{id},{},{:060}\n", id * 7, id * 7919)).collect()
}

fn table(rows: &str) -> String {
    format!("id,n,note\n{rows}")
}

fn csv(text: &str) -> Input<'_> {
    Input::bytes("rows.csv", text.as_bytes())
}

fn writer() -> Signer {
    Signer::new(&[1; 32])
}

fn stranger() -> Signer {
    Signer::new(&[2; 32])
}

fn body(out: Out<'_>, table: &Table, text: &str) -> Body {
    let mut writer = BodyWriter::new(out, &table.shape.layout);
    writer.write(&Piece::Loose(text.to_owned().into())).unwrap();
    writer.finish().unwrap()
}

#[track_caller]
fn assert_forged<T: std::fmt::Debug>(result: Result<T>, culprit: Cid, reason: &str) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Damaged, "{message}");
    assert!(message.contains(reason), "{message:?} does not say {reason:?}");
    assert!(message.contains(&culprit.to_string()), "{message:?} does not name {culprit}");
}

/// A store with the dataset `d`, and the means to tamper with it.
struct Forge {
    repository: Repository,
    _folder: TempDir,
}

impl Forge {
    fn new() -> Self {
        Forge::with_key(&["id"])
    }

    fn with_key(key: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let repository = Repository::open_or_init(&folder.path().join("store")).unwrap();
        let options = CreateOptions {
            key: key.iter().map(|name| (*name).to_owned()).collect(),
            types: vec![("n".to_owned(), ColumnType::Integer)],
            ..CreateOptions::default()
        };
        repository.create("d", csv(&table(&rows(0..ROWS))), &options).unwrap();
        Forge { repository, _folder: folder }
    }

    fn owner(&self) -> Did {
        self.repository.did().unwrap()
    }

    fn view(&self) -> View {
        self.repository.entry("d").unwrap().view
    }

    fn root(&self) -> Root {
        self.repository.entry("d").unwrap().root
    }

    fn append(&self, ids: impl IntoIterator<Item = u64>) -> Cid {
        let written =
            self.repository.append("d", csv(&table(&rows(ids))), &WriteOptions::default());
        written.unwrap().status.head
    }

    fn upsert(&self, rows: &str) -> Cid {
        self.repository
            .upsert("d", csv(&table(rows)), &WriteOptions::default())
            .unwrap()
            .status
            .head
    }

    fn compact(&self) -> Cid {
        self.repository.compact("d").unwrap().status.head
    }

    fn retitle(&self, title: &str) -> Cid {
        let written = self.repository.describe(
            "d",
            |meta| meta.set("title", title),
            &WriteOptions::default(),
        );
        written.unwrap().status.head
    }

    /// An honest entry by the owner.
    fn authorise(&self, change: impl Fn(&mut Authority)) -> Cid {
        let stage = self.repository.store().stage();
        let update = self
            .repository
            .update("d", &stage, Effort::Light, |draft| draft.change_authority(&change));
        update.unwrap().entry.view.authority
    }

    fn add_writer(&self) -> Cid {
        self.authorise(|entry| entry.writers.push(writer().did))
    }

    fn remove_writer(&self) -> Cid {
        self.authorise(|entry| entry.writers.clear())
    }

    fn write<T>(&self, blocks: impl FnOnce(Out<'_>) -> T) -> T {
        let store = self.repository.store();
        let stage = store.stage();
        let value = blocks(Out::new(&stage, self.repository.io().decoded, Default::default()));
        store.commit(&stage, |_| Ok::<_, crate::Error>(())).unwrap();
        value
    }

    fn load<T: DeserializeOwned + Clone + Any + Send + Sync>(&self, cid: Cid) -> T {
        Arc::unwrap_or_clone(self.repository.io().load(&cid).unwrap())
    }

    /// Signs `block` with the key of the author that it names.
    fn sign<T: Signed>(&self, block: T) -> Cid {
        let others = [writer(), stranger()];
        let signer = others.iter().find(|signer| signer.did == *block.author());
        let signed = signer.unwrap_or(self.repository.signer().unwrap()).sign(block).unwrap();
        self.write(|out| out.save(&signed).unwrap())
    }

    fn resign<T>(&self, cid: Cid, edit: impl FnOnce(&mut T)) -> Cid
    where
        T: Signed + DeserializeOwned + Any + Send + Sync,
    {
        let mut block = self.load(cid);
        edit(&mut block);
        self.sign(block)
    }

    fn set_root(&self, root: Root) {
        let store = self.repository.store();
        let set = store.commit(&store.stage(), |transaction| {
            transaction.set_root(&root_name("d"), Some(&root.encode()?));
            Ok::<_, crate::Error>(())
        });
        set.unwrap();
    }

    fn stored_root(&self) -> Root {
        Root::named("d", self.repository.store().root(&root_name("d")).unwrap().as_deref()).unwrap()
    }

    fn set_head(&self, edit: impl FnOnce(&mut Head)) {
        let Root(head, tip) = self.stored_root();
        let mut head = self.load(head.0);
        edit(&mut head);
        self.set_root(Root(Mention(self.write(|out| out.save(&head).unwrap())), tip));
    }

    fn set_tip(&self, tip: Cid) -> Cid {
        self.set_root(Root(self.stored_root().0, Some((Mention(tip), Time::now()))));
        tip
    }

    fn set_version(&self, version: Cid) -> Cid {
        self.set_head(|head| (head.version, head.indexes) = (version, Vec::new()));
        version
    }

    fn set_authority(&self, entry: Cid) -> Cid {
        self.set_head(|head| head.authority = entry);
        entry
    }

    /// Replaces the last pending fragment.
    fn forge_tip(&self, edit: impl FnOnce(&mut Fragment)) -> Cid {
        self.set_tip(self.resign(self.view().head(), edit))
    }

    /// Replaces the latest version.
    fn forge_version(&self, edit: impl FnOnce(&mut Version)) -> Cid {
        self.set_version(self.resign(self.view().base.cid, edit))
    }

    /// Replaces the latest version with one of other content, whose own counts agree.
    fn forge_table(&self, edit: impl FnOnce(Out<'_>, &mut Table)) -> Cid {
        let mut table = Table::clone(&self.view().base.table);
        let roots = self.write(|out| {
            edit(out, &mut table);
            table.save(out).unwrap()
        });
        self.forge_version(|version| {
            (version.body, version.offsets, version.keys) = (roots.body, roots.offsets, roots.keys);
            (version.structure, version.lineage) = (roots.structure, roots.lineage);
            version.meta = table.meta;
            version.tally.rows = table.shape.rows_in(&table.body);
            version.tally.ids = table.tally.ids.max(version.tally.rows);
        })
    }

    fn forge_rows(&self, rows: &str) -> Cid {
        self.forge_table(|out, forged| forged.body = body(out, forged, &table(rows)))
    }

    fn verify(&self) -> Result<Verified> {
        self.repository.verify("d", &Expected::default())
    }

    fn since(&self, known: Cid) -> Result<Verified> {
        self.repository.verify("d", &Expected { trust: None, since: vec![known] })
    }

    fn trusting(&self, did: Did) -> Result<Verified> {
        self.repository.verify("d", &Expected { trust: Some(did), since: Vec::new() })
    }

    fn archive(&self, history: bool) -> Result<Vec<u8>> {
        let mut state = self.repository.state("d")?;
        // With no name, the export leaves the dataset's entry alone.
        state.name = None;
        let mut bytes = Vec::new();
        state.export_car(history, &mut bytes).map(|_| bytes)
    }

    /// The dataset fails in the store, and as an archive if it is whole enough to make one.
    #[track_caller]
    fn fails(&self, culprit: Cid, reason: &str) {
        assert_forged(self.verify(), culprit, reason);
        if let Ok(archive) = self.archive(true) {
            assert_forged(verify_file(archive.as_slice(), &Expected::default()), culprit, reason);
        }
    }
}
