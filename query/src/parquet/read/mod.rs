//! Reads a flat Parquet file as canonical rows.
//!
//! It uses the column readers and not Arrow's, which copy a dictionary's entry for each row and wrap
//! an old-style timestamp that does not fit 64 bits.

mod column;
pub(crate) mod fault;
pub(crate) mod footer;
mod meaning;
pub(crate) mod pages;
mod thrift;

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use cullet_fragments::rows::{DecodedTable, InputError, MAX_ROW_BYTES};
use parquet::file::metadata::ParquetMetaData;

use self::column::ColumnValues;
use self::fault::{Fault, contained};
use self::meaning::Meaning;

/// About how much text is made at a time.
const TEXT_BYTES: usize = 256 << 10;

pub(crate) fn decode(name: &str, file: File) -> Result<DecodedTable, InputError> {
    let opened = contained(|| {
        let metadata = footer::read(&file)?;
        Ok((Meaning::of_all(metadata.file_metadata())?, metadata))
    });
    let (meanings, metadata) = opened.map_err(|fault| fault.of(name))?;
    let columns = meanings.iter().map(|meaning| meaning.column.clone()).collect();
    let rows = Rows {
        name: name.to_owned(),
        file: Arc::new(file),
        metadata,
        meanings,
        next_group: 0,
        group: Group::default(),
        written: 0,
        text: io::Cursor::default(),
    };
    Ok(DecodedTable { columns, rows: Box::new(rows) })
}

struct Rows {
    name: String,
    file: Arc<File>,
    metadata: ParquetMetaData,
    meanings: Vec<Meaning>,
    next_group: usize,
    group: Group,
    /// How many rows have become text.
    written: u64,
    text: io::Cursor<Vec<u8>>,
}

/// The row group that is being read.
#[derive(Default)]
struct Group {
    columns: Vec<ColumnValues>,
    batch_rows: usize,
    /// Rows that are still in the file, and rows that are decoded but not yet text.
    unread: usize,
    at_hand: usize,
}

impl Rows {
    /// Decodes more rows if none are at hand, and says whether there are any.
    fn has_row(&mut self) -> Result<bool, Fault> {
        while self.group.at_hand == 0 {
            let group = &mut self.group;
            if group.unread > 0 {
                group.at_hand = group.unread.min(group.batch_rows);
                group.unread -= group.at_hand;
                group.columns.iter_mut().try_for_each(|column| column.decode(group.at_hand))?;
            } else if let Some(next) = self.metadata.row_groups().get(self.next_group) {
                self.next_group += 1;
                group.columns.clear();
                group.unread = usize::try_from(next.num_rows()).map_err(Fault::damaged)?;
                if group.unread > 0 {
                    group.batch_rows = pages::survey(&*self.file, next)?;
                    for chunk in next.columns() {
                        let pages = pages::open(&self.file, chunk, group.unread)?;
                        group.columns.push(ColumnValues::new(chunk.column_descr_ptr(), pages));
                    }
                }
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn fill(&mut self, text: &mut Vec<u8>) -> Result<(), Fault> {
        while text.len() < TEXT_BYTES && self.has_row()? {
            let start = text.len();
            self.group.at_hand -= 1;
            self.written += 1;
            for (values, meaning) in self.group.columns.iter_mut().zip(&self.meanings) {
                let refuse = |cause: &str| Fault::Refused {
                    row: Some(self.written),
                    column: Some(meaning.column.name.clone()),
                    cause: cause.to_owned(),
                };
                if let Some(value) = values.next_value()? {
                    meaning.write(value, text).map_err(refuse)?;
                }
                text.push(b',');
                if text.len() - start > MAX_ROW_BYTES {
                    let limit = MAX_ROW_BYTES >> 20;
                    return Err(refuse(&format!(
                        "the row is over the limit of {limit} MiB; split it"
                    )));
                }
            }
            text.pop();
            text.push(b'\n');
        }
        Ok(())
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            let mut text = std::mem::take(&mut self.text).into_inner();
            text.clear();
            let filled = contained(|| self.fill(&mut text));
            filled.map_err(|fault| io::Error::other(fault.of(&self.name)))?;
            self.text = io::Cursor::new(text);
        }
        self.text.read(buffer)
    }
}
