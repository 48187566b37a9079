//! Where bytes come from, and the buffer that they are read into.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::error::Fault;
use super::{InputError, ParquetDecoder};

pub(super) type Stream<'a> = Box<dyn Read + Send + 'a>;

/// A file or stream to read rows from.
pub struct Input<'a> {
    pub(super) name: String,
    pub(super) stream: Stream<'a>,
    pub(super) size: Option<u64>,
    /// A second handle on a regular file, for a format that must seek.
    pub(super) file: Option<File>,
    pub(super) parquet: Option<ParquetDecoder>,
    /// The folder for temporary copies, in place of the system's.
    pub(super) spool: Option<&'a Path>,
}

impl<'a> Input<'a> {
    /// Opens a file.
    pub fn path(path: &Path) -> Result<Self, InputError> {
        let name = path.display().to_string();
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| Fault::from(error).of(&name))?;
        let size = metadata.is_file().then_some(metadata.len());
        let again = size.map(|_| file.try_clone()).transpose();
        let again = again.map_err(|error| Fault::from(error).of(&name))?;
        Ok(Self { size, file: again, ..Self::reader(&name, file) })
    }

    /// A stream. Errors call it `name`, whose extension, if it has one, gives the format.
    pub fn reader(name: &str, reader: impl Read + Send + 'a) -> Self {
        Self {
            name: name.to_owned(),
            stream: Box::new(reader),
            size: None,
            file: None,
            parquet: None,
            spool: None,
        }
    }

    /// Bytes in memory, named as for [`Input::reader`].
    pub fn bytes(name: &str, bytes: &'a [u8]) -> Self {
        Self { size: Some(bytes.len() as u64), ..Self::reader(name, bytes) }
    }

    /// Calls `report` with the number of source bytes read so far, after each read.
    pub fn with_progress(self, report: Arc<dyn Fn(u64) + Send + Sync>) -> Self {
        Self { stream: Box::new(Counted { stream: self.stream, total: 0, report }), ..self }
    }

    /// Keeps in `folder` any temporary copy that reading needs.
    pub(crate) fn spooling_in(self, folder: &'a Path) -> Self {
        Self { spool: Some(folder), ..self }
    }

    /// Lets `decoder` read it if it is Parquet, which is otherwise refused.
    pub fn with_parquet(self, decoder: ParquetDecoder) -> Self {
        Self { parquet: Some(decoder), ..self }
    }

    /// What errors call this input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of source bytes, if it is known.
    pub fn size(&self) -> Option<u64> {
        self.size
    }
}

struct Counted<'a> {
    stream: Stream<'a>,
    total: u64,
    report: Arc<dyn Fn(u64) + Send + Sync>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.total += count as u64;
        (self.report)(self.total);
        Ok(count)
    }
}

/// A window of bytes whose spare room stays initialised, so that it is zeroed only once.
#[derive(Default)]
pub(super) struct Buffer {
    room: Vec<u8>,
    start: usize,
    end: usize,
}

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        &self.room[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    pub fn truncate(&mut self, len: usize) {
        self.end = self.start + len;
    }

    pub fn set(&mut self, bytes: &[u8]) {
        self.truncate(0);
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.end += bytes.len();
    }

    fn spare(&mut self, count: usize) -> &mut [u8] {
        if self.start > 0 {
            self.room.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let needed = self.end + count;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        &mut self.room[self.end..needed]
    }
}

/// A stream, and what has been read of it but not yet used.
pub(super) struct Source<'a> {
    stream: Stream<'a>,
    pub buffer: Buffer,
    pub ended: bool,
    /// The most to ask of the next read. It starts small, so that small inputs stay cheap.
    step: usize,
}

impl<'a> Source<'a> {
    pub fn new(stream: Stream<'a>, size: Option<u64>) -> Self {
        let step = size.map_or(8 << 10, |size| size.min(64 << 10) as usize + 1);
        Self { stream, buffer: Buffer::default(), ended: false, step }
    }

    pub fn bytes(&self) -> &[u8] {
        self.buffer.bytes()
    }

    /// Reads from what `wrap` makes of the unused bytes and the rest of the stream.
    pub fn wrap(
        &mut self,
        wrap: impl FnOnce(Stream<'a>) -> io::Result<Stream<'a>>,
    ) -> io::Result<()> {
        *self = Self::new(wrap(self.take_rest())?, None);
        Ok(())
    }

    /// The unused bytes, and then the rest of the stream.
    pub fn take_rest(&mut self) -> Stream<'a> {
        let unused = io::Cursor::new(self.bytes().to_vec());
        let rest = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        if self.ended { Box::new(unused) } else { Box::new(unused.chain(rest)) }
    }

    /// Waits for more bytes or for the end, and takes at most `limit`.
    pub fn read_some(&mut self, limit: usize) -> io::Result<()> {
        let spare = self.buffer.spare(self.step.min(limit).max(1));
        let count = loop {
            match self.stream.read(spare) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        if count == self.step {
            self.step *= 2;
        }
        self.buffer.end += count;
        self.ended = count == 0;
        Ok(())
    }

    /// Reads until `len` bytes are at hand or the stream ends.
    pub fn fill(&mut self, len: usize) -> io::Result<()> {
        while !self.ended && self.bytes().len() < len {
            self.read_some(len - self.bytes().len())?;
        }
        Ok(())
    }

    /// Whether the unused bytes begin with `prefix`. It waits only while they still might.
    pub fn starts_with(&mut self, prefix: &[u8]) -> io::Result<bool> {
        while !self.ended && self.bytes().len() < prefix.len() && prefix.starts_with(self.bytes()) {
            self.read_some(usize::MAX)?;
        }
        Ok(self.bytes().starts_with(prefix))
    }
}
