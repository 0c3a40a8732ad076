//! The JSON Schema of a step's answer.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jsonschema::{Draft, ValidationError, Validator};
use muleteer_core::text::headline;
use muleteer_core::{Fault, FaultKind};
use parking_lot::Mutex;
use serde_json::Value;

const VIOLATIONS_SHOWN: usize = 10;
const CACHED_SCHEMAS: usize = 256;

/// A fan-out gives thousands of steps the same schema, and compiling it costs more than a step does.
static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Schema>>>> = LazyLock::new(Mutex::default);

/// A valid schema with an object at its root.
#[derive(Debug)]
pub struct Schema {
    json: Value,
    validator: Validator,
}

impl Schema {
    /// Compiles `json`. Unknown keywords are ignored, and `format` is not enforced.
    pub fn compile(json: &Value) -> Result<Arc<Self>, Fault> {
        let text = json.to_string();
        let mut compiled = COMPILED.lock();
        if let Some(schema) = compiled.get(&text) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Self::build(json.clone())?);
        if compiled.len() >= CACHED_SCHEMAS {
            compiled.clear();
        }
        compiled.insert(text, schema.clone());
        Ok(schema)
    }

    fn build(mut json: Value) -> Result<Self, Fault> {
        let not_an_object = || {
            Fault::new(FaultKind::Script, "the root of a schema must be an object").hint(
                "wrap it: { type: 'object', properties: { value: SCHEMA }, required: ['value'] }",
            )
        };
        let root = json.as_object_mut().ok_or_else(not_an_object)?;
        // Providers insist on a type at the root of a tool's parameters.
        if root.entry("type").or_insert_with(|| "object".into()) != "object" {
            return Err(not_an_object());
        }
        let validator = validator(&mut json).map_err(|problem| {
            Fault::new(FaultKind::Script, problem)
                .hint("`schema` takes a JSON Schema, and a `$ref` must point inside it")
        })?;
        Ok(Self { json, validator })
    }

    /// The schema as a model is shown it.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Checks `answer`. The error lists the violations, one a line.
    pub fn check(&self, answer: &Value) -> Result<(), String> {
        self.accept(answer).map(drop)
    }

    /// Checks `answer`, and returns it as the script gets it.
    ///
    /// Models often send a field as JSON text. Like Claude Code, this reads it, at the top level only.
    pub(crate) fn accept(&self, answer: &Value) -> Result<Value, String> {
        let mut answer = answer.clone();
        for (name, field) in answer.as_object_mut().into_iter().flatten() {
            let wanted = self.json["properties"][name]["type"].as_str();
            if matches!(wanted, Some("array" | "object" | "number" | "integer" | "boolean"))
                && let Some(Ok(parsed)) = field.as_str().map(serde_json::from_str)
            {
                *field = parsed;
            }
        }
        match violations(&self.validator, &answer).as_slice() {
            [] => Ok(answer),
            violations => Err(format!("- {}", violations.join("\n- "))),
        }
    }
}

/// Rewrites OpenAPI's `nullable: true`, which Claude Code honours, as JSON Schema says it.
fn rewrite_nullable(schema: &mut Value) {
    if schema["nullable"] == true {
        let null = Value::from("null");
        match schema.get_mut("type") {
            Some(Value::Array(types)) if !types.contains(&null) => types.push(null),
            Some(lone) if lone.is_string() && *lone != null => {
                *lone = vec![lone.take(), null].into();
            }
            _ => {}
        }
    }
    match schema {
        Value::Object(keywords) => keywords.values_mut().for_each(rewrite_nullable),
        Value::Array(schemas) => schemas.iter_mut().for_each(rewrite_nullable),
        _ => {}
    }
}

/// Scripts mix drafts freely (`$defs` beside tuple `items`), so the content decides and the label is dropped.
pub(crate) fn validator(schema: &mut Value) -> Result<Validator, String> {
    schema.as_object_mut().map(|root| root.shift_remove("$schema"));
    let mut schema = schema.clone();
    rewrite_nullable(&mut schema);
    let build = |draft| {
        jsonschema::options().with_draft(draft).should_validate_formats(false).build(&schema)
    };
    let validator =
        build(Draft::Draft202012).or_else(|error| build(Draft::Draft7).map_err(|_| error));
    validator.map_err(|error| format!("invalid schema: {}", describe(&error)))
}

/// The first few ways in which `value` breaks a schema.
pub(crate) fn violations(validator: &Validator, value: &Value) -> Vec<String> {
    validator.iter_errors(value).take(VIOLATIONS_SHOWN).map(|error| describe(&error)).collect()
}

fn describe(error: &ValidationError<'_>) -> String {
    // A long value would push the rule that it broke out of sight.
    let rule = error.masked_with(headline(&error.instance().to_string(), 80)).to_string();
    match error.instance_path().as_str() {
        "" => rule,
        path => format!("at {path}: {rule}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn violations_name_their_place() {
        let schema = json!({"required": ["a"], "properties": {"n": {"type": "integer"}}});
        let violations = Schema::compile(&schema).unwrap().check(&json!({"n": "x"})).unwrap_err();
        assert!(violations.contains("\"a\" is a required property"), "{violations}");
        assert!(violations.contains("at /n: \"x\" is not of type \"integer\""), "{violations}");
    }

    #[test]
    fn accepts_what_claude_code_does() {
        let cases = [
            (json!({"type": "array"}), json!("[1]"), Some(json!([1]))),
            (json!({"type": "object"}), json!("{}"), Some(json!({}))),
            (json!({"type": "number"}), json!("3"), Some(json!(3))),
            (json!({"type": "boolean"}), json!("true"), Some(json!(true))),
            (json!({"type": "string"}), json!("3"), Some(json!("3"))),
            (json!({"type": "string", "nullable": true}), Value::Null, Some(Value::Null)),
            (json!({"type": "string"}), Value::Null, None),
            (json!({"type": "string"}), json!(3), None),
            (json!({"properties": {"n": {"type": "integer"}}}), json!({"n": "3"}), None),
        ];
        for (field, sent, expected) in cases {
            let schema = Schema::compile(&json!({"properties": {"a": field}})).unwrap();
            let accepted = schema.accept(&json!({"a": sent})).ok();
            assert_eq!(accepted, expected.map(|a| json!({"a": a})), "{field}");
        }
    }

    #[test]
    fn reads_the_drafts_that_scripts_mix() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "colour": "unknown keyword",
            "$defs": {"n": {"type": "integer"}},
            "properties": {"pair": {"type": "array", "items": [{"$ref": "#/$defs/n"}, {"type": "string"}]}},
        });
        let schema = Schema::compile(&schema).unwrap();
        assert_eq!(schema.check(&json!({"pair": [1, "a"]})), Ok(()));
        assert!(schema.check(&json!({"pair": ["a", "a"]})).is_err());
    }

    #[test]
    fn refuses_what_cannot_be_a_tools_parameters() {
        let outside = json!({"properties": {"a": {"$ref": "file:///schema.json"}}});
        for schema in [json!({"type": "array"}), json!(true), json!({"required": "a"}), outside] {
            assert_eq!(Schema::compile(&schema).unwrap_err().kind, FaultKind::Script, "{schema}");
        }
    }
}
