//! The owner's view of private data: what the vault holds, and its rows.

use std::io::Write;

use parking_lot::Mutex;
use serde::Serialize;

use super::file::{Checked, VaultFile};
use super::ledger::Record;
use super::merkle::{Heading, SALT_BYTES};
use super::{Commitment, Vault};
use crate::error::{Error, Result};
use crate::rows::{Cell, Format, RowFormat, RowWriter};

/// A commitment, and what this vault has of its data.
#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    /// What anyone can see.
    #[serde(flatten)]
    pub commitment: Commitment,
    /// What only the vault tells.
    #[serde(flatten)]
    pub holding: Holding,
}

/// What a vault has of one commitment's data.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "vault", rename_all = "lowercase")]
pub enum Holding {
    /// A file whose list of contents agrees with the commitment.
    Held {
        /// How its rows are spelled.
        format: RowFormat,
        /// How many were added, erased ones included; `None` for opaque bytes.
        rows: Option<u64>,
        /// The rows that are gone by a note which the dataset lacks, since it was restored from an
        /// older archive. Erasing them again publishes one.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        erased_without_note: Vec<u64>,
    },
    /// Nothing: it is in another vault, lost or erased.
    Absent,
    /// A file that does not agree with the commitment.
    Damaged {
        /// What is wrong with it.
        fault: String,
    },
}

impl Holding {
    fn of(file: &VaultFile) -> Result<Self> {
        let Heading { format, rows, .. } = *file.heading();
        let rows = (format != RowFormat::Bytes).then_some(rows);
        Ok(Holding::Held { format, rows, erased_without_note: file.erased_without_note()? })
    }
}

/// Writes rows as one file, and nothing before the first of them has passed its check.
struct Printer<'a> {
    writer: RowWriter,
    out: &'a mut (dyn Write + Send),
    has_begun: bool,
    bytes: Vec<u8>,
}

impl<'a> Printer<'a> {
    fn new(
        heading: &Heading,
        format: Option<Format>,
        out: &'a mut (dyn Write + Send),
    ) -> Result<Self> {
        let writer = RowWriter::new(&heading.layout(), format.unwrap_or(heading.format.into()))?;
        let mut bytes = Vec::new();
        writer.begin(&mut bytes);
        Ok(Printer { writer, out, has_begun: false, bytes })
    }

    fn rows(&mut self, rows: &[u8]) -> Result<()> {
        if !rows.is_empty() {
            self.writer.rows(rows, !self.has_begun, &mut self.bytes)?;
            self.has_begun = true;
            self.out.write_all(&self.bytes).map_err(Error::Output)?;
            self.bytes.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.writer.end(&mut self.bytes);
        self.out.write_all(&self.bytes).and_then(|()| self.out.flush()).map_err(Error::Output)
    }
}

fn is_spelled(cell: &Cell<'_>, value: &str) -> bool {
    match cell {
        Cell::Null => false,
        Cell::Text(text) => text == value,
        other => serde_json::to_string(other).is_ok_and(|json| json == value),
    }
}

impl Vault {
    /// A state's commitments, oldest first, each with what this vault has of it.
    pub fn list(&self, reference: &str) -> Result<Vec<Listed>> {
        let describe = |record: &Record| {
            let held = self.settle(record).and_then(|it| it.as_ref().map(Holding::of).transpose());
            let holding = match held {
                Ok(held) => held.unwrap_or(Holding::Absent),
                Err(error @ Error::DamagedVault { .. }) => {
                    Holding::Damaged { fault: error.to_string() }
                }
                Err(error) => return Err(error),
            };
            Ok(Listed { commitment: record.describe(), holding })
        };
        self.repository.state(reference)?.private_records()?.iter().map(describe).collect()
    }

    /// Writes the data back, without its erased rows. `None` is the format that it is kept in.
    pub fn export(
        &self,
        name: &str,
        label: &str,
        format: Option<Format>,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        self.reading(name, label, |_, file| {
            let printer = Mutex::new(Printer::new(file.heading(), format, out)?);
            file.scan(|group, turn| {
                let rows = group.live_rows().map(|(_, row)| row).collect::<Vec<_>>().concat();
                turn.in_order(&printer, |printer| printer.rows(&rows))
            })?;
            printer.into_inner().finish()
        })
    }

    /// Like [`export`](Self::export), for the rows with these numbers.
    pub fn export_rows(
        &self,
        name: &str,
        label: &str,
        rows: &[u64],
        format: Option<Format>,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        self.reading(name, label, |_, file| {
            let mut printer = Printer::new(file.heading(), format, out)?;
            let mut checked = Checked::default();
            for row in rows {
                printer.rows(&file.salted_row(*row, &mut checked)?[SALT_BYTES..])?;
            }
            printer.finish()
        })
    }

    /// The numbers of the rows in which `column`, or the member of that name, is exactly `value`.
    /// There is no index of private data, so this reads all of it.
    pub fn find(&self, name: &str, label: &str, column: &str, value: &str) -> Result<Vec<u64>> {
        self.reading(name, label, |_, file| {
            file.require_rows()?;
            let layout = file.heading().layout();
            if layout.format == RowFormat::Csv && !layout.columns.iter().any(|it| it == column) {
                return Err(Error::NotFound(format!(
                    "{label:?} has no column {column:?}, only {:?}",
                    layout.columns
                )));
            }
            // Taking a row apart is slow. Text that needs no escape is spelled the same in every row.
            let is_plain = layout.format != RowFormat::Cbor
                && !value.contains(|it: char| it == '"' || it == '\\' || it.is_control());
            let finder = memchr::memmem::Finder::new(if is_plain { value } else { "" });
            let is_wanted = |row: &[u8]| {
                let is_the_cell =
                    |(name, cell): &(_, Cell<'_>)| *name == column && is_spelled(cell, value);
                finder.find(row).is_some() && layout.cells(row).iter().any(is_the_cell)
            };
            file.numbers_of(|_, row| row.is_some_and(is_wanted))
        })
    }
}
