//! The name of a checkpoint: the part of the log that it covers.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::checked::Checked;
use crate::directory::{Directory, INDEX};
use crate::disk::Mode;
use crate::log::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub from: Position,
    pub to: Position,
    /// Zero in a folder. On a bucket, where no lock keeps two nodes from one name, it is random.
    pub writer: u64,
}

impl Span {
    pub fn name(self) -> String {
        let (from, to) = (self.from.number(), self.to.number());
        match self.writer {
            0 => format!("{from:016x}-{to:016x}.redb"),
            writer => format!("{from:016x}-{to:016x}-{writer:016x}.redb"),
        }
    }

    pub fn parse(name: &str) -> Option<Span> {
        let mut numbers = name
            .strip_suffix(".redb")?
            .split('-')
            .map_while(|hex| u64::from_str_radix(hex, 16).ok());
        let [from, to] = [numbers.next()?, numbers.next()?].map(Position::from_number);
        Some(Span { from, to, writer: numbers.next().unwrap_or(0) })
            .filter(|span| span.from < span.to && span.name() == name)
    }

    pub fn path(self, directory: &Directory) -> PathBuf {
        directory.path.join(INDEX).join(self.name())
    }

    pub fn is_genuine(self, directory: &Directory) -> bool {
        (directory.open_file(self.path(directory), Mode::Read))
            .and_then(|file| Checked::new(file, self.seed(directory)))
            .is_ok_and(|file| redb::StorageBackend::read(&file, 0, &mut [0]).is_ok())
    }

    /// Ties the pages to this store and this span, so that no other file can stand in.
    pub(super) fn seed(self, directory: &Directory) -> u64 {
        xxh3_64_with_seed(self.name().as_bytes(), directory.salt)
    }
}
