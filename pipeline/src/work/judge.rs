//! Whether an event is admitted now, waits, or is refused.

use std::sync::Arc;

use cullet_fragments::Result;

use super::{Checked, Work};
use crate::index::{Admitted, Key, Reason, key};
use crate::tables::Stream;
use crate::{Fault, Life, Refusal};

/// How an event came.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// From a client, whose event must follow what is here, with a capability that is valid now.
    Live,
    /// From files or a feed, in any order.
    Import,
    /// From `raw_events`, where everything that it needed comes before it.
    Replay,
}

/// Where an event that is admitted belongs.
pub(super) struct Seat {
    pub stream: Arc<Stream>,
    pub parent: Option<Admitted>,
}

pub(super) enum Verdict {
    Admit(Seat),
    /// All is well, but the capability is not valid now.
    Expired(Seat, Life),
    Wait(Reason),
    Duplicate,
    Refuse(Refusal),
}

/// Ends the judging with a refusal, as `?` ends it with a failure of the store.
macro_rules! check {
    ($outcome:expr) => {
        if let Err(refusal) = $outcome {
            return Ok(Verdict::Refuse(refusal));
        }
    };
}

fn require(holds: bool, fault: Fault, reason: impl FnOnce() -> String) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(fault.because(reason())) }
}

impl Work<'_, '_> {
    pub(super) fn judge(&mut self, checked: &Checked, route: Route) -> Result<Verdict> {
        if self.index.events.get(self.shelf, &checked.key)?.is_some() {
            return Ok(Verdict::Duplicate);
        }
        let event = &checked.event;
        let parent = checked.parent.map(|parent| self.index.events.get(self.shelf, &parent));
        let parent = parent.transpose()?.flatten();
        let stream = match (event.header(), parent) {
            (Some(header), _) => Some(Arc::new(Stream::new(event.cid(), header.clone()))),
            (None, Some(parent)) => Some(self.stream(parent.stream)?),
            (None, None) => match self.index.events.get(self.shelf, &key(&event.stream()))? {
                Some(init) => Some(self.stream(init.stream)?),
                None => None,
            },
        };
        if let Some(stream) = &stream {
            check!(require(stream.cid == event.stream(), Fault::Parent, || {
                format!(
                    "it names {} as its init, but follows the stream of {}",
                    event.stream(),
                    stream.cid
                )
            }));
            check!(event.authorize(&stream.header));
        }
        let expired = event.life().filter(|life| !life.contains(self.now));
        if let Some(life) = expired
            && (route == Route::Live || life.is_empty() || self.now < life.from)
        {
            check!(life.check(self.now));
        }

        let is_unconfirmed = event.anchor().is_some() && checked.conclusion.is_none();
        let stream = match (stream, event.prev()) {
            (Some(stream), prev) if prev.is_none() || parent.is_some() => stream,
            (stream, prev) => {
                let (what, cid) = match prev.filter(|_| stream.is_some()) {
                    Some(prev) => ("parent", prev),
                    None => ("init event", event.stream()),
                };
                check!(require(route == Route::Import, Fault::Parent, || {
                    format!("its {what} {cid} has not been admitted; send that first")
                }));
                let parent =
                    if prev == Some(event.stream()) { Reason::Init } else { Reason::Parent };
                return Ok(Verdict::Wait(if is_unconfirmed { Reason::Chain } else { parent }));
            }
        };
        if is_unconfirmed {
            return Ok(Verdict::Wait(Reason::Chain));
        }
        let seat = Seat { stream, parent };
        // Once an expired event is in, so must be all that leads to its anchor.
        if route != Route::Replay && !self.vouched.is_empty() && self.vouched.remove(&checked.key) {
            return Ok(Verdict::Admit(seat));
        }
        if route != Route::Replay {
            check!(self.within_limits(checked, &seat)?);
        }
        Ok(match expired {
            Some(life) => Verdict::Expired(seat, life),
            None => Verdict::Admit(seat),
        })
    }

    fn within_limits(&mut self, checked: &Checked, seat: &Seat) -> Result<Result<(), Refusal>> {
        let limits = self.limits;
        if self.index.stateless >= limits.waiting_events
            && self.needs(&checked.event, &seat.stream, seat.parent)?.is_err()
        {
            return Ok(Err(Fault::Full.because(format_args!(
                "{} events already wait for their models; send its model first",
                self.index.stateless
            ))));
        }
        if seat.parent.is_some_and(|parent| parent.has_child) {
            let init = self.index.events.get(self.shelf, &key(&seat.stream.cid))?;
            let branches = init.map_or(0, |init| init.forks).saturating_add(1);
            return Ok(require(branches < limits.branches, Fault::Parent, || {
                format!("its stream already has {branches} branches; follow one of their tips")
            }));
        }
        Ok(Ok(()))
    }

    /// Looks among the waiting descendants of an expired event for a confirmed time event, with no
    /// other on the way, that is within the life of each expired capability on the way. If there is
    /// one, the events up to it are vouched for.
    pub(super) fn find_anchor(&mut self, top: Key, stream: &Stream, life: Life) -> Result<bool> {
        let (mut path, mut ahead) = (Vec::new(), Vec::new());
        ahead.extend(
            self.index.room.children(self.shelf, &top)?.into_iter().map(|it| (it, life, 0)),
        );
        while let Some((key, mut life, depth)) = ahead.pop() {
            let Some(Checked { event, conclusion, .. }) = self.index.room.load(self.shelf, &key)?
            else {
                continue;
            };
            let is_early = event.life().is_some_and(|own| self.now < own.from);
            if is_early || event.stream() != stream.cid || event.authorize(&stream.header).is_err()
            {
                continue;
            }
            path.truncate(depth);
            path.push(key);
            if conclusion.is_some_and(|found| life.contains(found.time)) {
                self.vouched.extend(path);
                return Ok(true);
            }
            if let Some(own) = event.life().filter(|own| !own.contains(self.now)) {
                let until = [life.until, own.until].into_iter().flatten().min();
                life = Life { from: life.from.max(own.from), until };
            }
            if event.anchor().is_none() && !life.is_empty() {
                let children = self.index.room.children(self.shelf, &key)?;
                ahead.extend(children.into_iter().map(|child| (child, life, depth + 1)));
            }
        }
        Ok(false)
    }
}
