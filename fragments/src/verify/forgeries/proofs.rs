//! Proofs that claim what their state does not hold.

use std::collections::BTreeMap;

use cullet_store::{Hash, car, codec};

use super::*;
use crate::io::{decode, encode};
use crate::proof::Claim;
use crate::{Proven, Question, VerifiedFile};

fn key(id: u64) -> Question {
    Question::Key(vec![id.to_string()])
}

/// A proof, taken apart.
#[derive(Clone)]
struct Parts(Claim, BTreeMap<Cid, Vec<u8>>);

impl Parts {
    fn root(&self) -> Cid {
        Hash::Blake3.cid(codec::DAG_CBOR, &encode(&self.0).unwrap())
    }

    fn check(&self) -> Result<Proven> {
        let mut file = car::Writer::new(Vec::new(), &[self.root()]).unwrap();
        file.block(&self.root(), &encode(&self.0).unwrap()).unwrap();
        self.1.iter().for_each(|(cid, block)| file.block(cid, block).unwrap());
        match verify_file(file.finish().unwrap().as_slice(), &Expected::default())? {
            VerifiedFile::Proof(proven) => Ok(*proven),
            _ => panic!("not a proof"),
        }
    }

    fn with(&self, edit: impl FnOnce(&mut Claim)) -> Self {
        let mut parts = self.clone();
        edit(&mut parts.0);
        parts
    }

    #[track_caller]
    fn fails(&self, reason: &str) {
        assert_forged(self.check(), self.root(), reason);
    }
}

impl Forge {
    fn prove(&self, question: Question) -> Parts {
        let file = self.repository.state("d").unwrap().prove(&question).unwrap().file;
        let mut reader = car::Reader::new(file.as_slice()).unwrap();
        let (root, mut blocks) = (reader.roots()[0], BTreeMap::new());
        while let Some((cid, block)) = reader.next_block().unwrap() {
            blocks.insert(cid, block.to_vec());
        }
        let parts = Parts(decode(&root, &blocks.remove(&root).unwrap()).unwrap(), blocks);
        parts.check().unwrap();
        parts
    }

    /// `proof`, with the block `cid` of the store added and put to use by `edit`.
    fn graft(&self, proof: &Parts, cid: Cid, edit: impl FnOnce(&mut Claim, Mention)) -> Parts {
        let mut proof = proof.with(|claim| edit(claim, Mention(cid)));
        proof.1.insert(cid, self.repository.io().read(&cid).unwrap());
        proof
    }
}

#[test]
fn a_proof_for_another_row() {
    let forge = Forge::new();
    let (proof, other) = (forge.prove(Question::Row(5)), forge.prove(key(6)));
    proof.with(|claim| claim.position = Some(6)).fails("another row in that place");
    proof.with(|claim| claim.row = other.0.row).fails("another row in that place");
    proof.with(|claim| claim.position = Some(ROWS - 1)).fails("which the file lacks");
    proof.with(|claim| claim.position = Some(u64::MAX)).fails("has no row");
    proof.with(|claim| claim.position = None).fails("value(s)");
    other.with(|claim| claim.key = vec!["5".into()]).fails("is not valid");
    other.with(|claim| (claim.position, claim.row) = (None, None)).fails("denies a key");
}

#[test]
fn an_absence_proof_for_a_key_that_a_pending_fragment_adds() {
    let forge = Forge::new();
    let absent = forge.prove(key(1000));
    let adding = forge.append([1000]);
    let last = forge.append([1001]);
    forge.graft(&absent, adding, |claim, tip| claim.tip = Some(tip)).fails("denies a key");
    forge.graft(&absent, last, |claim, tip| claim.tip = Some(tip)).fails("which the file lacks");
}

#[test]
fn a_proof_of_a_row_that_a_pending_fragment_changes() {
    let forge = Forge::new();
    let old = forge.prove(Question::Row(5));
    forge.upsert("5,36,x\n");
    forge.append([1000]);
    forge.prove(Question::Row(5)).with(|claim| claim.row = old.0.row).fails("another row");
}

#[test]
fn a_proof_checks_every_signature_that_it_rests_on() {
    let forge = Forge::new();
    let (first, allowed) = (forge.view().head(), forge.add_writer());
    forge.remove_writer();
    let fragment = forge.append([1000]);
    let proof = forge.prove(key(1000));
    let fails = |forged, edit: fn(&mut Claim, Mention), reason| {
        assert_forged(forge.graft(&proof, forged, edit).check(), forged, reason);
    };
    let as_tip = |claim: &mut Claim, tip| claim.tip = Some(tip);
    let by = |author: Did, authority| {
        forge.resign(fragment, |it: &mut Fragment| (it.author, it.authority) = (author, authority))
    };
    fails(by(stranger().did, allowed), as_tip, "was not allowed to write");
    fails(by(writer().did, allowed), as_tip, "was not in force");
    let unsigned = Fragment { message: Some("x".into()), ..forge.load(fragment) };
    fails(forge.write(|out| out.save(&unsigned).unwrap()), as_tip, "its signature");
    let unsigned = Version { message: Some("x".into()), ..forge.load(first) };
    let version = forge.write(|out| out.save(&unsigned).unwrap());
    fails(version, |claim, version| claim.version = version, "its signature");
    let promotion =
        forge.resign(forge.view().authority, |it: &mut Authority| it.author = writer().did);
    fails(promotion, |claim, entry| claim.authority = entry, "was not an owner");
}

#[test]
fn a_proof_holds_no_block_that_it_could_do_without() {
    let forge = Forge::new();
    forge.append(1000..1400);
    forge.upsert("5,36,x\n");
    for question in [key(1200), key(5000), Question::Row(300)] {
        let proof = forge.prove(question);
        for cid in proof.1.keys() {
            let mut less = proof.clone();
            less.1.remove(cid);
            assert_forged(less.check(), *cid, "which the file lacks");
        }
    }
}
