//! Writes flat JSON objects as the rows of a table.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use super::error::quoted;
use super::json::{self, Value};
use super::{ConvertError, csv};

/// A table's cells have no types, so a column may hold one of these kinds but not both.
const LITERAL: u8 = 1;
const TEXT_LIKE_A_LITERAL: u8 = 2;

/// Takes its columns from the first row, and refuses any row that they cannot hold exactly.
#[derive(Debug, Default)]
pub(super) struct Flattener(OnceLock<Columns>);

#[derive(Debug)]
struct Columns {
    /// Each name as JSON spells it, and the kinds of value that it has had.
    list: Vec<(Vec<u8>, AtomicU8)>,
    places: HashMap<Vec<u8>, usize>,
}

fn lost(name: &[u8], problem: &str) -> ConvertError {
    let name = quoted(&String::from_utf8_lossy(&json::unescaped(name)));
    ConvertError(format!("member {name} {problem}, which a table would lose; use ndjson or json"))
}

impl Flattener {
    /// Appends one canonical JSON value as a record; before the first, the header too.
    pub fn write(
        &self,
        value: &[u8],
        is_first: bool,
        delimiter: u8,
        out: &mut Vec<u8>,
    ) -> Result<(), ConvertError> {
        let (Value::Object(members), false) = (Value::of(value), value == b"{}") else {
            let message = "a row is not an object with members, so it has no columns; use ndjson";
            return Err(ConvertError(message.to_owned()));
        };
        if is_first {
            let names = members.clone().map(|(name, _)| name);
            let Columns { list, .. } = self.0.get_or_init(|| Columns {
                list: names.clone().map(|name| (name.to_vec(), AtomicU8::new(0))).collect(),
                places: names.map(<[u8]>::to_vec).zip(0..).collect(),
            });
            csv::write_record(list.iter().map(|it| Some(json::unescaped(&it.0))), delimiter, out);
        }
        let too_early = || ConvertError("a row was converted before the first one".to_owned());
        let Columns { list, places } = self.0.get().ok_or_else(too_early)?;

        let mut values = smallvec::SmallVec::<[_; 32]>::from_elem(None, list.len());
        for (guess, (name, value)) in members.enumerate() {
            let is_in_order = list.get(guess).is_some_and(|(known, _)| known == name);
            let place = if is_in_order { Some(guess) } else { places.get(name).copied() };
            values[place.ok_or_else(|| lost(name, "is absent from some rows"))?] = Some(value);
        }
        for (place, ((name, kinds), value)) in list.iter().zip(values).enumerate() {
            let (text, kind) = match value.map(Value::of) {
                None => return Err(lost(name, "is absent from some rows")),
                Some(Value::Null) => (None, 0),
                Some(Value::Literal(literal)) => (Some(literal.into()), LITERAL),
                Some(Value::String(spelled)) => {
                    let kind = if is_literal(spelled) { TEXT_LIKE_A_LITERAL } else { 0 };
                    (Some(json::unescaped(spelled)), kind)
                }
                Some(_) => return Err(lost(name, "holds an array or an object")),
            };
            if kinds.load(Ordering::Relaxed) & kind != kind
                && kinds.fetch_or(kind, Ordering::Relaxed) | kind == LITERAL | TEXT_LIKE_A_LITERAL
            {
                return Err(lost(name, "has numbers or booleans both bare and as strings"));
            }
            out.extend((place > 0).then_some(delimiter));
            if let Some(text) = text {
                csv::write_text(&text, delimiter, out);
            }
        }
        out.push(b'\n');
        Ok(())
    }
}

fn is_literal(text: &[u8]) -> bool {
    match text {
        b"true" | b"false" => true,
        [b'-' | b'0'..=b'9', ..] => str::from_utf8(text).is_ok_and(|it| it.parse::<f64>().is_ok()),
        _ => false,
    }
}
