//! Values on their way into and out of a script.

use std::borrow::Cow;

use serde_json::Value;

const MAX_BYTES: usize = 32 << 20;

/// The JSON of a value that leaves the script, or the end of a sentence that says why it has none.
pub(super) type Stringified = Result<String, String>;

/// Parses the JSON. An error is the end of a sentence that starts with the value's name.
pub(super) fn read(stringified: Stringified) -> Result<Value, String> {
    let json = stringified?;
    if json.len() > MAX_BYTES {
        return Err(format!("is too large: the limit is {} MiB of JSON", MAX_BYTES >> 20));
    }
    serde_json::from_str(&without_lone_surrogates(&json))
        .map_err(|error| format!("is not JSON: {error}"))
}

/// `JSON.stringify` escapes a surrogate only if it is half of a pair, such as `slice()` leaves.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    if !json.contains(r"\ud") {
        return json.into();
    }
    let (mut repaired, mut rest) = (String::with_capacity(json.len()), json);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let is_surrogate = escape.starts_with("ud");
        let (code, after) =
            escape.split_at_checked(if is_surrogate { 5 } else { 1 }).unwrap_or((escape, ""));
        repaired.extend([plain, "\\", if is_surrogate { "ufffd" } else { code }]);
        rest = after;
    }
    (repaired + rest).into()
}
