//! Packs: files of records that are written once and end with their own table of contents.

use std::io::IoSlice;
use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::directory::{Directory, PACKS, random};
use crate::disk::Mode;
use crate::error::if_found;
use crate::handle::Handle;
use crate::place::{FileId, Located, field};
use crate::record::{HEADER, Header};
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8; 8] = b"culletpk";
const FOOTER: usize = 12;
/// Bounds the memory that a table of contents takes when blocks are tiny.
const MAX_RECORDS: usize = 1 << 17;
const WRITEBACK_STEP: u32 = 4 << 20;

/// What the log says of a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pack {
    pub id: FileId,
    pub size: u32,
    pub records: u32,
}

/// The packs of one writer that no commit names yet. They are removed when this is dropped. Until
/// then a lock on the first one tells collection that they are not leftovers of a crash.
pub(crate) struct Family {
    directory: Arc<Directory>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    claim: Option<(u64, Handle)>,
    started: u16,
    finished: Vec<Pack>,
    listed: u16,
    kept: bool,
}

impl Family {
    pub fn new(directory: &Arc<Directory>) -> Family {
        Family { directory: directory.clone(), members: Mutex::default() }
    }

    pub fn start(&self) -> Result<PackWriter> {
        let directory = &self.directory;
        let mut members = self.members.lock();
        let family = loop {
            if let Some((family, _)) = members.claim {
                break family;
            }
            let family = random()?;
            let first = directory.create_in(PACKS, directory.path_of(FileId::pack(family, 0)))?;
            first.lock()?;
            // Collection may have removed the file before the lock was ours.
            if if_found(directory.open_file(first.path.clone(), Mode::Read))?.is_some() {
                members.claim = Some((family, first));
            }
        };
        let id = FileId::pack(family, members.started);
        let limit = u64::from(u16::MAX) * u64::from(directory.sizes.pack);
        let too_large = Error::TooLarge { what: "a commit", size: limit + 1, limit };
        members.started = members.started.checked_add(1).ok_or(too_large)?;
        let file = directory.open_file(directory.path_of(id), Mode::Create)?;
        file.write(MAGIC, 0)?;
        let (size, limit) = (MAGIC.len() as u32, directory.sizes.pack);
        Ok(PackWriter { id, file, size, limit, hinted: 0, contents: Vec::new() })
    }

    /// Ends a pack with its table of contents and syncs it.
    pub fn finish(&self, writer: PackWriter) -> Result<()> {
        let PackWriter { id, file, size, mut contents, .. } = writer;
        let records = (contents.len() / HEADER) as u32;
        contents.extend(records.to_le_bytes());
        contents.extend(xxh3_64(&contents).to_le_bytes());
        file.write(&contents, size.into())?;
        file.sync()?;
        self.members.lock().finished.push(Pack { id, size: size + contents.len() as u32, records });
        Ok(())
    }

    /// The finished packs, once their names are durable too.
    pub fn durable(&self) -> Result<Vec<Pack>> {
        let mut members = self.members.lock();
        if members.listed < members.started {
            self.directory.sync_folder(PACKS)?;
            members.listed = members.started;
        }
        Ok(members.finished.clone())
    }

    /// Says whether the log may name these packs, in which case they must stay.
    pub fn keep(&self, kept: bool) {
        self.members.lock().kept = kept;
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let members = self.members.get_mut();
        let (Some((family, _)), false) = (&members.claim, members.kept) else { return };
        self.directory.close_unless(|id| id.family() != FileId::pack(*family, 0));
        for sequence in (0..members.started).rev() {
            // Collection removes whatever is left.
            let _ = self.directory.remove(&self.directory.path_of(FileId::pack(*family, sequence)));
        }
    }
}

pub(crate) struct PackWriter {
    id: FileId,
    file: Handle,
    size: u32,
    limit: u32,
    hinted: u32,
    contents: Vec<u8>,
}

impl PackWriter {
    /// Adds records with one write, and returns their places.
    pub fn append(&mut self, records: &[(Header, &[u8])]) -> Result<Vec<Located>> {
        let (start, first) = (self.size, self.contents.len());
        let mut located = Vec::with_capacity(records.len());
        for (header, _) in records {
            self.contents.extend(header.encode());
            located.push(header.locate(self.id, self.size));
            self.size += header.length();
        }
        let mut parts: Vec<_> = (self.contents[first..].chunks(HEADER).zip(records))
            .flat_map(|(header, (_, body))| [IoSlice::new(header), IoSlice::new(body)])
            .collect();
        self.file.write_parts(&mut parts, start.into())?;
        // Whole steps only: a page under writeback may stall the next write to it.
        let settled = self.size - self.size % WRITEBACK_STEP;
        if settled > self.hinted {
            self.file.file.start_writeback(self.hinted.into(), (settled - self.hinted).into());
            self.hinted = settled;
        }
        Ok(located)
    }

    pub fn is_full(&self) -> bool {
        self.size >= self.limit || self.contents.len() >= MAX_RECORDS * HEADER
    }
}

/// The headers and offsets in a pack's table of contents, or `None` if the table is damaged.
pub(crate) fn table_of_contents(file: &Handle) -> Result<Option<Vec<(Header, u32)>>> {
    let size = file.size()?;
    let mut footer = [0; FOOTER];
    file.read(&mut footer, size.saturating_sub(FOOTER as u64))?;
    let length = u64::from(u32::from_le_bytes(field(&footer, 0))) * HEADER as u64 + 4;
    let plausible = size <= u32::MAX.into() && length <= (2 * MAX_RECORDS * HEADER) as u64;
    let (Some(start), true) = (size.checked_sub(length + 8), plausible) else { return Ok(None) };
    let table = file.read_from(start, length)?;
    if xxh3_64(&table) != u64::from_le_bytes(field(&footer, 4)) {
        return Ok(None);
    }
    let mut offset = MAGIC.len() as u64;
    let entries: Option<Vec<_>> = (table.chunks_exact(HEADER))
        .map(|bytes| {
            let entry = (Header::decode(bytes)?, offset as u32);
            offset += u64::from(entry.0.length());
            Some(entry)
        })
        .collect();
    Ok(entries.filter(|_| offset == start))
}

/// The records of a pack: from its table of contents or, failing that, by searching it for headers.
pub(crate) fn records(file: &Handle) -> Result<Vec<(Header, u32)>> {
    if let Some(entries) = table_of_contents(file)? {
        return Ok(entries);
    }
    let (mut entries, mut offset) = (Vec::new(), MAGIC.len() as u64);
    let mut seen = std::collections::HashSet::new();
    let mut window = [0; 4096];
    loop {
        let read = file.read(&mut window, offset)?;
        if read < HEADER || offset > (u32::MAX / 2).into() {
            return Ok(entries);
        }
        match (0..read).find_map(|at| Some((Header::decode(&window[at..read])?, at as u64))) {
            Some((header, at)) => {
                // A repeat is an entry of the broken table, or adds nothing.
                if seen.insert(header.key) {
                    entries.push((header, (offset + at) as u32));
                }
                offset += at + u64::from(header.length());
            }
            None => offset += (read - HEADER + 1) as u64,
        }
    }
}

pub(crate) fn has_magic(file: &Handle) -> Result<bool> {
    Ok(file.read_from(0, MAGIC.len() as u64)? == MAGIC)
}
