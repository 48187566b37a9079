//! What a read or a write of a group works on.

use std::mem;

use cullet_store::Cid;

use super::rows::{Addition, Tail};
use super::{Group, Opened, Shelf, TableReader};
use crate::error::{Error, Result};
use crate::index::Chunks;
use crate::io::Out;
use crate::repository::Repository;
use crate::state::State;
use crate::write::store_rows;

/// A group as of one commit, with whatever has been added to it since. Members are named by their
/// places in [`Group::members`].
pub struct Desk<'a> {
    repository: &'a Repository,
    group: &'a Group,
    out: Out<'a>,
    tails: Vec<Tail>,
    state: Option<Cid>,
    is_stale: bool,
    is_written: bool,
    unflushed: usize,
}

impl<'a> Desk<'a> {
    pub(crate) fn new(
        repository: &'a Repository,
        group: &'a Group,
        out: Out<'a>,
        opened: &Opened,
    ) -> Result<Self> {
        let tail = |(at, member): (usize, &super::Member)| match opened.entries.get(at) {
            Some(entry) => Ok(Tail::new(entry.view.table.shape.clone(), Some(entry.view.clone()))),
            None => Ok(Tail::new(member.shape(out.hash)?, None)),
        };
        let tails = group.members.iter().enumerate().map(tail).collect::<Result<_>>()?;
        let (state, is_stale) = (opened.state, opened.is_stale);
        Ok(Desk { repository, group, out, tails, state, is_stale, is_written: false, unflushed: 0 })
    }

    /// The blocks of the state.
    pub fn shelf(&self) -> Shelf<'a> {
        Shelf(self.out)
    }

    /// The top block of the state, if there is one.
    pub fn state(&self) -> Option<Cid> {
        self.state
    }

    /// Whether the datasets came from elsewhere or were replaced, so that the state is not theirs.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Names the state that describes the rows as they now are. Without this, nothing is committed.
    pub fn set_state(&mut self, state: Cid) {
        (self.state, self.is_stale, self.is_written) = (Some(state), false, true);
    }

    /// The member as it was found. There is none before the group's first write.
    pub fn table(&self, member: usize) -> Option<State> {
        let state = self.repository.unnamed(self.tails[member].view.clone()?);
        Some(State { name: Some(self.group.members[member].name.to_owned()), ..state })
    }

    /// How many rows the member has.
    pub fn rows(&self, member: usize) -> u64 {
        self.tails[member].rows
    }

    /// How many it had when it was found.
    pub fn stored(&self, member: usize) -> u64 {
        self.tails[member].stored()
    }

    /// Reads the member's rows, new ones included.
    pub fn reader(&self, member: usize) -> TableReader<'_> {
        TableReader::new(self.out.io, &self.tails[member])
    }

    /// Sets the message that is signed into every new fragment.
    pub fn set_message(&mut self, message: &str) {
        self.tails.iter_mut().for_each(|tail| tail.message = Some(message.to_owned()));
    }

    /// Adds the one canonical row that `write` appends, and gives its number. In a replay, a row
    /// that is stored there must be that one.
    pub fn push(&mut self, member: usize, write: impl FnOnce(&mut Vec<u8>)) -> Result<u64> {
        let tail = &mut self.tails[member];
        let number = tail.rows;
        if number >= tail.stored() {
            self.unflushed += tail.push(write);
        } else if !tail.compare(self.out.io, write)? {
            return Err(
                self.fault(member, &format!("has another row {number} than a replay gives"))
            );
        }
        Ok(number)
    }

    /// The size of the new rows that are still in memory.
    pub fn unflushed(&self) -> usize {
        self.unflushed
    }

    /// Stores the new rows, on all cores. They are committed with everything else.
    pub fn flush(&mut self) -> Result<()> {
        let ranges: Vec<_> = self.tails.iter().map(Tail::unflushed).collect();
        let chunks: Vec<_> =
            self.tails.iter_mut().map(|tail| mem::take(&mut tail.chunks)).collect();
        let tables = self.tails.iter().zip(&chunks).map(|(tail, chunks)| {
            (&*tail.shape, chunks.iter().map(|chunk| (&*chunk.bytes, &*chunk.ends)).collect())
        });
        let payloads = store_rows(self.out, tables.collect())?;
        for ((tail, rows), payload) in self.tails.iter_mut().zip(ranges).zip(payloads) {
            tail.additions.extend(payload.map(|payload| Addition { rows, payload }));
        }
        self.unflushed = 0;
        Ok(())
    }

    /// From now on the members count as empty, and each row that is pushed is held against the
    /// stored one for as long as there is one.
    pub fn start_replay(&mut self) -> Result<()> {
        self.tails.iter_mut().try_for_each(|tail| tail.start_replay(self.out.io))
    }

    /// Blames a member's rows. `fault` is worded to follow its name.
    pub fn fault(&self, member: usize, fault: &str) -> Error {
        let head = self.tails[member].view.as_ref().map(|view| view.head()).unwrap_or_default();
        Error::invalid(&head, format!("{} {fault}", self.group.members[member].name))
    }

    /// The new state and each member's new rows, if anything was written.
    pub(crate) fn finish(mut self) -> Result<Option<(Cid, Vec<Tail>)>> {
        let Some(state) = self.state.filter(|_| self.is_written) else { return Ok(None) };
        self.flush()?;
        Ok(Some((state, self.tails)))
    }
}

impl State {
    /// Reads the rows from `first` on, in order, on the caller's thread.
    pub fn chunks_from(&self, first: u64) -> Result<Chunks<'static>> {
        let pieces = self.view.pieces(self.io(), first.min(self.rows())..self.rows())?;
        Ok(Chunks::owned(&self.repository, &self.view.table.shape, pieces))
    }
}
