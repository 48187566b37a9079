//! The part of a time event's proof that needs no chain.

use cid::Cid;
use cullet_fragments::schema::quoted;
use ipld_core::ipld::Ipld;

use super::archive::Archive;
use super::wire::{Proof, strictly};
use crate::chain::{TRANSACTION_TYPE, chain_number};
use crate::{Anchor, Fault, Refusal};

const MAX_STEPS: usize = 64;

/// What the chain must confirm, given that `path` leads from the proof's root to `prev`.
pub(super) fn anchor(
    archive: &Archive,
    proof: &Cid,
    path: &str,
    prev: &Cid,
) -> Result<Anchor, Refusal> {
    let proof: Proof<'_> = strictly(archive.block(proof, "proof")?, "proof")?;
    if proof.tx_type != Some(TRANSACTION_TYPE) {
        return Err(Fault::Proof.because(format!(
            "the proof's txType is {}; only {TRANSACTION_TYPE:?} is supported",
            quoted(proof.tx_type.unwrap_or("raw"))
        )));
    }
    if chain_number(proof.chain_id).is_none() {
        return Err(Fault::Proof.because(format!(
            "the proof's chain is {}; only Ethereum chains, such as eip155:1, are supported",
            quoted(proof.chain_id)
        )));
    }
    let transaction = (proof.tx_hash.hash().digest().try_into())
        .map_err(|_| Fault::Proof.because("the proof's txHash is not of 32 bytes"))?;
    let end = follow(archive, proof.root, path)?;
    if end != *prev {
        return Err(Fault::Proof
            .because(format!("the proof's path leads to {end}, not to the event's prev, {prev}")));
    }
    Ok(Anchor { chain: proof.chain_id.to_owned(), transaction, root: proof.root })
}

fn follow(archive: &Archive, root: Cid, path: &str) -> Result<Cid, Refusal> {
    let mut steps = path.split('/').filter(|_| !path.is_empty()).enumerate();
    steps.try_fold(root, |at, (taken, step)| {
        if taken == MAX_STEPS {
            return Err(Fault::Proof.because(format!("the path has over {MAX_STEPS} steps")));
        }
        let node: Vec<Ipld> = strictly(archive.block(&at, "Merkle node")?, "Merkle node")?;
        let place = step.parse::<usize>().ok().filter(|place| place.to_string() == step);
        match place.and_then(|place| node.get(place)) {
            Some(Ipld::Link(next)) => Ok(*next),
            _ => Err(Fault::Proof
                .because(format!("step {} of the path finds no link in {at}", quoted(step)))),
        }
    })
}
