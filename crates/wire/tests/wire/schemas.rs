use std::borrow::Cow;

use muleteer_core::ToolSpec;
use muleteer_wire::portable_tools;
use serde_json::{Value, json};

fn tool(parameters: Value) -> [ToolSpec; 1] {
    [ToolSpec { name: "t".into(), description: String::new(), parameters }]
}

/// The schema as it is sent, without its description.
fn sent(schema: Value) -> Value {
    let mut sent = portable_tools(&tool(schema))[0].parameters.clone();
    sent.as_object_mut().unwrap().remove("description");
    sent
}

#[test]
fn a_plain_schema_is_not_copied() {
    let tools =
        tool(json!({ "properties": { "not": { "anyOf": [{ "type": "array", "items": {} }] } } }));
    assert!(matches!(portable_tools(&tools), Cow::Borrowed(_)));
}

#[test]
fn alternatives_require_only_what_all_of_them_require() {
    let branch = |name: &str| json!({ "properties": { "kind": { "const": name }, name: {} }, "required": ["kind", name] });
    for keyword in ["anyOf", "oneOf"] {
        let original = json!({ keyword: [branch("a"), branch("b")] });
        let kind = json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] });
        assert_eq!(
            sent(original.clone()),
            json!({ "type": "object", "properties": { "kind": kind, "a": {}, "b": {} }, "required": ["kind"] })
        );
        let description =
            portable_tools(&tool(original.clone()))[0].parameters["description"].clone();
        assert!(description.as_str().unwrap().ends_with(&format!("\n{original}")));
    }
}

#[test]
fn parts_and_references_are_merged_even_in_a_cycle() {
    let defs = json!({ "a": { "properties": { "a": {} }, "required": ["a"], "allOf": [{ "$ref": "#/$defs/a" }] } });
    let original = json!({
        "$defs": defs, "$ref": "#/$defs/a", "not": { "required": ["z"] }, "enum": [{}],
        "allOf": [{ "properties": { "b": {} }, "required": ["b"] }],
    });
    assert_eq!(
        sent(original),
        json!({ "$defs": defs, "type": "object", "properties": { "b": {}, "a": {} }, "required": ["b", "a"] })
    );
}

#[test]
fn a_reference_into_a_branch_still_resolves() {
    let sent = sent(json!({ "anyOf": [
        { "properties": { "a": { "type": "string" } } },
        { "properties": { "b": { "$ref": "#/anyOf/0/properties/a" } } },
    ] }));
    let target = &sent["properties"]["b"]["$ref"].as_str().unwrap()[1..];
    assert_eq!(sent.pointer(target), Some(&json!({ "type": "string" })));
}

#[test]
fn every_array_gets_items_and_data_is_left_alone() {
    let schema = |array: Value| json!({ "properties": { "a": { "anyOf": [array], "default": { "type": "array" } } } });
    for kind in [json!("array"), json!(["array", "null"])] {
        assert_eq!(
            sent(schema(json!({ "type": kind }))),
            schema(json!({ "type": kind, "items": {} }))
        );
    }
}
