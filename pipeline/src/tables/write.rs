//! Spells the rows of each table.

use cullet_fragments::Result;
use cullet_fragments::group::Desk;
use cullet_fragments::schema::CborRow;
use cullet_store::Cid;

use super::Table;
use crate::{Anchor, Conclusion, Event, Header, State};

/// What every row of a stream repeats.
pub(crate) struct Stream {
    pub cid: Cid,
    pub header: Header,
    cid_bytes: Vec<u8>,
    dimensions: [(&'static str, Vec<u8>); 4],
}

impl Stream {
    pub fn new(cid: Cid, header: Header) -> Self {
        Stream { cid, cid_bytes: cid.to_bytes(), dimensions: header.dimensions(), header }
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        512 + 3 * self.dimensions.iter().map(|(_, value)| value.len()).sum::<usize>()
    }

    fn write(&self, row: &mut CborRow<'_>) {
        let dimensions = self.dimensions.iter().map(|(name, value)| (*name, value.as_slice()));
        row.bytes(&self.cid_bytes)
            .uint(self.header.stream_type() as u64)
            .text(&self.header.controller)
            .bytes_map(dimensions);
    }
}

/// Adds rows of one stream. Each method gives the row's number, and takes other rows by theirs.
pub(crate) struct Writer<'w, 'a> {
    pub desk: &'w mut Desk<'a>,
    pub stream: &'w Stream,
}

impl Writer<'_, '_> {
    fn push(&mut self, table: Table, write: impl FnOnce(&mut CborRow<'_>)) -> Result<u64> {
        self.desk.push(table.at(), |out| write(&mut table.columns().row(out)))
    }

    /// A row that starts with the order of its `source`, if it has one, its own, and the stream.
    fn push_ordered(
        &mut self,
        table: Table,
        source: Option<u64>,
        write: impl FnOnce(&mut CborRow<'_>),
    ) -> Result<u64> {
        let (stream, own) = (self.stream, self.desk.rows(table.at()));
        self.push(table, |row| {
            for number in source.into_iter().chain([own]) {
                row.uint(number + 1);
            }
            stream.write(row);
            write(row);
        })
    }

    pub fn stream(&mut self) -> Result<u64> {
        let stream = self.stream;
        self.push(Table::Streams, |row| stream.write(row))
    }

    /// Its rows in `raw_events` and `conclusion_events`, which have the same number.
    pub fn event(&mut self, event: &Event, data: Option<&[u8]>) -> Result<u64> {
        let (stream, cid) = (self.stream, event.cid().to_bytes());
        self.push(Table::RawEvents, |row| {
            row.bytes(&stream.cid_bytes).bytes(&cid).bytes(event.car());
        })?;
        self.push_ordered(Table::ConclusionEvents, None, |row| {
            row.bytes(&cid).uint(event.event_type().into()).optional_bytes(data);
            match event.prev() {
                Some(prev) => row.bytes_list([prev.to_bytes()].iter()),
                None => row.null(),
            };
        })
    }

    pub fn time(&mut self, event: &Event, anchor: &Anchor, found: &Conclusion) -> Result<u64> {
        let stream = self.stream;
        self.push(Table::TimeConclusions, |row| {
            row.bytes(&stream.cid_bytes)
                .bytes(&event.cid().to_bytes())
                .optional_bytes(event.prev().map(|prev| prev.to_bytes()).as_deref())
                .text(&anchor.chain)
                .bytes(&anchor.transaction)
                .bytes(&found.block_hash)
                .uint(found.block_number)
                .uint(found.time.max(0) as u64);
        })
    }

    pub fn event_state(&mut self, conclusion: u64, event: &Event, state: &State) -> Result<u64> {
        self.push_ordered(Table::EventStates, Some(conclusion), |row| {
            write_state(row, &event.cid(), event.event_type(), state);
            row.text_list(state.errors.iter());
        })
    }

    pub fn tips(&mut self, event_state: u64, tips: &[Cid]) -> Result<u64> {
        self.push_ordered(Table::StreamTips, Some(event_state), |row| {
            row.bytes_list(tips.iter().map(Cid::to_bytes));
        })
    }

    pub fn stream_state(&mut self, tips: u64, event: &Cid, kind: u8, state: &State) -> Result<u64> {
        self.push_ordered(Table::StreamStates, Some(tips), |row| {
            write_state(row, event, kind, state)
        })
    }
}

fn write_state(row: &mut CborRow<'_>, event: &Cid, kind: u8, state: &State) {
    row.bytes(&event.to_bytes())
        .uint(kind.into())
        .uint(state.height.into())
        .optional_bytes(state.data.as_deref());
}
