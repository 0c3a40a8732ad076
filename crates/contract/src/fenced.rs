//! JSON that a model wrote into its reply instead of delivering it.

use serde_json::Value;

const FENCE: &str = "```";

/// The last fenced JSON object in `text`, or the whole of `text` if that is one.
pub(crate) fn last_object(text: &str) -> Option<Value> {
    let whole = serde_json::from_str(text).ok().filter(Value::is_object);
    whole.or_else(|| {
        text.rmatch_indices(FENCE).find_map(|(start, _)| object_after(&text[start + FENCE.len()..]))
    })
}

/// The parser finds the object's end, since its strings may hold fences of their own.
fn object_after(fence: &str) -> Option<Value> {
    let body = fence.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
    let object = values.next()?.ok().filter(Value::is_object)?;
    let rest = body[values.byte_offset()..].trim_start();
    (rest.is_empty() || rest.starts_with(FENCE)).then_some(object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_last_object_in_each_form() {
        for text in [
            "{\"n\":1}",
            "Done.\r\n```json\r\n{\"n\":1}\r\n```\r\nBye.",
            "```json\n{\"n\":0}\n```\nNo, rather:\n```\n{\"n\":1}\n```",
            "```JSON {\"n\":1}```",
            "```json\n{\"n\":1}",
            "```json\n{\"n\":1}\n```\n```sh\nls\n```",
        ] {
            assert_eq!(last_object(text), Some(json!({"n": 1})), "{text}");
        }
    }

    #[test]
    fn a_fence_inside_a_string_is_text() {
        let answer = json!({"fix": "```js\n{}\n```"});
        assert_eq!(last_object(&format!("```json\n{answer}\n```")), Some(answer));
    }

    #[test]
    fn prose_and_broken_json_are_nothing() {
        for text in ["It is {\"n\":1}, I think", "```json\n{\"n\":\n```", "```json\n[1]\n```"] {
            assert_eq!(last_object(text), None, "{text}");
        }
    }
}
