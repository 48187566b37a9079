//! Copies records into new packs, and swaps those for the old files in one commit.

use crate::Result;
use crate::error::if_found;
use crate::log::{Change, Position, Reader, Stored};
use crate::pack::{self, Family, PackWriter};
use crate::place::FileId;
use crate::record::HEADER;
use crate::store::Shared;

const COPY_BYTES: u32 = 1 << 20;

/// The records of a segment or pack, by its own account and not the index's.
pub(super) struct Contents {
    pub records: Vec<Stored>,
    /// False if damage hides some of its records.
    pub complete: bool,
    /// False if it is a pack whose own structure is damaged.
    pub sound: bool,
}

impl Shared {
    pub(super) fn contents(&self, id: FileId) -> Result<Contents> {
        if let Some(segment) = id.as_segment() {
            let mut reader = Reader::new(&self.directory, Position::start_of(segment));
            let end = reader.position().next_segment().min(self.index.view().end);
            let mut records = Vec::new();
            while reader.position() < end {
                records.extend(reader.expect_frame()?.records);
            }
            return Ok(Contents { records, complete: true, sound: true });
        }
        let Some(file) = if_found(self.directory.reader(id))? else {
            return Ok(Contents { records: Vec::new(), complete: false, sound: false });
        };
        if let (Some(records), true) = (pack::table_of_contents(&file)?, pack::has_magic(&file)?) {
            return Ok(Contents { records, complete: true, sound: true });
        }
        // A search can take an entry of the broken table for a record, so each find is checked.
        let mut records = Vec::new();
        for (header, offset) in pack::records(&file)? {
            if self.is_sound(header.locate(id, offset).1, &header.key)? {
                records.push((header, offset));
            }
        }
        Ok(Contents { records, complete: false, sound: false })
    }
}

pub(super) struct Relocation<'a> {
    shared: &'a Shared,
    open: Option<PackWriter>,
    packs: Family,
    drops: Vec<Change>,
    /// The bytes of the records copied so far.
    pub copied: u64,
}

impl<'a> Relocation<'a> {
    pub fn new(shared: &'a Shared) -> Relocation<'a> {
        Relocation {
            shared,
            open: None,
            packs: Family::new(&shared.directory),
            drops: Vec::new(),
            copied: 0,
        }
    }

    pub fn drop_pack(&mut self, id: FileId) {
        self.drops.push(Change::DropPack(id));
    }

    pub fn raise_floor(&mut self, segment: u32) {
        self.drops.push(Change::Floor(segment));
    }

    /// Copies records, in order of offset, byte for byte: a damaged block stays a damaged block.
    pub fn copy(&mut self, id: FileId, mut records: &[Stored]) -> Result<()> {
        let mut bytes = Vec::new();
        while let Some((_, start)) = records.first() {
            let near;
            (near, records) =
                records.split_at(records.partition_point(|(_, at)| at - start < COPY_BYTES));
            bytes.clear();
            bytes.resize(
                near.last().map_or(0, |(header, at)| at + header.length() - start) as usize,
                0,
            );
            self.shared.directory.reader(id)?.read(&mut bytes, (*start).into())?;
            let bodies: Vec<_> = (near.iter())
                .map(|(header, at)| {
                    (*header, &bytes[(at - start) as usize + HEADER..][..header.stored as usize])
                })
                .collect();
            let mut writer = self.open.take().map_or_else(|| self.packs.start(), Ok)?;
            writer.append(&bodies)?;
            self.copied += near.iter().map(|(header, _)| u64::from(header.length())).sum::<u64>();
            if writer.is_full() {
                self.packs.finish(writer)?;
            } else {
                self.open = Some(writer);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<Vec<pack::Pack>> {
        self.open.take().map_or(Ok(()), |writer| self.packs.finish(writer))?;
        self.packs.durable()
    }

    /// Commits the swap, removes the dropped packs, and returns the bytes that this frees.
    /// `last_call` runs under the writer lock, and may copy more.
    pub fn commit(mut self, last_call: impl FnOnce(&mut Self) -> Result<()>) -> Result<i64> {
        if self.drops.is_empty() {
            return Ok(0);
        }
        let shared = self.shared;
        self.flush()?;
        let turn = shared.take_turn(true)?;
        last_call(&mut self)?;
        let added = self.flush()?;
        let mut changes = Vec::new();
        added.iter().for_each(|pack| Change::AddPack(*pack).encode(&mut changes));
        self.drops.iter().for_each(|change| change.encode(&mut changes));
        let appended = shared.append(changes, &[], false);
        self.packs.keep(appended.is_ok() || shared.is_in_doubt());
        appended?;
        drop(turn);

        let mut freed = -added.iter().map(|pack| i64::from(pack.size)).sum::<i64>();
        for change in &self.drops {
            if let Change::DropPack(id) = change {
                freed += shared.remove(*id)?;
            }
        }
        Ok(freed)
    }
}
