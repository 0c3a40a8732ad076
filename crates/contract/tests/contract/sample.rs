use muleteer_contract::sample;
use serde_json::{Value, json};

#[track_caller]
fn valid(schema: &Value) -> Value {
    let value = sample(schema);
    let validator = jsonschema::options().should_validate_formats(true).build(schema).unwrap();
    let errors: Vec<_> = validator.iter_errors(&value).map(|error| error.to_string()).collect();
    assert!(errors.is_empty(), "{value} does not fit {schema}: {errors:?}");
    value
}

fn three_distinct(items: &Value) -> Value {
    json!({ "type": "array", "items": items, "minItems": 3, "uniqueItems": true })
}

#[test]
fn answers_as_if_all_went_well() {
    let finding = json!({ "type": "object", "properties": {
        "title": { "type": "string" },
        "line": { "type": "integer" },
        "verdict": { "enum": ["refuted", "unsure", "confirmed"] },
    } });
    let schema = json!({ "type": "object", "required": ["findings"], "properties": {
        "findings": { "type": "array", "items": finding },
        "testsPass": { "type": "boolean" },
        "isBlocked": { "type": "boolean" },
        "no_errors": { "type": "boolean" },
        "exit_code": { "type": "integer" },
        "error": { "type": ["string", "null"] },
        "blockers": { "type": "array" },
        "score": { "type": "number", "minimum": 0, "maximum": 10 },
        "note": { "anyOf": [{ "type": "null" }, { "type": "string" }] },
    } });
    let expected = json!({
        "findings": [
            { "title": "sample title 1", "line": 1, "verdict": "confirmed" },
            { "title": "sample title 2", "line": 2, "verdict": "confirmed" },
        ],
        "testsPass": true, "isBlocked": false, "no_errors": true, "exit_code": 0, "error": null, "blockers": [],
        "score": 10, "note": "sample note 1",
    });
    assert_eq!(valid(&schema), expected);
}

#[test]
fn scalars_meet_their_limits_and_differ_within_a_list() {
    let mut schemas = vec![
        json!({}),
        json!({ "enum": [null, "a", 3] }),
        json!({ "type": "integer", "minimum": 10, "maximum": 12 }),
        json!({ "type": "integer", "exclusiveMaximum": -5 }),
        json!({ "type": "integer", "exclusiveMinimum": 0, "multipleOf": 2.5 }),
        json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 }),
        json!({ "type": "number", "minimum": 0, "maximum": 1 }),
        json!({ "type": "number", "minimum": 0.3, "multipleOf": 0.25 }),
        json!({ "type": "string", "minLength": 200 }),
        json!({ "type": "string", "maxLength": 3 }),
        json!({ "type": "string", "pattern": "^[A-Z]{2,5}-\\d+$" }),
        json!({ "type": "string", "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$", "minLength": 12, "maxLength": 20 }),
        json!({ "type": "string", "pattern": "^(feat|fix)/.+\\.rs$" }),
        json!({ "type": "string", "pattern": "^[0-9a-f]{40}$" }),
        json!({ "allOf": [{ "type": "number", "minimum": 4 }, { "type": "integer", "maximum": 6 }] }),
    ];
    let formats = [
        "date",
        "date-time",
        "time",
        "duration",
        "email",
        "hostname",
        "uri",
        "uuid",
        "ipv4",
        "ipv6",
    ];
    schemas.extend(formats.map(|format| json!({ "type": "string", "format": format })));
    for schema in &schemas {
        valid(schema);
        valid(&three_distinct(schema));
    }
}

#[test]
fn structures_are_valid() {
    let text = json!({ "type": "string" });
    for schema in [
        json!({ "type": "array", "items": { "type": "boolean" }, "uniqueItems": true }),
        json!({ "type": "array", "items": { "const": 1 }, "uniqueItems": true }),
        json!({ "type": "array", "maxItems": 1 }),
        json!({ "type": "array", "prefixItems": [text, { "type": "integer" }], "items": false, "minItems": 2 }),
        json!({ "type": "array", "contains": { "const": "x" } }),
        json!({ "type": "object", "required": ["undeclared"], "properties": { "never": false } }),
        json!({ "type": "object", "additionalProperties": { "type": "integer" }, "minProperties": 3 }),
        json!({ "properties": { "a": text, "b": text }, "required": ["b"], "maxProperties": 1 }),
        json!({ "properties": { "a": text, "b": text }, "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] }),
        json!({ "allOf": [{ "properties": { "a": text }, "additionalProperties": false }, { "properties": { "b": text } }] }),
        three_distinct(&json!({ "properties": { "level": { "enum": [1, 2, 3] } } })),
    ] {
        valid(&schema);
    }
}

#[test]
fn recursion_ends() {
    let tree = json!({ "type": "object", "required": ["children"], "properties": {
        "children": { "type": "array", "items": { "$ref": "#/$defs/tree" } },
    } });
    let expected = json!({ "children": [{ "children": [] }] });
    assert_eq!(valid(&json!({ "$ref": "#/$defs/tree", "$defs": { "tree": tree } })), expected);

    let next = json!({ "anyOf": [{ "$ref": "#" }, { "type": "null" }] });
    let list =
        valid(&json!({ "type": "object", "required": ["next"], "properties": { "next": next } }));
    assert_eq!(list, json!({ "next": { "next": { "next": null } } }));
}

#[test]
fn hostile_schemas_give_small_values() {
    let doubling = (0..60).map(|level| {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        (
            level.to_string(),
            json!({ "required": ["a", "b"], "properties": { "a": next, "b": next } }),
        )
    });
    for schema in [
        json!({ "$ref": "#" }),
        json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#" }] }),
        json!({ "anyOf": [] }),
        json!({ "enum": [] }),
        json!({ "required": ["a"], "properties": { "a": { "$ref": "#" } } }),
        json!({ "$ref": "#/$defs/0", "$defs": Value::from_iter(doubling) }),
        json!({ "type": "array", "minItems": u64::MAX }),
        json!({ "type": "object", "minProperties": u64::MAX }),
        json!({ "type": "string", "minLength": u64::MAX }),
        json!({ "type": "string", "pattern": "^((a{999}){999}){999}$" }),
        json!({ "type": "number", "minimum": 2, "maximum": 1, "multipleOf": 0 }),
        json!([7]),
    ] {
        assert!(sample(&schema).to_string().len() < 100, "{schema}");
    }
}
