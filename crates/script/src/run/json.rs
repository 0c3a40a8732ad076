//! Values on their way into and out of a script.

use std::borrow::Cow;

use serde_json::Value;

/// The journal wraps these values, and serde_json reads only 128 levels back.
const MAX_DEPTH: usize = 100;

const MAX_BYTES: usize = 32 << 20;

/// Puts a word joiner into each marker, so that an answer quoted in a prompt declares nothing.
pub(super) fn inert(text: &str) -> String {
    text.replace("DRIVER-", "DRIVER\u{2060}-")
}

/// What `JSON.stringify` gave, or the message of what it threw.
pub(super) type Stringified = Result<String, String>;

/// Reads a value that leaves the script. An error completes the sentence "the value ...".
pub(super) fn read(stringified: Stringified) -> Result<Value, String> {
    let too_deep = || format!("is nested too deeply: the limit is {MAX_DEPTH} levels");
    let json = stringified.map_err(|problem| match problem.contains("stack") {
        true => too_deep(),
        false => format!("is not JSON: {problem}"),
    })?;
    if json.len() > MAX_BYTES {
        return Err(format!("is too large: the limit is {} MiB of JSON", MAX_BYTES >> 20));
    }
    match serde_json::from_str(&without_lone_surrogates(&json)) {
        Ok(value) if depth(&value) <= MAX_DEPTH => Ok(value),
        Err(error) if !error.to_string().starts_with("recursion limit") => {
            Err(format!("is not JSON: {error}"))
        }
        _ => Err(too_deep()),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// `JSON.stringify` escapes a surrogate only if it is half of a pair, such as `slice()` leaves.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    if !json.contains(r"\ud") {
        return json.into();
    }
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let is_surrogate = escape.starts_with("ud");
        let (code, after) =
            escape.split_at_checked(if is_surrogate { 5 } else { 1 }).unwrap_or((escape, ""));
        mended.extend([plain, "\\", if is_surrogate { "ufffd" } else { code }]);
        rest = after;
    }
    (mended + rest).into()
}
