//! Row changes as the caller sent them, read once and kept so that they can be judged again if
//! another writer gets in first.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::block::Digest;
use crate::bloklinx::{Op, Record, Session};
use crate::error::{Error, Result};
use crate::io::encode;
use crate::lineage::session;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Verb {
    Upsert,
    Assert,
    Redact,
    PutRedact,
    PutAssert,
}

/// What a caller says of a row's identity. Whatever is given must match.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claims {
    pub etag: Option<Digest>,
    pub delta: Option<u64>,
    pub provenance: Option<Digest>,
    pub session: Option<Digest>,
    /// The session came as a hash, so it may be one that we made and printed.
    pub is_hashed: bool,
}

pub(super) struct Request {
    pub line: u64,
    pub verb: Verb,
    pub row: Vec<u8>,
    pub claims: Claims,
}

impl Request {
    /// `None` for a NOOP. A `sid` goes no further than here.
    pub fn from_record(record: Record) -> Option<Self> {
        let verb = match record.op {
            Op::Noop => return None,
            Op::Assert => Verb::Assert,
            Op::Redact => Verb::Redact,
            Op::PutRedact => Verb::PutRedact,
            Op::PutAssert => Verb::PutAssert,
        };
        let claims = Claims {
            etag: record.etag.map(Digest::new),
            delta: record.delta,
            provenance: record.provenance.map(Digest::new),
            is_hashed: matches!(record.session, Some(Session::Hashed(_))),
            session: record.session.map(|given| match given {
                Session::Named(sid) => session(&sid),
                Session::Hashed(hash) => Digest::new(hash),
            }),
        };
        Some(Request { line: record.line, verb, row: record.row, claims })
    }
}

pub(super) struct RequestWriter {
    spool: BufWriter<SpooledTempFile>,
    hasher: blake3::Hasher,
    count: u64,
}

impl RequestWriter {
    pub fn new() -> Self {
        RequestWriter {
            spool: BufWriter::new(SpooledTempFile::new(8 << 20)),
            hasher: blake3::Hasher::new(),
            count: 0,
        }
    }

    pub fn push(&mut self, request: &Request) -> Result<()> {
        let claims = (request.claims != Claims::default()).then_some(&request.claims);
        // The line is left out of the hash: a retry may be spelled another way.
        let content = encode(&(request.verb, serde_bytes::Bytes::new(&request.row), claims))?;
        self.hasher.update(&content);
        self.count += 1;
        let parts =
            [&request.line.to_le_bytes()[..], &(content.len() as u64).to_le_bytes(), &content];
        parts.iter().try_for_each(|part| self.spool.write_all(part)).map_err(Error::Temporary)
    }

    pub fn finish(self) -> Result<Requests> {
        let spool =
            self.spool.into_inner().map_err(|error| Error::Temporary(error.into_error()))?;
        Ok(Requests {
            spool: Mutex::new(spool),
            hash: self.hasher.finalize().into(),
            count: self.count,
        })
    }
}

pub(super) struct Requests {
    spool: Mutex<SpooledTempFile>,
    pub hash: [u8; 32],
    pub count: u64,
}

struct Locked<'a>(MutexGuard<'a, SpooledTempFile>);

impl Read for Locked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Requests {
    /// Reads them from the start. Only one reading can be open at a time.
    pub fn read(&self) -> Result<impl Iterator<Item = Result<Request>> + use<'_>> {
        let mut spool = self.spool.lock();
        spool.seek(SeekFrom::Start(0)).map_err(Error::Temporary)?;
        let mut reader = BufReader::new(Locked(spool));
        let mut next = move || {
            let mut numbers = [[0; 8]; 2];
            reader.read_exact(numbers.as_flattened_mut())?;
            let [line, length] = numbers.map(u64::from_le_bytes);
            let mut content = vec![0; length as usize];
            reader.read_exact(&mut content)?;
            let (verb, row, claims): (_, serde_bytes::ByteBuf, Option<Claims>) =
                serde_ipld_dagcbor::from_slice(&content).map_err(io::Error::other)?;
            Ok(Request { line, verb, row: row.into_vec(), claims: claims.unwrap_or_default() })
        };
        Ok((0..self.count).map(move |_| next().map_err(Error::Temporary)))
    }
}
