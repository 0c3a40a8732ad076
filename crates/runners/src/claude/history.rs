//! Writes a transcript as a session that Claude Code can resume.

use jiff::Timestamp;
use muleteer_core::{Block, Message, Part};
use serde_json::{Value, json};

use super::TOOL_PREFIX;

/// Splits a transcript into the session to resume and the prompt that continues it.
pub(super) fn split(messages: &[Message]) -> (&[Message], &str) {
    match messages {
        [earlier @ .., Message::User(prompt)] => (earlier, prompt),
        _ => (messages, "Continue."),
    }
}

/// The id of the last record of [`session`].
pub(super) fn last_record(messages: &[Message]) -> String {
    uuid(records(messages).count().saturating_sub(1))
}

/// A chain of records in JSON Lines. Consecutive messages of one role share a record.
pub(super) fn session(messages: &[Message]) -> String {
    let now = Timestamp::now();
    let record = |(index, messages): (usize, &[Message])| {
        let content: Vec<Value> = messages.iter().flat_map(blocks).collect();
        let message = match messages {
            [Message::Assistant(turn), ..] => json!({
                "role": "assistant", "id": format!("msg_{index}"), "model": turn.model, "content": content,
            }),
            _ => json!({ "role": "user", "content": content }),
        };
        let record = json!({
            "type": message["role"],
            "uuid": uuid(index),
            "parentUuid": index.checked_sub(1).map(uuid),
            "timestamp": format!("{now:.3}"),
            "message": message,
        });
        format!("{record}\n")
    };
    records(messages).enumerate().map(record).collect()
}

fn records(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    let is_turn = |message: &Message| matches!(message, Message::Assistant(_));
    messages.chunk_by(move |a, b| is_turn(a) == is_turn(b))
}

fn uuid(index: usize) -> String {
    format!("00000000-0000-4000-8000-{index:012}")
}

fn blocks(message: &Message) -> Vec<Value> {
    let text_block = |text: &str| json!({ "type": "text", "text": text });
    let of_block = |block: &Block| match block {
        Block::Text(text) => Some(text_block(text)),
        Block::Call(call) => Some(json!({
            "type": "tool_use", "id": call.id, "name": format!("{TOOL_PREFIX}{}", call.name), "input": call.arguments,
        })),
        Block::Thinking { .. } => None,
    };
    let of_part = |part: &Part| match part {
        Part::Text(text) => (!text.is_empty()).then(|| text_block(text)),
        Part::Image { media_type, data } => Some(json!({
            "type": "image", "source": { "type": "base64", "media_type": media_type, "data": data },
        })),
    };
    match message {
        Message::User(text) | Message::Note { text, .. } => vec![text_block(text)],
        Message::Assistant(turn) => turn.blocks.iter().filter_map(of_block).collect(),
        Message::Tool(result) => {
            let content: Value = result.content.iter().filter_map(of_part).collect();
            vec![json!({
                "type": "tool_result", "tool_use_id": result.call, "content": content, "is_error": result.is_error,
            })]
        }
    }
}
