//! Decodes the chunks of a streamed reply, or a whole reply as one document.

use muleteer_core::{FaultKind, Tokens};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::calls::{self, CallDelta};
use super::{DETAILS, FIELD};
use crate::fault::Problem;
use crate::partial::{BlockKind, PartialTurn, StopReason};

#[derive(Deserialize)]
struct Chunk {
    object: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<Value>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallDelta>>,
}

pub(super) fn decode(turn: &mut PartialTurn<'_>, data: &str) -> Result<(), Problem> {
    let chunk: Chunk =
        serde_json::from_str(data).map_err(|error| Problem::undecodable(data, &error))?;
    read_usage(turn, chunk.usage);
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return Err(Problem::reported(200, data));
    }
    let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
    if let Some(error) = choice.error {
        return Err(Problem::reported(200, &error.to_string()));
    }
    read_usage(turn, choice.usage);
    // A stream's last chunk may repeat all that came before as a `message`.
    if let Some(delta) = choice.delta.or(choice.message.filter(|_| turn.blocks.is_empty())) {
        extend(turn, delta);
    }
    turn.set_stop(choice.finish_reason.as_deref());
    Ok(())
}

fn extend(turn: &mut PartialTurn<'_>, delta: Delta) {
    // A server that sends both fields sends the same text in each.
    let reasoning = delta.reasoning.as_ref().and_then(Value::as_str);
    let thoughts =
        [("reasoning_content", delta.reasoning_content.as_deref()), ("reasoning", reasoning)];
    if let Some((field, text)) = thoughts
        .into_iter()
        .find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)))
    {
        let position = append_to(turn, BlockKind::Thinking, text);
        turn.blocks[position].opaque[FIELD] = field.into();
    }
    for detail in delta.reasoning_details.into_iter().flatten() {
        add_detail(turn, detail);
    }
    if let Some(content) = &delta.content {
        add_content(turn, BlockKind::Text, content);
    }
    for call in delta.tool_calls.into_iter().flatten() {
        calls::extend(turn, call);
    }
    if let Some(refusal) = delta.refusal.filter(|refusal| !refusal.is_empty()) {
        turn.size += refusal.len();
        let problem = match turn.stop.take() {
            Some(StopReason::Failed(problem)) => problem,
            _ => Problem::new(FaultKind::Refused, "declined to answer"),
        };
        turn.stop = Some(StopReason::Failed(problem.with_detail(&refusal)));
    }
}

/// Content is a string, but Mistral sends a list of parts, with its thinking as a list inside one.
fn add_content(turn: &mut PartialTurn<'_>, kind: BlockKind, content: &Value) {
    match content {
        Value::String(text) if !text.is_empty() => drop(append_to(turn, kind, text)),
        Value::Array(parts) => parts.iter().for_each(|part| {
            add_content(turn, BlockKind::Thinking, &part["thinking"]);
            add_content(turn, kind, &part["text"]);
        }),
        _ => {}
    }
}

/// Appends to the turn's one block of this `kind`, however the chunks alternate. Returns the block's
/// position.
fn append_to(turn: &mut PartialTurn<'_>, kind: BlockKind, text: &str) -> usize {
    let position = turn
        .blocks
        .iter()
        .position(|block| block.kind == kind)
        .unwrap_or_else(|| turn.open(kind, None));
    turn.append(position, text);
    position
}

/// OpenRouter streams a signed thought in fragments, and the signature holds only for them joined.
fn add_detail(turn: &mut PartialTurn<'_>, fragment: Map<String, Value>) {
    let position = append_to(turn, BlockKind::Thinking, "");
    let payload = ["text", "summary", "data", "signature"]
        .iter()
        .filter_map(|&key| fragment.get(key)?.as_str());
    turn.size += 1 + payload.map(str::len).sum::<usize>();

    let details = &mut turn.blocks[position].opaque[DETAILS];
    let Value::Array(details) = details else { return *details = vec![fragment].into() };
    let continues = |last: &&mut Map<String, Value>| {
        let sealed = last.contains_key("data")
            || last.get("signature").and_then(Value::as_str).is_some_and(|s| !s.is_empty());
        !sealed && ["type", "index"].iter().all(|&key| last.get(key) == fragment.get(key))
    };
    let Some(last) = details.last_mut().and_then(Value::as_object_mut).filter(continues) else {
        return details.push(fragment.into());
    };
    for (key, value) in fragment {
        match (last.get_mut(&key), value) {
            (Some(Value::String(text)), Value::String(more))
                if key == "text" || key == "summary" =>
            {
                text.push_str(&more)
            }
            (_, Value::Null) => {}
            (_, value) => drop(last.insert(key, value)),
        }
    }
}

fn read_usage(turn: &mut PartialTurn<'_>, usage: Option<Value>) {
    let Some(usage) = usage else { return };
    let first = |paths: &[&str]| {
        paths.iter().find_map(|path| usage.pointer(path)?.as_u64().filter(|&n| n > 0)).unwrap_or(0)
    };
    let prompt = first(&["/prompt_tokens"]);
    let cache_read = first(&[
        "/prompt_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ]);
    let cache_write =
        first(&["/prompt_tokens_details/cache_write_tokens", "/cache_creation_input_tokens"]);
    // Gemini and xAI count thinking in the total alone.
    let beyond_prompt =
        if prompt > 0 { first(&["/total_tokens"]).saturating_sub(prompt) } else { 0 };
    let output = first(&["/completion_tokens"]).max(beyond_prompt);
    let tokens = Tokens {
        input: prompt.saturating_sub(cache_read).saturating_sub(cache_write),
        output,
        cache_read,
        cache_write,
    };
    if tokens.total() > 0 {
        turn.tokens = tokens;
    }
    turn.read_cost(&usage);
}
