//! Encodes a request.

use muleteer_core::Thinking::{self, High, Low, Max, Medium, Off, Xhigh};
use muleteer_core::{Key, Model, ToolSpec};
use serde_json::{Value, json};

use super::{ITEM, is_head};
use crate::family::Family;
use crate::history::{Call, History, ResultPart, Round, TurnBlock};
use crate::{Request, estimate};

/// The server refuses a lower limit.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(crate) fn body(model: &Model, request: Request<'_>, history: &History<'_>) -> Value {
    let mut body = json!({
        "model": model.id,
        "stream": true,
        "store": false,
        "prompt_cache_key": cache_key(request).as_str(),
    });
    if let Some(limit) = model.max_output_tokens {
        let limit = estimate::output_limit(limit, model, request);
        body["max_output_tokens"] = limit.max(MIN_OUTPUT_TOKENS).into();
    }
    // A model may reason unasked, but one that cannot reason refuses this field.
    if level(High, model, history.family).is_some() {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    match request.thinking.and_then(|asked| level(asked, model, history.family)) {
        Some(Off) => body["reasoning"] = json!({ "effort": "none" }),
        // OpenAI gives summaries only to organisations that it has verified.
        Some(level) if request.objections.streaming_options => {
            body["reasoning"] = json!({ "effort": level.name() });
        }
        Some(level) => body["reasoning"] = json!({ "effort": level.name(), "summary": "auto" }),
        None => {}
    }
    if !request.system.trim().is_empty() {
        body["instructions"] = request.system.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }

    let mut input = Vec::new();
    for round in &history.rounds {
        add_turn(&mut input, round);
        input.extend(round.calls().map(result));
        if !round.texts.is_empty() {
            let content: Value = round.texts.iter().map(|text| input_text(text)).collect();
            input.push(json!({ "role": "user", "content": content }));
        }
    }
    body["input"] = input.into();
    body
}

/// Requests with one key go to one cache. Steps that start alike share a key, even in different
/// worktrees, whose system prompts end differently.
fn cache_key(request: Request<'_>) -> Key {
    let tools: Vec<_> = request.tools.iter().map(|tool| &tool.name).collect();
    Key::of(json!([tools, request.system.lines().next()]))
}

fn level(asked: Thinking, model: &Model, family: Family) -> Option<Thinking> {
    let usual: &[Thinking] = match family {
        // Most of these refuse `none`.
        Family::Gpt((6.., _)) => &[Low, Medium, High, Xhigh, Max],
        _ => &[Off, Low, Medium, High],
    };
    family.level(model, asked, usual)
}

/// Without `strict: false`, the server makes every parameter a required one.
fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": false,
    })
}

fn add_turn(input: &mut Vec<Value>, round: &Round<'_>) {
    // The server refuses reasoning without its encrypted form, and an id without the reasoning that
    // came before it. So a turn that lacks any of its reasoning goes back with no reasoning and no ids.
    let is_whole = round.blocks.iter().all(|block| match block {
        TurnBlock::Thinking { opaque, .. } => {
            is_head(opaque) || opaque[ITEM]["encrypted_content"].is_string()
        }
        TurnBlock::Text(_) | TurnBlock::Call(_) => true,
    });
    let mut blocks = round.blocks.iter().peekable();
    while let Some(block) = blocks.next() {
        match block {
            TurnBlock::Thinking { opaque, .. } if is_head(opaque) => {
                let text = match blocks.next_if(|next| matches!(next, TurnBlock::Text(_))) {
                    Some(TurnBlock::Text(text)) => text,
                    _ => "",
                };
                let id = opaque[ITEM]["id"].as_str().filter(|_| is_whole);
                if id.is_some() || !text.is_empty() {
                    input.push(message(text, id, opaque[ITEM]["phase"].as_str()));
                }
            }
            TurnBlock::Thinking { opaque, .. } if is_whole => input.push(opaque[ITEM].clone()),
            TurnBlock::Thinking { .. } => {}
            TurnBlock::Text(text) => input.push(message(text, None, None)),
            TurnBlock::Call(call) => input.push(function_call(call, is_whole)),
        }
    }
}

fn message(text: &str, id: Option<&str>, phase: Option<&str>) -> Value {
    let mut item = match id {
        Some(id) => json!({
            "type": "message",
            "id": id,
            "role": "assistant",
            "status": "completed",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        }),
        None => json!({ "role": "assistant", "content": text }),
    };
    if let Some(phase) = phase {
        item["phase"] = phase.into();
    }
    item
}

fn function_call(call: &Call<'_>, with_id: bool) -> Value {
    let mut item = json!({
        "type": "function_call",
        "call_id": call_id(call),
        "name": call.name,
        "arguments": json!(call.arguments).to_string(),
        "status": "completed",
    });
    let id = call.opaque.and_then(|opaque| opaque[ITEM]["id"].as_str());
    // The server refuses an id of any other form, such as one that a gateway made.
    if let Some(id) = id.filter(|id| with_id && id.starts_with("fc")) {
        item["id"] = id.into();
    }
    item
}

/// pi reports a call's id as `CALL_ID|ITEM_ID`.
fn call_id<'a>(call: &'a Call<'_>) -> &'a str {
    call.id.split_once('|').map_or(&call.id, |(id, _)| id)
}

/// A result has no flag for failure, so its text says so.
fn result(call: &Call<'_>) -> Value {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in call.result() {
        match part {
            ResultPart::Text(text) => texts.push(text),
            ResultPart::Image { media_type, data } => images.push(json!({
                "type": "input_image",
                "image_url": format!("data:{media_type};base64,{data}"),
                "detail": "auto",
            })),
        }
    }
    let text = format!("{}{}", if call.failed() { "Error: " } else { "" }, texts.join("\n"));
    let output: Value = if images.is_empty() {
        text.into()
    } else {
        (!text.is_empty()).then(|| input_text(&text)).into_iter().chain(images).collect()
    };
    json!({ "type": "function_call_output", "call_id": call_id(call), "output": output })
}

fn input_text(text: &str) -> Value {
    json!({ "type": "input_text", "text": text })
}
