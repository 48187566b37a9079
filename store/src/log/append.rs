//! Writes to the end of the log. Whoever calls this holds the writer lock.

use std::sync::Arc;

use super::frame::{Frame, SEAL, seal};
use super::read::used_length;
use super::{Change, Position};
use crate::directory::{Directory, LOG, TORN, random};
use crate::disk::Mode;
use crate::handle::Handle;
use crate::{Error, Result};

pub(crate) struct Appender {
    directory: Arc<Directory>,
    segment: Option<(u32, Arc<Handle>)>,
    /// A length that the segment is known to have.
    known_size: u64,
    /// After a failed sync nobody knows what the disk holds, and a second sync would not say.
    stopped: bool,
}

impl Appender {
    pub fn new(directory: &Arc<Directory>) -> Appender {
        Appender { directory: directory.clone(), segment: None, known_size: 0, stopped: false }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Writes one frame at `start`, syncs it and seals it.
    pub fn append(
        &mut self,
        start: Position,
        mut changes: Vec<u8>,
        records: &[u8],
        end_segment: bool,
    ) -> Result<Frame> {
        let file = self.file(start)?;
        let directory = self.directory.clone();
        if start == Position::FIRST {
            // Whoever made the store may have died just before its last sync.
            directory.sync_folder("")?;
        }
        let reach = start.offset as usize + changes.len() + records.len();
        let last = end_segment || reach >= directory.sizes.segment as usize;
        if last {
            let next = directory.segment_path(start.next_segment().segment);
            directory.open_file(next, Mode::Create)?.sync()?;
            directory.sync_folder(LOG)?;
            Change::EndSegment.encode(&mut changes);
        }
        let bytes = Frame::encode(directory.salt, start, &changes, records);
        let frame = Frame::decode_new(&directory, &bytes, start)?;

        // The space is claimed first. A frame torn by a full disk would need more room to be set
        // aside, and until then would block the very commits that free some.
        let end = u64::from(frame.seal_position().offset) + SEAL as u64;
        if end > self.known_size {
            self.known_size = file.size()?;
        }
        if end > self.known_size {
            let step = u64::from(directory.sizes.prewritten);
            // A commit that frees space takes no more of it than it must.
            let frees = |change: &Change| matches!(change, Change::DropPack(_) | Change::Floor(_));
            let exact = last || bytes.len() as u64 > step || frame.changes.iter().any(frees);
            let from = self.known_size.max(start.offset.into());
            let claim = |size| file.write(&vec![0; (size - from) as usize], from).map(|()| size);
            self.known_size = match claim(if exact { end } else { end.next_multiple_of(step) }) {
                Err(error) if error.is_no_room() && !exact => claim(end),
                claimed => claimed,
            }?;
        }
        self.make_durable(&file, &frame, &bytes)?;
        Ok(frame)
    }

    /// Finishes the commit of a writer that died after writing a whole frame.
    pub fn adopt(&mut self, frame: &Frame) -> Result<()> {
        let file = self.file(frame.start)?;
        // Written again because a failed sync leaves bytes that look saved but are only cached.
        let bytes = file.read_from(frame.start.offset.into(), frame.length as u64)?;
        let salt = self.directory.salt;
        if !Frame::decode(salt, &bytes, frame.start)
            .is_some_and(|again| again.is_whole(salt, &bytes))
        {
            return Err(file.damaged(frame.start.offset.into(), "it reads differently each time"));
        }
        self.make_durable(&file, frame, &bytes)
    }

    /// Moves everything from `start` on to a file of its own.
    pub fn set_aside(&mut self, start: Position) -> Result<()> {
        let (file, directory) = (self.file(start)?, &self.directory);
        let rest = file.read_from(start.offset.into(), u32::MAX.into())?;
        let name = format!("{:016x}-{:08x}", start.number(), random()? as u32);
        directory.create_folder(TORN)?;
        directory.sync_folder("")?;
        directory.publish(TORN, &name, Mode::Create, |copy| {
            copy.write(&rest[..used_length(&rest)], 0)
        })?;
        self.known_size = 0;
        file.resize(start.offset.into())?;
        file.sync().inspect_err(|_| self.stopped = true)
    }

    fn make_durable(&mut self, file: &Handle, frame: &Frame, bytes: &[u8]) -> Result<()> {
        file.write(bytes, frame.start.offset.into())?;
        let at = frame.seal_position();
        (file.sync())
            .and_then(|()| file.write(&seal(self.directory.salt, at), at.offset.into()))
            .inspect_err(|_| self.stopped = true)
    }

    fn file(&mut self, position: Position) -> Result<Arc<Handle>> {
        match &self.segment {
            _ if self.stopped => Err(Error::WritingStopped),
            Some((number, file)) if *number == position.segment => Ok(file.clone()),
            _ => {
                let path = self.directory.segment_path(position.segment);
                let file = Arc::new(self.directory.open_file(path, Mode::Write)?);
                (self.segment, self.known_size) = (Some((position.segment, file.clone())), 0);
                Ok(file)
            }
        }
    }
}
