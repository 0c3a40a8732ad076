//! Decodes the events of a streamed reply, or a whole reply as one document.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{REDACTED, SIGNATURE};
use crate::fault::Problem;
use crate::partial::{BlockKind, PartialTurn};

/// Any event, or a whole message. One shape for all lets new kinds of event pass.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    index: Option<u64>,
    message: Option<MessageStart>,
    content: Option<Vec<Fields<'a>>>,
    content_block: Option<Fields<'a>>,
    delta: Option<Fields<'a>>,
    stop_reason: Option<String>,
    usage: Option<Value>,
    error: Option<Value>,
}

/// The message in `message_start`, of which only the token counts matter.
#[derive(Deserialize)]
struct MessageStart {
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

pub(super) fn decode(turn: &mut PartialTurn<'_>, data: &str) -> Result<(), Problem> {
    let event: Event<'_> =
        serde_json::from_str(data).map_err(|error| Problem::undecodable(data, &error))?;
    if event.error.is_some() || event.r#type == "error" {
        return Err(Problem::reported(200, data));
    }
    apply(turn, event);
    Ok(())
}

fn apply(turn: &mut PartialTurn<'_>, event: Event<'_>) {
    if let Some(message) = event.message.filter(|_| event.r#type == "message_start") {
        // A gateway that fails over starts again, and what came before is not part of this reply.
        turn.blocks.clear();
        read_usage(turn, message.usage.as_ref());
    }
    for block in event.content.into_iter().flatten().chain(event.content_block) {
        start(turn, event.index, block);
    }
    if let Some(delta) = event.delta {
        turn.set_stop(delta.stop_reason.as_deref());
        extend(turn, event.index, delta);
    }
    turn.set_stop(event.stop_reason.as_deref());
    read_usage(turn, event.usage.as_ref());
    turn.ended |= event.r#type == "message_stop";
}

fn start(turn: &mut PartialTurn<'_>, index: Option<u64>, block: Fields<'_>) {
    let (kind, text) = match &*block.r#type {
        "text" => (BlockKind::Text, block.text),
        "thinking" | "redacted_thinking" => (BlockKind::Thinking, block.thinking),
        // In a stream this is `{}`, and the real arguments follow.
        "tool_use" => (
            BlockKind::Call,
            block.input.filter(|input| *input != json!({})).map(|input| input.to_string()),
        ),
        _ => (BlockKind::Other, None),
    };
    let position = turn.open(kind, index);
    turn.append(position, &text.unwrap_or_default());
    let partial = &mut turn.blocks[position];
    partial.id = block.id.unwrap_or_default();
    partial.name = block.name.unwrap_or_default();
    if kind == BlockKind::Thinking {
        partial.opaque = json!({ SIGNATURE: block.signature.unwrap_or_default() });
        if let Some(data) = block.data {
            turn.size += data.len();
            partial.opaque[REDACTED] = data.into();
        }
    }
}

/// Blocks may interleave, so each addition goes by its index.
fn extend(turn: &mut PartialTurn<'_>, index: Option<u64>, delta: Fields<'_>) {
    let position =
        match turn.blocks.iter().rposition(|block| index.is_none() || block.index == index) {
            Some(position) => position,
            None if delta.text.is_some() => turn.open(BlockKind::Text, index),
            None => return,
        };
    let block = &mut turn.blocks[position];
    if let (Some(more), Some(Value::String(signature))) =
        (delta.signature, block.opaque.get_mut(SIGNATURE))
    {
        signature.push_str(&more);
        turn.size += more.len();
    }
    // Some gateways give the arguments at the start, and then stream them as well.
    if delta.partial_json.as_ref().is_some_and(|json| json.starts_with('{')) && block.is_whole() {
        block.text.clear();
    }
    turn.append(
        position,
        &delta.text.or(delta.thinking).or(delta.partial_json).unwrap_or_default(),
    );
}

/// Counts are running totals. A later event may leave one out, or give it as zero.
fn read_usage(turn: &mut PartialTurn<'_>, usage: Option<&Value>) {
    let Some(usage) = usage else { return };
    let tokens = &mut turn.tokens;
    for (name, count) in [
        ("input_tokens", &mut tokens.input),
        ("output_tokens", &mut tokens.output),
        ("cache_read_input_tokens", &mut tokens.cache_read),
        ("cache_creation_input_tokens", &mut tokens.cache_write),
    ] {
        *count = usage[name].as_u64().filter(|&reported| reported > 0).unwrap_or(*count);
    }
    turn.read_cost(usage);
}
