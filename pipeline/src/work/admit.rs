//! The first stage: an event's rows in `raw_events`, `streams`, `time_conclusions` and
//! `conclusion_events`.

use std::sync::Arc;

use cullet_fragments::Result;

use super::judge::Seat;
use super::{Checked, Work};
use crate::index::{Admitted, key};
use crate::tables::Writer;

impl Work<'_, '_> {
    /// Says whether the event has got its state too.
    pub(super) fn admit(&mut self, checked: &Arc<Checked>, seat: Seat) -> Result<bool> {
        let (Seat { stream, parent }, event) = (seat, &checked.event);
        let mut writer = Writer { desk: self.desk, stream: &stream };
        let admitted = Admitted {
            row: writer.event(event, checked.data.as_deref())?,
            stream: parent.map_or_else(|| writer.stream(), |parent| Ok(parent.stream))?,
            height: parent.map_or(0, |parent| parent.height.saturating_add(1)),
            has_child: false,
            forks: 0,
            time: checked.conclusion.map(|found| found.time),
            state: None,
            place: None,
        };
        if let Some((anchor, found)) = event.anchor().zip(checked.conclusion) {
            writer.time(event, anchor, &found)?;
        }
        match checked.parent.zip(parent) {
            None => {
                self.recent.bytes += stream.weight();
                self.recent.streams.insert(admitted.stream, stream.clone());
            }
            Some((key, parent)) if !parent.has_child => {
                self.index.events.put(key, Admitted { has_child: true, ..parent });
            }
            Some(_) => {
                let key = key(&stream.cid);
                if let Some(init) = self.index.events.get(self.shelf, &key)? {
                    self.index.events.put(key, Admitted { forks: init.forks + 1, ..init });
                }
            }
        }
        self.index.add_member(&admitted);
        if self.stores_blocks {
            self.recent.bytes += 2 * event.car().len();
            self.recent.admitted.push(checked.clone());
        }
        self.effects.admitted += 1;
        self.touch();

        let has_state = self.give_state(checked, admitted, parent, &stream)?;
        if !has_state {
            self.index.events.put(checked.key, admitted);
            self.index.stateless += 1;
        } else if admitted.is_init() {
            self.release_deferred(checked.key)?;
        }
        Ok(has_state)
    }
}
