//! The JSON Schema of the settings, for editors.

use muleteer_config::Settings;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::assert_current;

pub(super) fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    let mut schema = generator.into_root_schema_for::<Settings>();
    schema.insert("title".into(), "Muleteer's settings".into());
    schema.remove("description");
    schema.into()
}

/// Leaves out null, which TOML lacks, and what only says how Rust holds a value.
fn for_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(options)) = schema.get("anyOf").cloned()
        && let [Value::Object(inner), null] = &options[..]
        && null["type"] == "null"
    {
        schema.shift_remove("anyOf");
        for (key, value) in inner {
            schema.entry(key).or_insert_with(|| value.clone());
        }
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    let nothing = [json!(null), json!([]), json!({})];
    schema.retain(|key, value| key != "format" && !(key == "default" && nothing.contains(value)));
}

#[test]
fn the_file_is_current() {
    assert_current("settings.schema.json", &format!("{:#}\n", schema()));
}

#[test]
fn the_schema_refuses_mistakes() {
    let mistakes = [
        json!({ "limits": { "concurency": 2 } }),
        json!({ "limits": { "concurrency": 0 } }),
        json!({ "providers": { "acme": { "api_key": "sk-literal" } } }),
        json!({ "groups": { "cheap": { "routes": [{ "runner": "pi" }] } } }),
    ];
    let validator = jsonschema::validator_for(&schema()).unwrap();
    assert_eq!(mistakes.iter().find(|slip| validator.is_valid(slip)), None);
}
