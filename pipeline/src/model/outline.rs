//! A JSON Schema as a graph, from which the cost of judging a document is known beforehand.
//!
//! Strangers write both the schema and the document, and a few references can make the work grow
//! exponentially with either. A timer would let nodes disagree, so the work is counted: every
//! part of the schema that could apply to each value, as if nothing ever stopped early.

use std::collections::{BTreeMap, HashMap};
use std::ptr;

use cullet_fragments::schema::quoted;
use percent_encoding::percent_decode_str;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::Value;

const MAX_PARTS: usize = 2048;
const MAX_PATTERNS: usize = 64;
/// Schemas applied one inside another, which is the depth of the validator's recursion.
const MAX_NESTING: usize = 256;
/// For the schemas that apply to one value, whatever it is.
const MAX_FIXED_STEPS: u64 = 100_000;

/// Which values a keyword's schemas judge.
#[derive(Clone, Copy)]
enum Reach {
    Same,
    Named,
    Members,
    Names,
    Items,
    Nothing,
}

/// How a keyword of any draft holds schemas: whether by name, and for which values.
fn holder(keyword: &str) -> Option<(bool, Reach)> {
    Some(match keyword {
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => (false, Reach::Same),
        "dependentSchemas" | "dependencies" => (true, Reach::Same),
        "properties" => (true, Reach::Named),
        "patternProperties" => (true, Reach::Members),
        "additionalProperties" | "unevaluatedProperties" => (false, Reach::Members),
        "propertyNames" => (false, Reach::Names),
        "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
            (false, Reach::Items)
        }
        "$defs" | "definitions" => (true, Reach::Nothing),
        "contentSchema" => (false, Reach::Nothing),
        _ => return None,
    })
}

/// Whether a keyword only describes, or only holds schemas for others to refer to.
pub(super) fn is_annotation(keyword: &str) -> bool {
    let describes = ["title", "description", "default", "examples", "deprecated", "definitions"];
    describes.contains(&keyword) || keyword.starts_with('$') && keyword != "$ref"
}

pub(super) fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The schema at the end of any references from `schema`.
pub(super) fn resolved<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let next = |schema: &&'a Value| target(root, schema.get("$ref")?.as_str()?);
    std::iter::successors(Some(schema), next).take(MAX_NESTING).last().unwrap_or(schema)
}

/// The steps in reading all of a value.
pub(super) fn size(value: &Value) -> u64 {
    let text = |text: &String| text.len() as u64 / 16;
    1 + match value {
        Value::String(string) => text(string),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(name, v)| text(name) + size(v)).sum(),
        _ => 0,
    }
}

/// The states of a pattern, with its counted repetitions written out.
fn states(pattern: &Hir) -> u64 {
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Repetition(repeat) => {
            states(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        other => other.subs().iter().map(states).fold(1, u64::saturating_add),
    }
}

#[derive(Default)]
struct Part {
    /// The places of the schemas that it applies, by [`Reach`].
    same: Vec<usize>,
    named: BTreeMap<String, usize>,
    members: Vec<usize>,
    names: Vec<usize>,
    items: Vec<usize>,
    /// Steps for any value.
    fixed: u64,
    /// States of the patterns for a string, and for the names of members.
    text_states: u64,
    name_states: u64,
    compares_items: bool,
    /// `unevaluated*` runs the rest of its schema again, to learn what that covered.
    runs_twice: bool,
}

pub(super) struct Outline {
    /// The root is first.
    parts: Vec<Part>,
    pub patterns: usize,
}

/// The schemas found so far, and the place of each.
struct Found<'a> {
    all: Vec<&'a Value>,
    places: HashMap<*const Value, usize>,
    patterns: usize,
}

impl<'a> Found<'a> {
    fn place(&mut self, schema: &'a Value) -> usize {
        *self.places.entry(ptr::from_ref(schema)).or_insert_with(|| {
            self.all.push(schema);
            self.all.len() - 1
        })
    }

    fn pattern(&mut self, pattern: &str) -> Result<u64, String> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS || pattern.len() > 1024 {
            return Err(format!("it has over {MAX_PATTERNS} patterns, or one over 1024 bytes"));
        }
        let translated = jsonschema_regex::to_rust_regex(pattern).ok();
        let parsed = translated.and_then(|pattern| regex_syntax::parse(&pattern).ok());
        parsed.map(|parsed| states(&parsed).min(u32::MAX.into())).ok_or_else(|| {
            format!(
                "the pattern {} cannot be used; look-around and back-references are not supported",
                quoted(pattern)
            )
        })
    }

    fn part(&mut self, root: &'a Value, schema: &'a Value) -> Result<Part, String> {
        let mut part = Part { fixed: 1, ..Part::default() };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    let found = target(root, reference).ok_or_else(|| {
                        format!(
                            "the reference {} leads to no part of it; \
                             write a path such as \"#/$defs/name\"",
                            quoted(reference)
                        )
                    })?;
                    part.same.push(self.place(found));
                }
                ("$dynamicRef" | "$recursiveRef", _) => {
                    return Err(format!("{keyword} is not supported; use $ref"));
                }
                // It would change where references lead.
                ("$id" | "id", Value::String(_)) if !ptr::eq(schema, root) => {
                    return Err(format!("{keyword} is allowed only at its top"));
                }
                ("pattern", Value::String(pattern)) => part.text_states = self.pattern(pattern)?,
                ("format", _) => part.fixed += 20,
                ("multipleOf", _) => part.fixed += 500,
                ("uniqueItems", Value::Bool(true)) => part.compares_items = true,
                _ => self.hold(&mut part, keyword, value)?,
            }
        }
        if schema["type"] == "object" && schema["additionalProperties"] != false {
            return Err("each of its objects needs \"additionalProperties\": false".into());
        }
        Ok(part)
    }

    fn hold(&mut self, part: &mut Part, keyword: &str, value: &'a Value) -> Result<(), String> {
        let Some((by_name, reach)) = holder(keyword) else {
            part.fixed += if is_annotation(keyword) { 0 } else { size(value) };
            return Ok(());
        };
        part.runs_twice |= keyword.starts_with("unevaluated");
        let held: Vec<(&str, &Value)> = match value {
            Value::Object(all) if by_name => all.iter().map(|(name, v)| (&name[..], v)).collect(),
            Value::Array(all) => all.iter().map(|schema| ("", schema)).collect(),
            one => vec![("", one)],
        };
        for (name, schema) in held {
            if keyword == "patternProperties" {
                part.name_states += self.pattern(name)?;
            }
            // An array here is a list of names, as `dependencies` allows.
            part.fixed += if schema.is_array() { size(schema) } else { 1 };
            let place = self.place(schema);
            match reach {
                Reach::Same => part.same.push(place),
                Reach::Named => drop(part.named.insert(name.to_owned(), place)),
                Reach::Members => part.members.push(place),
                Reach::Names => part.names.push(place),
                Reach::Items => part.items.push(place),
                Reach::Nothing => part.fixed -= 1,
            }
        }
        Ok(())
    }
}

impl Outline {
    /// Refuses a schema whose cost could not be counted, or is too high for any document.
    pub fn new(root: &Value) -> Result<Outline, String> {
        let mut found = Found { all: Vec::new(), places: HashMap::new(), patterns: 0 };
        found.place(root);
        let mut parts = Vec::new();
        while let Some(schema) = found.all.get(parts.len()) {
            parts.push(found.part(root, schema)?);
            if found.all.len() > MAX_PARTS {
                return Err(format!("it holds more than {MAX_PARTS} schemas"));
            }
        }
        let outline = Outline { parts, patterns: found.patterns };
        let mut left = 20 * MAX_FIXED_STEPS;
        for place in 0..outline.parts.len() {
            let steps = outline.steps_from(place, &Value::Null, MAX_FIXED_STEPS.min(left));
            left -= steps.ok_or("its references loop, or apply too many schemas to one value")?;
        }
        Ok(outline)
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The most steps that judging `document` can take, unless that is over `limit`.
    pub fn steps(&self, document: &Value, limit: u64) -> Option<u64> {
        self.steps_from(0, document, limit)
    }

    fn steps_from(&self, place: usize, value: &Value, limit: u64) -> Option<u64> {
        let mut left = limit;
        self.spend(place, value, 0, &mut left).map(|()| limit - left)
    }

    fn spend(&self, place: usize, value: &Value, depth: usize, left: &mut u64) -> Option<()> {
        let part = self.parts.get(place).filter(|_| depth < MAX_NESTING)?;
        let before = *left;
        let text = |text: &str, states: u64| (text.len() as u64).saturating_mul(1 + states) / 8;
        let own = match value {
            Value::String(string) => text(string, part.text_states),
            Value::Array(_) if part.compares_items => 16 * size(value),
            Value::Array(items) => items.len() as u64,
            Value::Object(members) => (members.keys())
                .map(|name| 1 + text(name, part.name_states))
                .fold(0, u64::saturating_add),
            _ => 0,
        };
        *left = left.checked_sub(part.fixed.saturating_add(own))?;
        let mut apply = |places: &[usize], value: &Value| {
            places.iter().try_for_each(|place| self.spend(*place, value, depth + 1, left))
        };
        apply(&part.same, value)?;
        for item in value.as_array().into_iter().flatten() {
            apply(&part.items, item)?;
        }
        for (name, member) in value.as_object().into_iter().flatten() {
            apply(part.named.get(name).copied().as_slice(), member)?;
            apply(&part.members, member)?;
            if !part.names.is_empty() {
                apply(&part.names, &name.as_str().into())?;
            }
        }
        if part.runs_twice {
            *left = left.checked_sub(before - *left)?;
        }
        Some(())
    }
}
