//! Mends the mistakes in an MCP call's arguments that Muleteer's own tools tolerate.
//!
//! A value changes only if its schema forbids its type. The server still validates the result.

use serde_json::Value;

const BRANCHES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// How many branches and references of one schema are read, since references may form a cycle.
const MAX_FORMS: usize = 256;

/// `arguments`, with each value in the type that `schema` asks for, where it has such a reading.
pub(super) fn fitted(arguments: &Value, schema: &Value) -> Value {
    let mut arguments = arguments.clone();
    fit_children(&mut arguments, &forms(vec![schema], schema), schema);
    arguments
}

/// `schemas`, and all their branches and references.
fn forms<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut index = 0;
    while let Some(&schema) = schemas.get(index).filter(|_| index < MAX_FORMS) {
        schemas.extend(schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?)));
        schemas.extend(BRANCHES.iter().filter_map(|&keyword| schema[keyword].as_array()).flatten());
        index += 1;
    }
    schemas
}

fn allows(forms: &[&Value], value: &Value) -> bool {
    let is_type = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(_) => name == "number" || name == "integer",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let allows = |form: &&Value| match &form["type"] {
        _ if value.is_null() && form["nullable"] == true => true,
        Value::Null => BRANCHES.iter().chain(&["$ref"]).all(|&keyword| form.get(keyword).is_none()),
        Value::Array(names) => names.iter().any(is_type),
        name => is_type(name),
    };
    forms.is_empty() || forms.iter().any(allows)
}

fn fit_children(value: &mut Value, parents: &[&Value], root: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let schemas = parents.iter().filter_map(|parent| parent["properties"].get(name));
            let forms = forms(schemas.collect(), root);
            // Models send null or "" for an argument that they mean to leave out.
            let is_absent = (field.is_null() || field == "") && !allows(&forms, field);
            fit(field, &forms, root);
            !is_absent
        }),
        Value::Array(items) if parents.iter().all(|parent| parent.get("prefixItems").is_none()) => {
            let forms =
                forms(parents.iter().filter_map(|parent| parent.get("items")).collect(), root);
            items.iter_mut().for_each(|item| fit(item, &forms, root));
        }
        _ => {}
    }
}

fn fit(value: &mut Value, forms: &[&Value], root: &Value) {
    if !allows(forms, value) {
        let read = match &*value {
            Value::String(text) => {
                text.parse().or_else(|_| text.to_lowercase().parse::<bool>().map(Value::from)).ok()
            }
            Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
            _ => None,
        };
        if let Some(read) = read.filter(|read| allows(forms, read)) {
            *value = read;
        } else if !value.is_null() && allows(forms, &Value::Array(Vec::new())) {
            // The item is left as it is, since a list of lists would be wrapped without end.
            return *value = vec![value.take()].into();
        }
    }
    fit_children(value, forms, root);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_changes_only_if_its_type_is_forbidden() {
        let numbers = json!({ "type": "array", "items": { "type": "integer" } });
        for (field, sent, expected) in [
            (json!({ "type": "integer" }), json!("3"), Some(json!(3))),
            (json!({ "type": "boolean" }), json!("True"), Some(json!(true))),
            (json!({ "type": "string" }), json!(3), Some(json!("3"))),
            (json!({ "anyOf": [numbers, { "type": "null" }] }), json!("[\"1\"]"), Some(json!([1]))),
            (numbers.clone(), json!(1), Some(json!([1]))),
            (json!({ "$ref": "#" }), json!("{\"b\": 1}"), Some(json!({ "b": 1 }))),
            (json!({ "type": "string" }), Value::Null, None),
            (json!({ "type": "number" }), json!(""), None),
            (json!({ "type": ["string", "null"] }), Value::Null, Some(Value::Null)),
            (json!({ "type": ["string", "object"] }), json!("{}"), Some(json!("{}"))),
            (json!({}), json!("3"), Some(json!("3"))),
            (json!({ "type": "number" }), json!("many"), Some(json!("many"))),
        ] {
            let schema = json!({ "type": "object", "properties": { "a": field } });
            assert_eq!(
                fitted(&json!({ "a": sent }), &schema).get("a"),
                expected.as_ref(),
                "{field}"
            );
        }
    }
}
