//! Reads rows on the caller's own thread, a chunk at a time.

use std::sync::Arc;

use crate::body::{Piece, PieceReader};
use crate::error::Result;
use crate::io::Io;
use crate::repository::Repository;
use crate::table::Shape;

/// Where blocks come from: a store that a reader may outlive its caller with, or any blocks at all.
#[derive(Clone)]
pub(super) enum Source<'a> {
    Owned(Repository),
    Borrowed(Io<'a>),
}

impl Source<'_> {
    pub fn io(&self) -> Io<'_> {
        match self {
            Source::Owned(repository) => repository.io(),
            Source::Borrowed(io) => *io,
        }
    }
}

/// Checked canonical rows, in order.
pub struct Chunks<'a> {
    source: Source<'a>,
    shape: Arc<Shape>,
    reader: PieceReader,
}

impl<'a> Chunks<'a> {
    pub(super) fn new(source: Source<'a>, shape: &Arc<Shape>, pieces: Vec<Piece>) -> Self {
        Chunks { source, shape: shape.clone(), reader: PieceReader::new(pieces) }
    }

    pub(crate) fn owned(repository: &Repository, shape: &Arc<Shape>, pieces: Vec<Piece>) -> Self {
        Chunks::new(Source::Owned(repository.clone()), shape, pieces)
    }

    /// The next few hundred kilobytes of whole rows, with no header. Never empty.
    pub fn next_rows(&mut self) -> Result<Option<&[u8]>> {
        self.reader.next(self.source.io(), &self.shape.layout)
    }
}
