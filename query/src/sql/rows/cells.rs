//! Splits runs of canonical rows into columns of cells, whatever their format, without copying.

use std::collections::HashMap;
use std::ops::Range;

use cullet_fragments::rows::{Layout, MAX_COLUMNS, RowFormat};
use cullet_fragments::{Error, Result};

/// The column that holds a JSON or CBOR row which is not an object.
const WHOLE_ROW: &[u8] = b"value";

/// How a cell was written, which limits what it can mean.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// A table's field, which may be text or spell any value.
    Field,
    /// A JSON string.
    String,
    /// Any other JSON value.
    Literal,
}

/// A cell that is not null.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'r> {
    pub text: &'r str,
    /// Its first 16 bytes, the first lowest. Those past its end are arbitrary.
    pub head: u128,
    pub form: Form,
}

impl<'r> Cell<'r> {
    /// `place` is a part of `all`. The bytes after a short cell spare it a copy of unknown length.
    #[inline(always)]
    pub fn within(all: &'r str, place: Range<usize>, form: Form) -> Option<Self> {
        let rest = all.as_bytes().get(place.start..)?;
        let head = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        Some(Cell { text: all.get(place)?, head: u128::from_le_bytes(head), form })
    }
}

#[cold]
fn padded(short: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..short.len()].copy_from_slice(short);
    bytes
}

#[cold]
fn garbled() -> Error {
    Error::Untrusted("the stored rows are not canonical; `cullet verify` finds where".to_owned())
}

/// Where a cell starts and ends. A null is empty.
type Span = (u32, u32);

/// One column of a run of rows.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'r> {
    /// The member's name, unless the rows are a table's.
    pub name: &'r str,
    all: &'r str,
    spans: &'r [Span],
    format: RowFormat,
}

impl Cells<'_> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Calls `each` with the text of every cell, until it returns false. Says whether it never did.
    #[inline(always)]
    pub fn all(&self, each: impl FnMut(Option<Cell<'_>>) -> bool) -> Result<bool> {
        self.visit(true, each)
    }

    /// As [`all`](Self::all), but strings keep their quotes and escapes.
    #[inline(always)]
    pub fn all_spelled(&self, each: impl FnMut(Option<Cell<'_>>) -> bool) -> Result<bool> {
        self.visit(false, each)
    }

    #[inline(always)]
    fn visit(
        &self,
        unquotes: bool,
        mut each: impl FnMut(Option<Cell<'_>>) -> bool,
    ) -> Result<bool> {
        let bare = if self.format == RowFormat::Csv { Form::Field } else { Form::Literal };
        let mut room = Vec::new();
        for &(start, end) in self.spans {
            let mut cell = None;
            if start != end {
                let place = start as usize..end as usize;
                let mut found = Cell::within(self.all, place.clone(), bare).ok_or_else(garbled)?;
                if unquotes && found.head as u8 == b'"' {
                    found = self.unquoted(place, &mut room).ok_or_else(garbled)?;
                }
                cell = Some(found);
            }
            if !each(cell) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn unquoted<'c>(&'c self, place: Range<usize>, room: &'c mut Vec<u8>) -> Option<Cell<'c>> {
        let is_table = self.format == RowFormat::Csv;
        let (escape, form) = if is_table { (b'"', Form::Field) } else { (b'\\', Form::String) };
        let inner = Cell::within(self.all, place.start + 1..place.end - 1, form)?;
        if !inner.text.as_bytes().contains(&escape) {
            return Some(inner);
        }
        room.clear();
        Layout::write_unquoted(self.format, &self.all.as_bytes()[place], room);
        Cell::within(str::from_utf8(room).ok()?, 0..room.len(), form)
    }
}

/// Finds the cells of some columns. It keeps its buffers from one run of rows to the next.
pub(crate) struct Splitter {
    layout: Layout,
    /// A table's number of columns, and which of them are wanted.
    width: usize,
    places: Vec<usize>,
    members: Members,
    offsets: Vec<u32>,
    /// CBOR rows as JSON Lines.
    converted: Vec<u8>,
    spans: Vec<Span>,
}

/// The wanted members of JSON rows.
#[derive(Default)]
struct Members {
    names: Vec<String>,
    spans: Vec<Vec<Span>>,
    /// By each name as JSON spells it.
    slots: HashMap<Vec<u8>, usize>,
    /// The names in the row before, since the next one most often has the same.
    recent: Vec<(Vec<u8>, Option<usize>)>,
    /// Every name is wanted, and nulls are left out.
    is_open: bool,
}

impl Splitter {
    /// For some distinct columns, each given by its place and its name.
    pub fn of<'n>(layout: &Layout, wanted: impl Iterator<Item = (usize, &'n str)>) -> Splitter {
        let (mut places, mut members) = (Vec::new(), Members::default());
        for (place, name) in wanted {
            places.push(place);
            if layout.format != RowFormat::Csv {
                members.add(name.to_owned());
            }
        }
        Splitter {
            layout: Layout { format: layout.format, columns: Vec::new() },
            width: layout.columns.len().max(1),
            places,
            members,
            offsets: Vec::new(),
            converted: Vec::new(),
            spans: Vec::new(),
        }
    }

    /// For every column. Members are numbered as they first appear, and their nulls are left out.
    pub fn of_all(layout: &Layout) -> Splitter {
        let mut splitter = Splitter::of(layout, (0..layout.columns.len()).map(|place| (place, "")));
        splitter.members.is_open = true;
        splitter
    }

    /// The names of the members that are wanted so far. A table has none.
    pub fn names(&self) -> &[String] {
        &self.members.names
    }

    /// Calls `each` with the number and the cells of each wanted column, and counts the rows.
    pub fn split(
        &mut self,
        rows: &[u8],
        mut each: impl FnMut(usize, Cells<'_>) -> Result<()>,
    ) -> Result<usize> {
        let format = self.layout.format;
        if format == RowFormat::Csv {
            let all = checked(rows)?;
            let starts = Layout::field_starts(rows, &mut self.offsets);
            let count = (starts.len() - 1) / self.width;
            if starts[count * self.width] as usize != rows.len() {
                return Err(garbled());
            }
            for (slot, place) in self.places.iter().enumerate() {
                let firsts = (0..count).map(|row| row * self.width + place);
                self.spans.clear();
                self.spans.extend(firsts.map(|at| (starts[at], starts[at + 1] - 1)));
                each(slot, Cells { name: "", all, spans: &self.spans, format })?;
            }
            return Ok(count);
        }
        self.layout.row_ends(rows, &mut self.offsets);
        if format == RowFormat::Cbor {
            self.converted.clear();
            let mut start = 0;
            for end in &mut self.offsets {
                self.layout.to_json(&rows[start..*end as usize], &mut self.converted);
                self.converted.push(b'\n');
                (start, *end) = (*end as usize, self.converted.len() as u32);
            }
        }
        let all = checked(if format == RowFormat::Cbor { &self.converted } else { rows })?;
        self.members.find(all.as_bytes(), &self.offsets)?;
        for (slot, spans) in self.members.spans.iter().enumerate() {
            each(slot, Cells { name: &self.members.names[slot], all, spans, format })?;
        }
        Ok(self.offsets.len())
    }
}

fn checked(rows: &[u8]) -> Result<&str> {
    let text = simdutf8::basic::from_utf8(rows).ok();
    text.filter(|text| u32::try_from(text.len()).is_ok()).ok_or_else(garbled)
}

impl Members {
    fn add(&mut self, name: String) -> usize {
        let (mut spelled, slot) = (Vec::new(), self.names.len());
        Layout::write_json_string(name.as_bytes(), &mut spelled);
        self.slots.insert(spelled[1..spelled.len() - 1].to_vec(), slot);
        self.names.push(name);
        self.spans.push(Vec::new());
        slot
    }

    /// The column of the member that comes at `rank` in its row.
    #[inline]
    fn slot(&mut self, rank: usize, spelled: &[u8]) -> Result<Option<usize>> {
        match self.recent.get(rank) {
            Some((name, slot)) if name == spelled => Ok(*slot),
            _ => self.look_up(rank, spelled),
        }
    }

    fn look_up(&mut self, rank: usize, spelled: &[u8]) -> Result<Option<usize>> {
        let mut slot = self.slots.get(spelled).copied();
        if slot.is_none() && self.is_open {
            require_few(self.names.len() + 1)?;
            let mut name = Vec::new();
            Layout::write_unquoted(RowFormat::Ndjson, &[b"\"", spelled, b"\""].concat(), &mut name);
            slot = Some(self.add(String::from_utf8(name).map_err(|_| garbled())?));
        }
        if rank == self.recent.len() {
            self.recent.push(Default::default());
        }
        spelled.clone_into(&mut self.recent[rank].0);
        self.recent[rank].1 = slot;
        Ok(slot)
    }

    fn find(&mut self, lines: &[u8], ends: &[u32]) -> Result<()> {
        for spans in &mut self.spans {
            spans.clear();
            spans.resize(if self.is_open { 0 } else { ends.len() }, (0, 0));
        }
        let mut start = 0;
        for (row, end) in ends.iter().enumerate() {
            let value = &lines[start..*end as usize - 1];
            let mut note = |rank, name: &[u8], place: Range<usize>| {
                let span = ((start + place.start) as u32, (start + place.end) as u32);
                match self.slot(rank, name)?.filter(|_| &value[place] != b"null") {
                    Some(slot) if self.is_open => self.spans[slot].push(span),
                    Some(slot) => self.spans[slot][row] = span,
                    None => {}
                }
                Ok::<_, Error>(())
            };
            match Layout::members(value) {
                Some(all) => all.enumerate().try_for_each(|(n, (name, at))| note(n, name, at))?,
                None => note(0, WHOLE_ROW, 0..value.len())?,
            }
            start = *end as usize;
        }
        Ok(())
    }
}

/// Refuses JSON or CBOR rows whose members have more names than a table has columns.
pub(crate) fn require_few(names: usize) -> Result<()> {
    if names <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "the rows' members have more than {MAX_COLUMNS} names, too many for the columns of a \
         table; nest those that vary in one member"
    )))
}
