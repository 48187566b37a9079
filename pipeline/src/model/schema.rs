//! Judges documents against a model's JSON Schema, at a bounded cost.

use cullet_fragments::schema::quoted;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::cost::{Meter, size};
use super::outline::Outline;

const MAX_STEPS: u64 = 10_000_000;
/// Finding the faults takes memory for each, which a bare verdict does not.
const MAX_EXPLAINED_STEPS: u64 = 500_000;
const MAX_FAULTS: usize = 8;
/// For one compiled pattern, and again for its cache.
const PATTERN_BYTES: usize = 1 << 20;
/// The compiler recurses through references, so its depth is bounded only by the schema's parts.
const COMPILER_STACK: usize = 64 << 20;

pub(super) struct Schema {
    validator: Validator,
    outline: Outline,
    /// About how many bytes it occupies.
    pub memory: u64,
}

fn compile(schema: &Value) -> Result<Validator, String> {
    let patterns = PatternOptions::regex().size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
    let options = jsonschema::options().offline().with_pattern_options(patterns);
    options.should_validate_formats(true).build(schema).map_err(|error| {
        let place = quoted(error.instance_path().as_str());
        match error.kind() {
            Kind::Format { format } if format == "regex" => {
                format!("the pattern at {place} is too large, or not supported")
            }
            Kind::Referencing(_) => "its $schema or a reference is not known".into(),
            _ => format!("it is not a JSON Schema: the value at {place} is not allowed there"),
        }
    })
}

/// In our own words, because they are stored and replayed, and the library's may change.
fn describe(error: &ValidationError<'_>) -> String {
    let place = match error.instance_path().as_str() {
        "" => "the document".to_owned(),
        path => quoted(path),
    };
    match error.kind() {
        Kind::Required { property } => {
            format!("{place} lacks {}", quoted(property.as_str().unwrap_or_default()))
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let name = unexpected.iter().min().map_or("", String::as_str);
            format!("{place} has {}, which the model does not allow", quoted(name))
        }
        other => format!("{place} does not meet the model's {:?}", other.keyword()),
    }
}

impl Schema {
    pub fn new(schema: &Value) -> Result<Schema, String> {
        if !schema.is_object() {
            return Err("it is not an object".into());
        }
        let outline = Outline::new(schema)?;
        let validator = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(COMPILER_STACK);
            match thread.spawn_scoped(scope, || compile(schema)) {
                Ok(thread) => thread.join().unwrap_or_else(|_| Err("it cannot be compiled".into())),
                // A verdict must not depend on how many threads the machine has to spare.
                Err(_) => compile(schema),
            }
        })?;
        let compiled = outline.parts.len() * 1024 + outline.patterns * PATTERN_BYTES / 4;
        Ok(Schema { validator, memory: compiled as u64 + 256 * size(schema), outline })
    }

    /// The first few ways in which `document` breaks the schema, in a fixed order.
    pub fn faults(&self, document: &Value) -> Vec<String> {
        if Meter::judging(&self.outline, MAX_STEPS).run(0, document).is_none() {
            return vec![format!("judging the document could take over {MAX_STEPS} steps")];
        }
        if self.validator.is_valid(document) {
            return Vec::new();
        }
        let mut faults = Vec::new();
        if Meter::explaining(&self.outline, MAX_EXPLAINED_STEPS).run(0, document).is_some() {
            faults.extend(self.validator.iter_errors(document).map(|error| describe(&error)));
        }
        faults.sort_unstable();
        faults.dedup();
        faults.truncate(MAX_FAULTS);
        if faults.is_empty() {
            faults.push("the document does not match the model".into());
        }
        faults
    }
}
