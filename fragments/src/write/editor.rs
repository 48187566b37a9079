//! The rules of row edits. Writers make their edits here, and verification makes them again.

use bytes::Bytes;

use super::append::key_is_taken;
use crate::block::Digest;
use crate::error::{Error, Result};
use crate::lineage::{Mark, default_session, etag};
use crate::table::{Edit, Live, Lookup};

/// Words where the record in hand came from.
pub(crate) type Place<'a> = &'a dyn Fn() -> String;

pub(crate) struct Editor<'a> {
    /// Sees the edits made so far.
    pub lookup: Lookup<'a>,
    pub edits: Vec<Edit>,
    pub row_bytes: usize,
}

impl<'a> Editor<'a> {
    pub fn new(lookup: Lookup<'a>) -> Self {
        Editor { lookup, edits: Vec::new(), row_bytes: 0 }
    }

    fn form(&self, row: &[u8]) -> Vec<u8> {
        let mut form = Vec::new();
        self.lookup.table.shape.form(row, &mut form);
        form
    }

    pub fn key_of(&self, row: &[u8], place: Place<'_>) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        let found = self.lookup.table.shape.key_of(row, &mut key);
        found.map_err(|reason| Error::BadRow { place: place(), reason })?;
        Ok(key)
    }

    /// Refuses a row that breaks the schema, or takes the key of a row other than `replacing`.
    fn admit(&mut self, row: &[u8], replacing: Option<&Live>, place: Place<'_>) -> Result<()> {
        let shape = &self.lookup.table.shape;
        if let Some(checker) = shape.checker()? {
            checker.check(row).map_err(|violation| Error::BadRow {
                place: place(),
                reason: violation.to_string(),
            })?;
        }
        if shape.is_keyed() {
            let key = self.key_of(row, place)?;
            let is_kept = replacing
                .map(|old| self.key_of(&old.row, place))
                .transpose()?
                .is_some_and(|old| old == key);
            if !is_kept && self.lookup.by_key(&key)?.is_some() {
                return Err(key_is_taken(shape, &key, place()));
            }
        }
        self.row_bytes += row.len();
        Ok(())
    }

    fn record(&mut self, edit: Edit, target: Option<&Live>) -> Result<()> {
        self.edits.push(edit.clone());
        self.lookup.apply(edit, target)
    }

    /// The mark that `row` would get if it were asserted now.
    pub fn mark_for(&self, row: &[u8], session: Option<Digest>) -> Mark {
        let by_default =
            || default_session(&self.lookup.table.dataset, self.lookup.pending.tally.ids, 0);
        Mark::asserted(session.unwrap_or_else(by_default), &self.form(row))
    }

    pub fn assert(&mut self, row: &[u8], session: Option<Digest>, place: Place<'_>) -> Result<()> {
        let mark = session.map(|session| self.mark_for(row, Some(session)));
        if let Some(mark) = &mark
            && self.lookup.knows_provenance(&mark.provenance)?
        {
            return Err(provenance_is_taken(mark, place));
        }
        self.admit(row, None, place)?;
        self.record(Edit::Assert { row: Bytes::copy_from_slice(row), mark }, None)
    }

    /// The mark after one more change of `target`, which gives it the content `row` or removes it.
    pub fn mark_after(
        &mut self,
        target: &Live,
        row: Option<&[u8]>,
        session: Option<Digest>,
    ) -> Result<(Mark, Mark)> {
        let present = self.lookup.identity(target.id, &target.row)?.mark;
        let delta = present.delta + 1;
        let session = session
            .unwrap_or_else(|| default_session(&self.lookup.table.dataset, target.id, delta));
        let etag = row.map_or(present.etag, |row| etag(&session, &self.form(row)));
        Ok((present, Mark { provenance: present.provenance, etag, delta, session }))
    }

    /// Replaces `target`, in its place. Writing the same row over it changes nothing.
    pub fn put(
        &mut self,
        target: &Live,
        row: &[u8],
        session: Option<Digest>,
        place: Place<'_>,
    ) -> Result<()> {
        if self.lookup.table.shape.same_row(&target.row, row) {
            return Ok(());
        }
        self.admit(row, Some(target), place)?;
        let (present, mark) = self.mark_after(target, Some(row), session)?;
        let edit =
            Edit::Put { id: target.id, was: present.etag, row: Bytes::copy_from_slice(row), mark };
        self.record(edit, Some(target))
    }

    pub fn redact(&mut self, target: &Live, session: Option<Digest>) -> Result<()> {
        let (_, mark) = self.mark_after(target, None, session)?;
        self.record(Edit::Redact { id: target.id, mark }, Some(target))
    }
}

pub(super) fn provenance_is_taken(mark: &Mark, place: Place<'_>) -> Error {
    let reason = format!(
        "this row was already asserted under this sid, as provenance {}, which can be used only once; \
         use a new sid",
        hex::encode(*mark.provenance)
    );
    Error::StaleRow { place: place(), reason }
}
