//! Finds rows of one state by id, position or key, and says who they are.

use std::sync::Arc;

use super::ahead::Ahead;
use super::keys::split_entry;
use super::{Edit, Payload, Pending, Table, key_entry, key_hash};
use crate::block::Digest;
use crate::body::{Piece, RecordReader};
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::lineage::{Event, IDENTITY_BYTES, Identity, Locator, Mark, default_session};
use crate::rows::Layout;
use crate::runs::{MAX_NUMBER, Reader, number_at};

/// A row that is in the dataset now.
#[derive(Clone)]
pub(crate) struct Live {
    pub id: u64,
    pub(super) place: u64,
    pub row: Vec<u8>,
}

pub(crate) struct Lookup<'a> {
    io: Io<'a>,
    pub table: &'a Table,
    pub pending: Arc<Pending>,
    locator: Locator<'a>,
    records: RecordReader<'a>,
    ahead: Ahead,
    // Opened on first use.
    identities: Option<Reader<'a, IDENTITY_BYTES>>,
    provenances: Option<Reader<'a, 32>>,
    /// Each index with the id that its rows are numbered from.
    indexes: Option<Vec<(u64, Reader<'a, 12>)>>,
}

/// The value in `slot`, which `open` makes on first use.
fn opened<T>(slot: &mut Option<T>, open: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    Ok(match slot {
        Some(value) => value,
        empty => empty.insert(open()?),
    })
}

impl<'a> Lookup<'a> {
    pub fn new(io: Io<'a>, table: &'a Table, pending: Arc<Pending>) -> Result<Self> {
        Ok(Lookup {
            io,
            table,
            pending,
            locator: table.lineage.locator(io)?,
            records: RecordReader::new(io, &table.shape.layout),
            ahead: Ahead::default(),
            identities: None,
            provenances: None,
            indexes: None,
        })
    }

    /// Looks into a table with nothing pending.
    pub fn of(io: Io<'a>, table: &'a Table) -> Result<Self> {
        Lookup::new(io, table, Arc::new(Pending::none(table)))
    }

    fn read(&mut self, id: u64, place: u64) -> Result<Live> {
        let row = match self.pending.at_places(self.table, place..place + 1).first() {
            Some(Piece::Stored(body, records)) => match self.ahead.rows.remove(&place) {
                Some(row) => row,
                None => self.records.read(body, records.start)?,
            },
            Some(Piece::Loose(row)) => row.to_vec(),
            None => {
                return Err(Error::invalid(&self.table.lineage.order, "it lists too many rows"));
            }
        };
        Ok(Live { id, place, row })
    }

    pub fn by_id(&mut self, id: u64) -> Result<Option<Live>> {
        let place = self.pending.place_of(self.table, &mut self.locator, id)?;
        place.map(|place| self.read(id, place)).transpose()
    }

    /// The number of the row `id`, if it is live. The row is not read.
    pub fn position_of_id(&mut self, id: u64) -> Result<Option<u64>> {
        let place = self.pending.place_of(self.table, &mut self.locator, id)?;
        Ok(place.map(|place| self.pending.position_of(place)))
    }

    /// `position` is that of a live row.
    pub fn by_position(&mut self, position: u64) -> Result<Live> {
        let place = self.pending.place_at(position);
        let id = match place.checked_sub(self.table.tally.rows) {
            Some(arrival) => self.table.tally.ids + arrival,
            None => self.locator.run_at(place)?.0,
        };
        self.read(id, place)
    }

    pub fn position(&self, live: &Live) -> u64 {
        self.pending.position_of(live.place)
    }

    /// The ids of every row, live or not, whose key has ever had this hash, in order.
    pub fn candidates(&mut self, hash: u64) -> Result<Vec<u64>> {
        let (io, table, pending) = (self.io, self.table, &self.pending);
        let indexes = opened(&mut self.indexes, || {
            let batches =
                pending.stored.iter().filter_map(|at| match &pending.added[*at].payload {
                    Payload::Stored { keys: Some(keys), .. } => {
                        Some((pending.added[*at].first_id, keys))
                    }
                    _ => None,
                });
            let all = table.keys.iter().map(|keys| (0, keys)).chain(batches);
            all.map(|(first_id, keys)| Ok((first_id, keys.runs.reader(io)?))).collect()
        })?;
        let loose = pending.keys.range(key_entry(hash, 0)..=key_entry(hash, MAX_NUMBER));
        let mut ids: Vec<u64> = loose.map(|entry| split_entry(*entry).1).collect();
        // The version's own index comes first, and may have been asked already.
        let known = self.ahead.ids.get(&hash);
        ids.extend(known.into_iter().flatten());
        for (first_id, reader) in indexes.iter_mut().skip(known.is_some().into()) {
            reader.scan_from(hash, |record| {
                let matches = number_at(record) == hash;
                ids.extend(matches.then(|| *first_id + number_at(&record[6..])));
                matches
            })?;
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// The row `id`, if it is live and has `key` now.
    pub fn confirm(&mut self, id: u64, key: &[u8]) -> Result<Option<Live>> {
        let (shape, mut found) = (&self.table.shape, Vec::new());
        Ok(self
            .by_id(id)?
            .filter(|live| shape.key_of(&live.row, &mut found).is_ok() && found == key))
    }

    pub fn by_key(&mut self, key: &[u8]) -> Result<Option<Live>> {
        for id in self.candidates(key_hash(key))?.into_iter().rev() {
            if let Some(live) = self.confirm(id, key)? {
                return Ok(Some(live));
            }
        }
        Ok(None)
    }

    /// Reads, on all cores, the stored rows that have the keys of `rows`, since each costs a leaf.
    pub fn prefetch<'r>(&mut self, rows: impl Iterator<Item = &'r [u8]>) -> Result<()> {
        self.ahead = Ahead::read(self.io, self.table, rows)?;
        Ok(())
    }

    /// The identity of a row, live or removed, that has been edited or was named by its writer.
    pub fn explicit_identity(&mut self, id: u64) -> Result<Option<Identity>> {
        if let Some(identity) = self.pending.identities.get(&id) {
            return Ok(Some(*identity));
        }
        let reader =
            opened(&mut self.identities, || self.table.lineage.identities.reader(self.io))?;
        Ok(reader.get(&crate::runs::number_bytes(id))?.as_ref().map(Identity::from_record))
    }

    /// The identity of the live row `id`, whose content is `row`.
    pub fn identity(&mut self, id: u64, row: &[u8]) -> Result<Identity> {
        if let Some(identity) = self.explicit_identity(id)? {
            return Ok(identity);
        }
        let Table { shape, lineage, dataset, .. } = self.table;
        let mut form = Vec::new();
        match lineage.epochs.iter().find(|epoch| id < epoch.below) {
            Some(epoch) => Layout { format: shape.layout.format, columns: epoch.columns.clone() }
                .row_form(row, &mut form),
            None => shape.form(row, &mut form),
        }
        Ok(Identity {
            mark: Mark::asserted(default_session(dataset, id, 0), &form),
            event: Event::Arrival,
        })
    }

    /// Whether some row with an explicit identity, live or removed, has this provenance.
    pub fn knows_provenance(&mut self, provenance: &Digest) -> Result<bool> {
        let reader =
            opened(&mut self.provenances, || self.table.lineage.provenances.reader(self.io))?;
        Ok(self.pending.provenances.contains(provenance) || reader.get(&provenance[..])?.is_some())
    }

    /// Makes an edit of `target`, or an insertion, visible to later look-ups by id and key.
    pub fn apply(&mut self, edit: Edit, target: Option<&Live>) -> Result<()> {
        let place = target.map_or(0, |live| live.place);
        Arc::make_mut(&mut self.pending).edit(self.table, edit, place).map_err(Error::Refused)
    }

    /// Indexes the pending bulk appends of a keyless table, which carry no index of their own.
    pub fn index_batches(&mut self, out: Out<'_>) -> Result<()> {
        if self.table.keys.is_some()
            && !self.table.shape.is_keyed()
            && !self.pending.stored.is_empty()
        {
            Arc::make_mut(&mut self.pending).index_batches(out, &self.table.shape)?;
            self.indexes = None;
        }
        Ok(())
    }
}
