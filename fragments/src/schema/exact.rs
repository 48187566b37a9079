//! Keeps rounding from changing a verdict.
//!
//! `jsonschema` sees a number as a 64-bit integer or a float. Rounding keeps order, so a rounded
//! number is judged rightly unless it lands on one of the schema's own numbers, becomes whole, or
//! has to be divided. In those cases the row is refused as one that cannot be judged.

use serde_json::{Number, Value};

use super::json::Json;
use super::kinds::Kinds;
use super::spelling::Decimal;
use super::violation::Seen;

/// Keywords that compare a value with their own numbers.
pub(super) const COMPARISONS: [&str; 7] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum", "const"];

/// A number as `jsonschema` will see it.
struct Rounded {
    number: Option<Number>,
    /// Whether it still stands for exactly the value that was written.
    is_exact: bool,
}

impl Rounded {
    fn new(text: &str) -> Rounded {
        if let Ok(integer) = text.parse::<i64>() {
            return Rounded { number: Some(integer.into()), is_exact: true };
        }
        let decimal = Decimal::parse(text.as_bytes());
        if let Some(integer) = decimal.and_then(Decimal::to_i128).and_then(Number::from_i128) {
            return Rounded { number: Some(integer), is_exact: true };
        }
        let float = text.parse::<f64>().unwrap_or(f64::NAN).clamp(f64::MIN, f64::MAX);
        // A float keeps any 15 digits, and others if they are the shortest that give it.
        let is_exact = float.fract() != 0.0
            && (text.len() <= 15 && float.is_normal() || same(text, &format!("{float:e}")));
        Rounded { number: Number::from_f64(float), is_exact }
    }

    fn float(&self) -> f64 {
        self.number.as_ref().and_then(Number::as_f64).unwrap_or(f64::NAN)
    }
}

fn same(a: &str, b: &str) -> bool {
    let both = Decimal::parse(a.as_bytes()).zip(Decimal::parse(b.as_bytes()));
    both.is_some_and(|(a, b)| a.equals(b))
}

/// Whether `jsonschema` sees this number as it was written.
pub(super) fn is_exact(number: &str) -> bool {
    Rounded::new(number).is_exact
}

/// What some schemas ask of numbers.
#[derive(Clone, Default)]
pub(super) struct Demands {
    /// The numbers that values are compared with, as written and as rounded.
    bounds: Vec<(String, f64)>,
    has_rounded_bound: bool,
    wants_whole: bool,
    /// Whether every digit matters: for `multipleOf` and `uniqueItems`.
    wants_all_digits: bool,
}

impl Demands {
    /// Adds the keywords of each schema, but not of the schemas inside it.
    pub fn and(mut self, schemas: &[&Json]) -> Demands {
        for schema in schemas {
            for value in COMPARISONS.iter().filter_map(|keyword| schema.get(keyword)) {
                value.walk(&mut |part| {
                    if let Json::Number(text) = part {
                        let rounded = Rounded::new(text.get());
                        self.has_rounded_bound |= !rounded.is_exact;
                        self.bounds.push((text.get().to_owned(), rounded.float()));
                    }
                });
            }
            self.wants_whole |= Kinds::declared(schema)
                .is_some_and(|kinds| kinds & Kinds::NUMBER == Kinds::INTEGER);
            self.wants_all_digits |= schema.get("multipleOf").is_some()
                || matches!(schema.get("uniqueItems"), Some(Json::Bool(true)));
        }
        self
    }

    /// The value of the number spelled `text`, or why it cannot be judged.
    pub fn number(&self, text: &str) -> Result<Value, String> {
        let rounded = Rounded::new(text);
        let float = rounded.float();
        let ties = || self.bounds.iter().any(|(bound, near)| *near == float && !same(bound, text));
        let became_whole = || {
            float.fract() == 0.0 && !Decimal::parse(text.as_bytes()).is_some_and(Decimal::is_whole)
        };
        let in_doubt = match rounded.is_exact {
            true => self.has_rounded_bound && ties(),
            false => self.wants_all_digits || ties() || self.wants_whole && became_whole(),
        };
        rounded.number.filter(|_| !in_doubt).map(Value::Number).ok_or_else(|| {
            format!(
                "{} cannot be judged exactly, because the schema's rule for it depends on more \
                 digits than 64 bits hold; declare only its type, or check it with a pattern",
                Seen::Literal(text.as_bytes())
            )
        })
    }

    /// `json` as `jsonschema` takes it.
    pub fn value(&self, json: &Json) -> Result<Value, String> {
        Ok(match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(text) => self.number(text.get())?,
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => items.iter().map(|i| self.value(i)).collect::<Result<_, _>>()?,
            Json::Object(members) => {
                let members = members.iter().map(|(name, v)| Ok((name.clone(), self.value(v)?)));
                Value::Object(members.collect::<Result<_, String>>()?)
            }
        })
    }
}
