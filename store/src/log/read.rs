//! Reads frames in order, and tells the end of the log from a torn write and both from damage.

use std::sync::Arc;

use super::frame::{Frame, HEAD, SEAL, seal};
use super::{Position, is_base};
use crate::Result;
use crate::directory::Directory;
use crate::disk::Mode;
use crate::error::if_found;
use crate::handle::Handle;
use crate::place::FileId;

const READ_AHEAD: usize = 32 << 10;

pub(crate) enum Step {
    /// A frame that is known to be durable. The reader has moved past it.
    Durable(Frame),
    /// A whole last frame, which may or may not be durable.
    Unsealed(Frame),
    /// A broken last frame, of which nothing says that it was ever durable.
    Torn,
    End,
}

pub(crate) struct Reader {
    directory: Arc<Directory>,
    position: Position,
    file: Option<Arc<Handle>>,
    /// The bytes from `position` on are `buffer[taken..filled]`.
    buffer: Vec<u8>,
    taken: usize,
    filled: usize,
}

impl Reader {
    pub fn new(directory: &Arc<Directory>, position: Position) -> Reader {
        let directory = directory.clone();
        Reader { directory, position, file: None, buffer: Vec::new(), taken: 0, filled: 0 }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether a seal, or the start of a segment, shows that the log reached `position`.
    pub fn reached(directory: &Directory, position: Position) -> Result<bool> {
        let Some(file) = if_found(directory.reader(FileId::segment(position.segment)))? else {
            return Ok(false);
        };
        let Some(offset) = position.offset.checked_sub(SEAL as u32) else { return Ok(true) };
        let mut bytes = [0; SEAL];
        file.read(&mut bytes, offset.into())?;
        Ok(bytes == seal(directory.salt, Position { offset, ..position }))
    }

    /// Moves past a frame that starts at the reader's position.
    pub fn skip(&mut self, frame: &Frame) {
        self.position = frame.next();
        self.taken = (self.taken + frame.length + SEAL).min(self.filled);
        if self.position.segment != frame.start.segment {
            (self.file, self.taken) = (None, self.filled);
        }
    }

    /// Moves past damage to the next sound frame of this segment, or else to the next segment.
    pub fn skip_damage(&mut self) {
        let (salt, start) = (self.directory.salt, self.position);
        let rest =
            self.file().and_then(|file| file.read_from(start.offset.into(), u32::MAX.into()));
        let rest = rest.unwrap_or_default();
        let next = (1..rest.len()).find(|at| Frame::starts(salt, &rest[*at..], start.plus(*at)));
        *self =
            Reader::new(&self.directory, next.map_or(start.next_segment(), |at| start.plus(at)));
    }

    /// The next frame, which is known to be durable.
    pub fn expect_frame(&mut self) -> Result<Frame> {
        match self.step(true)? {
            Step::Durable(frame) => Ok(frame),
            // Its seal has been damaged since it was seen.
            Step::Unsealed(frame) => {
                self.skip(&frame);
                Ok(frame)
            }
            _ => Err(crate::index::shortened(&self.directory, self.position)),
        }
    }

    /// Looks at the next frame. Zeros in place of its head mean the end, unless `thorough` asks
    /// for a look at what follows them, where a power cut or damage may have left more.
    pub fn step(&mut self, thorough: bool) -> Result<Step> {
        let step = self.classify(thorough);
        if !matches!(step, Ok(Step::Durable(_))) {
            self.taken = self.filled;
            if self.buffer.len() > 4 * READ_AHEAD {
                (self.buffer, self.taken, self.filled) = (Vec::new(), 0, 0);
            }
        }
        step
    }

    fn classify(&mut self, thorough: bool) -> Result<Step> {
        let unproven = match self.parse()? {
            durable @ Step::Durable(_) => return Ok(durable),
            Step::End if !thorough && !is_base(self.position.segment) => return Ok(Step::End),
            other => other,
        };
        let file = self.file()?;
        let rest = file.read_from(self.position.offset.into(), u32::MAX.into())?;
        let used = used_length(&rest);
        let from = match &unproven {
            Step::Unsealed(frame) => frame.length,
            _ => 0,
        };
        if !self.shows_durability(&rest, from..used)? {
            return Ok(match unproven {
                Step::End if used > 0 => Step::Torn,
                other => other,
            });
        }
        // A live writer may have been ahead of the first look. Now that the frame is known to be
        // durable it can no longer change, so a second look is final.
        self.taken = self.filled;
        match self.frame()? {
            Some(frame) => {
                self.skip(&frame);
                Ok(Step::Durable(frame))
            }
            None => {
                Err(file
                    .damaged(self.position.offset.into(), "a committed frame is broken or gone"))
            }
        }
    }

    /// Whether anything later shows that the frame at the reader's position was once durable.
    fn shows_durability(&self, rest: &[u8], range: std::ops::Range<usize>) -> Result<bool> {
        let (directory, salt) = (&self.directory, self.directory.salt);
        let proves = |at: usize| {
            let (bytes, position) = (&rest[at..], self.position.plus(at));
            bytes.starts_with(&seal(salt, position))
                || at > 0 && Frame::starts(salt, bytes, position)
        };
        if is_base(self.position.segment) || range.into_iter().any(proves) {
            return Ok(true);
        }
        let next = directory.segment_path(self.position.next_segment().segment);
        let next = if_found(directory.open_file(next, Mode::Read))?;
        Ok(next.map_or(Ok(0), |file| file.size())? > 0)
    }

    fn parse(&mut self) -> Result<Step> {
        let salt = self.directory.salt;
        if self.peek(HEAD, 0)?.iter().take(HEAD).all(|byte| *byte == 0) {
            return Ok(Step::End);
        }
        let Some(frame) = self.frame()? else { return Ok(Step::Torn) };
        let bytes = &self.buffer[self.taken..self.filled];
        if bytes[frame.length..].starts_with(&seal(salt, frame.seal_position())) {
            self.skip(&frame);
            return Ok(Step::Durable(frame));
        }
        Ok(if frame.is_whole(salt, bytes) { Step::Unsealed(frame) } else { Step::Torn })
    }

    fn frame(&mut self) -> Result<Option<Frame>> {
        let (salt, start) = (self.directory.salt, self.position);
        let Some((_, length)) = Frame::lengths(self.peek(HEAD, 0)?, start) else { return Ok(None) };
        if length > READ_AHEAD && u64::from(start.offset) + length as u64 > self.file()?.size()? {
            return Ok(None);
        }
        Ok(Frame::decode(salt, self.peek(length + SEAL, READ_AHEAD)?, start))
    }

    /// The bytes from the reader's position on: at least `wanted`, if the file has them.
    fn peek(&mut self, wanted: usize, ahead: usize) -> Result<&[u8]> {
        if self.filled - self.taken < wanted {
            let length = wanted + ahead;
            if self.buffer.len() < length {
                self.buffer = vec![0; length.next_multiple_of(4096)];
            }
            (self.taken, self.filled) = (0, 0);
            self.filled =
                self.file()?.read(&mut self.buffer[..length], self.position.offset.into())?;
        }
        Ok(&self.buffer[self.taken..self.filled])
    }

    fn file(&mut self) -> Result<Arc<Handle>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.directory.reader(FileId::segment(self.position.segment))?,
        };
        Ok(self.file.insert(file).clone())
    }
}

/// The length of `bytes` without the zeros at their end.
pub(super) fn used_length(bytes: &[u8]) -> usize {
    let zeros = bytes.rchunks(256).take_while(|chunk| **chunk == [0; 256][..chunk.len()]);
    let rest = &bytes[..bytes.len() - zeros.map(<[u8]>::len).sum::<usize>()];
    rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}
