//! Checks the authority chain, and each signer against the entry that was in force.

use std::collections::HashMap;
use std::sync::Arc;

use cullet_store::Cid;

use crate::block::{Authority, Did, IndexFragment, Point, Verifier, mentioned};
use crate::error::{Error, Result, require};
use crate::io::Io;
use crate::table::Base;

pub(super) struct Chain {
    /// Oldest first.
    entries: Vec<Arc<Authority>>,
    places: HashMap<Cid, usize>,
}

impl Chain {
    /// Checks the chain that ends with `last`.
    pub fn check(io: Io<'_>, last: &Cid, signatures: &mut Verifier) -> Result<Self> {
        let mut entries = Vec::new();
        let mut next = Some(*last);
        while let Some(cid) = next {
            let entry = io.load::<Authority>(&cid)?;
            next = entry.prev;
            entries.push((cid, entry));
        }
        entries.reverse();
        for (place, (cid, entry)) in entries.iter().enumerate() {
            signatures.check(cid, &**entry)?;
            require(!entry.owners.is_empty(), cid, "it leaves the dataset with no owner")?;
            let before = place.checked_sub(1).map(|place| &entries[place].1);
            let is_by_an_owner = before.unwrap_or(entry).owners.contains(&entry.author);
            require(is_by_an_owner, cid, "its author was not an owner")?;
            let follows = match before {
                None => {
                    entry.first.is_none() && entry.after == Point::default() && entry.floor == 1
                }
                Some(before) => {
                    mentioned(entry.first) == Some(entries[0].0)
                        && entry.after.height >= before.after.height
                        && entry.after.number >= before.after.number
                        && (before.floor..=entry.after.height).contains(&entry.floor)
                        && entry.created >= before.created
                }
            };
            require(follows, cid, "it does not follow from the authority entry before it")?;
        }
        let places = entries.iter().zip(0..).map(|((cid, _), place)| (*cid, place)).collect();
        Ok(Chain { entries: entries.into_iter().map(|(_, entry)| entry).collect(), places })
    }

    pub fn owners(&self) -> Vec<Did> {
        self.entries.last().map(|entry| entry.owners.clone()).unwrap_or_default()
    }

    /// The entry that the block `cid` cites, if it lets `author` write, and the entry after it.
    fn cited(
        &self,
        cid: &Cid,
        entry: &Cid,
        author: &Did,
    ) -> Result<(&Authority, Option<&Authority>)> {
        let foreign =
            || Error::invalid(cid, "it cites an authority entry that is not this dataset's");
        let place = *self.places.get(entry).ok_or_else(foreign)?;
        if !self.entries[place].may_write(author) {
            return Err(Error::invalid(
                cid,
                format!("its author, {author}, was not allowed to write"),
            ));
        }
        Ok((&self.entries[place], self.entries.get(place + 1).map(|next| &**next)))
    }

    /// Checks the signer of a version or change fragment. It stands at `at` by the count `measure`.
    pub fn check_writer(
        &self,
        cid: &Cid,
        entry: &Cid,
        author: &Did,
        at: u64,
        measure: fn(&Point) -> u64,
    ) -> Result<()> {
        let (entry, next) = self.cited(cid, entry, author)?;
        let is_in_force =
            measure(&entry.after) < at && next.is_none_or(|next| at <= measure(&next.after));
        require(
            is_in_force,
            cid,
            "the authority entry that it cites was not in force at that point",
        )
    }

    /// An index can be added at any time, so its signer must have been there when the version was
    /// made, or must be a writer still.
    pub fn check_index(&self, cid: &Cid, index: &IndexFragment, base: &Base) -> Result<()> {
        self.cited(cid, &index.authority, &index.author)?;
        let is_writer = self.entries.last().is_some_and(|last| last.may_write(&index.author));
        require(
            is_writer || index.author == base.version.author,
            cid,
            "its author is no longer a writer",
        )
    }
}
