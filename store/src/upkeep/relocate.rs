//! Copies records into new packs, and swaps those for the old files in one commit.

use crate::log::{Change, Position, Reader, Stored};
use crate::pack::{self, Family, PackWriter};
use crate::place::FileId;
use crate::record::HEADER;
use crate::store::Shared;
use crate::{Error, Result};

const COPY_BYTES: u32 = 1 << 20;

/// The records of a segment or pack, by its own account and not the index's.
pub(crate) struct Contents {
    pub records: Vec<Stored>,
    /// False if damage hides some of its records.
    pub complete: bool,
    /// False if it is a pack whose own structure is damaged.
    pub sound: bool,
}

impl Shared {
    /// Blames another node for a failure to read a file that has left the store.
    fn unless_moved<T>(&self, id: FileId, read: Result<T>) -> Result<T> {
        let has_moved = || self.refresh().is_ok() && !self.index.view().files.contains(id);
        if read.is_err() && self.remote().is_some() && has_moved() {
            Err(Error::Raced)
        } else {
            read
        }
    }

    pub fn contents(&self, id: FileId) -> Result<Contents> {
        match self.unless_moved(id, self.read_contents(id)) {
            Err(error) if error.is_not_found() && id.as_segment().is_none() => {
                Ok(Contents { records: Vec::new(), complete: false, sound: false })
            }
            contents => contents,
        }
    }

    fn read_contents(&self, id: FileId) -> Result<Contents> {
        if let Some(segment) = id.as_segment() {
            let mut reader = Reader::new(&self.directory, Position::start_of(segment));
            let end = reader.position().next_segment().min(self.index.view().end);
            let mut records = Vec::new();
            while reader.position() < end {
                records.extend(reader.expect_frame()?.records);
            }
            return Ok(Contents { records, complete: true, sound: true });
        }
        let file = self.directory.reader(id)?;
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
    /// The floor when it began.
    floor: u32,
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
            floor: shared.index.view().files.floor,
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
            let file = self.shared.directory.reader(id);
            self.shared
                .unless_moved(id, file.and_then(|it| it.read(&mut bytes, (*start).into())))?;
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
    pub fn commit(mut self, mut last_call: impl FnMut(&mut Self) -> Result<()>) -> Result<i64> {
        if self.drops.is_empty() {
            return Ok(0);
        }
        let shared = self.shared;
        self.flush()?;
        let swapped = shared.until_won(|| {
            let _turn = shared.take_turn(true)?;
            if self.is_outdated() {
                return Ok(None);
            }
            last_call(&mut self)?;
            let (added, dropped, mut changes) = (self.flush()?, self.dropped_packs(), Vec::new());
            shared.index.view().files.adding(&added, &mut changes)?;
            self.drops.iter().for_each(|change| change.encode(&mut changes));
            let appended = shared.append(changes, &[], false);
            self.packs.keep(appended.as_ref().err().is_none_or(|it| shared.is_in_doubt(it)));
            appended.map(|()| Some((added, dropped)))
        })?;

        let (added, dropped) = swapped.ok_or(Error::Raced)?;
        Ok(shared.remove_packs(&dropped)? - added.iter().map(|it| i64::from(it.size)).sum::<i64>())
    }

    fn dropped_packs(&self) -> Vec<pack::Pack> {
        let view = self.shared.index.view();
        let pack = |change: &Change| match change {
            Change::DropPack(id) => view.files.packs.get(id).copied(),
            _ => None,
        };
        self.drops.iter().filter_map(pack).collect()
    }

    /// Whether another node has dropped one of the files, so that what was read of it is worthless.
    fn is_outdated(&self) -> bool {
        let view = self.shared.index.view();
        self.drops.iter().any(|change| match change {
            Change::DropPack(id) => !view.files.contains(*id),
            _ => view.files.floor != self.floor,
        })
    }
}
