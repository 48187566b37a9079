//! Writes a FlatBuffers table as a JSON object, checking every byte that it reads.

use std::fmt;
use std::io::Write;

use super::bfbs::{Field, Object, Shape, Type, Types};
use super::wire::{Garbled, Place, Table, WORD};

/// The depth that FlatBuffers' own verifiers allow.
const MAX_DEPTH: usize = 64;

/// Why a buffer gives no row.
#[derive(Debug)]
pub(super) struct Fault {
    /// The innermost field that was being read.
    field: Option<String>,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}; the buffer is damaged, or was not made with this schema")]
    Garbled(Garbled),
    #[error("{0}")]
    Refused(&'static str),
}

impl Fault {
    fn refused(cause: &'static str) -> Self {
        Fault { field: None, cause: Cause::Refused(cause) }
    }

    fn within(mut self, field: &Field<'_>) -> Self {
        self.field.get_or_insert_with(|| field.name.to_owned());
        self
    }
}

impl From<Garbled> for Fault {
    fn from(garbled: Garbled) -> Self {
        Fault { field: None, cause: Cause::Garbled(garbled) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "field {}: ", crate::schema::quoted(field))?;
        }
        self.cause.fmt(f)
    }
}

/// Refuses a table with fields that its schema lacks, since reading on would drop their values.
pub(super) fn require_known_fields(object: &Object<'_>, table: Table<'_>) -> Result<(), Fault> {
    if table.has_fields_past(object.fields.len()) {
        return Err(Fault::refused(
            "it has a field that the schema lacks; give the schema that it was written with",
        ));
    }
    Ok(())
}

/// Writes the fields of `root`, except the one with the id `skip`, in about `limit` bytes at most.
pub(super) fn write_row(
    types: &Types<'_>,
    root: Table<'_>,
    skip: usize,
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    Decoder { types, out, limit, depth: 0 }.table(&types.root, root, Some(skip))
}

struct Decoder<'a> {
    types: &'a Types<'a>,
    out: &'a mut Vec<u8>,
    /// Offsets may share a target, so a small buffer can stand for an enormous row.
    limit: usize,
    depth: usize,
}

impl Decoder<'_> {
    fn print(&mut self, text: fmt::Arguments<'_>) {
        // Writing to a vector cannot fail.
        let _ = self.out.write_fmt(text);
    }

    /// Writes `items` with commas between the two `brackets`.
    fn nest<T>(
        &mut self,
        brackets: &[u8; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Fault::refused("values are nested more than 64 deep"));
        }
        self.out.push(brackets[0]);
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            write(self, item)?;
            if self.out.len() > self.limit {
                return Err(Fault::refused("the row is too large once it is written out in full"));
            }
        }
        self.out.push(brackets[1]);
        self.depth -= 1;
        Ok(())
    }

    fn members(
        &mut self,
        object: &Object<'_>,
        skip: Option<usize>,
        mut write: impl FnMut(&mut Self, &Field<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        // Fields that print nothing still cost time.
        self.limit = self.limit.saturating_sub(object.fields.len());
        let fields = object.fields.iter().filter(|f| !f.deprecated && Some(f.id) != skip);
        self.nest(b"{}", fields, |this, field| {
            this.print(format_args!("\"{}\":", field.name));
            write(this, field).map_err(|fault| fault.within(field))
        })
    }

    fn table(
        &mut self,
        object: &Object<'_>,
        table: Table<'_>,
        skip: Option<usize>,
    ) -> Result<(), Fault> {
        require_known_fields(object, table)?;
        self.limit = self.limit.saturating_sub(table.ids());
        self.members(object, skip, |this, field| this.table_field(field, table))
    }

    fn table_field(&mut self, field: &Field<'_>, table: Table<'_>) -> Result<(), Fault> {
        let width = self.types.width(field.kind)?;
        let place = table.field(field.id, if field.shape == Shape::One { width } else { WORD })?;
        let Some(place) = place else { return self.absent(field) };
        let tags = field.id.wrapping_sub(1);
        match (field.shape, field.kind) {
            (Shape::One, Type::Union(union)) => self.variant(union, table.number(tags, 1)?, place),
            (Shape::One, kind) => self.value(kind, place),
            (Shape::Vector, Type::Union(union)) => {
                let tags = table.target(tags)?.map_or(Ok(&[][..]), Place::bytes)?;
                if tags.len() as u64 != place.follow()?.unsigned(WORD)? {
                    return Err(Garbled("a vector of unions has no type for each value").into());
                }
                let items = place.follow()?.vector(WORD)?.zip(tags);
                self.nest(b"[]", items, |this, (item, tag)| {
                    this.variant(union, u64::from(*tag), item)
                })
            }
            (Shape::Vector, kind) => {
                self.nest(b"[]", place.follow()?.vector(width)?, |this, at| this.value(kind, at))
            }
            (Shape::Array(_), _) => Err(Garbled("a table holds a fixed array").into()),
        }
    }

    fn struct_field(&mut self, field: &Field<'_>, start: Place<'_>) -> Result<(), Fault> {
        let (place, width) = (start.plus(field.offset), self.types.width(field.kind)?);
        match field.shape {
            Shape::One => self.value(field.kind, place),
            Shape::Array(length) => self.nest(b"[]", 0..length, |this, index| {
                this.value(field.kind, place.plus(index.saturating_mul(width)))
            }),
            Shape::Vector => Err(Garbled("a struct holds a vector").into()),
        }
    }

    fn absent(&mut self, field: &Field<'_>) -> Result<(), Fault> {
        if field.required {
            return Err(Fault::refused("it is required, but absent"));
        }
        let has_default = field.shape == Shape::One && !field.optional;
        match field.kind {
            Type::Bool if has_default => self.print(format_args!("{}", field.default_integer != 0)),
            Type::Integer(integer) if has_default => {
                self.integer(integer.names, integer.widen(field.default_integer));
            }
            Type::Float if has_default => self.float(field.default_real as f32)?,
            Type::Double if has_default => self.float(field.default_real)?,
            _ => self.out.extend_from_slice(b"null"),
        }
        Ok(())
    }

    /// Writes the value that is stored at `place`, or that the offset there points to.
    fn value(&mut self, kind: Type, place: Place<'_>) -> Result<(), Fault> {
        match kind {
            Type::Bool => self.print(format_args!("{}", place.unsigned(1)? != 0)),
            Type::Integer(integer) => self.integer(integer.names, integer.read(place)?),
            Type::Float => self.float(f32::from_bits(place.unsigned(4)? as u32))?,
            Type::Double => self.float(f64::from_bits(place.unsigned(8)?))?,
            Type::String => {
                // Writing a string to a vector cannot fail.
                let _ = serde_json::to_writer(&mut *self.out, place.follow()?.string()?);
            }
            Type::Object(index) => match self.types.object(index)? {
                table @ Object { size: None, .. } => {
                    self.table(table, place.follow()?.table()?, None)?;
                }
                fixed => {
                    self.members(fixed, None, |this, field| this.struct_field(field, place))?
                }
            },
            Type::Union(_) => return Err(Garbled("a union has no type").into()),
        }
        Ok(())
    }

    fn variant(&mut self, union: usize, tag: u64, place: Place<'_>) -> Result<(), Fault> {
        if tag == 0 {
            self.out.extend_from_slice(b"null");
            return Ok(());
        }
        let kind = self.types.variant(union, tag).and_then(|variant| variant.holds);
        match kind.ok_or(Garbled("a union holds a type that the schema lacks"))? {
            // A union stores even a struct behind an offset.
            kind @ Type::Object(index) if self.types.object(index)?.size.is_some() => {
                self.value(kind, place.follow()?)
            }
            kind => self.value(kind, place),
        }
    }

    fn integer(&mut self, names: Option<usize>, value: i128) {
        match names.and_then(|names| self.types.variant(names, value as u64)) {
            Some(variant) => self.print(format_args!("\"{}\"", variant.name)),
            None => self.print(format_args!("{value}")),
        }
    }

    fn float(&mut self, value: impl Into<f64> + fmt::Debug + Copy) -> Result<(), Fault> {
        if !value.into().is_finite() {
            return Err(Fault::refused(
                "a row cannot hold NaN or infinity; for a missing value, declare it `= null`",
            ));
        }
        // `Debug` gives the fewest digits that read back as the same value, and keeps a `.0`.
        self.print(format_args!("{value:?}"));
        Ok(())
    }
}
