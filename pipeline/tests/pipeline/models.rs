//! Definitions, interfaces, and the cost of schemas.

use std::sync::Arc;

use cullet_pipeline::build::{self, list_model};
use cullet_pipeline::{Models, State};
use serde_json::{Map, Value, json};

use crate::judge::{Judge, alice, assert_verdict, object, read, with};

fn note(changes: Value) -> Value {
    with(list_model("Note", object(json!({ "title": { "type": "string" } }))), changes)
}

fn defined(definition: &Value) -> State {
    Judge::default().add(&alice().model(definition))
}

/// A schema of `count` definitions, each of which `link` builds around a reference to the next.
fn chain(count: usize, link: impl Fn(Value) -> Value) -> Value {
    let reference = |n| json!({ "$ref": format!("#/$defs/{n}") });
    let mut all: Map<_, _> = (0..count).map(|n| (n.to_string(), link(reference(n + 1)))).collect();
    all.insert(count.to_string(), json!({ "type": "string" }));
    with(reference(0), json!({ "$defs": all }))
}

#[test]
fn a_definition_must_keep_the_rules_of_its_version() {
    let old = |changes| {
        with(note(json!({ "version": "1.0", "interface": null, "implements": null })), changes)
    };
    let set = |fields| json!({ "accountRelation": { "type": "set", "fields": fields } });
    let required = json!({ "schema": { "required": ["title"] } });
    for (definition, words) in [
        (note(json!({})), ""),
        (old(json!({})), ""),
        (with(note(set(json!(["title"]))), required), ""),
        (Value::Null, "must be an object"),
        (note(json!({ "name": null })), "missing field `name`"),
        (note(json!({ "extra": 1 })), "unknown field `extra`"),
        (note(json!({ "version": "3.0" })), "its version"),
        (note(json!({ "implements": null })), "needs both"),
        (note(json!({ "implements": ["kjzl"] })), "StreamID"),
        (old(json!({ "immutableFields": [] })), "needs version"),
        (old(set(json!(["title"]))), "needs version"),
        (old(json!({ "relations": { "a": { "type": "document" } } })), "needs version"),
        (note(json!({ "views": { "title": { "type": "documentAccount" } } })), "both a view"),
        (note(json!({ "interface": true, "schema": { "properties": null } })), "at least one"),
        (note(set(json!([]))), "from 1"),
        (note(set(json!(["title"]))), "must be a required"),
    ] {
        assert_verdict(&defined(&definition), words);
    }
}

#[test]
fn a_schema_must_be_sound_closed_and_self_contained() {
    let property = |schema| object(json!({ "a": schema }));
    for (schema, words) in [
        (property(json!({ "$ref": "#" })), ""),
        (property(json!({ "pattern": "^\\d{3}-\\p{L}+$" })), ""),
        (object(json!({ "$id": {}, "id": {}, "pattern": {}, "$ref": {} })), ""),
        (json!({ "$schema": "http://json-schema.org/draft-07/schema#" }), ""),
        (json!({ "$schema": "urn:example:dialect" }), "$schema"),
        (json!({ "type": "object" }), "additionalProperties"),
        (property(json!({ "items": { "type": "object" } })), "additionalProperties"),
        (property(json!({ "type": "text" })), "not a JSON Schema"),
        (property(json!({ "$ref": "urn:example:other" })), "leads to no part"),
        (property(json!({ "$ref": "#/$defs/absent" })), "leads to no part"),
        (property(json!({ "$dynamicRef": "#a" })), "not supported"),
        (property(json!({ "$id": "urn:example:inner" })), "only at its top"),
        (property(json!({ "pattern": "(a+)\\1" })), "back-references"),
        (property(json!({ "pattern": "((a{100}){100}){100}" })), "too large"),
        (property(json!({ "pattern": "(?i)\\p{Any}" })), "flags"),
        (property(json!({ "pattern": "^(?:is)?\\(?\\d+\\)?$" })), ""),
        (json!({ "allOf": [{ "$ref": "#" }] }), "loop"),
        (chain(40, |next| json!({ "allOf": [next, next] })), "too many"),
        (chain(40, |next| with(next, json!({ "unevaluatedProperties": false }))), "too many"),
        (chain(1100, |next| json!({ "items": next })), "2048"),
    ] {
        assert_verdict(&defined(&list_model("Note", schema)), words);
    }
}

#[test]
fn references_make_no_schema_costly_to_compile() {
    let twice = |next| json!({ "properties": { "a": next, "b": next } });
    let closed = |next| with(twice(next), json!({ "unevaluatedProperties": false }));
    let items = |next| json!({ "items": next });
    for schema in [chain(200, twice), chain(200, closed), chain(1000, items)] {
        let mut judge = Judge::default();
        let model = judge.define(&list_model("Note", schema));
        assert_verdict(&judge.create(model, &json!({ "a": { "b": {} } })), "");
    }
}

#[test]
fn a_document_that_would_take_too_long_to_judge_is_invalid() {
    let again = json!({ "items": { "$ref": "#" } });
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
    let letters = |count| json!("a".repeat(count));
    for (schema, cheap, costly) in [
        (json!({ "allOf": [again, again] }), nested(8), nested(60)),
        (json!({ "pattern": "a[ab]{1000}c|^a" }), letters(2000), letters(500_000)),
        (json!({ "uniqueItems": true }), (0..5000).collect(), (0..50_000).collect()),
    ] {
        let mut judge = Judge::default();
        let model = judge.define(&list_model("Note", schema));
        assert_verdict(&judge.create(model, &cheap), "");
        assert_verdict(&judge.create(model, &costly), "steps");
    }
    let mut judge = Judge::default();
    let model = judge.define(&list_model("Note", json!({ "pattern": "^(a+)+b" })));
    assert_verdict(&judge.create(model, &letters(10_000)), "\"pattern\"");
    let model = judge.define(&list_model("Tree", again));
    assert_verdict(&judge.create(model, &nested(64)), "");
}

#[test]
fn faults_are_listed_only_where_that_is_cheap() {
    let mut judge = Judge::default();
    let texts = json!({ "additionalProperties": { "items": { "type": "string" } } });
    let model = judge.define(&list_model("Note", texts));
    let numbers = |name: String| json!({ name: vec![0; 20_000] });
    let listed = judge.create(model, &numbers("a".into())).errors;
    assert_eq!(listed.len(), 8);
    assert_eq!(listed[0], r#"schema: "/a/0" does not meet the model's "type""#);
    assert_verdict(&judge.create(model, &numbers("a".repeat(200_000))), "does not match");

    let model = judge
        .define(&list_model("Note", json!({ "anyOf": vec![json!({ "type": "null" }); 2000] })));
    assert_verdict(&judge.create(model, &json!(1)), "anyOf");
    assert_verdict(&judge.create(model, &json!({ "a": vec![0; 100_000] })), "does not match");
}

#[test]
fn a_model_must_keep_the_promises_of_its_interface() {
    let mut judge = Judge::default();
    let properties = json!({
        "title": { "type": "string", "minLength": 1, "maxLength": 20 },
        "size": { "type": "number", "maximum": 9 },
        "tags": { "type": "array", "items": { "enum": ["a", "b"] } },
        "owner": { "$ref": "#/$defs/did" },
        "child": { "$ref": "#" },
    });
    let extra = json!({ "required": ["title"], "$defs": { "did": { "pattern": "^did:" } } });
    let promises = json!({
        "interface": true,
        "immutableFields": ["title"],
        "relations": { "next": { "type": "document" } },
        "views": { "author": { "type": "documentAccount" } },
    });
    let base = with(list_model("Titled", with(object(properties), extra)), promises);
    let interface = judge.define(&base);
    assert_verdict(&judge.create(interface, &json!({ "title": "a" })), "is an interface");

    let model = with(base, json!({ "interface": false, "implements": [interface] }));
    let plain = judge.define(&model);
    let broken = alice().model(&json!({}));
    judge.add(&broken);
    let property = |name: &str, change| json!({ "schema": { "properties": { name: change } } });
    for (changes, words) in [
        (property("more", json!({})), ""),
        (property("title", json!({ "maxLength": 5, "minLength": 2 })), ""),
        (property("size", json!({ "type": "integer", "maximum": 8.5 })), ""),
        (property("tags", json!({ "items": { "enum": ["b"] } })), ""),
        (property("owner", json!({ "$ref": null, "pattern": "^did:" })), ""),
        (json!({ "relations": { "next": { "model": plain } } }), ""),
        (property("size", Value::Null), "lacks the property \"size\""),
        (property("size", json!({ "type": "string" })), "in \"size\", its \"type\""),
        (property("title", json!({ "maxLength": 21 })), "maxLength"),
        (property("title", json!({ "minLength": null })), "minLength"),
        (property("tags", json!({ "items": { "enum": ["c"] } })), "enum"),
        (property("tags", json!({ "items": null })), "enum"),
        (json!({ "schema": { "$defs": { "did": { "pattern": "" } } } }), "pattern"),
        (json!({ "schema": { "required": [] } }), "required"),
        (json!({ "immutableFields": null }), "immutable field"),
        (json!({ "relations": { "next": { "type": "account" } } }), "relation"),
        (json!({ "views": null }), "view"),
        (json!({ "implements": [interface, plain] }), "not an interface"),
        (json!({ "implements": [broken.stream] }), "not a valid model"),
    ] {
        assert_verdict(&judge.add(&alice().model(&with(model.clone(), changes))), words);
    }
}

#[test]
fn a_model_can_be_anchored_but_not_changed() {
    let (mut judge, model) = (Judge::default(), alice().model(&note(json!({}))));
    let first = judge.add(&model);
    let anchored = judge.add(&build::anchor("eip155:1", &[&model], 0).1[0]);
    assert_eq!(anchored, State { height: 1, ..first });
    let rename = json!([{ "op": "replace", "path": "/name", "value": "Other" }]);
    assert_verdict(&judge.add(&alice().data(&model, &rename)), "never change");
}

#[test]
fn a_model_is_compiled_once_it_is_known() {
    let (models, model) = (Models::default(), alice().model(&note(json!({}))));
    let header = read(&model.car).unwrap().header().unwrap().clone();
    assert!(matches!(models.get(&model.cid, || Err("disk")), Err("disk")));
    assert!(matches!(models.get::<()>(&model.cid, || Ok(None)), Ok(None)));
    let first = models.get::<()>(&model.cid, || Ok(Some((header, defined(&note(json!({})))))));
    let second = models.get(&model.cid, || Err(()));
    assert!(Arc::ptr_eq(&first.unwrap().unwrap(), &second.unwrap().unwrap()));
}
