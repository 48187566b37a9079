//! Tells whether a file is the data that was committed to.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde::Serialize;

use super::file::VaultFile;
use super::groups::{Group, Groups};
use super::{Commitment, Vault};
use crate::block::Verifier;
use crate::error::{Error, Result};
use crate::rows::{Input, InputError, ReadOptions, RowFormat, RowReader};

/// How a file compares with a commitment.
#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    /// The commitment.
    #[serde(flatten)]
    pub commitment: Commitment,
    /// Whether the file is the committed data.
    pub matches: bool,
    /// If it is not, the first thing that differs. It may quote the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
    /// How many rows of a matching file stand in the places of erased ones. Their salts are gone, so
    /// nothing vouches for them.
    pub unchecked_rows: u64,
    /// What was guessed or passed over in reading a matching file, such as a title.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// The file's rows, of which it holds those that may still be asked for.
struct Window<'a> {
    source: Groups<'a>,
    held: VecDeque<Group>,
}

impl Window<'_> {
    fn row(&mut self, number: u64) -> Result<Option<&[u8]>, InputError> {
        while self.source.rows <= number {
            let mut group = Group::default();
            if !self.source.next(&mut group)? {
                return Ok(None);
            }
            self.held.push_back(group);
        }
        Ok(self.held.iter().rfind(|group| group.first <= number).map(|group| group.row(number)))
    }
}

/// One way to line the file up with the committed rows.
struct Reading {
    /// Whether the file has a row in the place of each erased one, or none.
    keeps_erased: bool,
    /// The number of the file's next row.
    next: u64,
}

struct Comparison<'a> {
    window: Window<'a>,
    /// The readings that have met no difference. The two are alike up to the first erased row.
    readings: Vec<Reading>,
    erased: u64,
}

/// Ends a scan at the first difference. Nothing else in a scan refuses.
fn differs(difference: String) -> Error {
    Error::Refused(difference)
}

impl Comparison<'_> {
    fn step(&mut self, number: u64, committed: Option<&[u8]>, is_opaque: bool) -> Result<()> {
        if committed.is_none() {
            if self.erased == 0 {
                self.readings.push(Reading { keeps_erased: true, next: number });
            }
            self.erased += 1;
        }
        for place in (0..self.readings.len()).rev() {
            let reading = &mut self.readings[place];
            if committed.is_none() && !reading.keeps_erased {
                continue;
            }
            let given = self.window.row(reading.next)?;
            if given.is_some() && committed.is_none_or(|row| given == Some(row)) {
                reading.next += 1;
                continue;
            }
            let has_ended = given.is_none();
            self.readings.remove(place);
            if self.readings.is_empty() {
                return Err(differs(match (is_opaque, has_ended) {
                    (true, _) => "its bytes differ".to_owned(),
                    (_, true) => format!("it ends before row {number}"),
                    _ => format!("row {number} differs"),
                }));
            }
        }
        let (held, needed) = (&mut self.window.held, self.readings.iter().map(|it| it.next).min());
        while held.pop_front_if(|group| Some(group.end()) <= needed).is_some() {}
        Ok(())
    }

    /// How many of the file's rows went unchecked, and what its reader passed over.
    fn finish(mut self) -> Result<(u64, Vec<String>)> {
        for reading in &self.readings {
            if self.window.row(reading.next)?.is_none() {
                let unchecked = if reading.keeps_erased { self.erased } else { 0 };
                return Ok((unchecked, self.window.source.reader.notes().messages()));
            }
        }
        Err(differs("it goes on after the committed data ends".to_owned()))
    }
}

fn compare(
    file: &VaultFile,
    input: Input<'_>,
    options: &ReadOptions,
) -> Result<(u64, Vec<String>)> {
    let layout = file.heading().layout();
    let source = Groups::new(RowReader::open(input, options, Some(&layout))?);
    let comparison = Mutex::new(Comparison {
        window: Window { source, held: VecDeque::new() },
        readings: vec![Reading { keeps_erased: false, next: 0 }],
        erased: 0,
    });
    let is_opaque = layout.format == RowFormat::Bytes;
    file.scan(|group, turn| {
        turn.in_order(&comparison, |comparison| {
            group.rows().try_for_each(|(number, row)| comparison.step(number, row, is_opaque))
        })
    })?;
    comparison.into_inner().finish()
}

impl Vault {
    /// Compares `input` with the data labelled `label`: the same rows in the same order, however
    /// they were saved. It may lack all of the erased rows, or have a row in the place of each.
    /// A file that cannot be read is an error, since other options might yet make it match.
    pub fn check(
        &self,
        name: &str,
        label: &str,
        input: Input<'_>,
        options: &ReadOptions,
    ) -> Result<Compared> {
        self.reading(name, label, |record, file| {
            Verifier::default().check(&record.commitment.cid, &*record.commitment.fragment)?;
            let (difference, (unchecked_rows, notices)) =
                match compare(file, input.spooling_in(self.path()), options) {
                    Ok(unchecked) => (None, unchecked),
                    Err(Error::Refused(difference)) => (Some(difference), Default::default()),
                    Err(Error::Input(error)) if error.has_other_columns() => {
                        let columns = &file.heading().columns;
                        (Some(format!("its columns are not {columns:?}; give any --no-header or --columns that it was added with")), Default::default())
                    }
                    Err(error) => return Err(error),
                };
            let (commitment, matches) = (record.describe(), difference.is_none());
            Ok(Compared { commitment, matches, difference, unchecked_rows, notices })
        })
    }
}
