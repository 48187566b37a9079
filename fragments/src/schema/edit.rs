//! Changes to a schema that follow a change to one column.
//!
//! Only the top level is rewritten. A column that matters anywhere else needs a new schema.

use super::columns::STORAGE;
use super::full::matcher;
use super::json::{Json, Members};
use super::keywords::{self, Document};
use super::kinds::Kinds;
use super::spelling::Format;
use super::{ColumnType, Schema, SchemaError};

const BY_REFERENCE: &str = "a $ref leads to it or to the whole row";
const ELSEWHERE: &str = "it is also mentioned outside the top level's properties and required";

impl Schema {
    /// Declares the type of `column`, in place of any storage type. Nulls stay allowed unless the
    /// schema already forbids them.
    pub(crate) fn with_type(&self, column: &str, kind: ColumnType) -> Result<Schema, SchemaError> {
        let mut tree = self.tree()?;
        let refuse = |cause| cannot(column, cause);
        require_top_level(&tree, column)?;
        if tree.get("$ref").is_some() {
            return Err(refuse("the row's schema is a $ref"));
        }
        // A column that had no entry keeps the rules that applied to all such columns.
        let present = tree.get("properties").and_then(|all| all.get(column));
        let inherited = tree.get("additionalProperties").filter(|s| matches!(s, Json::Object(_)));
        let mut schema = match present.or(inherited) {
            None | Some(Json::Bool(true)) => Members::new(),
            Some(Json::Object(rules)) if !rules.keys().any(|k| keywords::combines(k)) => {
                rules.clone()
            }
            Some(_) => return Err(refuse("its type depends on other schemas")),
        };
        let declared = present.or(inherited).and_then(Kinds::declared);
        declare(&mut schema, kind, declared.is_none_or(|kinds| kinds.has(Kinds::NULL)));

        if let Json::Object(root) = &mut tree {
            if root.is_empty() {
                root.insert("type".into(), "object".into());
            }
            match root.entry("properties".into()).or_insert(Json::Object(Members::new())) {
                Json::Object(properties) => properties.insert(column.into(), Json::Object(schema)),
                _ => return Err(SchemaError::invalid("its properties are not an object")),
            };
        }
        Schema::from_tree(&tree)
    }

    /// The same rules, with those of column `from` applying to `to`.
    pub(crate) fn with_renamed(&self, from: &str, to: &str) -> Result<Schema, SchemaError> {
        if from == to {
            return Ok(self.clone());
        }
        let tree = self.tree()?;
        for schema in Document(&tree).applied(vec![&tree])? {
            if keywords::names_in(schema).contains(&to) {
                return Err(cannot(to, "it has rules for that name already"));
            }
            if schema.get("propertyNames").is_some() {
                return Err(cannot(from, "propertyNames judges its name"));
            }
            for (pattern, _) in schema.get("patternProperties").into_iter().flat_map(Json::members)
            {
                let matches = matcher(pattern)?;
                if matches(from) != matches(to) {
                    return Err(cannot(
                        from,
                        "patternProperties matches only one of the two names",
                    ));
                }
            }
        }
        replace(tree, from, Some(to))
    }

    /// The same rules, less those of `column`.
    pub fn without(&self, column: &str) -> Result<Schema, SchemaError> {
        let tree = self.tree()?;
        if Document(&tree).applied(vec![&tree])?.iter().any(|s| s.get("minProperties").is_some()) {
            return Err(cannot(column, "minProperties counts it"));
        }
        replace(tree, column, None)
    }
}

fn cannot(column: &str, cause: &'static str) -> SchemaError {
    SchemaError::CannotRewrite { column: column.to_owned(), cause }
}

pub(super) fn declare(schema: &mut Members, kind: ColumnType, allows_null: bool) {
    let (name, format) = match kind {
        ColumnType::Date => ("string", Some(Format::Date)),
        ColumnType::Timestamp => ("string", Some(Format::Timestamp)),
        _ => (kind.name(), None),
    };
    let types =
        if allows_null { Json::Array(vec![name.into(), "null".into()]) } else { name.into() };
    schema.insert("type".into(), types);
    schema.remove(STORAGE);
    match (schema.get("format").and_then(Json::as_str).and_then(Format::named), format) {
        // The stricter format describes timestamps already.
        (Some(Format::DateTime), Some(Format::Timestamp)) | (None, None) => None,
        (_, Some(format)) => schema.insert("format".into(), format.name().into()),
        (Some(_), None) => schema.remove("format"),
    };
}

/// Refuses a column whose rules are not all at the top level, or are not its own alone.
fn require_top_level(root: &Json, column: &str) -> Result<(), SchemaError> {
    let document = Document(root);
    let for_row = document.applied(vec![root])?;
    let mentions = |schema: &Json| keywords::names_in(schema).contains(&column);
    for schema in &for_row {
        let mut whole_rows =
            ["enum", "const"].into_iter().filter_map(|k| schema.get(k)).flat_map(Json::items);
        let nested = ["dependentSchemas", "dependencies"].into_iter().filter_map(|k| schema.get(k));
        if !std::ptr::eq(*schema, root) && mentions(schema)
            || whole_rows.any(|row| row.get(column).is_some())
            || nested.flat_map(Json::members).any(|(name, needs)| {
                name == column || needs.items().iter().any(|other| other.as_str() == Some(column))
            })
        {
            return Err(cannot(column, ELSEWHERE));
        }
    }
    let mut own = vec![root];
    if let Some(schema) = root.get("properties").and_then(|all| all.get(column)) {
        schema.walk(&mut |part| own.push(part));
    }
    for schema in document.reachable(vec![root])? {
        if document.target(schema)?.is_some_and(|to| own.iter().any(|s| std::ptr::eq(*s, to))) {
            return Err(cannot(column, BY_REFERENCE));
        }
    }
    Ok(())
}

/// Renames or removes each mention of `from`.
fn replace(mut tree: Json, from: &str, to: Option<&str>) -> Result<Schema, SchemaError> {
    require_top_level(&tree, from)?;
    let in_list = |list: &mut Json| {
        if let Json::Array(names) = list {
            let replaced = names.drain(..).filter_map(|name| match name.as_str() == Some(from) {
                true => to.map(Json::from),
                false => Some(name),
            });
            *names = replaced.collect();
        }
    };
    let in_keys = |members: &mut Members| {
        let value = members.remove(from);
        members.extend(to.map(str::to_owned).zip(value));
    };
    if let Json::Object(root) = &mut tree {
        for (keyword, value) in root.iter_mut() {
            match (keyword.as_str(), value) {
                ("required", names) => in_list(names),
                ("properties", Json::Object(members)) => in_keys(members),
                ("dependentRequired", Json::Object(members)) => {
                    in_keys(members);
                    members.values_mut().for_each(in_list);
                }
                _ => {}
            }
        }
        // Draft 4 allows no empty list here.
        root.retain(|keyword, value| keyword != "required" || !value.items().is_empty());
    }
    Schema::from_tree(&tree)
}
