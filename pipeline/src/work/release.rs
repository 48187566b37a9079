//! Acts on a verdict, and then on those of the waiting events that it may have changed.

use std::collections::VecDeque;
use std::sync::Arc;

use cullet_fragments::Result;

use super::judge::Verdict;
use super::{Checked, Route, Work};
use crate::index::{Key, Reason, Room};
use crate::{Fault, Outcome, Refusal};

/// What became of one event. The outer error is the store's, and ends the whole write.
type Answer = Result<Result<Outcome, Refusal>>;

impl Work<'_, '_> {
    /// Takes one event, and every waiting one that it lets in.
    pub fn offer(&mut self, checked: &Arc<Checked>, route: Route) -> Answer {
        let mut woken = VecDeque::new();
        let answer = self.settle(checked, route, &mut woken)?;
        self.flush_if_full()?;
        while let Some(key) = woken.pop_front() {
            let Some(waiting) = self.index.room.load(self.shelf, &key)?.map(Arc::new) else {
                continue;
            };
            if let Err(refusal) = self.settle(&waiting, Route::Import, &mut woken)? {
                self.drop_waiting(&waiting, refusal)?;
            }
            self.flush_if_full()?;
        }
        Ok(answer)
    }

    fn settle(
        &mut self,
        checked: &Arc<Checked>,
        route: Route,
        woken: &mut VecDeque<Key>,
    ) -> Answer {
        let seat = match self.judge(checked, route)? {
            Verdict::Duplicate => return Ok(Ok(Outcome::Duplicate)),
            Verdict::Refuse(refusal) => return Ok(Err(refusal)),
            Verdict::Wait(reason) => return self.park(checked, reason, woken),
            Verdict::Expired(seat, life)
                if self.find_anchor(checked.key, &seat.stream, life)? =>
            {
                seat
            }
            Verdict::Expired(..) => return self.park(checked, Reason::Anchor, woken),
            Verdict::Admit(seat) => seat,
        };
        self.index.room.remove(self.shelf, &checked.key)?;
        let has_state = self.admit(checked, seat)?;
        woken.extend(self.index.room.children(self.shelf, &checked.key)?);
        Ok(Ok(if has_state { Outcome::Admitted } else { Outcome::Waiting(Reason::Model) }))
    }

    fn park(&mut self, checked: &Checked, reason: Reason, woken: &mut VecDeque<Key>) -> Answer {
        let room = &mut self.index.room;
        let before = room.get(self.shelf, &checked.key)?;
        // What a chain has confirmed stays so through a later outage.
        if before.is_some_and(|before| before.reason == reason || reason == Reason::Chain) {
            return Ok(Ok(Outcome::Duplicate));
        }
        let (size, limits) = (checked.event.car().len(), self.limits);
        if before.is_none()
            && (room.len() >= limits.waiting_events
                || room.bytes() + size as u64 > limits.waiting_bytes)
        {
            return Ok(Err(Fault::Full.because(format_args!(
                "it would have to wait, and {} events of {} bytes already do; `events status` says \
                 what they need, and `events discard` drops them",
                room.len(),
                room.bytes()
            ))));
        }
        room.park(checked, reason, before);
        self.recent.bytes += size;
        self.touch();
        woken.extend(self.expired_ancestor(checked)?);
        Ok(Ok(Outcome::Waiting(reason)))
    }

    /// The event that waits for an anchor, to which one that has just come to wait may lead.
    fn expired_ancestor(&mut self, checked: &Checked) -> Result<Option<Key>> {
        let room = &mut self.index.room;
        if !room.has_any(Reason::Anchor)
            || checked.conclusion.is_none() && room.children(self.shelf, &checked.key)?.is_empty()
        {
            return Ok(None);
        }
        let mut next = checked.parent;
        while let Some(key) = next
            && let Some(parked) = room.get(self.shelf, &key)?
        {
            match parked.reason {
                Reason::Anchor => return Ok(Some(key)),
                Reason::Init | Reason::Parent if parked.conclusion.is_none() => {
                    next = parked.parent
                }
                _ => break,
            }
        }
        Ok(None)
    }

    /// Gives up on a waiting event, if it is still there. One that only lacks room is not wrong: it
    /// stays, and is tried again when it is next imported.
    pub fn drop_waiting(&mut self, checked: &Checked, refusal: Refusal) -> Result<()> {
        if refusal.fault != Fault::Full && self.index.room.remove(self.shelf, &checked.key)? {
            self.effects.dropped.push((checked.event.cid(), refusal));
            self.touch();
        }
        Ok(())
    }

    /// Empties the waiting room, and says how many were in it.
    pub fn discard_waiting(&mut self) -> u64 {
        let count = std::mem::take(&mut self.index.room).len();
        self.is_changed |= count > 0;
        count
    }

    /// Offers the events of an earlier waiting room again.
    pub(super) fn offer_again(&mut self, room: &Room, skips_damage: bool) -> Result<()> {
        let is_skipped = |error: &cullet_fragments::Error| {
            skips_damage && error.kind() == cullet_fragments::ErrorKind::Damaged
        };
        let entries = match room.stored(self.shelf) {
            Err(error) if is_skipped(&error) => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let parked = match entry {
                Err(error) if is_skipped(&error) => break,
                entry => entry?.1,
            };
            match room.read(self.shelf, &parked) {
                Err(error) if is_skipped(&error) => {}
                checked => drop(self.offer(&Arc::new(checked?), Route::Import)?),
            }
        }
        Ok(())
    }
}
