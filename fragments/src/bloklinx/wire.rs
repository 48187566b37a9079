//! Bounds-checked reads of the FlatBuffers wire format.
//!
//! The `flatbuffers-reflection` crate is not used because its verifier remembers that a position
//! was checked but not as which type, and it indexes by numbers that it finds in the input.

/// Why a buffer cannot be read, as the end of a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(super) struct Garbled(pub &'static str);

const OUTSIDE: Garbled = Garbled("an offset or a length points outside the buffer");

/// The size of an offset, and of a vector's length.
pub(super) const WORD: usize = 4;

/// A position in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl<'a> Place<'a> {
    /// The root table of a buffer that has no size prefix.
    pub fn root(buffer: &'a [u8]) -> Result<Table<'a>, Garbled> {
        Place { buffer, at: 0 }.follow()?.table()
    }

    pub fn plus(self, bytes: usize) -> Self {
        Place { at: self.at.saturating_add(bytes), ..self }
    }

    fn slice(self, length: usize) -> Result<&'a [u8], Garbled> {
        self.buffer.get(self.at..self.at.saturating_add(length)).ok_or(OUTSIDE)
    }

    /// The little-endian number of `width` bytes, at most 8, that starts here.
    pub fn unsigned(self, width: usize) -> Result<u64, Garbled> {
        Ok(self.slice(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// The same in two's complement, for a `width` of 1 to 8.
    pub fn signed(self, width: usize) -> Result<i64, Garbled> {
        let unused = 64 - 8 * width;
        Ok((self.unsigned(width)? << unused) as i64 >> unused)
    }

    /// What the offset stored here points to. Offsets only lead forward, so they cannot loop.
    pub fn follow(self) -> Result<Self, Garbled> {
        match self.unsigned(WORD)? as usize {
            ..WORD => Err(Garbled("an offset points to itself")),
            offset => Ok(self.plus(offset)),
        }
    }

    /// The elements of the vector that starts here, each `width` bytes long.
    pub fn vector(self, width: usize) -> Result<impl Iterator<Item = Place<'a>>, Garbled> {
        let count = self.unsigned(WORD)? as usize;
        let first = self.plus(WORD);
        first.slice(count.saturating_mul(width.max(1)))?;
        Ok((0..count).map(move |index| first.plus(index * width)))
    }

    /// The vector of bytes that starts here.
    pub fn bytes(self) -> Result<&'a [u8], Garbled> {
        self.plus(WORD).slice(self.unsigned(WORD)? as usize)
    }

    /// The string that starts here.
    pub fn string(self) -> Result<&'a str, Garbled> {
        let bytes = self.bytes()?;
        if self.plus(WORD + bytes.len()).unsigned(1)? != 0 {
            return Err(Garbled("a string does not end where its length says"));
        }
        str::from_utf8(bytes).map_err(|_| Garbled("a string is not UTF-8"))
    }

    /// The table that starts here.
    pub fn table(self) -> Result<Table<'a>, Garbled> {
        let back = isize::try_from(self.signed(WORD)?).map_err(|_| OUTSIDE)?;
        let vtable = Place { at: self.at.checked_sub_signed(back).ok_or(OUTSIDE)?, ..self };
        let size = vtable.plus(2).unsigned(2)? as usize;
        self.slice(size)?;
        match vtable.slice(vtable.unsigned(2)? as usize)?.get(4..).map(<[u8]>::as_chunks) {
            Some((slots, [])) => Ok(Table { start: self, size, slots }),
            _ => Err(Garbled("a table's list of fields has an impossible length")),
        }
    }
}

/// A table, whose fields are found by their ids.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    start: Place<'a>,
    size: usize,
    slots: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    /// Where field `id` is, if it was written. It takes `width` bytes of the table.
    pub fn field(&self, id: usize, width: usize) -> Result<Option<Place<'a>>, Garbled> {
        match self.slots.get(id).map_or(0, |slot| usize::from(u16::from_le_bytes(*slot))) {
            0 => Ok(None),
            offset if offset < WORD || offset.saturating_add(width) > self.size => {
                Err(Garbled("a field lies outside its table"))
            }
            offset => Ok(Some(self.start.plus(offset))),
        }
    }

    /// What the offset in field `id` points to.
    pub fn target(&self, id: usize) -> Result<Option<Place<'a>>, Garbled> {
        self.field(id, WORD)?.map(Place::follow).transpose()
    }

    /// The unsigned number in field `id`, or 0.
    pub fn number(&self, id: usize, width: usize) -> Result<u64, Garbled> {
        self.field(id, width)?.map_or(Ok(0), |place| place.unsigned(width))
    }

    /// How many ids the table has room for.
    pub fn ids(&self) -> usize {
        self.slots.len()
    }

    /// Whether a field with an id of `known` or more was written.
    pub fn has_fields_past(&self, known: usize) -> bool {
        self.slots.iter().skip(known).any(|slot| *slot != [0, 0])
    }
}
