//! Reads CARv1 and CARv2 as a stream.

use std::io::{self, BufRead, BufReader, Read, Take};
use std::ops::Range;

use cid::Cid;
use serde::Deserialize;

use crate::hash::{Key, inline_block};
use crate::place::field;
use crate::{Error, MAX_BLOCK, Result, Stage, parallel};

const MAX_HEADER: usize = 1 << 20;
/// Four varints and the longest digest.
const MAX_CID: usize = 4 * 10 + 64;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_BLOCKS: usize = 2048;

/// Reads an archive block by block, checking each against its CID. An archive that ends inside a
/// section is refused. A CARv1 that is cut exactly between two looks whole: only a walk from its
/// roots can tell.
pub struct Reader<R> {
    input: Take<BufReader<R>>,
    offset: u64,
    /// Where a CARv2 says that its blocks end.
    end: Option<u64>,
    roots: Vec<Cid>,
    block: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    roots: Option<Vec<Cid>>,
    version: u64,
}

impl<R: Read> Reader<R> {
    /// Reads the archive's header.
    pub fn new(input: R) -> Result<Reader<R>> {
        let input = BufReader::new(input).take(u64::MAX);
        let mut reader =
            Reader { input, offset: 0, end: None, roots: Vec::new(), block: Vec::new() };
        let mut header = reader.header().map_err(|error| match error {
            Error::InvalidCar { .. } => Error::InvalidCar {
                offset: 0,
                reason: "it does not start with a CAR header".into(),
            },
            other => other,
        })?;
        if header.version == 2 {
            reader.enter_payload()?;
            header = reader.header()?;
        }
        match header {
            Header { roots: Some(roots), version: 1 } => Ok(Reader { roots, ..reader }),
            Header { version: 1, .. } => Err(reader.invalid("its header has no roots")),
            Header { version, .. } => {
                Err(reader.invalid(format!("version {version} is not supported here")))
            }
        }
    }

    /// The roots that the header names.
    pub fn roots(&self) -> &[Cid] {
        &self.roots
    }

    /// The next block, or `None` at the end.
    pub fn next_block(&mut self) -> Result<Option<(Cid, &[u8])>> {
        let mut buffer = std::mem::take(&mut self.block);
        let section = self.section(&mut buffer, 0);
        self.block = buffer;
        let Some((cid, range)) = section? else { return Ok(None) };
        check(&cid, &self.block[range.clone()])?;
        Ok(Some((cid, &self.block[range])))
    }

    fn header(&mut self) -> Result<Header> {
        let length = self.length(MAX_HEADER)?.ok_or_else(|| self.invalid("it has no header"))?;
        let mut bytes = vec![0; length];
        self.fill(&mut bytes)?;
        serde_ipld_dagcbor::from_slice(&bytes)
            .map_err(|_| self.invalid("its header cannot be read"))
    }

    fn enter_payload(&mut self) -> Result<()> {
        let mut header = [0; 40];
        self.fill(&mut header)?;
        let (start, size) =
            (u64::from_le_bytes(field(&header, 16)), u64::from_le_bytes(field(&header, 24)));
        let (Some(padding), Some(end)) = (start.checked_sub(self.offset), start.checked_add(size))
        else {
            return Err(self.invalid("its blocks are said to lie where they cannot"));
        };
        self.offset += io::copy(&mut (&mut self.input).take(padding), &mut io::sink())
            .map_err(Error::Input)?;
        self.input.set_limit(size);
        self.end = Some(end);
        Ok(())
    }

    /// Reads one section into `buffer` at `start`, and returns its CID and where its block is.
    fn section(
        &mut self,
        buffer: &mut Vec<u8>,
        start: usize,
    ) -> Result<Option<(Cid, Range<usize>)>> {
        let Some(length) = self.length(MAX_BLOCK + MAX_CID)? else { return Ok(None) };
        let end = start + length;
        buffer.resize(buffer.len().max(end), 0);
        self.fill(&mut buffer[start..end])?;
        let mut block = &buffer[start..end];
        let cid = Cid::read_bytes(&mut block)
            .map_err(|cause| self.invalid(format!("a CID cannot be read ({cause})")))?;
        Error::check_size("a block", block.len(), MAX_BLOCK)?;
        Ok(Some((cid, end - block.len()..end)))
    }

    fn length(&mut self, limit: usize) -> Result<Option<usize>> {
        let at_end = loop {
            match self.input.fill_buf() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                other => break other.map_err(Error::Input)?.is_empty(),
            }
        };
        if at_end && self.end.is_none_or(|end| end == self.offset) {
            return Ok(None);
        }
        let mut bytes = [0; 10];
        for count in 1..=bytes.len() {
            self.fill(&mut bytes[count - 1..count])?;
            if unsigned_varint::decode::is_last(bytes[count - 1]) {
                break;
            }
        }
        match unsigned_varint::decode::usize(&bytes) {
            Ok((length, _)) if length <= limit => Ok(Some(length)),
            Ok((length, _)) => {
                Err(self
                    .invalid(format!("a section of {length} bytes is over the limit of {limit}")))
            }
            Err(_) => Err(self.invalid("a length cannot be read")),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.input.read_exact(buffer) {
            Ok(()) => self.offset += buffer.len() as u64,

            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(self.invalid("it is cut short"));
            }
            Err(cause) => return Err(Error::Input(cause)),
        }
        Ok(())
    }

    fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::InvalidCar { offset: self.offset, reason: reason.into() }
    }
}

/// Returns the key to store the block under, unless its CID already holds it.
fn check(cid: &Cid, block: &[u8]) -> Result<Option<Key>> {
    let (key, matches) = match inline_block(cid) {
        Some(inline) => (None, inline == block),
        None => Key::of(cid).map(|key| (Some(key), key.hash.key(block) == key))?,
    };
    if matches { Ok(key) } else { Err(Error::Mismatch { cid: *cid }) }
}

/// What an archive held.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Imported {
    /// The roots in its header.
    #[serde(serialize_with = "as_texts")]
    pub roots: Vec<Cid>,
    /// Its blocks, counting repeats.
    pub blocks: u64,
    /// Their total size.
    pub bytes: u64,
}

fn as_texts<S: serde::Serializer>(cids: &[Cid], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cids.iter().map(Cid::to_string))
}

impl crate::Store {
    /// Stores the blocks of an archive, all or nothing. With `pin` it pins the roots, and fails with
    /// [`Error::Missing`] if they need a block that neither the archive nor the store has.
    pub fn import_car(&self, input: impl Read + Send, pin: bool) -> Result<Imported> {
        let stage = self.stage();
        let imported = import(&stage, input)?;
        let pinned = if pin { &imported.roots[..] } else { &[] };
        self.commit_pinned(&stage, pinned, crate::Pin::Recursive).map(|()| imported)
    }
}

/// Checks and stages every block of an archive, on all cores. Nothing is committed, and the DAGs
/// under the roots may be incomplete: [`crate::Store::commit_pinned`] checks that.
pub fn import(stage: &Stage, input: impl Read + Send) -> Result<Imported> {
    let mut reader = Reader::new(input)?;
    let mut imported = Imported { roots: reader.roots.clone(), blocks: 0, bytes: 0 };
    let mut ended = false;
    parallel::run(
        |buffer: &mut Vec<u8>| {
            let (mut sections, mut used) = (Vec::new(), 0);
            while !ended && used < BATCH_BYTES && sections.len() < BATCH_BLOCKS {
                let section = reader.section(buffer, used)?;
                ended = section.is_none();
                if let Some((cid, range)) = section {
                    used = range.end;
                    imported.blocks += 1;
                    imported.bytes += range.len() as u64;
                    sections.push((cid, range));
                }
            }
            Ok((!sections.is_empty()).then_some(sections))
        },
        |buffer, sections, _| {
            let mut blocks = Vec::with_capacity(sections.len());
            for (cid, range) in sections {
                let block = &buffer[range];
                blocks.extend(check(&cid, block)?.map(|key| (key, cid.codec(), block)));
            }
            stage.put_hashed(blocks)
        },
    )?;
    Ok(imported)
}
