//! Whether a model keeps the promises of an interface.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ptr;

use cullet_fragments::schema::quoted;
use serde_json::Value;

use super::cost::size;
use super::definition::{Definition, Relation, View};
use super::keywords::{is_annotation, referred};

const MAX_STEPS: u64 = 1_000_000;
const MAX_DEPTH: usize = 64;

/// The error says what `model` lacks.
pub(super) fn check(model: &Definition, interface: &Definition) -> Result<(), String> {
    if !interface.is_interface() {
        return Err("that is not an interface".into());
    }
    let lacks = |what: &str, name: &String| Err(format!("it lacks the {what} {}", quoted(name)));
    for (name, wanted) in &interface.relations {
        match (model.relations.get(name), wanted) {
            (Some(Relation::Document { .. }), Relation::Document { model: None }) => {}
            (Some(own), _) if own == wanted => {}
            _ => return lacks("relation", name),
        }
    }
    for (name, wanted) in &interface.views {
        match (model.views.get(name), wanted) {
            (
                Some(View::RelationDocument { property: own, .. }),
                View::RelationDocument { model: None, property },
            ) if own == property => {}
            (Some(own), _) if own == wanted => {}
            _ => return lacks("view", name),
        }
    }
    let immutable: HashSet<_> = model.immutable_fields().iter().collect();
    if let Some(name) = interface.immutable_fields().iter().find(|name| !immutable.contains(name)) {
        return lacks("immutable field", name);
    }
    let roots = (&model.schema, &interface.schema);
    Comparison { roots, open: Vec::new(), left: MAX_STEPS }.narrows(roots.0, roots.1)
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    let (a, b) = (a.as_number()?, b.as_number()?);
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

/// Compares a model's schema with an interface's, keyword by keyword.
struct Comparison<'a> {
    roots: (&'a Value, &'a Value),
    /// The pairs being compared. One that comes up again, in recursive schemas, adds nothing.
    open: Vec<(*const Value, *const Value)>,
    left: u64,
}

impl<'a> Comparison<'a> {
    fn spend(&mut self, steps: u64) -> Result<(), String> {
        self.left = self.left.saturating_sub(steps);
        if self.left == 0 || self.open.len() > MAX_DEPTH {
            return Err("their schemas are too intricate to compare".into());
        }
        Ok(())
    }

    fn narrows(&mut self, own: &'a Value, wanted: &'a Value) -> Result<(), String> {
        self.spend(16)?;
        let pair = (ptr::from_ref(own), ptr::from_ref(wanted));
        if *own == false || self.open.contains(&pair) {
            return Ok(());
        }
        if *wanted == false {
            return Err("it allows a value where the interface allows none".into());
        }
        // All of these apply, so any may keep a promise.
        let chain: Vec<_> = referred(self.roots.0, own).collect();
        self.spend(16 * chain.len() as u64 + wanted.as_object().map_or(0, |all| all.len() as u64))?;
        self.open.push(pair);
        let mut keywords = wanted.as_object().into_iter().flatten();
        let outcome = keywords.try_for_each(|(keyword, value)| match keyword.as_str() {
            _ if is_annotation(keyword) => Ok(()),
            "$ref" => (referred(self.roots.1, wanted).nth(1))
                .map_or(Ok(()), |wanted| self.narrows(own, wanted)),
            _ => {
                let mut outcome = Err(String::new());
                for own in &chain {
                    outcome = outcome.or_else(|_| self.keyword(own, keyword, value));
                }
                outcome
            }
        });
        self.open.pop();
        outcome
    }

    fn keyword(&mut self, own: &'a Value, keyword: &str, wanted: &'a Value) -> Result<(), String> {
        let mine = &own[keyword];
        let holds = match keyword {
            "properties" => return self.properties(mine, wanted),
            "items" if !wanted.is_array() => return self.narrows(mine, wanted),
            "allOf" => {
                return list(wanted).iter().try_for_each(|wanted| {
                    let in_one = list(mine).iter().any(|own| self.narrows(own, wanted).is_ok());
                    if in_one { Ok(()) } else { self.narrows(own, wanted) }
                });
            }
            "anyOf" | "oneOf" => {
                let branches = if mine.is_null() { std::slice::from_ref(own) } else { list(mine) };
                let mut fits = |own| list(wanted).iter().any(|w| self.narrows(own, w).is_ok());
                branches.iter().all(&mut fits)
            }
            // A model may have more properties than its interface.
            "additionalProperties" => true,
            _ => {
                let (wide, long) = (size(wanted), size(mine) + size(&own["const"]));
                self.spend(wide + long + wide * long / 8)?;
                is_as_tight(own, keyword, wanted)
            }
        };
        if holds { Ok(()) } else { Err(format!("its {} is missing or looser", quoted(keyword))) }
    }

    fn properties(&mut self, own: &'a Value, wanted: &'a Value) -> Result<(), String> {
        for (name, wanted) in wanted.as_object().into_iter().flatten() {
            let lacks = || format!("it lacks the property {}", quoted(name));
            self.narrows(own.get(name).ok_or_else(lacks)?, wanted)
                .map_err(|cause| format!("in {}, {cause}", quoted(name)))?;
        }
        Ok(())
    }
}

/// For a keyword that is not compared schema by schema. One with no order must be the same.
fn is_as_tight(own: &Value, keyword: &str, wanted: &Value) -> bool {
    let mine = &own[keyword];
    let below = |name: &str| compare(&own[name], wanted).is_some_and(Ordering::is_le);
    let above = |name: &str| compare(&own[name], wanted).is_some_and(Ordering::is_ge);
    match keyword {
        "type" => {
            let has = |kind: &str| list(wanted).iter().any(|wanted| wanted == kind);
            let fits = |kind: &str| has(kind) || kind == "integer" && has("number");
            !mine.is_null() && list(mine).iter().filter_map(Value::as_str).all(fits)
        }
        "required" => list(wanted).iter().all(|name| list(mine).contains(name)),
        "enum" => match own.get("const") {
            Some(only) => list(wanted).contains(only),
            None => mine.is_array() && list(mine).iter().all(|value| list(wanted).contains(value)),
        },
        "maximum" => below(keyword) || below("exclusiveMaximum"),
        "minimum" => above(keyword) || above("exclusiveMinimum"),
        "exclusiveMaximum" | "maxLength" | "maxItems" | "maxProperties" => below(keyword),
        "exclusiveMinimum" | "minLength" | "minItems" | "minProperties" => above(keyword),
        "uniqueItems" => *wanted == false || *mine == true,
        _ => own.get(keyword) == Some(wanted),
    }
}
