//! JSON whose numbers are compared as they are spelled, never as floats.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exact {
    Object(BTreeMap<String, Exact>),
    Array(Vec<Exact>),
    Text(String),
    /// A number, `true`, `false` or `null`.
    Literal(String),
}

impl Exact {
    /// The items of a JSON array.
    pub fn rows(json: &[u8]) -> Vec<Exact> {
        serde_json::from_slice(json).unwrap()
    }

    pub fn member(&self, name: &str) -> &Exact {
        let Exact::Object(members) = self else { panic!("{self:?} is not an object") };
        &members[name]
    }

    pub fn text(&self) -> &str {
        let (Exact::Text(text) | Exact::Literal(text)) = self else { panic!("{self:?} is nested") };
        text
    }
}

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let json = raw.get();
        let parsed = match json.as_bytes()[0] {
            b'{' => serde_json::from_str(json).map(Exact::Object),
            b'[' => serde_json::from_str(json).map(Exact::Array),
            b'"' => serde_json::from_str(json).map(Exact::Text),
            _ => Ok(Exact::Literal(json.to_owned())),
        };
        parsed.map_err(serde::de::Error::custom)
    }
}
