//! The second stage: an event's rows in `event_states`, `stream_tips` and `stream_states`.

use std::collections::VecDeque;
use std::sync::Arc;

use cullet_fragments::{Error, Result};
use cullet_store::Cid;

use super::{Checked, Work};
use crate::index::{Admitted, Key, Place, ShortCid, key};
use crate::tables::{Row, Stream, Table, Writer};
use crate::tips::{self, Branch, Head, Mark};
use crate::{Event, Model, State, step};

/// How much of `raw_events` is read at a time, for events whose model has come.
const RELEASED_BYTES: usize = 4 << 20;

fn inconsistent() -> Error {
    let reason = "the pipeline's index does not fit its tables; `events rebuild` makes it anew";
    Error::Untrusted(reason.to_owned())
}

impl Work<'_, '_> {
    /// The models that an event is judged by, or else the init whose state it must wait for.
    pub(super) fn needs(
        &mut self,
        event: &Event,
        stream: &Stream,
        parent: Option<Admitted>,
    ) -> Result<Result<Vec<Arc<Model>>, Cid>> {
        let mut models = Vec::new();
        for cid in event.needs(&stream.header) {
            let Some(model) = self.model(&cid)? else { return Ok(Err(cid)) };
            models.push(model);
        }
        // Only in a model, whose init waits for an interface.
        Ok(if parent.is_some_and(|it| it.state.is_none()) { Err(stream.cid) } else { Ok(models) })
    }

    fn init_state(&mut self, cid: &Cid) -> Result<Option<u64>> {
        let init = self.index.events.get(self.shelf, &key(cid))?.filter(Admitted::is_init);
        Ok(init.and_then(|init| init.state))
    }

    fn model(&mut self, cid: &Cid) -> Result<Option<Arc<Model>>> {
        // The shared cache may know a model from a write that was never committed.
        if !self.recent.models.contains(cid) {
            if self.init_state(cid)?.is_none() {
                return Ok(None);
            }
            self.recent.models.insert(*cid);
        }
        let models = self.models;
        models.get(cid, || {
            let both = |row: &Row<'_>| Ok((row.stream()?.header, row.state()?));
            self.init_state(cid)?
                .map(|row| Table::EventStates.read_one(self.desk, row, both))
                .transpose()
        })
    }

    /// Computes an admitted event's state, or notes what it waits for. Says which.
    pub(super) fn give_state(
        &mut self,
        checked: &Checked,
        mut admitted: Admitted,
        parent: Option<Admitted>,
        stream: &Stream,
    ) -> Result<bool> {
        let event = &checked.event;
        let models = match self.needs(event, stream, parent)? {
            Ok(models) => models,
            Err(init) => {
                self.index.defer(key(&init), admitted.row);
                return Ok(false);
            }
        };
        let before =
            parent.and_then(|parent| parent.state).map(|row| self.state(row)).transpose()?;
        let state = step(&stream.header, before.as_ref(), event, &models);
        let row = Writer { desk: self.desk, stream }.event_state(admitted.row, event, &state)?;
        admitted.state = Some(row);
        if state.is_valid() {
            let head =
                Head { cid: ShortCid::of(&event.cid()), height: admitted.height, state: row };
            admitted.place = Some(self.move_tips(&admitted, head, parent, stream, &state)?);
        } else {
            self.index.invalid += 1;
            self.effects.invalid += 1;
        }
        self.recent.keep_state(row, state);
        self.index.events.put(checked.key, admitted);
        Ok(true)
    }

    /// Makes a valid event a tip, and writes what follows from that.
    fn move_tips(
        &mut self,
        admitted: &Admitted,
        head: Head,
        parent: Option<Admitted>,
        stream: &Stream,
        state: &State,
    ) -> Result<Place> {
        let mut branches = match (self.recent.branches.remove(&admitted.stream), parent) {
            (Some(branches), _) => branches,
            (None, None) => Vec::new(),
            (None, Some(_)) => {
                self.index
                    .branches(self.shelf, &[admitted.stream])?
                    .pop()
                    .ok_or_else(inconsistent)?
                    .1
            }
        };
        let before = tips::canonical(&branches);
        let place = self.grow(&mut branches, admitted, head, parent)?;
        let tips = Writer { desk: self.desk, stream }.tips(head.state, &tips::heads(&branches))?;
        // A model never changes, so its init stays its canonical tip.
        let may_move = parent.is_none() || stream.header.model.is_some();
        match tips::canonical(&branches).filter(|tip| may_move && Some(*tip) != before) {
            Some(tip) if tip == head => {
                let kind = u8::from(admitted.time.is_some());
                Writer { desk: self.desk, stream }.stream_state(
                    tips,
                    &tip.cid.cid(),
                    kind,
                    state,
                )?;
            }
            // A branch that changes can hand the stream to a third.
            Some(tip) => {
                let both = |row: &Row<'_>| Ok((row.event_type()?, row.state()?));
                let (kind, state) = Table::EventStates.read_one(self.desk, tip.state, both)?;
                Writer { desk: self.desk, stream }.stream_state(
                    tips,
                    &tip.cid.cid(),
                    kind,
                    &state,
                )?;
            }
            None => {}
        }
        self.recent.bytes += size_of_val(&*branches);
        self.recent.branches.insert(admitted.stream, branches);
        Ok(place)
    }

    /// Puts an event at the end of its parent's branch, or starts a branch with it.
    fn grow(
        &mut self,
        branches: &mut Vec<Branch>,
        admitted: &Admitted,
        head: Head,
        parent: Option<Admitted>,
    ) -> Result<Place> {
        let stream = admitted.stream;
        let from = parent.map_or(Ok(Place::default()), |it| it.place.ok_or_else(inconsistent))?;
        let fork = parent.map_or(0, |parent| parent.height);
        let mark = admitted.time.map(|time| Mark { height: head.height, time });
        let number = match branches.get_mut(from.branch as usize) {
            Some(branch) if branch.head.height == fork => {
                (branch.head, branch.anchor) = (head, branch.anchor.or(mark));
                from.branch as usize
            }
            elder => {
                let rival = elder.map(|_| self.index.next_anchor(self.shelf, stream, from));
                let rival = rival.transpose()?.flatten();
                branches.push(Branch { head, parent: from.branch, fork, anchor: mark, rival });
                branches.len() - 1
            }
        };
        self.index.put_branch(stream, number, branches[number]);
        let anchors = from.anchors + u32::from(mark.is_some());
        let place = Place { branch: number as u32, anchors };
        if let Some(mark) = mark {
            self.index.put_anchor(stream, place, mark);
            for (number, branch) in branches.iter_mut().enumerate().skip(1) {
                if branch.parent == place.branch && branch.rival.is_none() {
                    branch.rival = Some(mark);
                    self.index.put_branch(stream, number, *branch);
                }
            }
        }
        Ok(place)
    }

    /// Gives a state to each event that waited for that of `init`, and to those that wait for them.
    pub(super) fn release_deferred(&mut self, init: Key) -> Result<()> {
        let mut arrived = VecDeque::from_iter((self.index.stateless > 0).then_some(init));
        while let Some(init) = arrived.pop_front() {
            let mut rows = self.index.deferred_on(self.shelf, &init)?.into_iter().peekable();
            while rows.peek().is_some() {
                let (mut reader, mut events) =
                    (self.desk.reader(Table::RawEvents.at()), Vec::new());
                let mut bytes = 0;
                while let Some(row) = rows.next_if(|_| bytes < RELEASED_BYTES) {
                    let event = Table::RawEvents.read(&mut reader, row, |row| row.event())?;
                    bytes += event.car().len();
                    events.push(Checked::new(event, None));
                }
                drop(reader);
                self.prefetch(events.iter())?;
                for checked in &events {
                    if self.resume(checked)? {
                        self.index.stateless -= 1;
                        arrived.extend(checked.parent.is_none().then_some(checked.key));
                    }
                    self.flush_if_full()?;
                }
            }
        }
        Ok(())
    }

    fn resume(&mut self, checked: &Checked) -> Result<bool> {
        let mut find = |key: &Key| self.index.events.get(self.shelf, key)?.ok_or_else(inconsistent);
        let (admitted, parent) =
            (find(&checked.key)?, checked.parent.as_ref().map(find).transpose()?);
        let stream = self.stream(admitted.stream)?;
        self.give_state(checked, admitted, parent, &stream)
    }
}
