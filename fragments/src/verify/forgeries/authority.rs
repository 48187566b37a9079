//! Signers who were not allowed, and chains that are not what the reader trusts.

use super::*;
use crate::block::IndexFragment;
use crate::{History, Keep, VerifiedFile};

const NOT_ALLOWED: &str = "was not allowed to write";
const OUT_OF_TERM: &str = "was not in force at that point";
const REWRITTEN: &str = "names another block at this point";

impl Forge {
    /// A row that the writer appends while it may.
    fn writer_appends(&self, id: u64) -> Cid {
        self.append([id]);
        self.forge_tip(|fragment| fragment.author = writer().did)
    }

    /// An entry after the latest that `author` signs, whether it may or not.
    fn forge_entry(&self, author: Did, change: impl Fn(&mut Authority)) -> Cid {
        let entry = self.authorise(change);
        self.set_authority(self.resign(entry, |entry: &mut Authority| entry.author = author))
    }
}

#[test]
fn a_strangers_key_and_a_borrowed_name() {
    let forge = Forge::new();
    let honest = forge.append([1000]);
    forge.fails(forge.forge_tip(|fragment| fragment.author = stranger().did), NOT_ALLOWED);
    let borrowed = stranger().sign(forge.load::<Fragment>(honest)).unwrap();
    forge.fails(forge.set_tip(forge.write(|out| out.save(&borrowed).unwrap())), "its signature");

    let forge = Forge::new();
    forge.fails(forge.forge_version(|version| version.author = stranger().did), NOT_ALLOWED);
}

#[test]
fn a_removed_writer_keeps_its_past_and_loses_its_future() {
    let forge = Forge::new();
    let allowed = forge.add_writer();
    forge.writer_appends(1000);
    forge.remove_writer();
    assert!(forge.verify().unwrap().signers.contains(&writer().did));

    forge.fails(forge.writer_appends(1001), NOT_ALLOWED);
    forge.fails(forge.forge_tip(|fragment| fragment.authority = allowed), OUT_OF_TERM);
}

#[test]
fn a_removed_writer_cannot_sign_again_what_it_once_could() {
    let forge = Forge::new();
    forge.add_writer();
    forge.writer_appends(1000);
    forge.remove_writer();
    let other = forge.forge_tip(|fragment| fragment.data = Some(rows([1001]).into()));
    forge.fails(other, REWRITTEN);

    let forge = Forge::new();
    forge.add_writer();
    forge.retitle("honest");
    forge.remove_writer();
    forge.fails(forge.forge_version(|version| version.author = writer().did), REWRITTEN);
}

#[test]
fn a_removed_writers_block_answers_to_the_chain_that_the_store_knows() {
    let forge = Forge::new();
    let allowed = forge.add_writer();
    let early = forge.append([1000]);
    forge.append([1001]);
    forge.remove_writer();
    let late = forge.append([1002]);
    for (honest, reason) in [(early, "its author was removed"), (late, OUT_OF_TERM)] {
        let forged = forge.resign(honest, |fragment: &mut Fragment| {
            (fragment.author, fragment.authority) = (writer().did, allowed);
        });
        assert_forged(
            forge.repository.verify(&forged.to_string(), &Expected::default()),
            forged,
            reason,
        );
    }
}

#[test]
fn a_writer_who_promotes_itself() {
    let forge = Forge::new();
    forge.add_writer();
    let entry = forge.forge_entry(writer().did, |entry| entry.owners.push(writer().did));
    forge.fails(entry, "its author was not an owner");
}

#[test]
fn an_index_stands_only_if_it_was_there_when_its_author_was_removed() {
    let forge = Forge::new();
    forge.add_writer();
    forge.retitle("by the writer");
    let index = forge.load::<Head>(forge.root().0.0).indexes[1];
    let version = forge.forge_version(|version| version.author = writer().did);
    let in_time = forge.resign(index, |index: &mut IndexFragment| {
        (index.author, index.dataset) = (writer().did, Mention(version));
    });
    forge.set_head(|head| head.indexes = vec![in_time]);
    forge.remove_writer();
    assert_eq!(forge.verify().unwrap().indexes, 1);

    let late = forge.resign(in_time, |index: &mut IndexFragment| index.created = Time::now());
    forge.set_head(|head| head.indexes = vec![late]);
    forge.fails(late, "its author was removed");
}

#[test]
fn history_cut_off_is_not_taken_for_pruned() {
    let forge = Forge::new();
    forge.add_writer();
    forge.append([1000]);
    forge.compact();
    forge.forge_rows(&rows((0..ROWS).chain([1000])).replace("\n5,35,", "\n5,99,"));
    let rewritten = forge.forge_version(|version| version.author = writer().did);
    forge.fails(rewritten, "its body is not the one");

    // Without its parent it cannot be replayed, and the report says on whose word it stands.
    let shallow = forge.archive(false).unwrap();
    let VerifiedFile::Archive(report) =
        verify_file(shallow.as_slice(), &Expected::default()).unwrap()
    else {
        panic!("not an archive")
    };
    assert_eq!((report.history, report.history_starts_at), (History::Shallow, 2));
    assert_eq!(
        (report.unreplayed[0].version, &report.unreplayed[0].author),
        (rewritten, &writer().did)
    );
    let parent = forge.load::<Version>(rewritten).parents[0].0;
    let since = Expected { trust: None, since: vec![parent] };
    assert_forged(verify_file(shallow.as_slice(), &since), parent, "does not descend");

    forge.fails(forge.forge_entry(writer().did, |entry| entry.floor = 2), "was not an owner");
}

#[test]
fn a_head_that_claims_more_history_than_it_brings() {
    let forge = Forge::new();
    let first = forge.view().head();
    forge.retitle("second");
    let whole = forge.archive(true).unwrap();
    let mut reader = cullet_store::car::Reader::new(whole.as_slice()).unwrap();
    let mut cut = cullet_store::car::Writer::new(Vec::new(), reader.roots()).unwrap();
    while let Some((cid, block)) = reader.next_block().unwrap() {
        if cid != first {
            cut.block(&cid, block).unwrap();
        }
    }
    let cut = cut.finish().unwrap();
    assert_forged(verify_file(cut.as_slice(), &Expected::default()), first, "the file lacks");
}

#[test]
fn an_owners_prune_covers_only_the_history_that_it_names() {
    let forge = Forge::new();
    forge.add_writer();
    let second = forge.retitle("second");
    forge.retitle("third");
    forge.repository.prune("d", Keep::Versions(2), false).unwrap();
    assert_eq!(forge.verify().unwrap().history, History::Pruned);
    assert_eq!(
        forge.repository.verify("d@2", &Expected::default()).unwrap().history,
        History::Pruned
    );

    let third = forge.view().head();
    let swapped = forge.resign(second, |version: &mut Version| version.author = writer().did);
    let child = forge.forge_version(|version| {
        (version.parents, version.skip) = (vec![Mention(swapped)], Some(Mention(swapped)));
    });
    assert_ne!(child, third);
    forge.fails(child, REWRITTEN);
    forge.set_version(swapped);
    assert_eq!(forge.verify().unwrap().history, History::Shallow);
}

#[test]
fn trust_follows_signatures_and_not_lists() {
    let forge = Forge::new();
    assert_eq!(forge.trusting(forge.owner()).unwrap().standing.trusted, Some(forge.owner()));
    let listed = forge.authorise(|entry| entry.owners.push(stranger().did));
    assert_forged(forge.trusting(stranger().did), listed, "has signed no entry");

    forge.forge_entry(stranger().did, |entry| entry.owners = vec![stranger().did]);
    for trusted in [forge.owner(), stranger().did] {
        assert_eq!(forge.trusting(trusted).unwrap().standing.owners, [stranger().did]);
    }
}

#[test]
fn a_former_owner_cannot_borrow_its_successors_signature() {
    let forge = Forge::new();
    let (first, honest) = (forge.view().head(), forge.retitle("second"));
    forge.authorise(|entry| entry.owners.push(stranger().did));
    forge.forge_entry(stranger().did, |entry| entry.owners = vec![stranger().did]);
    let successor = Expected { trust: Some(stranger().did), since: Vec::new() };
    assert!(forge.repository.verify("d@1", &successor).unwrap().standing.superseded);

    let forged = forge.set_version(
        forge.resign(first, |version: &mut Version| version.message = Some("x".into())),
    );
    assert_ne!(forged, honest);
    let archive = forge.archive(true).unwrap();
    assert_forged(verify_file(archive.as_slice(), &successor), forged, "nothing ties it");
    let refusal =
        forge.repository.append("d", csv(&table(&rows([1000]))), &WriteOptions::default());
    assert!(refusal.unwrap_err().to_string().contains("left behind"));
}

#[test]
fn a_removed_writer_cannot_make_up_an_earlier_state_under_the_full_chain() {
    let forge = Forge::new();
    forge.add_writer();
    forge.append([1000]);
    let early = forge.root().1;
    forge.append([1001]);
    let removal = forge.remove_writer();
    forge.set_root(Root(forge.root().0, early));
    let forged = forge.forge_tip(|fragment| fragment.author = writer().did);
    assert_forged(forge.verify(), forged, "its author was removed");

    // An archive can leave out the blocks that would contradict it.
    let honest = forge.archive(true).unwrap();
    let mut reader = cullet_store::car::Reader::new(honest.as_slice()).unwrap();
    let head = reader.roots()[0];
    let mut blocks = Vec::new();
    while let Some((cid, block)) = reader.next_block().unwrap() {
        blocks.push((cid, block.to_vec()));
    }
    let mut signed: crate::archive::SignedHead = crate::io::decode(&head, &blocks[0].1).unwrap();
    signed.author = writer().did;
    let head = forge.sign(signed);
    blocks[0] = (head, forge.repository.io().read(&head).unwrap());
    let mut file = cullet_store::car::Writer::new(Vec::new(), &[head]).unwrap();
    blocks.iter().for_each(|(cid, block)| file.block(cid, block).unwrap());
    let file = file.finish().unwrap();
    let check = |trust, since| verify_file(file.as_slice(), &Expected { trust, since });
    assert!(matches!(check(None, vec![]), Ok(VerifiedFile::Archive(it)) if !it.standing.confirmed));
    assert_forged(check(Some(forge.owner()), vec![]), forged, "nothing ties it");
    assert_forged(check(None, vec![removal]), forged, "rollback");
}

#[test]
fn a_stale_chain_passes_unless_the_reader_knows_a_later_entry() {
    let forge = Forge::new();
    let stale = forge.add_writer();
    let removal = forge.remove_writer();
    forge.since(removal).unwrap();
    forge.set_authority(stale);
    forge.writer_appends(1000);
    forge.trusting(forge.owner()).unwrap();
    assert_forged(forge.since(removal), removal, "its authority chain lacks that entry");
}
