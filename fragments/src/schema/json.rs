//! A JSON tree that keeps each number as it was written, which `serde_json::Value` does not.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::quoted;

/// The depth at which `serde_json` stops too.
const MAX_DEPTH: usize = 128;

/// Sorted by name, so that equal trees have equal text.
pub(super) type Members = BTreeMap<String, Json>;

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Json {
    Null,
    Bool(bool),
    Number(Box<RawValue>),
    String(String),
    Array(Vec<Json>),
    Object(Members),
}

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Json> {
        Json::from_raw(serde_json::from_str(text)?, 0)
    }

    fn from_raw(raw: &RawValue, depth: usize) -> serde_json::Result<Json> {
        if depth > MAX_DEPTH {
            return Err(serde_json::Error::custom("values are nested more than 128 deep"));
        }
        let text = raw.get();
        Ok(match text.bytes().next() {
            Some(b'n') => Json::Null,
            Some(first @ (b't' | b'f')) => Json::Bool(first == b't'),
            Some(b'"') => Json::String(serde_json::from_str(text)?),
            Some(b'[') => {
                let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter();
                let items = items.map(|item| Json::from_raw(item, depth + 1));
                Json::Array(items.collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let mut members = Members::new();
                for (name, value) in serde_json::from_str::<RawMembers>(text)?.0 {
                    if members.contains_key(&name) {
                        let cause = format!("an object has {} twice", quoted(&name));
                        return Err(serde_json::Error::custom(cause));
                    }
                    members.insert(name, Json::from_raw(value, depth + 1)?);
                }
                Json::Object(members)
            }
            _ => Json::Number(raw.to_owned()),
        })
    }

    /// The member called `name`, if this is an object that has one.
    pub fn get(&self, name: &str) -> Option<&Json> {
        match self {
            Json::Object(members) => members.get(name),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Json::String(text) => Some(text),
            _ => None,
        }
    }

    /// An object's members; none for any other value.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Json)> {
        let members = if let Json::Object(members) = self { Some(members) } else { None };
        members.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    /// An array's items, or any other value alone.
    pub fn items(&self) -> &[Json] {
        match self {
            Json::Array(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Calls `visit` with this value and every value inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Json)) {
        visit(self);
        match self {
            Json::Array(items) => items.iter().for_each(|item| item.walk(visit)),
            _ => self.members().for_each(|(_, value)| value.walk(visit)),
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Json::String(text.to_owned())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// An object's members, with any repeats.
struct RawMembers<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawMembers(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RawMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
