//! What a dataset says about itself to people.

use std::collections::BTreeMap;

use cullet_store::Cid;
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::tag;
use crate::error::{Error, Result};
use crate::io::{Io, Out};
use crate::rows::{Layout, RowFormat, why_not_a_document};

tag!(MetaTag = "cullet/meta/1");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MetaBlock {
    #[serde(rename = "type")]
    tag: MetaTag,
    text: BTreeMap<String, String>,
    /// Values other than strings, as JSON text, so that their numbers stay exact.
    json: BTreeMap<String, String>,
}

/// A title, description, keywords, licence or anything else: one JSON object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta(MetaBlock);

impl Meta {
    /// Reads a JSON object.
    pub fn from_json(json: &str) -> Result<Self> {
        let refuse =
            |cause| Error::Refused(format!("the description is not a JSON object: {cause}"));
        let mut canonical = Vec::new();
        let layout = Layout { format: RowFormat::Ndjson, columns: Vec::new() };
        let json = json.trim_start_matches('\u{feff}');
        let read = layout.from_json(json, &mut canonical);
        read.map_err(|cause| refuse(why_not_a_document(json).unwrap_or(cause)))?;
        let members: BTreeMap<String, &RawValue> = serde_json::from_slice(&canonical)
            .map_err(|_| refuse(r#"write it as {"title": "..."}"#.to_owned()))?;
        let mut meta = MetaBlock::default();
        for (name, value) in members {
            match serde_json::from_str(value.get()) {
                Ok(text) => meta.text.insert(name, text),
                Err(_) => meta.json.insert(name, value.get().to_owned()),
            };
        }
        Ok(Meta(meta))
    }

    /// Sets a field to a string.
    pub fn set(&mut self, name: &str, text: &str) {
        self.remove(name);
        self.0.text.insert(name.to_owned(), text.to_owned());
    }

    /// Sets a field to a list of strings.
    pub fn set_list(&mut self, name: &str, items: &[String]) {
        self.remove(name);
        self.0.json.insert(name.to_owned(), serde_json::Value::from(items).to_string());
    }

    /// Removes a field, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.text.remove(name);
        self.0.json.remove(name);
    }

    /// A field whose value is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.text.get(name).map(String::as_str)
    }

    /// Each field by name: a string as it is, any other value as JSON text.
    pub fn fields(&self) -> BTreeMap<&str, &str> {
        self.0.text.iter().chain(&self.0.json).map(|(name, value)| (&**name, &**value)).collect()
    }

    pub(crate) fn load(io: Io<'_>, cid: &Cid) -> Result<Self> {
        Ok(Meta(MetaBlock::clone(&*io.load(cid)?)))
    }

    pub(crate) fn save(&self, out: Out<'_>) -> Result<Cid> {
        out.save(&self.0)
    }
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.fields() {
            if self.0.json.contains_key(name) {
                let value: &RawValue = serde_json::from_str(value).map_err(S::Error::custom)?;
                map.serialize_entry(name, value)?;
            } else {
                map.serialize_entry(name, value)?;
            }
        }
        map.end()
    }
}
