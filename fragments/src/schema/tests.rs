use serde_json::json;

use super::spelling::Format;
use super::*;

fn table(columns: &[&str]) -> Layout {
    Layout { format: RowFormat::Csv, columns: columns.iter().map(|&name| name.into()).collect() }
}

fn schema(json: &str) -> Schema {
    Schema::parse(json).unwrap()
}

/// "ok", or the violation's message.
fn verdict(checker: &Checker, row: &str) -> String {
    checker.check(format!("{row}\n").as_bytes()).map_or_else(|v| v.to_string(), |()| "ok".into())
}

#[track_caller]
fn judge(json: &str, layout: &Layout, cases: &[(&str, &str)]) {
    let checker = Checker::new(&schema(json), layout).unwrap();
    for (row, expected) in cases {
        let found = verdict(&checker, row);
        let matches = if *expected == "ok" { found == "ok" } else { found.contains(expected) };
        assert!(matches, "{row} gave: {found}");
    }
}

/// The checker for a schema of types, and one that takes it through `jsonschema`.
fn both_ways(schema: &Schema, layout: &Layout) -> [Checker; 2] {
    let fast = Checker::new(schema, layout).unwrap();
    assert!(matches!(fast.0, Method::Declared(_)));
    [fast, Checker(Method::Full(Box::new(Full::new(&schema.tree().unwrap(), layout).unwrap())))]
}

#[track_caller]
fn spellings(kind: ColumnType, accepted: &[&str], refused: &[(&str, &str)]) {
    let layout = table(&["v"]);
    for checker in both_ways(&Schema::default().with_type("v", kind).unwrap(), &layout) {
        let check = |cell: Option<&str>| {
            let mut row = Vec::new();
            layout.from_cells(&[cell], &mut row);
            checker.check(&row)
        };
        assert_eq!(check(None), Ok(()));
        for cell in accepted {
            assert_eq!(check(Some(cell)), Ok(()), "{cell}");
        }
        for (cell, cause) in refused {
            let found = check(Some(cell)).expect_err(cell).to_string();
            assert!(found.contains(cause), "{cell} gave: {found}");
        }
    }
}

#[test]
fn integers_are_digits_of_any_length() {
    let refused = [
        ("7.5", r#"column "v": "7.5" is not an integer"#),
        ("7.0", "decimal point"),
        ("-0.0", "decimal point"),
        ("4e3", "exponent"),
        ("1,234,567", "it has a thousands separator"),
        ("1 234", "it has a thousands separator"),
        ("1.234", "thousands separator"),
        (" 5", "spaces around"),
        ("5\u{a0}", "spaces around"),
        ("", "--empty-is-null"),
        ("NA", "a missing value is an empty cell"),
        ("\u{2212}5", "minus sign"),
        ("0x10", "not an integer"),
        ("+", "not an integer"),
        ("٣", "not an integer"),
    ];
    let huge = "9".repeat(400);
    spellings(ColumnType::Integer, &["0", "-0", "007", "+5", &huge[..30], &huge], &refused);
}

#[test]
fn numbers_are_decimal_with_a_point() {
    let refused = [
        ("1,5", "decimal comma in place"),
        ("0,125", "decimal comma in place"),
        ("1,234", "a thousands separator or a decimal comma"),
        ("1.234,5", "a thousands separator and a decimal comma"),
        ("1,234.5", "it has a thousands separator"),
        ("12%", "unit"),
        ("NaN", "missing value"),
        ("inf", "not a number"),
        (".", "not a number"),
        ("1e", "not a number"),
    ];
    let accepted = ["1.10", "-0.0", "4e3", "1E-400", "1e999", ".5", "5.", "+007.5"];
    spellings(ColumnType::Number, &accepted, &refused);
}

#[test]
fn booleans_are_words() {
    let refused = [("1", "true or false"), ("yes", "true or false"), ("tRUE", "not a boolean")];
    spellings(ColumnType::Boolean, &["true", "False", "TRUE"], &refused);
}

#[test]
fn dates_and_times_must_exist() {
    let refused = [
        ("2023-02-29", "no such day"),
        ("1900-02-29", "no such day"),
        ("2024-13-01", "no such day"),
        ("03/04/2024", "YYYY-MM-DD"),
        ("2024-3-4", "YYYY-MM-DD"),
        ("2024-03-04 ", "spaces around"),
        ("2024-03-04 00:00:00", "has a time of day"),
    ];
    spellings(ColumnType::Date, &["2024-02-29", "2000-02-29", "0001-01-01"], &refused);

    let accepted = [
        "2024-03-04T05:06:07Z",
        "2024-03-04 05:06:07",
        "2024-03-04 05:06:07.123456789012+00",
        "2024-03-04t05:06:07-0330",
        "2016-12-31T15:59:60-08:00",
    ];
    let refused = [
        ("2024-03-04", "no time of day"),
        ("2024-03-04 05:06", "no seconds"),
        ("2024-03-04T24:00:00Z", "no such time"),
        ("2024-03-04T12:59:60Z", "no such time"),
        ("2024-03-04T05:06:07+24:00", "no such time"),
        ("2024-03-04T05:06:07.Z", "RFC 3339"),
    ];
    spellings(ColumnType::Timestamp, &accepted, &refused);

    let strict = r#"{"properties": {"t": {"format": "date-time"}}}"#;
    let cases = [("2024-03-04 05:06:07Z", "ok"), ("2024-03-04T05:06:07", "no offset")];
    judge(strict, &table(&["t"]), &cases);
}

#[test]
fn the_fast_path_agrees_with_jsonschema() {
    const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
    const NAMES: [&str; 4] = ["b", "a\"/~", "ab", "é"];
    let values = r#"null true 0 -7 1.0 1.5 1e3 15e-1 123456789012345678901234567890 "" "5" "a,\"b\n"
        "TRUE" "2024-02-29" "2024-02-30" "2024-02-29T01:02:03" [] [{"b":[1]},"}"] {} {"b":{"a":1}}"#;
    let values: Vec<_> = values.split_whitespace().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut passed = 0;
    for _ in 0..200 {
        let mut tree = json!({"type": "object", "properties": {}, "required": []});
        tree["additionalProperties"] = (rng.u8(..4) > 0).into();
        let in_table = rng.bool();
        for name in NAMES {
            if rng.bool() || in_table && tree["additionalProperties"] == false {
                let count = rng.usize(2..7);
                let mut rule = json!({"type": rng.choose_multiple(TYPES, count)});
                if rng.u8(..5) == 0 {
                    rule["format"] = rng.choice(Format::ALL).unwrap().name().into();
                }
                tree["properties"][name] = rule;
                if rng.u8(..3) == 0 {
                    tree["required"].as_array_mut().unwrap().push(name.into());
                }
            }
        }
        let layout = if in_table { table(&NAMES) } else { JSON_ROWS.clone() };
        let [fast, full] = both_ways(&Schema::from_stored(&tree.to_string()), &layout);
        for _ in 0..40 {
            let count = if in_table { 4 } else { rng.usize(1..=4) };
            let mut names = rng.choose_multiple(NAMES, count);
            rng.shuffle(&mut names);
            let values = &values[..values.len() - if in_table { 4 } else { 0 }];
            let member = |name| format!("{}:{}", json!(name), rng.choice(values).unwrap());
            let members: Vec<_> = names.into_iter().map(member).collect();
            let mut row = Vec::new();
            layout.from_json(&format!("{{{}}}", members.join(",")), &mut row).unwrap();
            let (a, b) = (fast.check(&row), full.check(&row));
            assert_eq!(a.is_ok(), b.is_ok(), "{tree} {members:?} {a:?} {b:?}");
            passed += usize::from(a.is_ok());
        }
    }
    assert!((800..7200).contains(&passed), "{passed} of 8000 rows passed");
}

#[test]
fn an_empty_cell_is_null_and_required_forbids_it() {
    let layout = table(&["a", "b"]);
    let json = r#"{"required": ["a"], "properties": {"b": {"type": "integer"}}}"#;
    for checker in both_ways(&schema(json), &layout) {
        assert_eq!(verdict(&checker, "\"\",1"), "ok");
        let expected = r#"column "a": the cell is empty, but a value is required"#;
        assert_eq!(verdict(&checker, ",1"), expected);
        assert!(verdict(&checker, "x,").contains("add \"null\" to its type"));
    }
    let cases = [(",", "ok"), ("x,y", "ok"), ("x,", r#"column "b": the cell is empty"#)];
    judge(r#"{"if": {"required": ["a"]}, "then": {"required": ["b"]}}"#, &layout, &cases);
    judge(r#"{"dependentRequired": {"a": ["b"]}}"#, &layout, &cases);
    let closed = r#"{"properties": {"a": {"maxLength": 1}, "b": {}}, "required": ["b"],
        "additionalProperties": false}"#;
    judge(closed, &layout, &cases[1..]);
}

#[test]
fn a_cell_is_a_number_only_where_that_is_declared() {
    let json = r##"{
        "$defs": {"small count": {"type": "integer", "maximum": 10}},
        "properties": {
            "id": {"pattern": "^0"},
            "n": {"anyOf": [{"$ref": "#/$defs/small%20count"}, {"type": "null"}]}
        },
        "patternProperties": {"^is_": {"type": "boolean", "const": true}}
    }"##;
    let cases = [
        ("007,+007,TRUE", "ok"),
        ("007,,true", "ok"),
        ("7,1,true", r#"column "id": "7" does not match"#),
        ("0,011,true", r#"column "n": "011" is greater than the maximum of 10"#),
        ("0,\"1,5\",true", "decimal comma"),
        ("0,1,false", r#"column "is_new""#),
    ];
    judge(json, &table(&["id", "n", "is_new"]), &cases);
}

#[test]
fn json_and_cbor_values_keep_their_own_types() {
    let json = r#"{"type": "object", "properties": {"n": {"type": "integer"},
        "tags": {"items": {"format": "email"}}}}"#;
    let cases = [
        (r#"{"n":1.0,"tags":["a@example.org"]}"#, "ok"),
        (r#"{"n":"1"}"#, "without quotes"),
        (r#"{"tags":["a"]}"#, r#"column "tags": at "/0", "a" is not a "email""#),
        ("[1]", "an array is not an object"),
    ];
    judge(json, &JSON_ROWS, &cases);

    let cbor = Layout { format: RowFormat::Cbor, columns: Vec::new() };
    let checker = Checker::new(&schema(json), &cbor).unwrap();
    assert_eq!(checker.check(b"\xa1\x61n\x05"), Ok(()));
    assert_eq!(checker.check(b"\xa1\x61n\x615").unwrap_err().column(), Some("n"));
}

#[test]
fn rounding_never_changes_a_verdict() {
    let rule = |rule: &str, cases: &[(&str, &str)]| {
        let json = format!(r#"{{"properties": {{"v": {{"type": "number", {rule}}}}}}}"#);
        judge(&json, &table(&["v"]), cases);
    };
    let (doubt, big) = ("cannot be judged exactly", "123456789012345678901234567890");
    rule(r#""minimum": 0"#, &[(big, "ok"), ("1e999", "ok"), ("-0.0", "ok"), ("-1e-400", doubt)]);
    rule(
        r#""maximum": 9007199254740992"#,
        &[("9007199254740992.0", "ok"), ("9007199254740993", "greater"), (big, "greater")],
    );
    rule(r#""maximum": 0.1"#, &[("0.10", "ok"), ("0.1000000000000000001", doubt)]);
    rule(r#""maximum": 0.09999999999999999999"#, &[("0.09", "ok"), ("0.1", doubt)]);
    rule(&format!(r#""const": {big}"#), &[(big, "ok"), ("123456789012345678901234567891", doubt)]);
    rule(r#""multipleOf": 0.01"#, &[("19.99", "ok"), ("0.07", "ok"), ("0.075", "multiple")]);
    rule(r#""multipleOf": 2"#, &[("18446744073709551615", "multiple"), (big, doubt)]);

    let json = r#"{"properties": {"id": {"type": "integer"}, "cost": {"multipleOf": 5}}}"#;
    let row = format!(r#"{{"id":{big},"cost":10}}"#);
    judge(json, &JSON_ROWS, &[(&row, "ok"), (r#"{"id":1.00000000000000000001}"#, doubt)]);
}

#[test]
fn messages_are_short_and_cannot_drive_a_terminal() {
    let row = format!("\u{1b}[2J\u{202e}{}", "é".repeat(10_000));
    for rule in [json!({"type": "integer"}), json!({"enum": ["\u{9b}".repeat(5000)]})] {
        let schema = schema(&json!({"properties": {"\u{7}": rule}}).to_string());
        let message = verdict(&Checker::new(&schema, &table(&["\u{7}"])).unwrap(), &row);
        assert!(message.starts_with("column") && message.len() < 3000, "{message}");
        assert!(!message.contains(|c: char| c.is_control() || c == '\u{202e}'), "{message}");
    }
}

#[test]
fn the_stored_text_is_compact_and_keeps_numbers() {
    let parsed =
        schema("\u{feff}{\r\n \"properties\": {\"b\": {\"maximum\": 1.10}, \"\\u0061\": true}}");
    assert_eq!(parsed.as_json(), r#"{"properties":{"a":true,"b":{"maximum":1.10}}}"#);
    assert_eq!(Schema::from_stored(parsed.as_json()), parsed);
    assert_eq!(schema("true"), Schema::default());
    assert!(Checker::new(&Schema::from_stored("{"), &JSON_ROWS).is_err());
}

#[test]
fn unusable_schemas_are_refused_with_the_cause() {
    let doubling = |i: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", i + 1)});
        (i.to_string(), if i < 30 { json!({"allOf": [next, next]}) } else { json!({}) })
    };
    let definitions: serde_json::Map<_, _> = (0..=30).map(doubling).collect();
    let multiplying = json!({"$defs": definitions, "$ref": "#/$defs/0"}).to_string();
    let deep = "{\"not\":".repeat(500) + "{}" + &"}".repeat(500);
    let large = json!({"title": "x".repeat(MAX_SCHEMA_BYTES)}).to_string();
    for (json, cause) in [
        (r#"{"$ref": "http://127.0.0.1:1/row.json"}"#, "outside it"),
        (r#"{"properties": {"a": {"$ref": "other.json#/a"}}}"#, "outside it"),
        (r##"{"$ref": "#/$defs/gone"}"##, "leads nowhere"),
        (r##"{"$ref": "#"}"##, "loop"),
        (&multiplying, "more than 10000"),
        (&deep, "nested"),
        (&large, "over the limit"),
        (r#"{"$schema": "urn:unknown", "type": "object"}"#, "urn:unknown"),
        (r#"{"properties": {"a": {"type": "int"}}}"#, "/properties/a/type\", \"int\" is no type"),
        (r#"{"properties": {"a": {"format": "datetime"}}}"#, "datetime"),
        (r#"{"properties": {"a": {"pattern": "(?=a)b"}}}"#, "look-around"),
        (r#"{"type": "object", "type": "array"}"#, "twice"),
        (r#"{"fields": [{"name": "a", "type": "integer"}]}"#, "says nothing about a row"),
        ("{\n\"type\": object}", "line 2"),
        ("[]", "not an object"),
    ] {
        let found = Schema::parse(json).expect_err(cause).to_string();
        assert!(found.contains(cause), "{cause}: {found}");
    }
    for (json, cause) in [
        (r#"{"properties": {"A": {}}}"#, r#"names column "A", but the columns are "a""#),
        (r#"{"allOf": [{"required": ["b"]}]}"#, r#"names column "b""#),
        (r#"{"properties": {"a": {"minimum": 0}}}"#, "is read as text"),
        (r#"{"type": "array"}"#, "for one row"),
    ] {
        let found = Checker::new(&schema(json), &table(&["a"])).expect_err(json).to_string();
        assert!(found.contains(cause), "{json}: {found}");
    }
}

#[test]
fn a_type_replaces_the_last_and_keeps_other_rules() {
    let kinds = |schema: &Schema| -> Vec<_> {
        schema.columns(&["a".into(), "b".into()]).unwrap().iter().map(|it| it.kind).collect()
    };
    let mut typed = Schema::default();
    for kind in ColumnType::ALL {
        typed = typed.with_type("a", kind.to_string().parse().unwrap()).unwrap();
        assert_eq!(kinds(&typed), [Some(kind), None]);
    }
    assert_eq!(typed, Schema::default().with_type("a", ColumnType::String).unwrap());

    let strict = schema(r#"{"properties": {"a": {"type": "integer", "minimum": 1.50}}}"#);
    let widened = strict.with_type("a", ColumnType::Number).unwrap();
    assert_eq!(widened.as_json(), r#"{"properties":{"a":{"minimum":1.50,"type":"number"}}}"#);

    let mixed = schema(
        r##"{"$defs": {"day": {"type": "string", "format": "date"}}, "properties": {
            "a": {"anyOf": [{"$ref": "#/$defs/day"}, {"type": "null"}]},
            "b": {"type": ["integer", "string"]}}}"##,
    );
    assert_eq!(kinds(&mixed), [Some(ColumnType::Date), None]);
    assert!(mixed.with_type("a", ColumnType::Integer).is_err());
}

#[test]
fn renaming_and_dropping_rewrite_only_what_is_safe() {
    let plain = schema(r#"{"properties": {"a": {"required": ["a"]}}, "required": ["a", "b"]}"#);
    assert_eq!(
        plain.with_renamed("a", "z").unwrap().as_json(),
        r#"{"properties":{"z":{"required":["a"]}},"required":["z","b"]}"#
    );
    assert_eq!(plain.without("a").unwrap().as_json(), r#"{"properties":{},"required":["b"]}"#);
    assert_eq!(plain.with_renamed("x", "y").unwrap(), plain);
    assert!(plain.with_renamed("a", "b").is_err());

    for json in [
        r#"{"if": {"required": ["a"]}, "then": {"required": ["b"]}}"#,
        r##"{"properties": {"a": {}, "b": {"$ref": "#/properties/a"}}}"##,
        r##"{"properties": {"a": {}, "child": {"$ref": "#"}}}"##,
        r#"{"enum": [{"a": 1}]}"#,
    ] {
        for refused in [schema(json).with_renamed("a", "z"), schema(json).without("a")] {
            assert!(refused.expect_err(json).to_string().contains("--schema"));
        }
    }
    let by_pattern = schema(r#"{"patternProperties": {"^a": {"type": "integer"}}}"#);
    assert!(by_pattern.with_renamed("a", "z").is_err());
    assert_eq!(by_pattern.with_renamed("a", "ab").unwrap(), by_pattern);
}
