//! Rewrites tools' schemas into a form that every provider takes.
//!
//! One refused schema fails the whole request. The rewritten form accepts all that the original does,
//! and is only shown to the model: calls are still checked against the original.

use std::borrow::Cow;
use std::collections::HashSet;

use muleteer_core::ToolSpec;
use serde_json::{Map, Value, json};

/// Anthropic refuses the first three at the root, and OpenAI `enum` and `not` too. The rest hide
/// properties in the same way.
const REFUSED_AT_ROOT: [&str; 10] =
    ["anyOf", "oneOf", "allOf", "enum", "not", "const", "if", "then", "else", "$ref"];

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// Keywords whose value is a schema or a list of schemas.
const NESTED: [&str; 11] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "contains",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];

/// Keywords whose value has a schema for each name.
const NAMED: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// The definition that holds what was taken from the root, if a `$ref` points into it.
const MOVED: &str = "original_root";

/// How many branches and references are followed, one inside another.
const MAX_DEPTH: usize = 32;

/// `tools`, with each schema in a form that providers take.
pub fn portable_tools(tools: &[ToolSpec]) -> Cow<'_, [ToolSpec]> {
    let mut portable = Cow::Borrowed(tools);
    for (index, ToolSpec { parameters, .. }) in tools.iter().enumerate() {
        let Some(root) = parameters.as_object() else { continue };
        let has_refused_root = root.keys().any(|key| REFUSED_AT_ROOT.contains(&key.as_str()));
        if has_refused_root || has_bare_array(parameters) {
            let schema = &mut portable.to_mut()[index].parameters;
            if has_refused_root {
                *schema = flattened(parameters, root.clone());
            }
            visit(schema, &mut |schema| {
                if is_bare_array(schema) {
                    schema["items"] = json!({});
                }
            });
        }
    }
    portable
}

/// OpenAI and Gemini refuse an array without `items`.
fn is_bare_array(schema: &Value) -> bool {
    let types = &schema["type"];
    let is_array = types == "array" || list(types).iter().any(|kind| kind == "array");
    is_array && schema.get("items").is_none()
}

fn has_bare_array(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => is_bare_array(schema) || keywords.values().any(has_bare_array),
        Value::Array(schemas) => schemas.iter().any(has_bare_array),
        _ => false,
    }
}

/// Calls `change` on `schema` and on each schema in it, but not on data such as a `default`.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Value)) {
    change(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let is_nested = NESTED.contains(&keyword.as_str());
        match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                named.values_mut().for_each(|schema| visit(schema, change));
            }
            Value::Array(schemas) if is_nested => {
                schemas.iter_mut().for_each(|schema| visit(schema, change));
            }
            schema if is_nested => visit(schema, change),
            _ => {}
        }
    }
}

/// One object with the properties of all branches. The last line of its description is the original.
fn flattened(original: &Value, mut root: Map<String, Value>) -> Value {
    let mut merger = Merger { root: original, properties: Map::new(), followed: HashSet::new() };
    let required = merger.add(original, 0);
    let mut properties = merger.properties;
    for (name, forms) in &mut properties {
        *forms = match (original["properties"].get(name), list(forms)) {
            (Some(form), _) | (None, [form]) => form.clone(),
            (None, forms) => json!({ "anyOf": forms }),
        };
    }

    let mut shown = root.clone();
    shown.retain(|keyword, _| !DEFINITIONS.contains(&keyword.as_str()));
    let about = original["description"].as_str().unwrap_or_default();
    let description =
        format!("{about}\nThe arguments must match this schema:\n{}", Value::from(shown));
    let moved: Map<_, _> =
        REFUSED_AT_ROOT.iter().filter_map(|&keyword| root.shift_remove_entry(keyword)).collect();

    let mut flat = Value::from(root);
    flat["type"] = "object".into();
    flat["description"] = description.trim_start().into();
    flat["properties"] = properties.into();
    if !required.is_empty() {
        flat["required"] = json!(required);
    }
    if redirect_references(&mut flat) && flat.get("$defs").is_none_or(Value::is_object) {
        flat["$defs"][MOVED] = moved.into();
        redirect_references(&mut flat);
    }
    flat
}

/// Points each `$ref` into a removed keyword at [`MOVED`]. Returns whether there was any.
fn redirect_references(schema: &mut Value) -> bool {
    let mut found = false;
    visit(schema, &mut |schema| {
        if let Some(path) = schema["$ref"].as_str().and_then(|target| target.strip_prefix("#/"))
            && path.split('/').next().is_some_and(|first| REFUSED_AT_ROOT.contains(&first))
        {
            schema["$ref"] = format!("#/$defs/{MOVED}/{path}").into();
            found = true;
        }
    });
    found
}

struct Merger<'a> {
    root: &'a Value,
    /// For each name, a list of the different schemas that branches give it.
    properties: Map<String, Value>,
    /// Each reference is followed once, since references may form a cycle.
    followed: HashSet<&'a str>,
}

impl<'a> Merger<'a> {
    /// Adds the properties of `schema` and its branches. Returns the names that every match must have.
    fn add(&mut self, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
        if depth > MAX_DEPTH || !schema.is_object() {
            return Vec::new();
        }
        for (name, form) in schema["properties"].as_object().into_iter().flatten() {
            if let Value::Array(forms) = self.properties.entry(name).or_insert_with(|| json!([]))
                && !forms.contains(form)
            {
                forms.push(form.clone());
            }
        }

        let mut required: Vec<_> = list(&schema["required"]).iter().collect();
        let target = (schema["$ref"].as_str().filter(|target| self.followed.insert(target)))
            .and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        for part in list(&schema["allOf"]).iter().chain(target) {
            required.extend(self.add(part, depth + 1));
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches = list(&schema[keyword]).iter().map(|branch| self.add(branch, depth + 1));
            let common = branches.reduce(|mut common, next| {
                common.retain(|name| next.contains(name));
                common
            });
            required.extend(common.into_iter().flatten());
        }
        for keyword in ["then", "else"] {
            self.add(&schema[keyword], depth + 1);
        }
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
