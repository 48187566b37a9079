//! A JSON Schema as a graph, with what each of its parts costs.

use std::collections::{BTreeMap, HashMap};
use std::ptr;

use cullet_fragments::schema::quoted;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::Value;

use super::cost::{Meter, size};
use super::keywords::{Reach, holder, is_annotation, target};

const MAX_PARTS: usize = 2048;
const MAX_PATTERNS: usize = 64;
/// For the schemas that apply to one value, whatever it is.
const MAX_FIXED_STEPS: u64 = 100_000;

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

/// Whether a pattern has a group such as `(?i)`. Folding the case of large classes is very slow.
fn sets_flags(pattern: &str) -> bool {
    pattern.split("(?").skip(1).any(|group| {
        let rest = group.trim_start_matches(|letter| "imsuxRU-".contains(letter));
        rest.len() < group.len() && rest.starts_with([')', ':'])
    })
}

#[derive(Default)]
pub(super) struct Part {
    /// The places of the schemas that it applies, by [`Reach`].
    pub same: Vec<usize>,
    pub named: BTreeMap<String, usize>,
    pub members: Vec<usize>,
    pub names: Vec<usize>,
    pub items: Vec<usize>,
    /// Steps for any value.
    pub fixed: u64,
    /// The most faults that it can find in one value.
    pub faults: u64,
    /// States of the patterns and formats for a string, and for the names of members.
    pub text_states: u64,
    pub name_states: u64,
    /// The format `regex` is checked in quadratic time.
    pub parses_regex: bool,
    pub compares_items: bool,
    pub is_choice: bool,
    /// `unevaluated*` runs the rest of its schema again, to learn what that covered.
    pub runs_twice: bool,
}

pub(super) struct Outline {
    /// The root is first.
    pub parts: Vec<Part>,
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
        let translated = translated.filter(|pattern| !sets_flags(pattern));
        let parsed = translated.and_then(|pattern| regex_syntax::parse(&pattern).ok());
        parsed.map(|parsed| states(&parsed).min(u32::MAX.into())).ok_or_else(|| {
            format!(
                "the pattern {} cannot be used; \
                 look-around, back-references and flags are not supported",
                quoted(pattern)
            )
        })
    }

    fn part(&mut self, root: &'a Value, schema: &'a Value) -> Result<Part, String> {
        let mut part = Part { fixed: 1, faults: 1, ..Part::default() };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let lists_names =
                ["required", "dependentRequired", "dependencies"].contains(&&keyword[..]);
            part.faults += if lists_names { size(value) } else { 1 };
            part.is_choice |= keyword == "anyOf" || keyword == "oneOf";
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
                ("pattern", Value::String(pattern)) => part.text_states += self.pattern(pattern)?,
                ("format", _) => {
                    (part.fixed, part.text_states) = (part.fixed + 20, part.text_states + 8);
                    part.parses_regex = value == "regex";
                }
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
            let steps =
                Meter::judging(&outline, MAX_FIXED_STEPS.min(left)).run(place, &Value::Null);
            left -= steps.ok_or("its references loop, or apply too many schemas to one value")?;
        }
        Ok(outline)
    }
}
