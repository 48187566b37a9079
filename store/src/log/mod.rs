//! The log: the only record of which commits happened.
//!
//! It is a row of even-numbered segments, each a row of frames. A frame is written only when all
//! before it is durable, is made durable by one sync, and is then followed by a seal. An
//! odd-numbered segment is a base: it restates the roots and packs, so older segments can go.

mod append;
mod base;
mod frame;
mod read;
pub(crate) mod rescue;

pub(crate) use append::Appender;
pub(crate) use base::{first_position, restate, write_base};
pub(crate) use frame::{Change, Frame, Stored};
pub(crate) use read::{Reader, Step};

/// A place in the log, between frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub segment: u32,
    pub offset: u32,
}

impl Position {
    pub const FIRST: Position = Position::start_of(2);

    pub const fn start_of(segment: u32) -> Position {
        Position { segment, offset: 0 }
    }

    pub fn next_segment(self) -> Position {
        Position::start_of(self.segment.saturating_add(2) & !1)
    }

    pub fn plus(self, bytes: usize) -> Position {
        Position { offset: self.offset.saturating_add(bytes as u32), ..self }
    }

    pub fn number(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.offset)
    }

    pub fn from_number(number: u64) -> Position {
        Position { segment: (number >> 32) as u32, offset: number as u32 }
    }
}

pub(crate) fn is_base(segment: u32) -> bool {
    segment % 2 == 1
}
