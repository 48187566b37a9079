//! DataFusion's messages, reworded for someone who knows only SQL and our names of types.

const MEMBERS: &str = "x['a'], x[1], x.a and json_extract are not supported; take a part of JSON \
                       with -> or, as text, with ->>, as in data->>'name' or data->>'$.tags[0]'";
const NO_ARRAYS: &str = "there are no array literals or array functions; use IN (1, 2) for a list \
                         of values, and -> or json_length for an array in JSON";
const TRY_CAST: &str = "TRY_CAST(x AS double) reads text as a number, and gives null for a value \
                        such as NA, which makes its whole column text";

/// How a message starts, and what is said instead.
const REPLACED: [(&str, &str); 13] = [
    ("GetFieldAccess not supported", MEMBERS),
    ("Cannot access field at argument", MEMBERS),
    ("Binary operator 'Colon'", MEMBERS),
    ("Invalid function 'json_extract", MEMBERS),
    ("Invalid function 'json_value", MEMBERS),
    ("Could not plan array literal", NO_ARRAYS),
    ("Invalid function 'array", NO_ARRAYS),
    ("Invalid function 'list", NO_ARRAYS),
    ("Invalid function 'make_array", NO_ARRAYS),
    ("Invalid function 'string_to_array", NO_ARRAYS),
    (
        "Cannot execute pipeline breaking queries",
        "a feed never ends, so it cannot be summed up, sorted by another column than its own \
         order, or outer joined; query the table without \"_feed\"",
    ),
    ("Substring without for/from", "substr needs a start, as in substr(name, 2)"),
    (
        "Physical plan does not support logical expression",
        "this expression cannot be used here; move a subquery to WHERE, or use a join",
    ),
];

/// What DataFusion adds to an error that it did not foresee, as it does for some mistakes.
const PLEA: &str = ".\nThis issue was likely caused by a bug";

pub(super) fn reworded(message: &str) -> String {
    if let Some((_, ours)) = REPLACED.iter().find(|(start, _)| message.starts_with(start)) {
        return (*ours).to_owned();
    }
    wrong_arguments(message).or_else(|| failed_cast(message)).unwrap_or_else(|| {
        let said = with_our_types(message.split_once(PLEA).map_or(message, |(cause, _)| cause));
        match message.starts_with("Cannot coerce arithmetic") && message.contains("Utf8") {
            true => format!("{said}; {TRY_CAST}"),
            false => said,
        }
    })
}

fn wrong_arguments(message: &str) -> Option<String> {
    let (_, call) =
        message.split_once("No function matches the given name and argument types '")?;
    let (call, rest) = call.split_once(")'.")?;
    let (function, given) = call.split_once('(')?;
    if function == "array_length" && given.contains("Utf8") {
        return Some(NO_ARRAYS.to_owned());
    }
    let (_, forms) = rest.split_once("Candidate functions:")?;
    let forms: Vec<_> = forms.trim().lines().map(str::trim).collect();
    let forms = with_our_types(&forms.join(", ")).to_lowercase();
    let mut said = format!("{function} cannot be called as {function}({})", with_our_types(given));
    if !forms.contains("userdefined") {
        said += &format!("; it takes {forms}");
    }
    let takes_numbers = ["float", "numeric", "decimal"].iter().any(|kind| forms.contains(kind));
    if takes_numbers && given.contains("Utf8") {
        said += &format!(". {TRY_CAST}");
    }
    Some(said + ". DESCRIBE gives a table's types")
}

fn failed_cast(message: &str) -> Option<String> {
    let (text, kind) =
        message.strip_prefix("Cast error: Cannot cast string '")?.rsplit_once("' to value of ")?;
    let kind = with_our_types(kind.strip_suffix(" type")?);
    let advice = match kind.contains("int") && text.parse::<f64>().is_ok() {
        true => {
            "text that is compared with an integer is read as one, so cast it to double, as in \
             (data->>'price')::double > 4"
        }
        false => "TRY_CAST gives null for such a value",
    };
    Some(format!("Cannot cast string '{text}' to {kind}; {advice}"))
}

/// `message` with Arrow's names of types changed to those of `DESCRIBE`.
fn with_our_types(message: &str) -> String {
    let is_break = |character: char| !character.is_alphanumeric() && !"_'\"".contains(character);
    let mut said = String::new();
    for piece in message.split_inclusive(is_break) {
        let word = piece.trim_end_matches(is_break);
        match word {
            "Utf8" | "Utf8View" | "LargeUtf8" => said += "text",
            "BinaryView" | "LargeBinary" => said += "binary",
            "Date32" | "Date64" => said += "date",
            "Decimal128" | "Decimal256" => said += "decimal",
            "Boolean" | "Float32" | "Float64" | "Int8" | "Int16" | "Int32" | "Int64" | "UInt8"
            | "UInt16" | "UInt32" | "UInt64" => said += &word.to_lowercase(),
            _ => said += word,
        }
        said += &piece[word.len()..];
    }
    said
}
