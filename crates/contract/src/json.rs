//! Lenient readings of JSON that a script or a model wrote.

use serde_json::Value;

/// The value at a dotted `path`, such as `levels.0.name` or `levels[0].name`. Null counts as absent.
pub(crate) fn dig<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let mut keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
    let found = keys.try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        other => other.get(key),
    });
    found.filter(|found| !found.is_null())
}

/// The items of a list. Any other value is a list of one.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A string without its quotes, and any other value as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
