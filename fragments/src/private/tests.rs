//! Forgeries, made by editing real private fragments and disclosures and signing them again.

use cullet_store::Cid;
use tempfile::TempDir;

use super::disclosure::Disclosure;
use super::ledger::{Kind, Link, Page, PrivateFragment, pages};
use super::merkle::{Subtree, climb, fold, leaf};
use super::{Disclosed, Erase, Vault};
use crate::block::{Authority, Did, Digest, Mention, Signer};
use crate::error::{ErrorKind, Result};
use crate::io::encode;
use crate::rows::Input;
use crate::write::Effort;
use crate::{CreateOptions, Expected, Repository, WriteOptions};

/// The dataset `d` with the fragments: commitment `a`, commitment `b`, a note about `a`.
struct Scene {
    repository: Repository,
    vault: Vault,
    _folder: TempDir,
}

fn rows() -> Input<'static> {
    Input::bytes("rows.csv", b"id,name\n0,Ann\n1,Bo\n2,Cy\n3,Di\n4,Ed\n")
}

fn other_key() -> Signer {
    Signer::new(&[7; 32])
}

impl Scene {
    /// `other_key` is a writer from the start if asked.
    fn new(has_writer: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let repository = Repository::open_or_init(&folder.path().join("store")).unwrap();
        repository.create("d", rows(), &CreateOptions::default()).unwrap();
        let scene = Scene { vault: repository.vault(None), repository, _folder: folder };
        if has_writer {
            scene.change_authority(|entry| entry.writers.push(other_key().did));
        }
        let plain = WriteOptions::default();
        for label in ["a", "b"] {
            scene.vault.add("d", label, rows(), &plain).unwrap();
        }
        scene.vault.erase("d", "a", &Erase::Rows(vec![4]), &plain).unwrap();
        scene
    }

    fn change_authority(&self, change: impl Fn(&mut Authority)) {
        let stage = self.repository.store().stage();
        self.repository
            .update("d", &stage, Effort::Light, |draft| draft.change_authority(&change))
            .unwrap();
    }

    fn owner(&self) -> &Signer {
        self.repository.signer().unwrap()
    }

    fn fragments(&self) -> Vec<PrivateFragment> {
        let (io, view) = (self.repository.io(), self.repository.entry("d").unwrap().view);
        let pages = pages(io, view.private).unwrap();
        let load = |(_, cid): &(_, Cid)| (*Link::load(io, cid).unwrap().fragment).clone();
        pages.iter().flat_map(|(_, page)| &page.entries).map(load).collect()
    }

    /// Makes `fragments` the dataset's list, and gives their CIDs.
    fn install(&self, fragments: &[PrivateFragment]) -> Vec<Cid> {
        let stage = self.repository.store().stage();
        let outcome = self.repository.update("d", &stage, Effort::Light, |draft| {
            let mut page = Page::default();
            for fragment in fragments {
                page.entries.push((fragment.label.clone(), draft.out.save(fragment)?));
            }
            let list = draft.out.save(&page)?;
            draft.change_head(|head| head.private = Some(list))?;
            Ok(page.entries.into_iter().map(|(_, cid)| cid).collect())
        });
        outcome.unwrap().value
    }

    /// Has `signer` sign the last fragment again with a `change`, and gives its new CID.
    fn forge_last(&self, signer: &Signer, change: impl FnOnce(&mut PrivateFragment)) -> Cid {
        let mut fragments = self.fragments();
        let mut last = fragments.pop().unwrap();
        last.author = signer.did.clone();
        change(&mut last);
        fragments.push(signer.sign(last).unwrap());
        self.install(&fragments).pop().unwrap()
    }

    fn verify(&self) -> Result<u64> {
        Ok(self.repository.state("d")?.verify()?.private)
    }

    fn disclosure(&self, label: &str) -> Disclosure {
        Disclosure::decode(&self.vault.disclose("d", label, 2).unwrap().0).unwrap()
    }
}

#[track_caller]
fn assert_forged<T: std::fmt::Debug>(result: Result<T>, block: Cid, reason: &str) {
    let error = result.unwrap_err();
    let (kind, text) = (error.kind(), error.to_string());
    let is_named = text.contains(&block.to_string()) && text.contains(reason);
    assert!(kind == ErrorKind::Damaged && is_named, "{text}");
}

fn check(disclosure: &Disclosure, trust: Option<&Did>) -> Result<Disclosed> {
    let expected = Expected { trust: trust.cloned(), since: Vec::new() };
    Disclosed::check(&disclosure.encode()?[..], &expected)
}

#[test]
fn an_edited_fragment_fails() {
    let (scene, elsewhere) = (Scene::new(false), Scene::new(false).fragments().remove(0));
    let honest = scene.fragments();
    type Change<'a> = &'a dyn Fn(&mut PrivateFragment);
    let forgeries: [(Change<'_>, &str); 8] = [
        (&|it| it.authority = elsewhere.authority, "not this dataset's"),
        (&|it| it.dataset = elsewhere.dataset, "not in this history"),
        (&|it| it.root = elsewhere.root, "about another commitment"),
        (&|it| it.label = "c".to_owned(), "never committed to"),
        (&|it| it.prev = None, "does not follow"),
        (&|it| it.kind = Kind::EraseAll, "do not suit its kind"),
        (&|it| (it.kind, it.rows) = (Kind::Commitment, Vec::new()), "already names"),
        (&|it| it.author = other_key().did, "signature is not its author's"),
    ];
    for (change, reason) in forgeries {
        scene.install(&honest);
        assert_eq!(scene.verify().unwrap(), 3);
        let forged = scene.forge_last(scene.owner(), change);
        assert_forged(scene.verify(), forged, reason);
    }
}

#[test]
fn a_dropped_reordered_or_replayed_fragment_fails() {
    let scene = Scene::new(false);
    let honest = scene.fragments();
    for (order, blamed) in [(&[0, 2][..], 1), (&[1, 0, 2], 0), (&[0, 1, 2, 2], 3)] {
        let cids = scene.install(&order.iter().map(|at| honest[*at].clone()).collect::<Vec<_>>());
        assert_forged(scene.verify(), cids[blamed], "does not follow");
    }
}

#[test]
fn a_stranger_may_not_commit_and_a_writer_may_not_erase_anothers_data() {
    for (has_writer, reason) in [(false, "not allowed to write"), (true, "neither an owner")] {
        let scene = Scene::new(has_writer);
        let forged = scene.forge_last(&other_key(), |_| ());
        assert_forged(scene.verify(), forged, reason);
    }
}

#[test]
fn a_removed_writers_fragments_stay_valid_and_it_can_add_or_replace_none() {
    let scene = Scene::new(true);
    scene.install(&scene.fragments()[..2]);
    let kept = scene.forge_last(&other_key(), |_| ());
    scene.change_authority(|entry| entry.writers.clear());
    let (honest, mut disclosure) = (scene.fragments(), scene.disclosure("b"));
    assert_eq!(scene.verify().unwrap(), 2);
    assert_eq!(check(&disclosure, Some(&scene.owner().did)).unwrap().signer, other_key().did);

    scene.install(&[&honest[..], &honest[1..]].concat());
    let late = scene.forge_last(&other_key(), |it| {
        (it.label, it.number, it.prev) = ("late".to_owned(), 3, Some(Mention(kept)));
    });
    assert_forged(scene.verify(), late, "not in force");

    scene.install(&honest);
    let swapped = scene.forge_last(&other_key(), |it| it.message = Some("changed".to_owned()));
    assert_forged(scene.verify(), disclosure.authority.0, "not in the dataset's list");
    disclosure.blocks.insert(swapped.to_string(), encode(&scene.fragments()[1]).unwrap().into());
    disclosure.commitment = Mention(swapped);
    disclosure.blocks.insert(kept.to_string(), encode(&honest[1]).unwrap().into());
    assert_forged(check(&disclosure, None), swapped, "its author was removed");

    // Without the entry that removed it, only a reader who knows of that entry can tell.
    let since = Expected { trust: None, since: vec![disclosure.authority.0] };
    disclosure.authority = Mention(honest[1].authority);
    check(&disclosure, None).unwrap();
    let outcome = Disclosed::check(&disclosure.encode().unwrap()[..], &since);
    assert_forged(outcome, since.since[0], "from before that entry");
}

#[test]
fn a_note_in_another_dataset_does_not_reach_a_root_that_it_copied() {
    let (victim, forger) = (Scene::new(false), Scene::new(false));
    let root = victim.fragments()[0].root;
    forger.install(&forger.fragments()[..1]);
    forger.forge_last(forger.owner(), |it| it.root = root);
    forger.vault.erase("d", "a", &Erase::AllEvenIfLost, &WriteOptions::default()).unwrap();
    let mut car = Vec::new();
    forger.repository.state("d").unwrap().export_car(false, &mut car).unwrap();
    victim.repository.restore("gift", &car[..]).unwrap();
    assert!(victim.vault.list("gift").unwrap()[0].commitment.erased);
    victim.vault.gc(false).unwrap();
    assert_eq!(check(&victim.disclosure("a"), None).unwrap().number, 2);
}

#[test]
fn an_edited_disclosure_fails() {
    let scene = Scene::new(false);
    let forgeries: [fn(&mut Disclosure); 7] = [
        |it| it.row = "2,Zed\n".into(),
        |it| it.number = 3,
        |it| it.number = u64::MAX,
        |it| it.heading.rows += 1,
        |it| it.heading.columns.reverse(),
        |it| it.path.push(Digest::default()),
        |it| (it.heading.rows, it.number, it.path) = (0, 0, Vec::new()),
    ];
    for change in forgeries {
        let mut disclosure = scene.disclosure("a");
        change(&mut disclosure);
        assert_forged(check(&disclosure, None), disclosure.commitment.0, "does not commit to");
    }
    let honest = scene.disclosure("a");
    check(&honest, Some(&scene.owner().did)).unwrap();
    assert_forged(
        check(&honest, Some(&other_key().did)),
        honest.authority.0,
        "has signed no entry",
    );
}

#[test]
fn a_path_fits_one_row_and_a_node_is_no_leaf() {
    for rows in 1..=17 {
        let leaves: Vec<_> = (0..rows).map(|row| Subtree(row, leaf(&row.to_be_bytes()))).collect();
        for Subtree(row, hash) in &leaves {
            let mut path = Vec::new();
            let top = fold(&leaves, rows, Some(*row), &mut path);
            let fitting = (0..=rows).filter(|at| climb(*hash, *at, rows, &path) == top);
            assert_eq!(fitting.collect::<Vec<_>>(), [*row]);
        }
    }
    let pair = [Subtree(0, leaf(b"left")), Subtree(1, leaf(b"right"))];
    let node = fold(&pair, 2, None, &mut Vec::new()).unwrap();
    assert_ne!(node, leaf([*pair[0].1, *pair[1].1].as_flattened()));
}
