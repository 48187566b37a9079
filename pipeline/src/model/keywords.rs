//! How the parts of a model's schema hold and refer to one another.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const MAX_REFERENCE: usize = 256;
const MAX_CHAIN: usize = 16;

/// Which values a keyword's schemas judge.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Same,
    Named,
    Members,
    Names,
    Items,
    Nothing,
}

/// How a keyword of any draft holds schemas: whether by name, and for which values.
pub(super) fn holder(keyword: &str) -> Option<(bool, Reach)> {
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
    let path = reference.strip_prefix('#').filter(|path| path.len() < MAX_REFERENCE)?;
    root.pointer(&percent_decode_str(path).decode_utf8().ok()?)
}

/// `schema`, and then each schema to which the one before refers.
pub(super) fn referred<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let next = |schema: &&'a Value| target(root, schema.get("$ref")?.as_str()?);
    std::iter::successors(Some(schema), next).take(MAX_CHAIN)
}

/// The value of a keyword in `schema` or behind its reference, or else null.
pub(super) fn value_of<'a>(root: &'a Value, schema: &'a Value, keyword: &str) -> &'a Value {
    referred(root, schema).find_map(|schema| schema.get(keyword)).unwrap_or(&Value::Null)
}
