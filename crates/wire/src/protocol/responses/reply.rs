//! Decodes the events of a streamed reply, or a whole reply as one document.

use muleteer_core::{FaultKind, Tokens};
use serde_json::Value;

use super::{ITEM, is_head, responses_opaque};
use crate::fault::Problem;
use crate::partial::{BlockKind, PartialBlock, PartialTurn, StopReason};

/// Joins the parts of a reasoning item.
const PARAGRAPH: &str = "\n\n";

pub(super) fn decode(turn: &mut PartialTurn<'_>, data: &str) -> Result<(), Problem> {
    let event: Value =
        serde_json::from_str(data).map_err(|error| Problem::undecodable(data, &error))?;
    let index = event["output_index"].as_u64();
    let delta = event["delta"].as_str().unwrap_or_default();
    match event["type"].as_str().unwrap_or_default() {
        "" if event["output"].is_array() => return end(turn, &event, event["status"].as_str()),
        kind if kind == "error" || event["object"] == "error" || !event["error"].is_null() => {
            return Err(Problem::reported(200, data));
        }
        // A gateway that fails over starts again, and what came before is not part of this reply.
        "response.created" => turn.blocks.clear(),
        "response.output_item.added" => drop(open(turn, index, &event["item"])),
        "response.output_item.done" => {
            let item = &event["item"];
            let position = find(turn, kind_of(item), index);
            let position = position.unwrap_or_else(|| open(turn, index, item));
            complete(turn, position, item);
        }
        "response.output_text.delta" | "response.refusal.delta" => {
            extend(turn, BlockKind::Text, index, delta)
        }
        "response.function_call_arguments.delta" => extend(turn, BlockKind::Call, index, delta),
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            extend(turn, BlockKind::Thinking, index, delta)
        }
        "response.reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
            extend(turn, BlockKind::Thinking, index, PARAGRAPH)
        }
        kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
            let response = &event["response"];
            return end(
                turn,
                response,
                response["status"].as_str().or(kind.strip_prefix("response.")),
            );
        }
        _ => {}
    }
    Ok(())
}

fn kind_of(item: &Value) -> BlockKind {
    match item["type"].as_str() {
        Some("message") => BlockKind::Text,
        Some("reasoning") => BlockKind::Thinking,
        Some("function_call") => BlockKind::Call,
        _ => BlockKind::Other,
    }
}

/// Items may interleave, so each event goes by its index.
fn find(turn: &PartialTurn<'_>, kind: BlockKind, index: Option<u64>) -> Option<usize> {
    turn.blocks.iter().rposition(|block| {
        block.kind == kind && (index.is_none() || block.index == index) && !is_head(&block.opaque)
    })
}

/// Adds the blocks for `item`, and returns the position of the one that takes its text.
fn open(turn: &mut PartialTurn<'_>, index: Option<u64>, item: &Value) -> usize {
    let kind = kind_of(item);
    if kind == BlockKind::Text {
        let opaque = responses_opaque(item);
        turn.blocks.push(PartialBlock { kind: BlockKind::Thinking, opaque, ..Default::default() });
    }
    let position = turn.open(kind, index);
    identify(&mut turn.blocks[position], item);
    position
}

fn identify(block: &mut PartialBlock, item: &Value) {
    if let Some(id) = item["call_id"].as_str().or(item["id"].as_str()) {
        id.clone_into(&mut block.id);
    }
    if let Some(name) = item["name"].as_str() {
        name.clone_into(&mut block.name);
    }
}

fn extend(turn: &mut PartialTurn<'_>, kind: BlockKind, index: Option<u64>, text: &str) {
    match find(turn, kind, index) {
        Some(position) => turn.append(position, text),
        None if kind == BlockKind::Text => {
            let position = turn.open(kind, index);
            turn.append(position, text);
        }
        None => {}
    }
}

/// Applies a finished item, which outranks the pieces that were streamed of it.
fn complete(turn: &mut PartialTurn<'_>, position: usize, item: &Value) {
    let (text, opaque) = (text_of(item), responses_opaque(item));
    let block = &mut turn.blocks[position];
    identify(block, item);
    if !text.is_empty() && !text.starts_with(&block.text) {
        block.text.clear();
    }
    let rest = text.get(block.text.len()..).unwrap_or_default();
    match block.kind {
        BlockKind::Text => {
            if let Some(head) = turn.blocks[..position].last_mut().filter(|b| is_head(&b.opaque)) {
                head.opaque = opaque;
            }
        }
        BlockKind::Thinking | BlockKind::Call => {
            turn.size += item["encrypted_content"].as_str().map_or(0, str::len);
            block.opaque = opaque;
        }
        BlockKind::Other => return,
    }
    turn.append(position, rest);
    if let Some(refusal) = list(&item["content"]).find_map(|part| part["refusal"].as_str()) {
        let problem = Problem::new(FaultKind::Refused, "declined to answer").with_detail(refusal);
        turn.stop = Some(StopReason::Failed(problem));
    }
}

/// All of an item's readable text, so that redaction sees whatever the opaque data repeats.
fn text_of(item: &Value) -> String {
    let parts = list(&item["summary"]).chain(list(&item["content"]));
    let texts: Vec<_> = parts.filter_map(|part| part["text"].as_str()).collect();
    match (kind_of(item), &item["arguments"]) {
        (BlockKind::Call, Value::String(arguments)) => arguments.clone(),
        (BlockKind::Call, Value::Null) => String::new(),
        (BlockKind::Call, arguments) => arguments.to_string(),
        (BlockKind::Thinking, _) => texts.join(PARAGRAPH),
        (BlockKind::Text | BlockKind::Other, _) => texts.concat(),
    }
}

fn end(turn: &mut PartialTurn<'_>, response: &Value, status: Option<&str>) -> Result<(), Problem> {
    read_usage(turn, &response["usage"]);
    if !response["error"].is_null() {
        return Err(failure(response["error"].clone()));
    }
    let was_streamed = !turn.blocks.is_empty();
    for item in list(&response["output"]) {
        let position =
            if was_streamed { unfinished(turn, item) } else { Some(open(turn, None, item)) };
        if let Some(position) = position {
            complete(turn, position, item);
        }
    }
    match (status, response["incomplete_details"]["reason"].as_str()) {
        (None | Some("completed"), _) => turn.set_stop(Some("stop")),
        (_, Some("max_output_tokens" | "max_tokens")) => turn.set_stop(Some("length")),
        (_, reason @ Some("content_filter")) => turn.set_stop(reason),
        (Some(status), reason) => {
            let problem = Problem::new(FaultKind::Server, "gave up on its reply");
            turn.stop = Some(StopReason::Failed(problem.with_detail(reason.unwrap_or(status))));
        }
    }
    turn.ended = true;
    Ok(())
}

/// The streamed block to which the last event's `item` has something to add. Azure may give encrypted
/// reasoning only there.
fn unfinished(turn: &PartialTurn<'_>, item: &Value) -> Option<usize> {
    let id = item["call_id"].as_str().or(item["id"].as_str())?;
    turn.blocks.iter().position(|block| {
        let lacks_more = match block.kind {
            BlockKind::Thinking => !block.opaque[ITEM]["encrypted_content"].is_string(),
            BlockKind::Call => block.opaque.is_null(),
            BlockKind::Text => block.text.is_empty(),
            BlockKind::Other => false,
        };
        lacks_more && block.id == id && block.kind == kind_of(item)
    })
}

/// A failed response has a code and no status, and an unknown code would pass for the server's fault.
fn failure(mut error: Value) -> Problem {
    let code = error["code"].as_str().unwrap_or_default();
    if ["invalid_prompt", "image", "policy", "residency"].iter().any(|word| code.contains(word)) {
        error["type"] = "invalid_request_error".into();
    }
    Problem::reported(200, &error.to_string())
}

/// The count of input includes what was read from the cache, and what was written to it.
fn read_usage(turn: &mut PartialTurn<'_>, usage: &Value) {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let cache_read = count(&usage["input_tokens_details"]["cached_tokens"]);
    let cache_write = count(&usage["input_tokens_details"]["cache_write_tokens"]);
    turn.tokens = Tokens {
        input: count(&usage["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write),
        output: count(&usage["output_tokens"]),
        cache_read,
        cache_write,
    };
    turn.read_cost(usage);
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
