//! Checks any JSON Schema, through the `jsonschema` crate.

use std::collections::HashMap;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde_json::{Map, Value};

use super::exact::{self, COMPARISONS, Demands};
use super::json::Json;
use super::keywords::{self, Document};
use super::kinds::Kinds;
use super::spelling::Format;
use super::violation::{self, Seen, Violation};
use super::{SchemaError, quoted};
use crate::rows::{Cell, Layout, RowFormat};

pub(super) struct Full {
    validator: Validator,
    layout: Layout,
    /// For each of a table's columns, the types that the schema declares for it.
    declared: Vec<Kinds>,
    /// What is asked of the numbers in each member that the schema names, and of any others.
    demands: HashMap<String, Demands>,
    other_demands: Demands,
}

impl Full {
    pub fn new(schema: &Json, layout: &Layout) -> Result<Full, SchemaError> {
        let document = Document(schema);
        let validator = compile(document, layout.format == RowFormat::Csv)?;
        let for_row = document.applied(vec![schema])?;
        let unnamed = for_row.iter().flat_map(|row| keywords::for_unnamed_parts(row)).collect();
        let other_demands = Demands::default().and(&for_row).and(&document.reachable(unnamed)?);

        let mut demands = HashMap::new();
        for (name, member) in for_row.iter().flat_map(|row| members_of(row, "properties")) {
            let so_far = demands.remove(name).unwrap_or_else(|| other_demands.clone());
            demands.insert(name.to_owned(), so_far.and(&document.reachable(vec![member])?));
        }
        let declared = declared_kinds(document, &for_row, &layout.columns)?;
        Ok(Full { validator, layout: layout.clone(), declared, demands, other_demands })
    }

    pub fn check(&self, row: &[u8]) -> Result<(), Violation> {
        let cells = self.layout.cells(row);
        let is_object = self.in_table() || row.starts_with(b"{");
        let mut members = Map::new();
        for (place, (name, cell)) in cells.iter().enumerate() {
            let demands = self.demands.get(&**name).filter(|_| is_object);
            let declared = self.declared.get(place).copied().unwrap_or_default();
            let value = value_of(cell, declared, demands.unwrap_or(&self.other_demands))
                .map_err(|cause| Violation::new(is_object.then_some(name), cause))?;
            members.insert(name.to_string(), value);
        }
        let value = if is_object { members.into() } else { members.remove("").unwrap_or_default() };
        if self.validator.is_valid(&value) {
            return Ok(());
        }
        self.validator.validate(&value).map_err(|error| {
            let spelled = |name: &str| cells.iter().find(|cell| cell.0 == name).map(|cell| &cell.1);
            self.explain(closest(&error), is_object, spelled)
        })
    }

    fn in_table(&self) -> bool {
        self.layout.format == RowFormat::Csv
    }

    fn explain<'r>(
        &self,
        error: &ValidationError<'_>,
        is_object: bool,
        spelled: impl Fn(&str) -> Option<&'r Cell<'r>>,
    ) -> Violation {
        let pointer = error.instance_path().as_str();
        let (column, inner) = match pointer.strip_prefix('/').filter(|_| is_object) {
            Some(path) => {
                let (first, inner) = path.split_at(path.find('/').unwrap_or(path.len()));
                (Some(first.replace("~1", "/").replace("~0", "~")), inner)
            }
            None => (None, pointer),
        };
        if let Some(violation) = explain_member(error.kind()).filter(|_| pointer.is_empty()) {
            return violation;
        }
        // A cell is shown as it was written, and not as it was read.
        let text = error.instance().to_string();
        let cell = column.as_deref().filter(|_| inner.is_empty()).and_then(spelled);
        let value = match (&**error.instance(), cell) {
            (Value::Null, _) => Seen::Null,
            (Value::Array(_), _) => Seen::Array,
            (Value::Object(_), _) => Seen::Object,
            (Value::String(text), _) => Seen::Text(text.as_bytes()),
            (_, Some(Cell::Text(text))) => Seen::Text(text.as_bytes()),
            (_, Some(Cell::Json(text))) => Seen::Literal(text.as_bytes()),
            _ => Seen::Literal(text.as_bytes()),
        };
        let format =
            if let Kind::Format { format } = error.kind() { Format::named(format) } else { None };
        let cause = match (error.kind(), value, format) {
            (Kind::Type { kind }, ..) => {
                violation::wrong_kind(value, kinds_of(kind), self.in_table())
            }
            (_, Seen::Text(text), Some(format)) => {
                violation::wrong_format(text, format, self.in_table())
            }
            _ => {
                let shown = if pointer.is_empty() { "the row".into() } else { value.to_string() };
                violation::tamed(&error.masked_with(shown).to_string())
            }
        };
        match inner {
            "" => Violation::new(column.as_deref(), cause),
            _ => Violation::new(column.as_deref(), format!("at {}, {cause}", quoted(inner))),
        }
    }
}

fn members_of<'a>(
    schema: &'a Json,
    keyword: &str,
) -> impl Iterator<Item = (&'a str, &'a Json)> + use<'a> {
    schema.get(keyword).into_iter().flat_map(Json::members)
}

fn value_of(cell: &Cell<'_>, declared: Kinds, demands: &Demands) -> Result<Value, String> {
    match cell {
        Cell::Null => Ok(Value::Null),
        Cell::Cbor(_) => Err("CBOR is only judged as JSON".into()),
        Cell::Text(text) if declared.reads_as_number(text.as_bytes()) => demands.number(text),
        Cell::Text(text) => Ok(declared
            .reads_as_boolean(text.as_bytes())
            .map_or_else(|| (**text).into(), Value::Bool)),
        Cell::Json(text) if !text.starts_with(['{', '[', 't', 'f']) => demands.number(text),
        Cell::Json(text) => demands.value(&Json::parse(text).map_err(|error| error.to_string())?),
    }
}

/// Where a choice has one branch besides `{"type": "null"}`, that branch's error says more.
fn closest<'e>(error: &'e ValidationError<'e>) -> &'e ValidationError<'e> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else {
        return error;
    };
    let wants_null = |error: &&ValidationError<'_>| matches!(error.kind(), Kind::Type { kind } if kinds_of(kind) == Kinds::NULL);
    let mut others = context.iter().filter_map(|errors| errors.first()).filter(|e| !wants_null(e));
    match (others.next(), others.next()) {
        (Some(only), None) => closest(only),
        _ => error,
    }
}

/// Blames a column for what `jsonschema` reports of the row.
fn explain_member(kind: &Kind) -> Option<Violation> {
    let (column, cause) = match kind {
        Kind::Required { property } => (property.as_str()?, violation::ABSENT_BUT_REQUIRED),
        Kind::Custom { message, .. } => (message.as_str(), violation::EMPTY_BUT_REQUIRED),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            (unexpected.first()?.as_str(), violation::NOT_IN_SCHEMA)
        }
        _ => return None,
    };
    Some(Violation::new(Some(column), cause))
}

fn kinds_of(kind: &TypeKind) -> Kinds {
    let named = |kind: jsonschema::JsonType| Kinds::named(&kind.to_string()).unwrap_or_default();
    match kind {
        TypeKind::Single(kind) => named(*kind),
        TypeKind::Multiple(kinds) => kinds.iter().fold(Kinds::default(), |all, k| all | named(k)),
    }
}

/// Nothing is fetched, and a pattern takes time in proportion to its text.
fn options() -> ValidationOptions<'static> {
    jsonschema::options().offline().with_pattern_options(PatternOptions::regex())
}

fn compile(document: Document<'_>, in_table: bool) -> Result<Validator, SchemaError> {
    for schema in document.reachable(vec![document.0])? {
        if matches!(schema.get("multipleOf"), Some(Json::Number(n)) if !exact::is_exact(n.get())) {
            return Err(SchemaError::invalid("a multipleOf has more digits than 64 bits hold"));
        }
    }
    let mut options = options().should_validate_formats(true).should_ignore_unknown_formats(false);
    for format in Format::ALL {
        options = options.with_format(format.name(), move |t| format.check(t.as_bytes()).is_ok());
    }
    if in_table {
        options = options
            .with_keyword("required", |_, names, _| Ok(NotNull::boxed([(None, names)])))
            .with_keyword("dependentRequired", |_, rules, _| {
                let rules = rules.as_object().into_iter().flatten();
                Ok(NotNull::boxed(rules.map(|(given, names)| (Some(given), names))))
            });
    }
    let schema = Demands::default().value(document.0).map_err(SchemaError::invalid)?;
    options.build(&schema).map_err(|error| {
        let hint = match error.kind() {
            Kind::Format { format } if format == "regex" => {
                "; look-around and back-references are not supported"
            }
            Kind::AnyOf { .. } if error.instance_path().as_str().ends_with("/type") => {
                let place = quoted(error.instance_path().as_str());
                return SchemaError::invalid(format!(
                    "at {place}, {} is no type; use string, integer, number, boolean, array, \
                     object or null, and for a date add \"format\": \"date\" to string",
                    error.instance()
                ));
            }
            _ => "",
        };
        match error.instance_path().as_str() {
            "" => SchemaError::invalid(format!("{error}{hint}")),
            place => SchemaError::invalid(format!("at {}, {error}{hint}", quoted(place))),
        }
    })
}

/// A test of whether the regular expression `pattern` matches a name.
pub(super) fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool + use<>, SchemaError> {
    let validator = options().build(&serde_json::json!({ "pattern": pattern }));
    let validator = validator.map_err(SchemaError::invalid)?;
    Ok(move |name: &str| validator.is_valid(&name.into()))
}

/// Every type that the schemas `for_row` declare for each column, under any condition.
fn declared_kinds<'a>(
    document: Document<'a>,
    for_row: &[&'a Json],
    columns: &[String],
) -> Result<Vec<Kinds>, SchemaError> {
    let mut found = vec![Vec::new(); columns.len()];
    for row in for_row.iter().filter(|_| !columns.is_empty()) {
        let patterns = members_of(row, "patternProperties").map(|(p, s)| Ok((matcher(p)?, s)));
        let patterns = patterns.collect::<Result<Vec<_>, SchemaError>>()?;
        for (column, found) in columns.iter().zip(&mut found) {
            let before = found.len();
            found.extend(row.get("properties").and_then(|all| all.get(column)));
            found.extend(patterns.iter().filter(|(matches, _)| matches(column)).map(|(_, s)| *s));
            found.extend(row.get("additionalProperties").filter(|_| found.len() == before));
        }
    }
    let declared = columns.iter().zip(found).map(|(column, mut schemas)| {
        if schemas.is_empty() {
            schemas.extend(for_row.iter().filter_map(|row| row.get("unevaluatedProperties")));
        }
        column_kinds(column, &document.applied(schemas)?)
    });
    declared.collect()
}

/// Refuses a comparison with numbers or booleans in a column that is read as text: `minimum`
/// would pass every cell, and `enum` none.
fn column_kinds(column: &str, schemas: &[&Json]) -> Result<Kinds, SchemaError> {
    let declared = schemas.iter().filter_map(|schema| Kinds::declared(schema));
    let declared = declared.fold(Kinds::default(), |all, kinds| all | kinds);
    for keyword in COMPARISONS {
        for value in schemas.iter().filter_map(|schema| schema.get(keyword)).flat_map(Json::items) {
            let needed = match value {
                Json::Number(_) if !declared.has(Kinds::INTEGER) => "\"integer\" or \"number\"",
                Json::Bool(_)
                    if !declared.has(Kinds::BOOLEAN) && !keyword.starts_with("exclusive") =>
                {
                    "\"boolean\""
                }
                _ => continue,
            };
            return Err(SchemaError::invalid(format!(
                "column {} is read as text, which its {keyword} cannot match; give it the type {needed}",
                quoted(column)
            )));
        }
    }
    Ok(declared)
}

/// `required` and `dependentRequired` for a table, whose rows have every column: the columns that
/// must not be null, each with any column whose value makes that so.
struct NotNull(Vec<(Option<String>, String)>);

impl NotNull {
    fn boxed<'v>(
        rules: impl IntoIterator<Item = (Option<&'v String>, &'v Value)>,
    ) -> Box<dyn for<'i> Keyword<'i>> {
        let pairs = rules.into_iter().flat_map(|(given, names)| {
            let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
            names.map(move |name| (given.cloned(), name.to_owned()))
        });
        Box::new(NotNull(pairs.collect()))
    }

    fn first_null(&self, row: &Value) -> Option<&str> {
        let is_null = |column: &String| row.get(column).is_some_and(Value::is_null);
        let mut applying = self.0.iter().filter(|(given, _)| !given.as_ref().is_some_and(is_null));
        applying.find(|(_, column)| is_null(column)).map(|(_, column)| column.as_str())
    }
}

impl<'i> Keyword<'i> for NotNull {
    /// The error's message is the column's name.
    fn validate(&self, row: &'i Value) -> Result<(), ValidationError<'i>> {
        self.first_null(row).map_or(Ok(()), |column| Err(ValidationError::custom(column)))
    }

    fn is_valid(&self, row: &'i Value) -> bool {
        self.first_null(row).is_none()
    }
}
