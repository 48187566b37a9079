//! Checks private fragments. They hold no data, so this needs no vault.

use std::collections::{BTreeSet, HashMap};

use cullet_store::Cid;

use super::ledger::{Kind, Link, last_link, pages};
use crate::block::{Authority, Did, Verifier, Version, mentioned};
use crate::error::{Result, require};
use crate::head::check_name;
use crate::io::Io;
use crate::table::View;
use crate::verify::Chain;

/// Checks the signature, and that the author could write then. Gives the entry in force.
pub(super) fn check_author<'c>(
    authority: &'c Chain,
    Link { cid, fragment }: &Link,
    signatures: &mut Verifier,
) -> Result<&'c Authority> {
    signatures.check(cid, &**fragment)?;
    let place = authority.cited(cid, &fragment.authority, &fragment.author)?;
    let entry = &authority.entries[place];
    let before = |entry: &Authority| entry.private.map_or(0, |(number, _)| number);
    let is_in_force = before(entry) < fragment.number
        && entry.after.height <= fragment.height
        && authority.entries.get(place + 1).is_none_or(|next| {
            fragment.number <= before(next) && fragment.height <= next.after.height
        });
    require(is_in_force, cid, "the authority entry that it cites was not in force then")?;
    Ok(entry)
}

/// Checks that a note is about `commitment`, and that its author had the right.
fn check_note(note: &Link, commitment: &Link, entry: &Authority) -> Result<()> {
    let (cid, note, commitment) = (&note.cid, &note.fragment, &commitment.fragment);
    require(note.kind != Kind::Commitment, cid, "its label already names another commitment")?;
    require(note.root == commitment.root, cid, "it is a note about another commitment")?;
    let is_allowed = commitment.may_be_erased_by(&note.author, entry);
    require(is_allowed, cid, "its author is neither an owner nor the author of the commitment")
}

/// A signed head's list ends with its own version, or its last fragments could not be checked.
pub(crate) fn require_not_ahead(io: Io<'_>, list: Option<Cid>, version: &Cid) -> Result<()> {
    let Some(last) = last_link(io, list)? else { return Ok(()) };
    let is_held = last.fragment.height <= io.load::<Version>(version)?.height;
    require(is_held, &last.cid, "it is bound to a version that is not in this history")
}

/// Checks the private fragments of `view`'s dataset, and gives how many there are. `versions` are
/// those that are held, oldest first and ending with `view`'s.
pub(crate) fn check_list(
    io: Io<'_>,
    view: &View,
    authority: &Chain,
    versions: &[Cid],
    signatures: &mut Verifier,
    signers: &mut BTreeSet<Did>,
) -> Result<u64> {
    let pages = pages(io, view.private)?;
    let (mut chain, mut commitments) = (Vec::<Link>::new(), HashMap::new());
    for (page_cid, page) in &pages {
        require(!page.entries.is_empty(), page_cid, "it lists nothing")?;
        for (label, cid) in &page.entries {
            let link = Link::load(io, cid)?;
            let (fragment, before) = (&link.fragment, chain.last());
            let entry = check_author(authority, &link, signatures)?;
            require(fragment.label == *label, page_cid, "it lists a fragment under another label")?;
            require(check_name("label", label).is_ok(), cid, "its label is not a valid name")?;
            let follows = fragment.number == chain.len() as u64 + 1
                && mentioned(fragment.prev) == before.map(|before| before.cid)
                && fragment.height >= before.map_or(1, |before| before.fragment.height)
                && before.is_none_or(|before| fragment.created >= before.fragment.created);
            require(follows, cid, "it does not follow the private fragment before it")?;

            // A version that was pruned, or is later than this state, cannot be compared.
            let age = view.height().checked_sub(fragment.height);
            let version = age.and_then(|age| versions.iter().nth_back(age as usize));
            let is_bound = version.is_none_or(|version| *version == fragment.dataset.0);
            require(is_bound, cid, "it is bound to a version that is not in this history")?;

            let names_rows = fragment.rows.is_empty() != (fragment.kind == Kind::EraseRows)
                && fragment.rows.is_sorted_by(|left, right| left.0 < right.0);
            require(names_rows, cid, "the rows that it names do not suit its kind")?;
            match commitments.get(label) {
                Some(commitment) => check_note(&link, commitment, entry)?,
                None => {
                    let reason = "it erases data that was never committed to";
                    require(fragment.kind == Kind::Commitment, cid, reason)?;
                    commitments.insert(label, link.clone());
                }
            }
            signers.insert(fragment.author.clone());
            chain.push(link);
        }
    }
    for (cid, entry) in authority.cids.iter().zip(&authority.entries) {
        let Some((number, last)) = entry.private else { continue };
        let is_there = match chain.get(number.wrapping_sub(1) as usize) {
            Some(link) => link.cid == last.0,
            None => entry.after.height > view.height(),
        };
        require(is_there, cid, "the private fragment that it names is not in the dataset's list")?;
    }
    Ok(chain.len() as u64)
}
