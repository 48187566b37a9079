//! How the parts of a JSON Schema hold and refer to one another.

use std::collections::{HashMap, HashSet};
use std::ptr;

use super::json::Json;
use super::{EXAMPLE, SchemaError, quoted};

/// Keywords that describe and never refuse.
pub(super) const ANNOTATIONS: [&str; 8] = [
    "title",
    "description",
    "$comment",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
];

/// Keywords whose schemas judge the same value as the schema that holds them.
const ALONGSIDE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const ALONGSIDE_BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];
/// Keywords whose schemas judge other values, or are only there to be referred to.
const INSIDE: [&str; 8] = [
    "additionalItems",
    "additionalProperties",
    "contains",
    "items",
    "prefixItems",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const INSIDE_BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// References multiply: twenty short definitions can apply a million schemas to each value.
const MAX_APPLIED: usize = 10_000;
const MAX_CHAIN: usize = 64;

fn held<'a>(schema: &'a Json, direct: &[&str], by_name: &[&str]) -> Vec<&'a Json> {
    let mut found = Vec::new();
    for (keyword, value) in schema.members() {
        if direct.contains(&keyword) {
            found.extend(value.items());
        } else if by_name.contains(&keyword) {
            found.extend(value.members().map(|(_, schema)| schema));
        }
    }
    found
}

/// Whether `keyword` makes other schemas judge the same value.
pub(super) fn combines(keyword: &str) -> bool {
    keyword == "$ref" || ALONGSIDE.contains(&keyword) || ALONGSIDE_BY_NAME.contains(&keyword)
}

/// A whole schema, within which references are resolved.
#[derive(Clone, Copy)]
pub(super) struct Document<'a>(pub &'a Json);

impl<'a> Document<'a> {
    /// The schema that the `$ref` of `schema` names, if it has one.
    pub fn target(self, schema: &Json) -> Result<Option<&'a Json>, SchemaError> {
        let Some(reference) = schema.get("$ref").and_then(Json::as_str) else { return Ok(None) };
        let Some(fragment) = reference.strip_prefix('#') else {
            return Err(SchemaError::OutsideReference(reference.to_owned()));
        };
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let mut steps = fragment.split('/');
        let found = match steps.next() {
            Some("") => steps.try_fold(self.0, |at, step| match at {
                Json::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ => at.get(&step.replace("~1", "/").replace("~0", "~")),
            }),
            _ => None,
        };
        found.map(Some).ok_or_else(|| {
            SchemaError::invalid(format!(
                "the reference {} leads nowhere; write it as a path such as \"#/$defs/name\"",
                quoted(reference)
            ))
        })
    }

    fn alongside(self, schema: &'a Json) -> Result<Vec<&'a Json>, SchemaError> {
        let mut found = held(schema, &ALONGSIDE, &ALONGSIDE_BY_NAME);
        found.extend(self.target(schema)?);
        Ok(found)
    }

    fn reach(self, mut next: Vec<&'a Json>, inside: bool) -> Result<Vec<&'a Json>, SchemaError> {
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some(schema) = next.pop() {
            if seen.insert(ptr::from_ref(schema)) {
                found.push(schema);
                next.extend(self.alongside(schema)?);
                if inside {
                    next.extend(held(schema, &INSIDE, &INSIDE_BY_NAME));
                }
            }
        }
        Ok(found)
    }

    /// `schemas`, and all others that may judge the same value.
    pub fn applied(self, schemas: Vec<&'a Json>) -> Result<Vec<&'a Json>, SchemaError> {
        self.reach(schemas, false)
    }

    /// `schemas`, and all others that they hold or refer to.
    pub fn reachable(self, schemas: Vec<&'a Json>) -> Result<Vec<&'a Json>, SchemaError> {
        self.reach(schemas, true)
    }

    /// Refuses references that leave the document, loop, or multiply beyond reason.
    pub fn check_references(self) -> Result<(), SchemaError> {
        let all = self.reachable(vec![self.0])?;
        let refers = all.iter().any(|schema| schema.get("$ref").is_some());
        let mut counts = HashMap::new();
        for schema in all {
            if let Some(keyword) =
                ["$dynamicRef", "$recursiveRef"].into_iter().find(|k| schema.get(k).is_some())
            {
                return Err(SchemaError::invalid(format!("{keyword} is not supported; use $ref")));
            }
            let id = schema.get("$id").or(schema.get("id")).and_then(Json::as_str);
            if refers && !ptr::eq(schema, self.0) && id.is_some_and(|id| !id.starts_with('#')) {
                return Err(SchemaError::invalid(
                    "a schema that uses $ref may have $id only at its top",
                ));
            }
            self.count_applied(schema, 0, &mut counts)?;
        }
        Ok(())
    }

    fn count_applied(
        self,
        schema: &'a Json,
        depth: usize,
        counts: &mut HashMap<*const Json, (usize, usize)>,
    ) -> Result<(usize, usize), SchemaError> {
        if let Some(known) = counts.get(&ptr::from_ref(schema)) {
            return Ok(*known);
        }
        let (mut count, mut chain) = (1, 0);
        if depth <= MAX_CHAIN {
            for other in self.alongside(schema)? {
                let (other_count, other_chain) = self.count_applied(other, depth + 1, counts)?;
                (count, chain) = (count + other_count, chain.max(other_chain + 1));
            }
        }
        if depth.max(chain) > MAX_CHAIN || count > MAX_APPLIED {
            return Err(SchemaError::invalid(format!(
                "its references loop, run more than {MAX_CHAIN} deep, \
                 or apply more than {MAX_APPLIED} schemas to one value"
            )));
        }
        counts.insert(ptr::from_ref(schema), (count, chain));
        Ok((count, chain))
    }
}

/// The names of the members that `schema` itself mentions.
pub(super) fn names_in(schema: &Json) -> Vec<&str> {
    let mut names = Vec::new();
    for (keyword, value) in schema.members() {
        match keyword {
            "required" => names.extend(value.items().iter().filter_map(Json::as_str)),
            "properties" | "dependentSchemas" => names.extend(value.members().map(|(n, _)| n)),
            "dependentRequired" | "dependencies" => {
                for (name, others) in value.members() {
                    names.push(name);
                    names.extend(others.items().iter().filter_map(Json::as_str));
                }
            }
            _ => {}
        }
    }
    names
}

/// The schemas in `schema` that judge parts of its value, other than members that it names.
pub(super) fn for_unnamed_parts(schema: &Json) -> Vec<&Json> {
    held(schema, &INSIDE, &["patternProperties"])
}

/// Refuses JSON that is some other kind of schema, which JSON Schema would read as "anything".
pub(super) fn require_some_keyword(root: &Json) -> Result<(), SchemaError> {
    const OTHERS: [&str; 7] = [
        "type",
        "enum",
        "const",
        "required",
        "dependentRequired",
        "minProperties",
        "maxProperties",
    ];
    let judges = |keyword| {
        combines(keyword) || [&OTHERS[..], &INSIDE, &INSIDE_BY_NAME].concat().contains(&keyword)
    };
    let mut names = root.members().map(|(name, _)| name);
    match names.find(|name| !name.starts_with('$') && !ANNOTATIONS.contains(name)) {
        Some(name) if !root.members().any(|(keyword, _)| judges(keyword)) => Err(
            SchemaError::invalid(format!("{} says nothing about a row; {EXAMPLE}", quoted(name))),
        ),
        _ => Ok(()),
    }
}

/// Refuses a schema that cannot be meant for a table with these columns.
pub(super) fn require_fit(document: Document<'_>, columns: &[String]) -> Result<(), SchemaError> {
    let types = document.0.get("type").map(Json::items);
    if types.is_some_and(|types| !types.iter().any(|name| name.as_str() == Some("object"))) {
        return Err(SchemaError::invalid(format!("its type is not \"object\"; {EXAMPLE}")));
    }
    let known: HashSet<_> = columns.iter().map(String::as_str).collect();
    for schema in document.applied(vec![document.0])? {
        if let Some(column) = names_in(schema).into_iter().find(|name| !known.contains(name)) {
            let (column, columns) = (column.to_owned(), columns.to_vec());
            return Err(SchemaError::NoSuchColumn { column, columns });
        }
        if let Some(keyword) = ALONGSIDE_BY_NAME.into_iter().find(|k| schema.get(k).is_some()) {
            return Err(SchemaError::invalid(format!(
                "a table's rows have every column, so {keyword} would always apply; \
                 use \"if\" with \"required\", and \"then\""
            )));
        }
    }
    Ok(())
}
