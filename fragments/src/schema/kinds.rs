//! Sets of JSON types, and which of them a schema allows.

use std::ops::{BitAnd, BitOr};

use super::ColumnType;
use super::json::Json;
use super::keywords::Document;
use super::spelling::{self, Decimal, Format};

/// A set of kinds of value. Numbers and strings are split, so that every column type is one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Kinds(u16);

impl Kinds {
    pub const NULL: Kinds = Kinds(1);
    pub const BOOLEAN: Kinds = Kinds(2);
    pub const INTEGER: Kinds = Kinds(4);
    pub const NUMBER: Kinds = Kinds(4 | 8);
    const DATE: Kinds = Kinds(16);
    const TIMESTAMP: Kinds = Kinds(32);
    pub const STRING: Kinds = Kinds(16 | 32 | 64);
    pub const ARRAY: Kinds = Kinds(128);
    pub const OBJECT: Kinds = Kinds(256);
    pub const ANY: Kinds = Kinds(511);

    /// Each JSON type with its name and its noun, and before any other that it includes.
    const TYPES: [(Kinds, &str, &str); 7] = [
        (Kinds::NUMBER, "number", "a number"),
        (Kinds::INTEGER, "integer", "an integer"),
        (Kinds::BOOLEAN, "boolean", "a boolean"),
        (Kinds::STRING, "string", "a string"),
        (Kinds::ARRAY, "array", "an array"),
        (Kinds::OBJECT, "object", "an object"),
        (Kinds::NULL, "null", "null"),
    ];

    pub fn named(name: &str) -> Option<Kinds> {
        Kinds::TYPES.into_iter().find(|(_, known, _)| *known == name).map(|(kinds, ..)| kinds)
    }

    /// What the `type` of `schema` lists, if it has a valid one.
    pub fn declared(schema: &Json) -> Option<Kinds> {
        let kinds = schema.get("type")?.items().iter().map(|name| Kinds::named(name.as_str()?));
        kinds.reduce(|a, b| Some(a? | b?))?
    }

    #[inline]
    pub fn has(self, other: Kinds) -> bool {
        self & other == other
    }

    pub fn without(self, other: Kinds) -> Kinds {
        Kinds(self.0 & !other.0)
    }

    /// Whether the text of a table's cell spells a number of one of these kinds.
    #[inline]
    pub fn reads_as_number(self, text: &[u8]) -> bool {
        match self.has(Kinds::NUMBER) {
            true => Decimal::parse(text).is_some(),
            false => self.has(Kinds::INTEGER) && spelling::is_integer(text),
        }
    }

    #[inline]
    pub fn reads_as_boolean(self, text: &[u8]) -> Option<bool> {
        spelling::boolean(text).filter(|_| self.has(Kinds::BOOLEAN))
    }

    /// Such as "an integer or a boolean". Null is named only when it is all there is.
    pub fn nouns(self) -> String {
        let mut left = if self == Kinds::NULL { self } else { self.without(Kinds::NULL) };
        let mut nouns = Vec::new();
        for (kinds, _, noun) in Kinds::TYPES {
            if left.has(kinds) {
                left = left.without(kinds);
                nouns.push(noun);
            }
        }
        nouns.join(" or ")
    }

    /// What `type` and `format` allow.
    fn allowed_by(schema: &Json) -> Kinds {
        let kinds = Kinds::declared(schema).unwrap_or(Kinds::ANY);
        let strings = match schema.get("format").and_then(Json::as_str).and_then(Format::named) {
            Some(Format::Date) => Kinds::DATE,
            Some(Format::DateTime | Format::Timestamp) => Kinds::TIMESTAMP,
            None => Kinds::STRING,
        };
        kinds.without(Kinds::STRING.without(strings))
    }
}

impl From<ColumnType> for Kinds {
    fn from(kind: ColumnType) -> Kinds {
        match kind {
            ColumnType::String => Kinds::STRING,
            ColumnType::Integer => Kinds::INTEGER,
            ColumnType::Number => Kinds::NUMBER,
            ColumnType::Boolean => Kinds::BOOLEAN,
            ColumnType::Date => Kinds::DATE,
            ColumnType::Timestamp => Kinds::TIMESTAMP,
        }
    }
}

impl BitOr for Kinds {
    type Output = Kinds;

    fn bitor(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }
}

impl BitAnd for Kinds {
    type Output = Kinds;

    fn bitand(self, other: Kinds) -> Kinds {
        Kinds(self.0 & other.0)
    }
}

/// The narrowest type that includes every value which the schema allows in `column`.
pub(super) fn type_of(document: Document<'_>, column: &str) -> Option<ColumnType> {
    let in_column = |row: &Json| match row.get("properties").and_then(|all| all.get(column)) {
        Some(schema) => possible(document, schema, &Kinds::allowed_by),
        None => Kinds::ANY,
    };
    let kinds = possible(document, document.0, &in_column).without(Kinds::NULL);
    let fits = |kind: &ColumnType| kinds != Kinds::default() && Kinds::from(*kind).has(kinds);
    ColumnType::ALL.into_iter().find(fits)
}

/// What `schema` and those that it combines leave possible, given what each allows on its `own`.
fn possible(document: Document<'_>, schema: &Json, own: &dyn Fn(&Json) -> Kinds) -> Kinds {
    let each = |keyword| {
        let schemas = schema.get(keyword).map_or(&[][..], Json::items);
        schemas.iter().map(|schema| possible(document, schema, own))
    };
    let referred = document.target(schema).ok().flatten().map(|to| possible(document, to, own));
    // Up to draft 7, the keywords beside a `$ref` are ignored.
    let draft = document.0.get("$schema").and_then(Json::as_str).unwrap_or_default();
    if let Some(kinds) = referred.filter(|_| draft.contains("draft-0")) {
        return kinds;
    }
    let choices = ["anyOf", "oneOf"].into_iter().filter_map(|k| each(k).reduce(Kinds::bitor));
    each("allOf").chain(choices).chain(referred).fold(own(schema), Kinds::bitand)
}
