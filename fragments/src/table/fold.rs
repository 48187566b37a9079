//! Compaction proper: folds pending fragments into a table, at the cost of what they changed.
//!
//! The result depends on nothing but the table and the fragments, so anyone can replay it.

use super::keys::split_entry;
use super::{Audit, KeyIndex, Lookup, Payload, Pending, Shape, Table, key_entry, scan_rows};
use crate::body::{self, Piece};
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::lineage::{Lineage, OrderWriter, Span};
use crate::sorter::Merge;
use crate::tree::Splice;

pub(crate) fn row_place(position: u64) -> String {
    format!("row {position}")
}

impl Table {
    pub fn fold(&self, out: Out<'_>, pending: &Pending) -> Result<Table> {
        if pending.tip == self.compacts {
            return Ok(self.clone());
        }
        let mut pieces = pending.all(self);
        let header = self.shape.header_records();
        match pieces.first_mut() {
            // One range that starts at the header lets the first leaf be reused.
            Some(Piece::Stored(body, records))
                if body.own == self.body.own && records.start == header =>
            {
                records.start = 0;
            }
            _ => pieces.insert(0, Piece::Stored(self.body.clone(), 0..header)),
        }
        Ok(Table {
            body: body::join(out, &self.shape.layout, &pieces)?,
            lineage: self.fold_lineage(out, pending)?,
            keys: self.keys.clone().map(|keys| self.fold_keys(out, keys, pending)).transpose()?,
            tally: pending.tally,
            compacts: pending.tip,
            ..self.clone()
        })
    }

    fn fold_lineage(&self, out: Out<'_>, pending: &Pending) -> Result<Lineage> {
        let mut lineage = self.lineage.clone();
        let (old, mut locator) = (lineage.order(out.io)?, lineage.locator(out.io)?);
        let first_new = self.tally.ids;
        let mut order = OrderWriter::new(out);
        let keep = |order: &mut OrderWriter<'_>, from: u64, to: u64| {
            order.copy(&old, from..to.min(first_new))?;
            let from = from.max(first_new);
            order.push(Span(Some(from), to.saturating_sub(from)))
        };
        let mut next = 0;
        // Places and slots run in the same order.
        for (id, _) in pending.replaced.values().filter(|(_, row)| row.is_none()) {
            let slot =
                if *id < first_new { locator.locate(*id)?.map_or(*id, |at| at.slot) } else { *id };
            keep(&mut order, next, slot)?;
            order.push(Span(None, 1))?;
            next = slot + 1;
        }
        keep(&mut order, next, pending.tally.ids)?;
        lineage.order = order.finish()?;

        let identities = pending.identities.iter().map(|(id, identity)| identity.to_record(*id));
        lineage.identities.add_all(out, identities.collect())?;
        lineage
            .provenances
            .add_all(out, pending.provenances.iter().map(|hash| **hash).collect())?;
        lineage.add_retries(out, &pending.retries)?;
        Ok(lineage)
    }

    fn fold_keys(&self, out: Out<'_>, mut keys: KeyIndex, pending: &Pending) -> Result<KeyIndex> {
        let mut count = pending.keys.len() as u64;
        let mut sources: Vec<Box<dyn Iterator<Item = Result<u128>> + Send>> =
            vec![Box::new(pending.keys.iter().copied().map(Ok))];
        for added in pending.stored.iter().map(|at| &pending.added[*at]) {
            let first_id = added.first_id;
            let renumber = move |entry| {
                let (hash, row) = split_entry(entry);
                key_entry(hash, first_id + row)
            };
            let entries = batch_index(out, &self.shape, &added.payload)?.entries(out.io)?;
            sources.push(Box::new(entries.map(move |entry| entry.map(renumber))));
            count += added.count;
        }
        keys.add(out, count, Merge::new(sources))?;
        Ok(keys)
    }

    /// Reads every row, to check it against the schema, to index it, or both.
    pub fn audit(&self, out: Out<'_>, audit: Audit<'_>) -> Result<Option<KeyIndex>> {
        if audit.is_needed() {
            self.scan(out.io, |rows, _| audit.visit(rows, self.ids_of(out.io, &rows)?, row_place))?;
        }
        let (read, place) = self.by_id(out.io)?;
        audit.into_index(out, self.tally.rows, read, place)
    }

    /// Two functions of a live row's id: its content, and its place in words.
    #[allow(clippy::type_complexity, reason = "an `impl Trait` cannot be given an alias")]
    pub fn by_id<'a>(
        &'a self,
        io: Io<'a>,
    ) -> Result<(impl FnMut(u64) -> Result<Vec<u8>> + Send + 'a, impl FnMut(u64) -> String + 'a)>
    {
        let (mut lookup, mut locator) = (Lookup::of(io, self)?, self.lineage.locator(io)?);
        let lost = || Error::invalid(&self.lineage.order, "a row is not where its id leads");
        let read = move |id| Ok(lookup.by_id(id)?.ok_or_else(lost)?.row);
        let place =
            move |id| row_place(locator.locate(id).ok().flatten().map_or(id, |at| at.position));
        Ok((read, place))
    }
}

/// The index that a bulk append carries or, in a keyless table, one made from its rows.
fn batch_index(out: Out<'_>, shape: &Shape, payload: &Payload) -> Result<KeyIndex> {
    let Payload::Stored { body, keys } = payload else { return Ok(KeyIndex::default()) };
    if let Some(keys) = keys {
        return Ok(keys.clone());
    }
    let audit = Audit::new(shape, false, true);
    scan_rows(out.io, shape, &[payload.whole()], |_, rows, _| {
        audit.visit(rows, rows.first.., row_place)
    })?;
    let mut records = crate::body::RecordReader::new(out.io, &shape.layout);
    let index = audit.into_index(out, body.count(), |row| records.read(body, row), row_place)?;
    Ok(index.unwrap_or_default())
}

impl Pending {
    pub(super) fn index_batches(&mut self, out: Out<'_>, shape: &Shape) -> Result<()> {
        for at in &self.stored {
            let payload = &mut self.added[*at].payload;
            let index = batch_index(out, shape, payload)?;
            if let Payload::Stored { keys, .. } = payload {
                *keys = Some(index);
            }
        }
        Ok(())
    }
}
