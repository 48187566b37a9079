//! Reads the rows of each table.

use bytes::Bytes;
use cullet_fragments::group::{Desk, TableReader};
use cullet_fragments::index::Chunks;
use cullet_fragments::schema::CborValue;
use cullet_fragments::{Error, Result};
use cullet_store::Cid;

use super::{Stream, Table};
use crate::{Conclusion, Event, Header, State};

/// One decoded row.
pub(crate) struct Row<'r> {
    table: Table,
    values: Vec<CborValue<'r>>,
}

impl Table {
    /// What `read` takes from the row `number`.
    pub(crate) fn read<T>(
        self,
        reader: &mut TableReader<'_>,
        number: u64,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<T> {
        read(&Row::take(self, &mut reader.row(number)?.as_slice())?)
    }

    /// The same, for a row that has no neighbour to be read with it.
    pub(crate) fn read_one<T>(
        self,
        desk: &Desk<'_>,
        number: u64,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<T> {
        self.read(&mut desk.reader(self.at()), number, read)
    }

    fn malformed(self, fault: impl std::fmt::Display) -> Error {
        Error::Untrusted(format!("{} has a row that no pipeline writes: {fault}", self.name()))
    }
}

impl<'r> Row<'r> {
    /// Takes a row from the start of `rows`.
    fn take(table: Table, rows: &mut &'r [u8]) -> Result<Self> {
        let mut values = Vec::with_capacity(12);
        *rows = table.columns().read(rows, &mut values).map_err(|fault| table.malformed(fault))?;
        Ok(Row { table, values })
    }

    fn value(&self, column: &str) -> CborValue<'r> {
        let mut columns = self.table.columns().iter().zip(&self.values);
        columns.find(|((name, _), _)| *name == column).map_or(CborValue::Null, |(_, value)| *value)
    }

    fn get<T>(&self, column: &str, read: impl FnOnce(CborValue<'r>) -> Option<T>) -> Result<T> {
        read(self.value(column)).ok_or_else(|| self.table.malformed(format!("see its {column}")))
    }

    fn number<T: TryFrom<u64>>(&self, column: &str) -> Result<T> {
        self.get(column, |value| value.as_u64()?.try_into().ok())
    }

    fn cid(&self, column: &str) -> Result<Cid> {
        self.get(column, |value| Cid::try_from(value.as_bytes()?).ok())
    }

    pub fn event_cid(&self) -> Result<Cid> {
        self.cid("event_cid")
    }

    pub fn event_type(&self) -> Result<u8> {
        self.number("event_type")
    }

    pub fn previous(&self) -> Result<Option<Cid>> {
        self.get("previous", |list| list.strings().next().map(Cid::try_from).transpose().ok())
    }

    pub fn car(&self) -> Result<Bytes> {
        self.get("car", |car| car.as_bytes().map(Bytes::copy_from_slice))
    }

    /// An event of `raw_events`, whose signature was checked when it was admitted.
    pub fn event(&self) -> Result<Event> {
        Event::decode(self.car()?).map_err(|refusal| self.table.malformed(refusal))
    }

    pub fn stream(&self) -> Result<Stream> {
        let header = self.get("dimensions", |dimensions| {
            let mut values = dimensions.strings().skip(1).step_by(2);
            let mut next = || values.next();
            Header::from_dimensions(next()?, next()?, next()?, next()?).ok()
        })?;
        Ok(Stream::new(self.cid("stream_cid")?, header))
    }

    pub fn state(&self) -> Result<State> {
        let errors = self.value("validation_errors");
        Ok(State {
            height: self.number("event_height")?,
            data: self.value("data").as_bytes().map(Bytes::copy_from_slice),
            errors: errors.strings().map(|error| String::from_utf8_lossy(error).into()).collect(),
        })
    }

    pub fn conclusion(&self) -> Result<Conclusion> {
        Ok(Conclusion {
            block_hash: self.get("block_hash", |hash| hash.as_bytes()?.try_into().ok())?,
            block_number: self.number("block_number")?,
            time: self.number("before")?,
        })
    }
}

/// Reads a table's stored rows in order.
pub(crate) struct Scan {
    table: Table,
    chunks: Option<Chunks<'static>>,
    chunk: Vec<u8>,
    at: usize,
}

impl Scan {
    pub fn new(desk: &Desk<'_>, table: Table, first: u64) -> Result<Self> {
        Scan::of(desk.table(table.at()).as_ref(), table, first)
    }

    pub fn of(state: Option<&cullet_fragments::State>, table: Table, first: u64) -> Result<Self> {
        let chunks = state.map(|state| state.chunks_from(first)).transpose()?;
        Ok(Scan { table, chunks, chunk: Vec::new(), at: 0 })
    }

    /// The next row, and its bytes.
    pub fn next(&mut self) -> Result<Option<(Row<'_>, &[u8])>> {
        if self.at == self.chunk.len() {
            let rows = self.chunks.as_mut().map(Chunks::next_rows).transpose()?;
            let Some(rows) = rows.flatten() else { return Ok(None) };
            rows.clone_into(&mut self.chunk);
            self.at = 0;
        }
        let (start, mut rest) = (self.at, &self.chunk[self.at..]);
        let row = Row::take(self.table, &mut rest)?;
        self.at = self.chunk.len() - rest.len();
        Ok(Some((row, &self.chunk[start..self.at])))
    }
}
