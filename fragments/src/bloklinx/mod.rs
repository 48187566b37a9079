//! Bloklinx records: a row, and what to do with it.
//!
//! [`read_json`] and [`read_flatbuffers`] give the same [`Record`]s. They check each record's form;
//! whether it fits the dataset's present rows is decided when it is applied.

mod bfbs;
mod buffers;
mod decode;
mod lines;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt;

pub use buffers::{MAX_BFBS_BYTES, read_flatbuffers};
pub use lines::read_json;

/// What a record does with its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(i8)]
pub enum Op {
    /// Nothing.
    Noop = 0,
    /// An insert.
    Assert = 1,
    /// A logical delete, which quotes the whole present row.
    Redact = -1,
    /// The first half of an update, which quotes the whole present row.
    PutRedact = -2,
    /// The second half of an update, directly after the first.
    PutAssert = 2,
}

impl Op {
    const ALL: [Op; 5] = [Op::Noop, Op::Assert, Op::Redact, Op::PutRedact, Op::PutAssert];
    const CHOICES: &str = "NOOP (0), Assert (1), Redact (-1), PutRedact (-2) or PutAssert (2)";

    /// The operation with this number.
    pub fn from_code(code: i128) -> Option<Op> {
        Op::ALL.into_iter().find(|op| *op as i128 == code)
    }

    /// The operation with this name, in any case.
    pub fn from_name(name: &str) -> Option<Op> {
        Op::ALL.into_iter().find(|op| op.name().eq_ignore_ascii_case(name))
    }

    /// Its name in records.
    pub fn name(self) -> &'static str {
        match self {
            Op::Noop => "NOOP",
            Op::Assert => "Assert",
            Op::Redact => "Redact",
            Op::PutRedact => "PutRedact",
            Op::PutAssert => "PutAssert",
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The writer's session.
#[derive(Clone, PartialEq, Eq)]
pub enum Session {
    /// A record's `sid`. It may be a credential, so it is never printed.
    Named(Vec<u8>),
    /// A record's `sid_hash`.
    Hashed([u8; 32]),
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Session::Named(_) => f.write_str("Named(..)"),
            Session::Hashed(hash) => write!(f, "Hashed({})", hex::encode(hash)),
        }
    }
}

/// One operation on one row. What the writer left out is `None`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The physical line, or for FlatBuffers the record's number, from 1.
    pub line: u64,
    /// What to do.
    pub op: Op,
    /// The row, canonical in the dataset's layout. It is empty for [`Op::Noop`].
    pub row: Vec<u8>,
    /// The hash of the row's content and session.
    pub etag: Option<[u8; 32]>,
    /// How many times the row has changed, counting this operation.
    pub delta: Option<u64>,
    /// The writer's session.
    pub session: Option<Session>,
    /// The row's permanent identity.
    pub provenance: Option<[u8; 32]>,
}

/// Why input cannot be read as Bloklinx records.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    /// A line of JSON is no record.
    #[error("{input}: line {line}: {cause}")]
    Line {
        /// The input's name.
        input: String,
        /// The physical line, from 1.
        line: u64,
        /// What is wrong.
        cause: String,
    },
    /// A FlatBuffer is no record.
    #[error("{input}: record {number}: {cause}")]
    Buffer {
        /// The input's name.
        input: String,
        /// The buffer's place in the input, from 1.
        number: u64,
        /// What is wrong.
        cause: String,
    },
    /// The compiled FlatBuffers schema does not describe records.
    #[error("the schema given with --bfbs cannot be used: {0}")]
    Schema(String),
}

/// The names of a Bloklinx's parts, in either form.
const PARTS: &str = "op, etag, delta, sid, sid_hash and provenance";

/// A record's Bloklinx as either form gives it. Empty bytes were not given.
#[derive(Default)]
struct Parts<B> {
    etag: B,
    delta: Option<u64>,
    sid: B,
    sid_hash: B,
    provenance: B,
}

impl<B: AsRef<[u8]>> Parts<B> {
    fn bytes_named(&mut self, name: &str) -> Option<&mut B> {
        match name {
            "etag" => Some(&mut self.etag),
            "sid" => Some(&mut self.sid),
            "sid_hash" => Some(&mut self.sid_hash),
            "provenance" => Some(&mut self.provenance),
            _ => None,
        }
    }

    /// A record that has no row yet.
    fn into_record(self, line: u64, op: Op) -> Result<Record, String> {
        let session = match (self.sid.as_ref(), hash("sid_hash", self.sid_hash)?) {
            ([], hash) => hash.map(Session::Hashed),
            (sid, None) => Some(Session::Named(sid.to_vec())),
            _ => return Err("both sid and sid_hash are given; give one".into()),
        };
        let (etag, provenance) = (hash("etag", self.etag)?, hash("provenance", self.provenance)?);
        Ok(Record { line, op, row: Vec::new(), etag, delta: self.delta, session, provenance })
    }
}

fn hash(name: &str, bytes: impl AsRef<[u8]>) -> Result<Option<[u8; 32]>, String> {
    match bytes.as_ref() {
        [] => Ok(None),
        bytes => bytes.try_into().map(Some).map_err(|_| {
            format!(
                "{name} has {} bytes, not 32; copy it from `get --lineage`, or leave it out",
                bytes.len()
            )
        }),
    }
}
