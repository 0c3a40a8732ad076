//! Gives a model's turn the shape that it was meant to have, before it is recorded.

use muleteer_core::{Block, Message, ToolCall, ToolSpec, Turn};
use muleteer_wire::dialect::template_opens_thought;
use serde_json::Value;

use super::text_calls::{self, ARGUMENT_KEYS, ID_PREFIX, Reading, is_in_fence, unfenced};

/// Tags around a thought, which a server with no parser for them leaves in the text.
const THOUGHT_TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// How many wrappers are taken off a call's arguments.
const MAX_WRAPPERS: usize = 4;

/// Turns the thoughts with which the text starts into thinking.
pub(super) fn separate_thinking(turn: &mut Turn) {
    let has_thought = turn.blocks.iter().any(|block| matches!(block, Block::Thinking { .. }));
    let mut may_be_open = !has_thought && template_opens_thought(&turn.model);
    let mut index = 0;
    while let Some(block) = turn.blocks.get_mut(index) {
        if let Block::Text(text) = block {
            let Some((thought, rest)) = leading_thought(text, may_be_open) else { return };
            may_be_open = false;
            let (text, rest) = (thought.trim().to_owned(), rest.trim_start().to_owned());
            *block = Block::Thinking { text, opaque: Value::Null };
            if !rest.is_empty() {
                turn.blocks.insert(index + 1, Block::Text(rest));
            }
        }
        index += 1;
    }
}

/// If `may_be_open`, the text may start inside a thought.
fn leading_thought(text: &str, may_be_open: bool) -> Option<(&str, &str)> {
    let text = text.trim_start();
    for (open, close) in THOUGHT_TAGS {
        if let Some(inner) = text.strip_prefix(open) {
            // Prose about the tag goes on in the same line, and does not close it.
            return inner.split_once(close).or(inner.starts_with('\n').then_some((inner, "")));
        }
    }
    let (open, close) = THOUGHT_TAGS[0];
    text.split_once(close).filter(|(thought, rest)| {
        let stands_apart =
            thought.is_empty() || thought.ends_with('\n') || rest.starts_with("\n\n");
        may_be_open && stands_apart && !thought.contains(open) && !is_in_fence(thought)
    })
}

/// Turns calls that came as text into calls, and unwraps the arguments of all calls.
///
/// Returns true if the text may or may not be a call. The turn then gets a call that cannot be run, so
/// that it does not pass for an answer, even on resume.
pub(super) fn repair_calls(turn: &mut Turn, tools: &[ToolSpec], messages: &[Message]) -> bool {
    let call = |index: usize, name, arguments| {
        let id = format!("{ID_PREFIX}{}_{index}", messages.len());
        Block::Call(ToolCall { id, name, arguments, opaque: Value::Null })
    };
    if !turn.truncated && turn.calls().next().is_none() {
        match text_calls::read(&turn.text(), tools, messages) {
            Reading::Answer => {}
            Reading::Calls(calls) => {
                turn.blocks.retain(|block| !matches!(block, Block::Text(_)));
                let calls = calls.into_iter().enumerate();
                turn.blocks.extend(calls.map(|(index, (name, given))| call(index, name, given)));
            }
            Reading::Unclear(name) => {
                let name = name.unwrap_or_else(|| "unnamed".to_owned());
                turn.blocks.push(call(0, name, "(written as text)".into()));
                return true;
            }
        }
    }
    for block in &mut turn.blocks {
        if let Block::Call(call) = block {
            unwrap_arguments(call, tools);
        }
    }
    false
}

/// Arguments that hold no object stay as they are, so that the model is shown its own mistake.
fn unwrap_arguments(call: &mut ToolCall, tools: &[ToolSpec]) {
    let schema = tools.iter().find(|tool| tool.name == call.name).map(|tool| &tool.parameters);
    let layers =
        std::iter::successors(inside(&call.arguments, schema), |layer| inside(layer, schema));
    if let Some(object) = layers.take(MAX_WRAPPERS).filter(Value::is_object).last() {
        call.arguments = object;
    }
}

/// What `arguments` wraps, if it is JSON as text, a list of one, or an object with only `arguments`.
fn inside(arguments: &Value, schema: Option<&Value>) -> Option<Value> {
    match arguments {
        Value::String(text) => serde_json::from_str(unfenced(text.trim()).unwrap_or(text)).ok(),
        Value::Array(items) if items.len() == 1 => items.first().cloned(),
        Value::Object(object) if object.len() == 1 => {
            let (key, inner) = object.iter().next()?;
            // A tool that lists no parameters may take any key.
            let known = schema?["properties"].as_object().filter(|known| !known.is_empty())?;
            (ARGUMENT_KEYS.contains(&key.as_str()) && !known.contains_key(key))
                .then(|| inner.clone())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(text: &str) -> String {
        answer_of("local/qwen3", text)
    }

    fn answer_of(model: &str, text: &str) -> String {
        let mut turn =
            Turn { model: model.into(), blocks: vec![Block::Text(text.into())], truncated: false };
        separate_thinking(&mut turn);
        turn.text()
    }

    #[test]
    fn a_thought_is_not_part_of_the_answer() {
        for text in [
            "<think>hm</think>Yes.",
            "\n<think>\n\n</think>\n\n<thinking>hm</thinking> Yes.",
            "hm\n</think>\nYes.",
        ] {
            assert_eq!(answer(text), "Yes.", "{text}");
        }
        assert_eq!(answer("<think>\nnever closed"), "");
    }

    #[test]
    fn prose_about_the_tags_is() {
        for text in [
            "It writes <think>hm</think> first.",
            "<think> opens a thought.",
            "A thought ends with `</think>`.",
            "```\nhm\n</think>\n```",
        ] {
            assert_eq!(answer(text), text);
        }
    }

    #[test]
    fn a_closing_tag_alone_cuts_no_other_model_s_answer() {
        let text = "The parser misses\n</think>\nso fix it.";
        assert_eq!(answer_of("anthropic/claude-opus-5", text), text);
    }

    #[test]
    fn wrappers_come_off_arguments() {
        let unwrapped = |arguments: &Value| {
            let parameters = json!({ "properties": { "a": {}, "input": {} } });
            let tools = [ToolSpec { name: "t".into(), description: String::new(), parameters }];
            let (id, name) = ("1".into(), "t".into());
            let mut call = ToolCall { id, name, arguments: arguments.clone(), opaque: Value::Null };
            unwrap_arguments(&mut call, &tools);
            call.arguments
        };
        let object = json!({ "a": 1 });
        for wrapped in [
            json!(json!(object.to_string()).to_string()),
            json!(format!("```json\n{object}\n```")),
            json!(format!("[{object}]")),
            json!({ "arguments": object.to_string() }),
        ] {
            assert_eq!(unwrapped(&wrapped), object, "{wrapped}");
        }
        for kept in
            [json!({ "input": object }), json!({ "args": "x" }), json!("[1]"), json!("{\"a\": ")]
        {
            assert_eq!(unwrapped(&kept), kept);
        }
    }
}
