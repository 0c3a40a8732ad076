//! The chunks of a reply, or the whole of it as one document.

use muleteer_core::{FaultKind, Tokens};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::calls::{self, CallDelta};
use super::{DETAILS, FIELD};
use crate::draft::{Draft, Kind, Stop};
use crate::fault::Problem;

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

pub(crate) fn absorb(draft: &mut Draft<'_>, data: &str) -> Result<(), Problem> {
    let chunk: Chunk =
        serde_json::from_str(data).map_err(|error| Problem::undecodable(data, &error))?;
    count(draft, chunk.usage);
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return Err(Problem::reported(200, data));
    }
    let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
    if let Some(error) = choice.error {
        return Err(Problem::reported(200, &error.to_string()));
    }
    count(draft, choice.usage);
    // A stream's last chunk may repeat all that came before as a `message`.
    if let Some(delta) = choice.delta.or(choice.message.filter(|_| draft.pieces.is_empty())) {
        extend(draft, delta);
    }
    draft.stop(choice.finish_reason.as_deref());
    Ok(())
}

fn extend(draft: &mut Draft<'_>, delta: Delta) {
    // A server that sends both fields sends the same words in each.
    let reasoning = delta.reasoning.as_ref().and_then(Value::as_str);
    let thoughts =
        [("reasoning_content", delta.reasoning_content.as_deref()), ("reasoning", reasoning)];
    if let Some((field, text)) = thoughts
        .into_iter()
        .find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)))
    {
        let position = write(draft, Kind::Thinking, text);
        draft.pieces[position].opaque[FIELD] = field.into();
    }
    for detail in delta.reasoning_details.into_iter().flatten() {
        add_detail(draft, detail);
    }
    if let Some(content) = &delta.content {
        add_content(draft, Kind::Text, content);
    }
    for call in delta.tool_calls.into_iter().flatten() {
        calls::extend(draft, call);
    }
    if let Some(words) = delta.refusal.filter(|words| !words.is_empty()) {
        draft.size += words.len();
        let problem = match draft.stop.take() {
            Some(Stop::Failed(problem)) => problem,
            _ => Problem::new(FaultKind::Refused, "declined to answer"),
        };
        draft.stop = Some(Stop::Failed(problem.saying(&words)));
    }
}

/// Content is a string, but Mistral sends a list of parts, with its thinking as a list inside one.
fn add_content(draft: &mut Draft<'_>, kind: Kind, content: &Value) {
    match content {
        Value::String(text) if !text.is_empty() => drop(write(draft, kind, text)),
        Value::Array(parts) => parts.iter().for_each(|part| {
            add_content(draft, Kind::Thinking, &part["thinking"]);
            add_content(draft, kind, &part["text"]);
        }),
        _ => {}
    }
}

/// A turn has one text and one thought, however their chunks alternate. Gives the piece's position.
fn write(draft: &mut Draft<'_>, kind: Kind, text: &str) -> usize {
    let position = draft
        .pieces
        .iter()
        .position(|piece| piece.kind == kind)
        .unwrap_or_else(|| draft.open(kind, None));
    draft.append(position, text);
    position
}

/// OpenRouter streams a signed thought in fragments, and the signature holds only for them joined.
fn add_detail(draft: &mut Draft<'_>, fragment: Map<String, Value>) {
    let position = write(draft, Kind::Thinking, "");
    let payload = ["text", "summary", "data", "signature"]
        .iter()
        .filter_map(|&key| fragment.get(key)?.as_str());
    draft.size += 1 + payload.map(str::len).sum::<usize>();

    let details = &mut draft.pieces[position].opaque[DETAILS];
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

fn count(draft: &mut Draft<'_>, usage: Option<Value>) {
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
        draft.tokens = tokens;
    }
    draft.charge(&usage);
}
