//! JSON that a model wrote into its reply instead of delivering it.

use serde_json::Value;

const FENCE: &str = "```";

/// The last fenced JSON object in `text`, or the whole of `text` if that is one.
pub(crate) fn last_object(text: &str) -> Option<Value> {
    let whole = serde_json::from_str(text).ok();
    whole.into_iter().chain(blocks(text).map(|(_, value)| value)).find(Value::is_object)
}

/// The JSON in the last block of `text` that is marked as `language`.
pub(crate) fn last_block(text: &str, language: &str) -> Option<Value> {
    blocks(text).find(|(marked, _)| marked.eq_ignore_ascii_case(language)).map(|(_, value)| value)
}

/// Each fenced block that holds JSON, with its language, last first. The last need not be closed.
pub(crate) fn blocks(text: &str) -> impl Iterator<Item = (&str, Value)> {
    text.rmatch_indices(FENCE).filter_map(|(start, _)| {
        let fence = &text[start + FENCE.len()..];
        let body = fence.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        // The parser finds the end, since the value's strings may hold fences of their own.
        let (value, rest) = leading_value(body)?;
        (rest.is_empty() || rest.starts_with(FENCE))
            .then(|| (&fence[..fence.len() - body.len()], value))
    })
}

/// Each outermost JSON object in `text`, fenced or not, in order.
pub(crate) fn objects(mut text: &str) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            if let Some((object, rest)) = leading_value(text) {
                text = rest;
                return Some(object);
            }
            text = &text[1..];
        }
    })
}

fn leading_value(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next()?.ok()?;
    Some((value, text[values.byte_offset()..].trim_start()))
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
