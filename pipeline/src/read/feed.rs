//! Admitted events: one by its CID, or pages of them in the order of their admission.

use bytes::Bytes;
use cullet_store::Cid;

use crate::index::key;
use crate::tables::{Scan, Table};
use crate::{Interest, Pipeline, Result};

/// A page ends once it has this many bytes, whatever its limit.
const PAGE_BYTES: usize = 32 << 20;

/// Some events, parents first.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Each CID, with the CAR if that was asked for.
    pub events: Vec<(Cid, Option<Bytes>)>,
    /// Where the next page starts.
    pub resume: u64,
    /// Whether no further event was there.
    pub is_complete: bool,
    bytes: usize,
}

impl Page {
    fn has_room(&self, limit: usize) -> bool {
        self.events.len() < limit && self.bytes < PAGE_BYTES
    }

    fn push(&mut self, cid: Cid, car: Option<Bytes>) {
        self.bytes += size_of::<Cid>() + car.as_ref().map_or(0, Bytes::len);
        self.events.push((cid, car));
    }
}

impl Pipeline {
    /// The CAR of an admitted event.
    pub fn event(&self, cid: &Cid) -> Result<Option<Bytes>> {
        Ok(self.read(|desk, index| {
            let admitted = index.events.get(desk.shelf(), &key(cid))?;
            admitted.map(|it| Table::RawEvents.read_one(desk, it.row, |row| row.car())).transpose()
        })?)
    }

    /// Up to `limit` of the events whose `conclusion_event_order` is `resume_at` or more.
    pub fn feed(&self, resume_at: u64, limit: usize, with_data: bool) -> Result<Page> {
        Ok(self.read(|desk, _| {
            let first = resume_at.saturating_sub(1);
            let mut rows = Scan::new(desk, Table::RawEvents, first)?;
            let mut page = Page { resume: resume_at, ..Page::default() };
            while page.has_room(limit)
                && let Some((row, _)) = rows.next()?
            {
                page.push(row.event_cid()?, with_data.then(|| row.car()).transpose()?);
                page.resume = first + page.events.len() as u64 + 1;
            }
            page.is_complete = first + page.events.len() as u64 >= desk.rows(Table::RawEvents.at());
            Ok(page)
        })?)
    }

    /// Where the [`feed`](Self::feed) resumes for the events that are admitted from now on.
    pub fn resume_token(&self) -> Result<u64> {
        Ok(self.read(|desk, _| Ok(desk.rows(Table::RawEvents.at()) + 1))?)
    }

    /// Up to `limit` of the events that `interest` covers, after the first `offset` of them. It
    /// reads `conclusion_events` from the start.
    pub fn events_of(&self, interest: &Interest, offset: u64, limit: usize) -> Result<Page> {
        Ok(self.read(|desk, _| {
            let mut rows = Scan::new(desk, Table::ConclusionEvents, 0)?;
            let (mut raw, mut page) = (desk.reader(Table::RawEvents.at()), Page::default());
            let mut skipped = 0;
            for number in 0.. {
                let Some((row, _)) = rows.next()? else {
                    page.is_complete = true;
                    break;
                };
                match interest.covers(&row.stream()?) {
                    false => {}
                    true if skipped < offset => skipped += 1,
                    true if !page.has_room(limit) => break,
                    true => {
                        let car = Table::RawEvents.read(&mut raw, number, |row| row.car())?;
                        page.push(row.event_cid()?, Some(car));
                    }
                }
            }
            Ok(Page { resume: offset + page.events.len() as u64, ..page })
        })?)
    }
}
