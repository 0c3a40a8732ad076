//! The events of a reply, or the whole of it as one document.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{REDACTED, SIGNATURE};
use crate::draft::{Draft, Kind};
use crate::fault::Problem;

/// Any event, or a whole message. One shape for all lets new kinds of event pass.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    index: Option<u64>,
    message: Option<Opening>,
    content: Option<Vec<Fields<'a>>>,
    content_block: Option<Fields<'a>>,
    delta: Option<Fields<'a>>,
    stop_reason: Option<String>,
    usage: Option<Value>,
    error: Option<Value>,
}

/// The message as it starts, when only its count of tokens is worth reading.
#[derive(Deserialize)]
struct Opening {
    usage: Option<Value>,
}

/// A block, or an addition to one, or the end of the message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Value>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

pub(crate) fn absorb(draft: &mut Draft<'_>, data: &str) -> Result<(), Problem> {
    let event: Event<'_> =
        serde_json::from_str(data).map_err(|error| Problem::undecodable(data, &error))?;
    if event.error.is_some() || event.r#type == "error" {
        return Err(Problem::reported(200, data));
    }
    apply(draft, event);
    Ok(())
}

fn apply(draft: &mut Draft<'_>, event: Event<'_>) {
    if let Some(message) = event.message.filter(|_| event.r#type == "message_start") {
        // A gateway that fails over starts again, and what came before is not part of this reply.
        draft.pieces.clear();
        count(draft, message.usage.as_ref());
    }
    for block in event.content.into_iter().flatten().chain(event.content_block) {
        start(draft, event.index, block);
    }
    if let Some(delta) = event.delta {
        draft.stop(delta.stop_reason.as_deref());
        extend(draft, event.index, delta);
    }
    draft.stop(event.stop_reason.as_deref());
    count(draft, event.usage.as_ref());
    draft.ended |= event.r#type == "message_stop";
}

fn start(draft: &mut Draft<'_>, index: Option<u64>, block: Fields<'_>) {
    let (kind, text) = match &*block.r#type {
        "text" => (Kind::Text, block.text),
        "thinking" | "redacted_thinking" => (Kind::Thinking, block.thinking),
        // In a stream this is `{}`, and the real arguments follow.
        "tool_use" => (
            Kind::Call,
            block.input.filter(|input| *input != json!({})).map(|input| input.to_string()),
        ),
        _ => (Kind::Other, None),
    };
    let position = draft.open(kind, index);
    draft.append(position, &text.unwrap_or_default());
    let piece = &mut draft.pieces[position];
    piece.id = block.id.unwrap_or_default();
    piece.name = block.name.unwrap_or_default();
    if kind == Kind::Thinking {
        piece.opaque = json!({ SIGNATURE: block.signature.unwrap_or_default() });
        if let Some(data) = block.data {
            draft.size += data.len();
            piece.opaque[REDACTED] = data.into();
        }
    }
}

/// Blocks may interleave, so each addition goes by its index.
fn extend(draft: &mut Draft<'_>, index: Option<u64>, delta: Fields<'_>) {
    let position =
        match draft.pieces.iter().rposition(|piece| index.is_none() || piece.index == index) {
            Some(position) => position,
            None if delta.text.is_some() => draft.open(Kind::Text, index),
            None => return,
        };
    let piece = &mut draft.pieces[position];
    if let (Some(more), Some(Value::String(signature))) =
        (delta.signature, piece.opaque.get_mut(SIGNATURE))
    {
        signature.push_str(&more);
        draft.size += more.len();
    }
    // Some gateways give the arguments at the start, and then stream them as well.
    if delta.partial_json.as_ref().is_some_and(|json| json.starts_with('{')) && piece.is_whole() {
        piece.text.clear();
    }
    draft.append(
        position,
        &delta.text.or(delta.thinking).or(delta.partial_json).unwrap_or_default(),
    );
}

/// Counts are running totals. A later event may leave one out, or give it as zero.
fn count(draft: &mut Draft<'_>, usage: Option<&Value>) {
    let Some(usage) = usage else { return };
    let tokens = &mut draft.tokens;
    for (name, count) in [
        ("input_tokens", &mut tokens.input),
        ("output_tokens", &mut tokens.output),
        ("cache_read_input_tokens", &mut tokens.cache_read),
        ("cache_creation_input_tokens", &mut tokens.cache_write),
    ] {
        *count = usage[name].as_u64().filter(|&reported| reported > 0).unwrap_or(*count);
    }
    draft.charge(usage);
}
