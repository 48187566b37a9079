//! A compiled FlatBuffers schema (`.bfbs`), read into types that need no more checking.
//!
//! The file is itself a FlatBuffer. The field ids below are those of its schema, `reflection.fbs`.

use super::wire::{Garbled, Place, Table, WORD};

/// A whole number's encoding.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub width: usize,
    signed: bool,
    /// Its enum, as an index for [`Types::variants`].
    pub names: Option<usize>,
}

impl Integer {
    pub fn read(self, place: Place<'_>) -> Result<i128, Garbled> {
        match self.signed {
            true => place.signed(self.width).map(i128::from),
            false => place.unsigned(self.width).map(i128::from),
        }
    }

    /// The value of a default, which the schema stores as 64 bits whatever its type.
    pub fn widen(self, bits: u64) -> i128 {
        if self.signed { i128::from(bits as i64) } else { i128::from(bits) }
    }
}

/// The type of one value.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Bool,
    Integer(Integer),
    Float,
    Double,
    String,
    /// A table or struct, as an index for [`Types::object`].
    Object(usize),
    /// An index for [`Types::variants`]. The field before it says which variant is present.
    Union(usize),
}

/// How many values a field has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    One,
    Vector,
    Array(usize),
}

pub(super) struct Field<'a> {
    pub name: &'a str,
    pub kind: Type,
    pub shape: Shape,
    pub id: usize,
    /// Where it starts in a struct.
    pub offset: usize,
    pub default_integer: u64,
    pub default_real: f64,
    pub deprecated: bool,
    pub required: bool,
    pub optional: bool,
}

pub(super) struct Object<'a> {
    /// With its namespace.
    pub name: &'a str,
    /// In the order of their ids.
    pub fields: Vec<Field<'a>>,
    /// The size of a struct; a table has none.
    pub size: Option<usize>,
}

/// One value of an enum or union.
pub(super) struct Variant<'a> {
    pub name: &'a str,
    pub bits: u64,
    pub holds: Option<Type>,
}

/// Every type of a schema.
pub(super) struct Types<'a> {
    objects: Vec<Object<'a>>,
    enums: Vec<Vec<Variant<'a>>>,
    pub root: Object<'a>,
    /// The four bytes that mark this schema's buffers, or nothing.
    pub identifier: &'a [u8],
}

const INCOMPLETE: Garbled = Garbled("a part of it is missing");

impl<'a> Types<'a> {
    pub fn parse(bfbs: &'a [u8]) -> Result<Self, Garbled> {
        if bfbs.get(4..8) != Some(b"BFBS") {
            return Err(Garbled("it does not start as a compiled schema does"));
        }
        let schema = Place::root(bfbs)?;
        let mut loader = Loader { allowance: bfbs.len().saturating_mul(16) };
        let root = schema.target(4)?.ok_or(Garbled("it declares no root_type"))?;
        Ok(Types {
            objects: loader.list(schema, 0, Loader::object)?,
            enums: loader.list(schema, 1, Loader::variants)?,
            root: loader.object(root.table()?)?,
            identifier: schema.target(2)?.map_or(Ok(&[][..]), Place::bytes)?,
        })
    }

    pub fn object(&self, index: usize) -> Result<&Object<'a>, Garbled> {
        self.objects.get(index).ok_or(Garbled("the schema lacks a table that it refers to"))
    }

    pub fn variants(&self, index: usize) -> &[Variant<'a>] {
        self.enums.get(index).map_or(&[], Vec::as_slice)
    }

    pub fn variant(&self, index: usize, bits: u64) -> Option<&Variant<'a>> {
        let variants = self.variants(index);
        variants.get(variants.binary_search_by_key(&bits, |variant| variant.bits).ok()?)
    }

    /// The bytes that a value takes in its table, struct or vector.
    pub fn width(&self, kind: Type) -> Result<usize, Garbled> {
        Ok(match kind {
            Type::Bool => 1,
            Type::Integer(integer) => integer.width,
            Type::Float => 4,
            Type::Double => 8,
            Type::String | Type::Union(_) => WORD,
            Type::Object(index) => self.object(index)?.size.unwrap_or(WORD),
        })
    }
}

struct Loader {
    /// Offsets may share a target, so a small file could otherwise describe billions of fields.
    allowance: usize,
}

impl Loader {
    fn list<'a, T>(
        &mut self,
        table: Table<'a>,
        id: usize,
        load: fn(&mut Self, Table<'a>) -> Result<T, Garbled>,
    ) -> Result<Vec<T>, Garbled> {
        let items = table.target(id)?.ok_or(INCOMPLETE)?.vector(WORD)?;
        items.map(|item| load(self, item.follow()?.table()?)).collect()
    }

    fn name<'a>(&mut self, table: Table<'a>) -> Result<&'a str, Garbled> {
        let name = table.target(0)?.ok_or(INCOMPLETE)?.string()?;
        let left = self.allowance.checked_sub(name.len() + size_of::<Field>());
        self.allowance = left.ok_or(Garbled("it repeats its own parts without end"))?;
        if name.chars().any(|letter| letter.is_control() || matches!(letter, '"' | '\\')) {
            return Err(Garbled("it has a name that is not an identifier"));
        }
        Ok(name)
    }

    fn object<'a>(&mut self, table: Table<'a>) -> Result<Object<'a>, Garbled> {
        let mut fields = self.list(table, 1, Self::field)?;
        fields.sort_by_key(|field| field.id);
        if fields.iter().enumerate().any(|(id, field)| field.id != id) {
            return Err(Garbled("the ids of a table's fields have a gap"));
        }
        let size = (table.number(2, 1)? != 0).then_some(table.number(4, 4)? as usize);
        Ok(Object { name: self.name(table)?, fields, size })
    }

    fn field<'a>(&mut self, table: Table<'a>) -> Result<Field<'a>, Garbled> {
        if table.number(13, 1)? != 0 {
            return Err(WIDE_OFFSETS);
        }
        let declared = table.target(1)?.ok_or(INCOMPLETE)?.table()?;
        let (shape, code) = match declared.number(0, 1)? {
            14 => (Shape::Vector, declared.number(1, 1)?),
            17 => (Shape::Array(declared.number(3, 2)? as usize), declared.number(1, 1)?),
            code => (Shape::One, code),
        };
        Ok(Field {
            name: self.name(table)?,
            kind: type_of(code, declared)?.ok_or(INCOMPLETE)?,
            shape,
            id: table.number(2, 2)? as usize,
            offset: table.number(3, 2)? as usize,
            default_integer: table.number(4, 8)?,
            default_real: f64::from_bits(table.number(5, 8)?),
            deprecated: table.number(6, 1)? != 0,
            required: table.number(7, 1)? != 0,
            optional: table.number(11, 1)? != 0,
        })
    }

    fn variants<'a>(&mut self, table: Table<'a>) -> Result<Vec<Variant<'a>>, Garbled> {
        self.name(table)?;
        let mut variants = self.list(table, 1, Self::variant)?;
        variants.sort_by_key(|variant| variant.bits);
        Ok(variants)
    }

    fn variant<'a>(&mut self, table: Table<'a>) -> Result<Variant<'a>, Garbled> {
        let holds = match table.target(3)?.map(Place::table).transpose()? {
            Some(declared) => type_of(declared.number(0, 1)?, declared)?,
            None => None,
        };
        Ok(Variant { name: self.name(table)?, bits: table.number(1, 8)?, holds })
    }
}

const WIDE_OFFSETS: Garbled = Garbled("it uses 64-bit offsets, which no row is large enough for");

/// The type with the given `BaseType` code, which `declared` completes.
fn type_of(code: u64, declared: Table<'_>) -> Result<Option<Type>, Garbled> {
    let index = declared.field(2, 4)?.map_or(Ok(-1), |place| place.signed(4))?;
    let index = usize::try_from(index).ok();
    let integer = |width, signed| Type::Integer(Integer { width, signed, names: index });
    Ok(Some(match code {
        0 => return Ok(None),
        1 => integer(1, false),
        2 => Type::Bool,
        // byte, ubyte, short, ushort, int, uint, long, ulong
        3..=10 => integer(1 << ((code - 3) / 2), code % 2 == 1),
        11 => Type::Float,
        12 => Type::Double,
        13 => Type::String,
        15 => Type::Object(index.ok_or(INCOMPLETE)?),
        16 => Type::Union(index.ok_or(INCOMPLETE)?),
        18 => return Err(WIDE_OFFSETS),
        _ => return Err(Garbled("it has a type that is not known")),
    }))
}
