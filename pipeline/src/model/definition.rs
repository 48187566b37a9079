//! A model's definition, and the rules that it must meet by itself.

use std::collections::BTreeMap;

use cullet_fragments::schema::quoted;
use serde::Deserialize;
use serde_json::Value;

use super::keywords::value_of;
use crate::{StreamId, StreamType};

const MAX_INTERFACES: usize = 16;
const MAX_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Definition {
    version: String,
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "description")]
    _description: Option<String>,
    pub schema: Value,
    pub account_relation: AccountRelation,
    #[serde(default)]
    pub relations: BTreeMap<String, Relation>,
    #[serde(default)]
    pub views: BTreeMap<String, View>,
    interface: Option<bool>,
    implements: Option<Vec<StreamId>>,
    immutable_fields: Option<Vec<String>>,
}

/// How many documents of a model one account may have.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum AccountRelation {
    Single,
    List,
    None,
    Set { fields: Vec<String> },
}

#[derive(PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum Relation {
    Account,
    Document { model: Option<StreamId> },
}

#[derive(PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum View {
    DocumentAccount,
    DocumentVersion,
    RelationDocument { model: Option<StreamId>, property: String },
    RelationFrom { model: StreamId, property: String },
    RelationCountFrom { model: StreamId, property: String },
    RelationSetFrom { model: StreamId, property: String },
}

impl Definition {
    /// Reads an init's content.
    pub fn read(json: &[u8]) -> Result<Definition, String> {
        if json.len() > MAX_BYTES || !json.starts_with(b"{") {
            return Err(format!("its definition must be an object of at most {MAX_BYTES} bytes"));
        }
        // By way of a value, so that an error cites no place in JSON that the author never saw.
        let definition = serde_json::from_slice(json).and_then(serde_json::from_value);
        let definition: Definition = definition.map_err(|cause| cause.to_string())?;
        definition.check_version()?;
        definition.check_names()?;
        definition.check_set()?;
        Ok(definition)
    }

    pub fn is_interface(&self) -> bool {
        self.interface == Some(true)
    }

    pub fn implements(&self) -> &[StreamId] {
        self.implements.as_deref().unwrap_or_default()
    }

    pub fn immutable_fields(&self) -> &[String] {
        self.immutable_fields.as_deref().unwrap_or_default()
    }

    /// The fields that make up an instance's `unique`, if the account relation is `set`.
    pub fn set_fields(&self) -> &[String] {
        match &self.account_relation {
            AccountRelation::Set { fields } => fields,
            _ => &[],
        }
    }

    fn root(&self, keyword: &str) -> &Value {
        value_of(&self.schema, &self.schema, keyword)
    }

    fn check_version(&self) -> Result<(), String> {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let major = self.version.split_once('.').filter(|(_, minor)| is_number(minor));
        match major.map(|(major, _)| major) {
            Some("1") => self
                .newer_part()
                .map_or(Ok(()), |part| Err(format!("{part} needs version \"2.0\""))),
            Some("2") if self.interface.is_some() && self.implements.is_some() => Ok(()),
            Some("2") => Err("version 2 needs both \"interface\" and \"implements\"".into()),
            _ => Err(format!("its version is {}; use \"1.0\" or \"2.0\"", quoted(&self.version))),
        }
    }

    /// The first thing in it that version 1 lacks.
    fn newer_part(&self) -> Option<&'static str> {
        let is_new_view = |view: &View| {
            matches!(
                view,
                View::RelationSetFrom { .. } | View::RelationDocument { model: None, .. }
            )
        };
        let is_untyped = |relation: &Relation| *relation == Relation::Document { model: None };
        let is_old =
            matches!(self.account_relation, AccountRelation::Single | AccountRelation::List);
        let parts = [
            (self.interface.is_some(), "\"interface\""),
            (self.implements.is_some(), "\"implements\""),
            (self.immutable_fields.is_some(), "\"immutableFields\""),
            (!is_old, "its account relation"),
            (self.relations.values().any(is_untyped), "a relation with no model"),
            (self.views.values().any(is_new_view), "one of its views"),
        ];
        parts.into_iter().find(|(has, _)| *has).map(|(_, part)| part)
    }

    fn check_names(&self) -> Result<(), String> {
        let properties = self.root("properties");
        if let Some(name) = self.views.keys().find(|name| properties.get(name).is_some()) {
            return Err(format!("{} is the name of both a view and a property", quoted(name)));
        }
        let has_properties = properties.as_object().is_some_and(|all| !all.is_empty());
        if self.is_interface() && !has_properties && self.views.is_empty() {
            return Err("an interface needs at least one property or view".into());
        }
        if self.implements().len() > MAX_INTERFACES {
            return Err(format!("it implements more than {MAX_INTERFACES} interfaces"));
        }
        match self.implements().iter().find(|id| id.kind != StreamType::Model) {
            Some(id) => Err(format!("it implements {id}, which is a document")),
            None => Ok(()),
        }
    }

    fn check_set(&self) -> Result<(), String> {
        let AccountRelation::Set { fields } = &self.account_relation else { return Ok(()) };
        if !(1..=64).contains(&fields.len()) {
            return Err("a set needs from 1 to 64 fields".into());
        }
        let required = self.root("required").as_array().map_or(&[][..], Vec::as_slice);
        let is_usable = |field: &String| {
            let kind = value_of(&self.schema, &self.root("properties")[field], "type").as_str();
            matches!(kind, Some("boolean" | "integer" | "number" | "string"))
                && required.iter().any(|name| name == field)
        };
        fields.iter().find(|field| !is_usable(field)).map_or(Ok(()), |field| {
            Err(format!(
                "the set field {} must be a required boolean, integer, number or string",
                quoted(field)
            ))
        })
    }
}
