//! Where imported events come from: files, and another node's feed.

mod files;
mod remote;

use bytes::Bytes;
use parking_lot::Mutex;

pub use self::files::EventFiles;
pub use self::remote::{Followed, RemoteFeed};
use crate::{Error, Imported, Incoming, Pipeline, Refusal, Refused, Result};

/// What a source calls an event, and its CAR or why it has none.
type Found = (String, Result<Bytes, Refusal>);

impl Pipeline {
    /// As [`import`](Self::import), for a source that refuses some events itself.
    fn import_found(
        &self,
        found: impl Iterator<Item = Result<Found>> + Send,
        refused: impl FnMut(Refused) + Send,
    ) -> Result<Imported> {
        let (refused, mut unreadable) = (Mutex::new(refused), 0);
        let events = found.filter_map(|found| match found {
            Ok((source, Ok(car))) => Some(Ok(Incoming { source, car })),
            Ok((source, Err(refusal))) => {
                unreadable += 1;
                refused.lock()(Refused { source, reason: refusal.reason, fault: refusal.fault });
                None
            }
            Err(error) => Some(Err(error)),
        });
        let mut imported = self.import(events, |event| refused.lock()(event))?;
        imported.read += unreadable;
        imported.refused += unreadable;
        Ok(imported)
    }
}

fn failure(message: String) -> Error {
    cullet_fragments::Error::Refused(message).into()
}
